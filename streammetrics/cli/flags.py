"""The argument parser of each command."""

from __future__ import annotations

import argparse
from typing import Any

from .. import __version__
from ..core.registry import collect_arguments, get_families
from ..errors import UsageError
from ..evaluation.job import list_column_arguments

_COLUMN_HELP = {
    "y_true": "the target; repeat it for several outputs",
    "y_pred": "the prediction; repeat it for several outputs or class scores",
    "w": "the weight",
    "by": "the key to group by; may be repeated",
    "t": "the time, with --period",
    "unit": "the independent unit; adds confidence intervals",
}


def collect_param_flags() -> dict[str, Any]:
    """The options of `argparse` for each parameter that a registered family exposes."""
    flags: dict[str, Any] = {"nan_policy": {"choices": ["raise", "omit"]}}
    for family in get_families():
        flags |= family.parameter_flags
    return flags


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class _StoreOnce(argparse.Action):
    """argparse's default action would silently keep only the last value of a repeated flag."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object,
        option_string: str | None = None,
    ) -> None:  # fmt: skip
        first_values = vars(namespace).setdefault("first_values", {})
        if (
            first_value := first_values.setdefault(self.dest, values)
        ) is not values and first_value != values:
            raise UsageError(
                f"{option_string} is given as {first_value!r} and as {values!r}, "
                "expected it only once."
            )
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)


def create_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="streammetrics", description="Exact, mergeable evaluation metrics.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True)

    eval_parser = commands.add_parser("eval", help="evaluate Parquet, CSV or JSON Lines files")
    eval_parser.set_defaults(command="eval")
    eval_parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a file, a directory, a glob, or - for stdin"
    )
    eval_parser.add_argument(
        "--metric", action="append", required=True, help="such as rmse, f1_macro or ndcg@10"
    )
    _add_column_options(eval_parser)
    _add_param_options(eval_parser)
    _add_trec_options(eval_parser)
    _add_file_options(eval_parser)

    merge_parser = commands.add_parser("merge", help="merge saved states")
    merge_parser.set_defaults(command="merge")
    merge_parser.add_argument("states", nargs="+", metavar="STATE")
    show_parser = commands.add_parser("show", help="print a saved state's result")
    show_parser.set_defaults(command="merge", save=None)
    show_parser.add_argument("states", nargs=1, metavar="STATE")
    for command in (eval_parser, merge_parser):
        command.add_argument("--save", metavar="STATE", help="write the state to this file")
    for command in (merge_parser, show_parser):
        command.add_argument("--metric", action="append", help="derive this metric from each state")
        command.add_argument("--by", action="append", metavar="KEY", help="keep only these keys")
    for command in (eval_parser, merge_parser, show_parser):
        _add_output_options(command)

    compare_parser = commands.add_parser("compare", help="compare two saved states with intervals")
    compare_parser.set_defaults(command="compare")
    compare_parser.add_argument("new", metavar="NEW")
    compare_parser.add_argument("old", metavar="OLD")
    compare_parser.add_argument(
        "--unpaired", action="store_true", help="the states have different rows"
    )
    compare_parser.add_argument(
        "--fail-if-worse", action="store_true", help="exit with status 3 if significantly worse"
    )
    compare_parser.add_argument("--json", action="store_true", help="print JSON, at full precision")
    return parser


def _add_column_options(eval_parser: argparse.ArgumentParser) -> None:
    column_group = eval_parser.add_argument_group("columns")
    descriptions = {name: argument.description for name, argument in collect_arguments().items()}
    descriptions |= _COLUMN_HELP
    for name in list_column_arguments():
        flags = [format_flag(name), *{"w": ["--weight"], "t": ["--time"]}.get(name, [])]
        column_group.add_argument(
            *flags, dest=name, action="append", metavar="COLUMN", help=descriptions[name]
        )
    column_group.add_argument(
        "--model",
        action="append",
        metavar="[NAME=]COLUMN",
        help="a model's predictions; repeat it to score several in one pass",
    )


def _add_param_options(eval_parser: argparse.ArgumentParser) -> None:
    param_group = eval_parser.add_argument_group("parameters, for the metrics that accept them")
    for name, options in collect_param_flags().items():
        param_group.add_argument(format_flag(name), **options)
    param_group.add_argument("--level", type=float, help="add confidence intervals at this level")
    param_group.add_argument(
        "--period", type=float, metavar="SECONDS", help="evaluate a trailing time window"
    )
    param_group.add_argument("--step", type=float, metavar="SECONDS", help="the window's step size")
    param_group.add_argument(
        "--finish", action="store_true", help="finalize the users before saving"
    )


def _add_trec_options(eval_parser: argparse.ArgumentParser) -> None:
    trec_group = eval_parser.add_argument_group("TREC runs")
    trec_group.add_argument(
        "--qrels", metavar="FILE", help="the judgments; the files are then a run"
    )
    trec_group.add_argument("--per-query", action="store_true", help="a row for each query")
    trec_group.add_argument(
        "--against", metavar="RUN", help="compare with this run, by a paired t-test"
    )


def _add_file_options(eval_parser: argparse.ArgumentParser) -> None:
    file_group = eval_parser.add_argument_group("files")
    file_group.add_argument("--separator", help="the field separator; detected by default")
    file_group.add_argument("--decimal", default=".", help="the decimal mark")
    file_group.add_argument("--skip-rows", type=int, help="the number of lines above the header")
    file_group.add_argument("--quote", default='"', help="the quotation mark, or empty for none")
    file_group.add_argument(
        "--trust-quotes", action="store_true", help="accept multi-line cells that look like rows"
    )
    file_group.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    file_group.add_argument(
        "--time-format", help="as for strptime, such as %%d/%%m/%%Y; %%s is seconds"
    )
    file_group.add_argument(
        "--names", nargs="+", action="extend", help="the columns of a file with no header"
    )
    file_group.add_argument(
        "--format", help="csv, jsonl or parquet, to override the file extension"
    )


def _add_output_options(command: argparse.ArgumentParser) -> None:
    output_group = command.add_argument_group("output")
    output_group.add_argument("--json", action="store_true", help="print JSON, at full precision")
    output_group.add_argument(
        "--output", metavar="FILE", help="write the table: .csv, .parquet, .jsonl"
    )
    output_group.add_argument(
        "--series", action="store_true", help="a row for each step of a window"
    )
    output_group.add_argument(
        "--sort", metavar="COLUMN", help="sort by this; --sort=-COLUMN descends"
    )
    output_group.add_argument("--min-rows", type=int, default=0, help="omit rows with a smaller n")
    output_group.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="TEST",
        help='such as "roc_auc>=0.8"; exit with status 3 if a row fails it',
    )
