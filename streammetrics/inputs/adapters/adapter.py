"""The operations that differ between data libraries, with defaults for Python and NumPy."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...kernels import thresholds
from ...kernels.decorators import Array

# Any row input: a scalar, a list, or an array, column or table of any library.
type ArrayLike = Any
# The values, and their null mask or None.
type MaskedValues = tuple[Array, Array | None]
# Each row's index into the distinct values, and those values.
type Factorization = tuple[Array, list[Hashable]]
# Converts a list of Python rows to an object array.
type RowConverter = Callable[[list[object]], Array]
# Converts a small argument to a list or a NumPy array with the same meaning. If that is not
# guaranteed, it returns the argument unchanged.
type Conversion = Callable[[ArrayLike], ArrayLike]

is_too_large = thresholds.CALL_VALUES.is_exceeded_by


class FlattenedLists(NamedTuple):
    """A column of lists. Each field is a column of the same library, except the last."""

    values: ArrayLike
    lengths: ArrayLike
    null_mask: ArrayLike
    has_signed_integers: bool


def is_missing(value: ArrayLike) -> bool:
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(value != value)
    return type(value).__name__ in ("NAType", "NaTType")


def simplify_array(array: Array) -> ArrayLike:
    """Convert a small array of objects or strings to a list, and float16 to float32."""
    type_code = array.dtype.char
    if (type_code not in "UOTe" and array.ndim) or type_code in "mM" or is_too_large(array.size):
        return array
    return array.astype(np.float32) if type_code == "e" and array.ndim else array.tolist()


class LibraryAdapter:
    """Reads the values of one library. This class serves the values of no known library."""

    library_name = ""  # The library's root package.

    def is_on_device(self, value: ArrayLike) -> bool:
        """Return whether `value` is on a device other than the CPU."""
        return False

    def is_column(self, value: ArrayLike) -> bool:
        """Return whether `convert_column` accepts `value`, which is not a table."""
        return bool(self.library_name) and hasattr(value, "__len__")

    def unwrap_scalar(self, value: ArrayLike) -> ArrayLike:
        """Return the Python value of a scalar of this library, or else `value` unchanged."""
        return value

    def format_key(self, value: object) -> str | None:
        """Return the string that represents `value` as a group key, if it needs one."""
        return None

    def convert_column(
        self, column: ArrayLike, name: str, convert_rows: RowConverter
    ) -> MaskedValues:
        """Convert `column`, which is the argument `name`."""
        raise NotImplementedError

    def convert_time_column(self, column: ArrayLike) -> ArrayLike:
        """Convert a column of dates or datetimes to an array of UTC times."""
        return np.asarray(column)

    def has_uniform_dtype(self, table: ArrayLike) -> bool:
        """Return whether all columns share a numeric dtype, so `to_numpy()` converts them."""
        return False

    def list_columns(self, table: ArrayLike) -> Sequence[ArrayLike]:
        raise NotImplementedError

    def list_elements(self, column: ArrayLike) -> list[ArrayLike]:
        return list(column)

    def try_flatten_lists(self, value: ArrayLike) -> FlattenedLists | None:
        """Flatten a column of a list type without boxing its rows. Return None for others."""
        return None

    def iter_leading_rows(self, column: ArrayLike) -> Iterable[ArrayLike]:
        """Return rows of `column` that include its first non-missing one, if there is one."""
        return column

    def get_declared_shape(self, column: ArrayLike) -> tuple[int, ...] | None:
        """Return the shape of `column`, or None if it has none or its rows may add axes."""
        shape = getattr(column, "shape", None)
        return None if shape is None else tuple(shape)

    def try_list_strings(self, column: ArrayLike) -> list[Hashable] | None:
        """Return a string column as a list if it is too short to amortize `try_factorize`."""
        return None

    def can_factorize(self, value: ArrayLike) -> bool:
        """Return whether `value` is a column of a dtype that `try_factorize` accepts."""
        return False

    def try_factorize(self, column: ArrayLike) -> Factorization | None:
        """Factorize a 1-D `column` with its library, which avoids boxing each string."""
        return None

    def create_conversion(self, value_type: type, fallback: Conversion) -> Conversion | None:
        """Return the conversion of small columns of `value_type`, or None if there is none.

        `fallback` is the general conversion, for the dtypes without a faster one.
        """
        return None

    def try_convert_small_table(self, table: ArrayLike) -> Array | None:
        return None
