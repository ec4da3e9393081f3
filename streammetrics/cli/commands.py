"""Command handlers. Each returns the messages of the threshold checks that failed."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable

from ..core.metric import Metric
from ..core.names import check_shared_params, from_name
from ..core.parameters import get_params
from ..errors import MergeError, UsageError
from ..evaluation.dispatch import evaluate
from ..evaluation.file_discovery import expand_paths
from ..evaluation.job import list_column_arguments, select_update_method
from ..evaluation.options import FileOptions
from ..report.flattening import table
from ..report.gates import Requirement, check_same_metrics, find_regressions
from ..report.table_files import check_table_extension, encode_table
from ..storage import load, stage_file
from ..wrappers.collection import Metrics
from ..wrappers.comparisons import compare
from ..wrappers.groups import GroupBy
from ..wrappers.intervals import Interval
from ..wrappers.tasks import Tasks
from ..wrappers.time_window import TimeWindow
from .flags import collect_param_flags, format_flag
from .printing import build_per_query_table, print_comparison, print_result, select_result_rows


def _create_metric(args: argparse.Namespace) -> Metric:
    params = {
        name: value for name in collect_param_flags() if (value := getattr(args, name)) is not None
    }
    members = [from_name(name, **params) for name in args.metric]
    if unused_params := params.keys() - {name for member in members for name in get_params(member)}:
        raise UsageError(f"none of these metrics takes {format_flag(min(unused_params))}.")
    check_shared_params(members, members)
    metric: Metric = Metrics(members)
    if (args.per_query or args.against) and not args.qrels:
        raise UsageError("--per-query and --against need --qrels.")
    if args.per_query and args.finish:
        raise UsageError("--finish discards the queries that --per-query prints. Use one of them.")
    if args.level is not None or args.unit or args.against:
        level = 0.95 if args.level is None else args.level
        metric = Interval(metric, level, None) if args.qrels else Interval(metric, level)
    if args.by:
        metric = GroupBy(metric)
    if args.step is not None and args.period is None:
        raise UsageError("--step needs --period.")
    if args.period is not None:
        metric = TimeWindow(metric, args.period, args.step)
    return Tasks(dict.fromkeys(_parse_models(args), metric)) if args.model else metric


def _parse_models(args: argparse.Namespace) -> dict[str, str]:
    """Maps each model name in `--model` to its column name."""
    columns: dict[str, str] = {}
    for model in args.model:
        name, column = model.split("=")[0], model.split("=", 1)[-1]
        if not (name and column):
            raise UsageError(f"--model is {model!r}, expected COLUMN or NAME=COLUMN.")
        if name in columns:
            raise UsageError(
                f"--model has the name {name!r} twice, for the columns {columns[name]!r} and "
                f"{column!r}. Give each model a different name."
            )
        columns[name] = column
    return columns


def _list_input_paths(args: argparse.Namespace) -> list[str]:
    patterns = [*args.files, args.qrels] if args.qrels else args.files
    with warnings.catch_warnings():  # `evaluate` emits the same warnings.
        warnings.simplefilter("ignore")
        return [source.path for source in expand_paths(patterns, bool(args.format or args.qrels))]


def _evaluate_inputs(args: argparse.Namespace) -> Metric:
    metric = _create_metric(args)
    file_options = (field.name for field in dataclasses.fields(FileOptions))
    columns = {name: value for name in list_column_arguments() if (value := getattr(args, name))}
    if isinstance(metric, Tasks):
        schema = metric[next(iter(metric))].input_schema
        prediction = select_update_method(schema, columns).prediction_argument
        if prediction in columns:
            raise UsageError(f"--model cannot be combined with {format_flag(prediction)}.")
        columns[prediction] = _parse_models(args)
    kwargs = columns | {name: getattr(args, name) for name in ("qrels", "finish", *file_options)}
    if args.names:
        kwargs["names"] = [name for names in args.names for name in names.split(",")]
    _raise_if_overwriting(args, _list_input_paths(args), args.save)
    return evaluate(metric, args.files, **kwargs)


def _raise_if_overwriting(
    args: argparse.Namespace, input_paths: list[str], save_path: str | None
) -> None:
    for option, path in (("--save", save_path), ("--output", args.output)):
        if path and os.path.realpath(path) in map(os.path.realpath, input_paths):
            raise UsageError(f"{path}: {option} would overwrite an input file.")


def _merge_states(args: argparse.Namespace) -> Metric:
    _raise_if_overwriting(args, args.states, args.save if args.metric or args.by else None)
    merged = None
    for path in args.states:
        metric = load(path)
        try:
            if args.metric and not hasattr(metric, "derive"):
                raise UsageError(
                    f"--metric cannot derive from {type(metric).__name__}: its pending rows were "
                    "validated for its own metric only."
                )
            metric = metric.derive(args.metric) if args.metric else metric
            tasks = [task for _, task in metric.items()] if isinstance(metric, Tasks) else [metric]
            if args.by and not all(hasattr(task, "regroup") for task in tasks):
                raise UsageError(f"the state has no groups for --by {args.by}.")
            metric = metric.regroup(*args.by) if args.by else metric
            merged = metric if merged is None else merged.merge(metric)
        except (MergeError, UsageError) as error:
            raise type(error)(f"{path}: {error}") from None
    assert merged is not None
    return merged


def _report_result(
    args: argparse.Namespace, build_metric: Callable[[argparse.Namespace], Metric]
) -> list[str]:
    """Print and save the metric from `build_metric`. Returns the `--require` failures."""
    requirements = list(map(Requirement, args.require))
    if args.output:
        check_table_extension(args.output)
        if args.save and os.path.realpath(args.save) == os.path.realpath(args.output):
            raise UsageError(f"{args.save}: --save and --output name the same file.")
    metric = build_metric(args)
    per_query = getattr(args, "per_query", False)
    result = select_result_rows(
        build_per_query_table(metric) if per_query else table(metric, args.series), args
    )
    failures = [
        failure for requirement in requirements for failure in requirement.find_failures(result)
    ]
    broken_pipe = None
    # The state is committed last, so that a failed `merge total new --save total` can be retried.
    with contextlib.ExitStack() as staged_files:
        if args.save:
            staged_files.enter_context(stage_file(args.save, metric.to_bytes()))
        if args.output:
            staged_files.enter_context(stage_file(args.output, encode_table(result, args.output)))
        try:
            print_result(metric, result, args, per_query)
        except BrokenPipeError as error:  # A reader such as `head` does not cancel the files.
            broken_pipe = error
    if broken_pipe:
        raise broken_pipe
    return failures


def _run_eval(args: argparse.Namespace) -> list[str]:
    if not args.against:
        return _report_result(args, _evaluate_inputs)
    output_options = ("save", "output", "require", "per_query", "series", "sort", "min_rows")
    if any(getattr(args, name) for name in output_options):
        raise UsageError("--against prints a comparison; its only output option is --json.")
    new = _evaluate_inputs(args)
    old = evaluate(new, args.against, qrels=args.qrels, encoding=args.encoding, finish=args.finish)
    print_comparison(compare(new, old), args)
    return []


def _run_merge(args: argparse.Namespace) -> list[str]:
    return _report_result(args, _merge_states)


def _run_compare(args: argparse.Namespace) -> list[str]:
    new, old = (
        metric.total() if hasattr(metric, "total") else metric
        for metric in map(load, (args.new, args.old))
    )
    check_same_metrics(new, old, allow_partial=not args.fail_if_worse)
    result = compare(new, old, paired=not args.unpaired)
    failures = list(find_regressions(new, result)) if args.fail_if_worse else []
    print_comparison(result, args)
    return failures


COMMANDS = {"eval": _run_eval, "merge": _run_merge, "compare": _run_compare}
