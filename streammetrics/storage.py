"""Serializes metrics as bytes, files, pickles and state dicts, all in the same format."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any

from .core.overrides import is_loading
from .core.parameters import build_from_config, collect_classes, get_config
from .errors import StoredStateError
from .serialization import codec
from .serialization.migrations import upgrade_fields
from .serialization.validation import require_valid

# A metric of any class: only the data tells which.
type AnyMetric = Any


def serialize_metric(metric: AnyMetric) -> bytes:
    return codec.encode_value({"metric": get_config(metric), **metric._dump_fields()})


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a regular file atomically, keeping its owner. Write directly to a pipe or
    device.
    """
    with stage_file(path, data):
        pass


@contextlib.contextmanager
def stage_file(path: str | os.PathLike[str], data: bytes) -> Iterator[None]:
    """Like `write_file`, but `path` changes only after the `with` block has succeeded."""
    old_stat = os.stat(path) if os.path.exists(path) else None
    if old_stat is not None and not stat.S_ISREG(old_stat.st_mode):
        with open(path, "wb") as file:
            yield
            file.write(data)
        return
    path = os.path.realpath(path)
    temporary_path = os.path.join(
        os.path.dirname(path), f".streammetrics-{os.urandom(8).hex()}.tmp"
    )
    try:
        with _report_errors_as(path), open(temporary_path, "xb") as file:
            if old_stat is not None:
                _copy_permissions(old_stat, temporary_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield
        with _report_errors_as(path):
            os.replace(temporary_path, path)
    finally:
        if os.path.exists(temporary_path):
            os.remove(temporary_path)


@contextlib.contextmanager
def _report_errors_as(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), path) from None


def _copy_permissions(old_stat: os.stat_result, path: str) -> None:
    os.chmod(path, old_stat.st_mode & 0o777)
    for owner, group in (
        ((-1, old_stat.st_gid), (old_stat.st_uid, -1)) if hasattr(os, "chown") else ()
    ):
        with contextlib.suppress(PermissionError):  # Only root may change the owner.
            os.chown(path, owner, group)


def restore_metric(data: bytes, classes: Mapping[str, type]) -> AnyMetric:
    """Deserialize `data`, with `classes` for the custom metrics in it. Pickles name this."""
    try:
        stored = codec.decode_value(data)
        require_valid(
            type(stored["metric"]) is codec.MetricConfig, "field 'metric' is not a metric config"
        )
        stored = upgrade_fields(stored, codec.read_version(data))
        with is_loading.set(True):
            metric = build_from_config(stored["metric"], classes)
            metric._restore_fields(stored)
    except StoredStateError:
        raise
    except (
        ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError,
        NotImplementedError,
    ) as error:  # fmt: skip
        raise StoredStateError(
            f"Invalid serialized state: {error!r:.300}. The data is damaged."
        ) from error
    return metric


def deserialize_like(metric: AnyMetric, data: bytes) -> AnyMetric:
    """Like `from_bytes`, but also resolves the classes in `metric`, even unregistered ones."""
    return restore_metric(data, collect_classes(metric))


def from_bytes(data: bytes) -> AnyMetric:
    """Deserialize the result of `to_bytes`. It runs no code from `data`, and imports nothing.

    Args:
        data: The serialized metric. Damaged data, or a newer format, raises a `ValueError`.

    >>> import streammetrics as sm
    >>> m = sm.Mean()
    >>> m.update([1, 2])
    >>> from_bytes(m.to_bytes())
    mean: 1.5
    """
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"data must be bytes, got {type(data).__name__}. For a path, use load.")
    return restore_metric(data, {})


def load(path: str | os.PathLike[str]) -> AnyMetric:
    """Load a metric that `save` wrote. Like `from_bytes`, it runs no code from the file.

    Args:
        path: The path of the file.

    >>> import streammetrics as sm
    >>> m = sm.Mean()
    >>> m.update([1, 2])
    >>> m.save("loss.state")
    >>> load("loss.state")
    mean: 1.5
    """
    with open(path, "rb") as file:
        prefix = file.read(len(codec.MAGIC))
        data = prefix + file.read() if prefix == codec.MAGIC else prefix
    try:
        return from_bytes(data)
    except StoredStateError as error:
        raise StoredStateError(f"{os.fspath(path)}: {error}") from None
