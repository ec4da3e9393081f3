"""Filters, sorts and prints results as text or JSON."""

from __future__ import annotations

import argparse
import json
import math
from typing import Any

import numpy as np

from ..core import display
from ..core.metric import Metric, Result
from ..core.tabulation import Table, format_column_name, to_result_arrays
from ..errors import UsageError
from ..report.flattening import get_named_result


def select_result_rows(result: Table, args: argparse.Namespace) -> Table:
    row_indices = np.flatnonzero(result["n"] >= args.min_rows)
    if args.sort:
        if (column := result.get(args.sort.removeprefix("-"))) is None:
            raise UsageError(
                f"no column is named {args.sort!r}; the columns are {', '.join(result)}."
            )
        values = column[row_indices].astype(str) if column.dtype == object else column[row_indices]
        ranks = np.unique(values, return_inverse=True)[1] * (-1 if args.sort[0] == "-" else 1)
        row_indices = row_indices[np.lexsort((ranks, values != values))]
    return {name: column[row_indices] for name, column in result.items()}


def build_per_query_table(metric: Any) -> Table:
    values = metric.per_user()
    columns = {
        format_column_name("", path): column
        for path, column in to_result_arrays(list(values.values())).items()
    }
    return {"query": np.array(list(values), object), "n": np.ones(len(values), int), **columns}


def print_result(metric: Metric, result: Table, args: argparse.Namespace, per_query: bool) -> None:
    if args.json and (args.series or args.sort or args.min_rows or per_query):
        print(
            json.dumps(
                as_json({name: column.tolist() for name, column in result.items()}), default=str
            ),
            flush=True,
        )
    elif args.json:
        print(json.dumps(as_json(get_named_result(metric))), flush=True)
    elif not args.output:
        visible_columns = {
            name: column for name, column in result.items() if name != "n_skipped" or column.any()
        }
        print(
            display.format_text_table(display.format_table_cells(visible_columns, limit=None)),
            flush=True,
        )


def print_comparison(result: Result, args: argparse.Namespace) -> None:
    print(json.dumps(as_json(result)) if args.json else display.as_table(result, None), flush=True)


def as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        labels, values = getattr(value, "labels", None), as_json(value.tolist())
        return values if labels is None else {"labels": labels, "matrix": values}
    if isinstance(value, list):
        return list(map(as_json, value))
    if hasattr(value, "_asdict"):
        return as_json(value._asdict())
    if isinstance(value, dict):
        names = display.deduplicate_names(map(display.format_key_text, value))
        return dict(zip(names, map(as_json, value.values())))
    return None if isinstance(value, float) and not math.isfinite(value) else value
