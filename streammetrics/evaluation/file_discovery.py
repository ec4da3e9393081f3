"""Expands paths, directories and globs into files."""

from __future__ import annotations

import fnmatch
import glob
import os
import urllib.parse
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import DataSourceError

STANDARD_INPUT = "-"
FORMATS = {
    ".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv", ".txt": "csv",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl",
}  # fmt: skip
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".bz2": "bz2", ".snappy": None}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_HUDI_HINT = 'a Hudi table. Pass spark.read.format("hudi").load(path)'
_VERSIONED_TABLES = {
    ".hoodie": _HUDI_HINT,
    ".hoodie_partition_metadata": _HUDI_HINT,
    "_delta_log": "a Delta table. Pass deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "metadata/*.metadata.json*": "an Iceberg table. Pass table.scan().to_arrow_batch_reader()",
}


class Source(NamedTuple):
    path: str
    # Constant columns from the `key=value` directories in `path`.
    partition: dict[str, str]


def detect_compression(path: str) -> str | None:
    return COMPRESSIONS.get(os.path.splitext(path.lower())[1])


def detect_format(path: str) -> str | None:
    stem, suffix = os.path.splitext(path.lower())
    return FORMATS.get(os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _find_versioned_table(path: Path, cache: dict[Path, str | None]) -> tuple[Path, str] | None:
    """The root and the description of the table that contains `path`, also through a link."""
    for directory in (*Path(os.path.abspath(path)).parents, *path.resolve().parents):
        if directory not in cache:
            hints = (
                hint for marker, hint in _VERSIONED_TABLES.items() if any(directory.glob(marker))
            )
            cache[directory] = next(hints, None)
        if hint := cache[directory]:
            return directory, hint
    return None


def _raise_if_versioned(
    paths: Iterable[Path], cache: dict[Path, str | None], limit: int = 0
) -> None:
    """Raises if more than `limit` of `paths` belong to one versioned table."""
    file_counts = Counter(filter(None, (_find_versioned_table(path, cache) for path in paths)))
    for (root, hint), file_count in file_counts.items():
        if file_count > limit:
            raise DataSourceError(
                f"{root}: files of old versions would be included, since it is {hint} instead."
            )


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    if (real_path := directory.resolve()) in visited:
        return
    visited.add(real_path)
    for path in sorted(directory.iterdir()):
        if not _is_hidden(path.name):
            yield from _walk_directory(path, visited) if path.is_dir() else (path,)


def _iter_glob_matches(pattern: str) -> Iterator[Path]:
    """Hidden path components match only if `pattern` includes them explicitly."""
    explicit_parts = {part for part in Path(pattern).parts if _is_hidden(part)}
    for path in map(Path, sorted(glob.glob(pattern, recursive=True))):
        hidden_parts = [part for part in path.parts if _is_hidden(part)]
        if all(
            any(fnmatch.fnmatch(part, explicit_part) for explicit_part in explicit_parts)
            for part in hidden_parts
        ):
            if not path.is_dir():
                yield path
            elif "**" not in pattern:
                yield from _walk_directory(path, set())


def _parse_partition(path: Path) -> dict[str, str]:
    pairs = (
        map(urllib.parse.unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part
    )
    return {key: "" if value == _NULL_PARTITION else value for key, value in pairs}


def expand_paths(
    patterns: Sequence[str | os.PathLike[str]], any_name: bool = False
) -> list[Source]:
    """The distinct files of `patterns`. `any_name` includes unknown file extensions."""
    sources: dict[str, Source] = {}
    table_cache: dict[Path, str | None] = {}
    explicit_files: set[Path] = set()
    for pattern in (os.path.expanduser(os.fspath(raw_pattern)) for raw_pattern in patterns):
        if pattern == STANDARD_INPUT or (os.path.exists(pattern) and not os.path.isdir(pattern)):
            paths = [Path(pattern)]
            explicit_files.update(paths if pattern != STANDARD_INPUT else ())
        else:
            candidates = list(
                _walk_directory(Path(pattern), set())
                if os.path.isdir(pattern)
                else _iter_glob_matches(pattern)
            )
            _raise_if_versioned(candidates, table_cache)
            paths = [path for path in candidates if any_name or detect_format(path.name)]
            if skipped_paths := sorted(map(str, set(candidates) - set(paths))):
                warnings.warn(
                    f"{len(skipped_paths)} file(s) are not read, since their extensions are "
                    f"unknown: {', '.join(skipped_paths[:10])}. "
                    "To read them, set format (--format).",
                    stacklevel=3,
                )
        if not paths:
            raise DataSourceError(f"{pattern}: there is no such file.")
        for path in paths:
            sources.setdefault(os.path.realpath(path), Source(str(path), _parse_partition(path)))
    # A single file is an explicit choice, but several may come from shell glob expansion.
    _raise_if_versioned(explicit_files, table_cache, limit=1)
    return list(sources.values())
