"""The buffer's structs, as kernels access them: one column for each argument."""

from __future__ import annotations

import datetime as dt
import math

import numpy as np

from ...inputs.arrays import ArrayLike
from ...inputs.domains import ABSENT as NO_ARGUMENT
from ...inputs.domains import REAL, SAFE_MAGNITUDE, Argument, Layout
from ...inputs.encoded_key import EncodedKey
from ...inputs.labels import BOOL_KEY_BIT, KeyTypeMask
from ...inputs.ragged_array import RaggedArray, compute_offsets
from ...kernels.decorators import inline
from ...kernels.intrinsics import cast, get_list_item
from ...kernels.memory import allocate_pooled
from ...kernels.structs import Floats, Ints, IntTable, Struct
from ...state.transaction import Transaction
from ...state.vocabulary import Vocabulary

# Numba supports built-in integers better than enum members.
ABSENT, SCALAR, VECTOR, DICT, LIST, COLLECTION = map(int, Layout)
LOWEST, HIGHEST, IGNORED = range(3)
_DATA_FIELDS = "numbers", "codes", "lengths"
_NO_NUMBERS, _NO_CODES = np.zeros(0), np.zeros(0, np.int64)


class Column(Struct):
    """One argument of the buffered calls. A row has `width` numbers, codes or both."""

    layout: int
    width: int
    allows_single_row: bool
    allows_broadcast: bool
    has_default: bool
    default: float
    # The domain of numbers.
    has_numbers: bool
    low: float
    high: float
    min_magnitude: float
    may_be_missing: bool
    sum_tolerance: float
    are_integers: bool
    are_pairs: bool
    are_times: bool
    # The domain of labels.
    has_labels: bool
    are_keys: bool
    are_ids: bool
    rejects_bools: bool  # The batch path must record that a key is a bool.
    integer_mask: int
    string_mask: int
    bounds: Ints
    has_ignored: bool
    has_allowed_codes: bool
    allowed_codes: Ints
    string_sets: tuple[set[str], ...]
    vocabulary: Vocabulary
    # The buffered data.
    numbers: Floats
    codes: Ints
    lengths: Ints

    def __init__(self, argument: Argument, capacity: int, vocabulary: Vocabulary) -> None:
        self.layout, self.width = int(argument.layout), argument.width
        self.allows_single_row, self.allows_broadcast = (
            argument.allows_unbatched,
            argument.allows_broadcast,
        )
        self.has_default, self.default = argument.default is not None, argument.default or 0.0
        self._set_numeric_domain(argument)
        self._set_label_domain(argument, vocabulary)
        self.has_numbers = argument.numbers is not None
        self.numbers, self.codes, self.lengths = self._allocate_arrays(capacity)

    def _allocate_arrays(self, capacity: int) -> tuple[Floats, Ints, Ints]:
        return (
            allocate_pooled(capacity * self.width) if self.has_numbers else _NO_NUMBERS,
            allocate_pooled(capacity * self.width, np.int64) if self.has_labels else _NO_CODES,
            np.empty(capacity, np.int64) if self.layout >= DICT else _NO_CODES,
        )

    def _set_numeric_domain(self, argument: Argument) -> None:
        domain = argument.numbers or REAL
        max_magnitude = min(SAFE_MAGNITUDE, domain.safe_magnitude)
        self.are_pairs, self.are_times = domain.are_pairs, argument.are_times
        self.low = float(max(domain.low, -max_magnitude))
        self.high = float(min(domain.high, max_magnitude))
        self.min_magnitude = 1 / max_magnitude if domain.zero_message or domain.low > 0 else 0.0
        # The margin ensures that another summation order cannot exceed the validator's
        # tolerance.
        self.sum_tolerance = domain.sum_tolerance * (1 - 1e-6) or math.inf
        self.may_be_missing, self.are_integers = argument.allows_missing, domain.requires_integers

    def _set_label_domain(self, argument: Argument, vocabulary: Vocabulary) -> None:
        domain = argument.labels
        self.has_labels, self.are_keys = domain is not None, bool(domain and domain.are_keys)
        self.are_ids = bool(domain and domain.are_ids)
        self.integer_mask, self.string_mask = domain.type_mask if domain else KeyTypeMask()
        self.rejects_bools = self.are_keys and not self.integer_mask & BOOL_KEY_BIT
        self.has_ignored = bool(domain and domain.ignored_label is not None)
        self.has_allowed_codes = bool(domain and domain.allowed_labels is not None)
        self.bounds = self.allowed_codes = _NO_CODES
        self.string_sets, self.vocabulary = domain.string_sets if domain else (), vocabulary
        if domain:
            ignored = vocabulary.encode_name(domain.ignored_label) if self.has_ignored else 0
            self.bounds = np.array([domain.low, domain.high, ignored])
            self.allowed_codes = np.array(
                sorted(map(vocabulary.encode_name, domain.allowed_labels or ())), np.int64
            )

    def stage_reallocation(
        self, start: int, stop: int, capacity: int, transaction: Transaction
    ) -> None:
        """Stage moving the rows from `start` to `stop` into new arrays of `capacity` rows."""
        if self.layout == ABSENT:
            return
        widths = self.width, self.width, 1
        for field, new_array, width in zip(_DATA_FIELDS, self._allocate_arrays(capacity), widths):
            if len(new_array):
                new_array[: (stop - start) * width] = getattr(self, field)[
                    start * width : stop * width
                ]
                transaction.stage_setattr(self, field, new_array)

    def extract_rows(self, start: int, stop: int, vocabulary: Vocabulary) -> ArrayLike:
        """Return the rows from `start` to `stop` as an argument for the validator."""
        value_slice, width = slice(start * self.width, stop * self.width), self.width
        if self.layout == ABSENT:
            return None
        if self.layout == SCALAR:
            return (
                vocabulary.decode(self.codes[value_slice])
                if self.has_labels
                else self.numbers[value_slice]
            )
        if self.layout == VECTOR:
            return self.numbers[value_slice].reshape(-1, width)
        lengths = self.lengths[start:stop]
        is_used = (np.arange(width) < lengths[:, None]).ravel()
        values = None if self.layout == LIST else self.numbers[value_slice][is_used]
        return RaggedArray(
            compute_offsets(lengths), vocabulary.decode(self.codes[value_slice][is_used]), values
        )


_NO_COLUMN = Column(NO_ARGUMENT, 0, Vocabulary())


def create_column(argument: Argument, capacity: int, vocabulary: Vocabulary) -> Column:
    return _NO_COLUMN if argument == NO_ARGUMENT else Column(argument, capacity, vocabulary)


class DispatchTable(Struct):
    """The types that kernels dispatch on, and kernel addresses, which are 0 until compiled."""

    is_shared = True
    float_type: type
    int_type: type
    bool_type: type
    str_type: type
    numpy_str_type: type
    numpy_bool_type: type
    float64_type: type
    float32_type: type
    int64_type: type
    int32_type: type
    tuple_type: type
    list_type: type
    dict_type: type
    date_type: type
    array_type: type
    encoded_key_type: type
    tensor_type: type | None
    datetime_type: type
    utc: object
    describe_tensor: int  # torch's C function that fills in a `DLTensor`
    numpy_scalars: set[type]
    not_given: object
    put_batch: int
    put_row: int
    put_array: int
    put_key: int
    put_time: int
    # Indexed by `ord(dtype.char)`.
    copiers: Ints
    item_sizes: Ints
    type_codes: IntTable  # Indexed by DLPack type code and item size.

    def __init__(self) -> None:
        self.float_type, self.int_type, self.bool_type, self.str_type = float, int, bool, str
        self.tuple_type, self.list_type, self.dict_type, self.date_type = tuple, list, dict, dt.date
        self.array_type, self.encoded_key_type, self.not_given = np.ndarray, EncodedKey, ...
        self.tensor_type, self.describe_tensor = None, 0
        self.datetime_type, self.utc, self.numpy_str_type = dt.datetime, dt.UTC, np.str_
        self.float64_type, self.float32_type = np.float64, np.float32
        self.int64_type, self.int32_type, self.numpy_bool_type = np.int64, np.int32, np.bool_
        self.numpy_scalars = {np.dtype(type_code).type for type_code in "?bBhHiIlLqQefd"}
        self.put_batch = self.put_row = self.put_array = self.put_key = self.put_time = 0
        self.item_sizes = np.zeros(128, np.int64)
        self.copiers, self.type_codes = np.zeros(256, np.int64), np.zeros((8, 9), np.int64)
        for dtype in map(np.dtype, "bhiqBHIfd?"):
            self.type_codes[{"i": 0, "u": 1, "f": 2, "b": 6}[dtype.kind], dtype.itemsize] = ord(
                dtype.char
            )


DISPATCH_TABLE = DispatchTable()
READ_CURSOR, WRITE_CURSOR, LIMIT = range(3)


class BufferStruct(Struct):
    """The buffered rows are those from `cursors[READ_CURSOR]` to `cursors[WRITE_CURSOR]`.

    Rows can be appended up to `cursors[LIMIT]`.
    """

    cursors: Ints
    columns: list[Column]
    max_call_rows: int
    tensor_type: type | None  # Set only if the caller checks `tensor.is_neg()`.
    vocabulary: Vocabulary
    dispatch_table: DispatchTable


@inline
def get_buffer_column(buffer_address: int, index: int) -> Column:
    """Return column `index` of the buffer at `buffer_address`."""
    return cast(get_list_item(cast(buffer_address, BufferStruct).columns, index), Column)


@inline
def get_first_buffered_row(buffer_address: int) -> int:
    return cast(buffer_address, BufferStruct).cursors[READ_CURSOR]
