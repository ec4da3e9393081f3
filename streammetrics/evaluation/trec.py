"""Evaluates a run against relevance judgments (qrels), from files or from dicts of dicts."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..core.metric import Metric
from ..errors import DataSourceError, UsageError
from ..inputs.arrays import ArrayLike
from ..inputs.labels import Label
from ..kernels import thresholds
from .file_discovery import expand_paths


def _format_id(identifier: Label) -> str:
    if isinstance(identifier, float) and identifier.is_integer():
        return str(int(identifier))
    return str(identifier)


def _list_paths(data: ArrayLike, argument: str) -> list[str]:
    if isinstance(data, Mapping):
        return []
    patterns = data if isinstance(data, (list, tuple)) else [data]
    if not all(isinstance(pattern, (str, os.PathLike)) for pattern in patterns):
        raise UsageError(
            f"{argument} is a {type(data).__name__}, expected paths or {{query: {{document: "
            "value}}. For a table, use user=, item=, score= and relevance= without qrels=."
        )
    return [source.path for source in expand_paths(patterns, any_name=True)]


class _RunEvaluator:
    """Adds the qrels, and then the run's rows for the queries that the qrels have."""

    def __init__(self, metric: ArrayLike, has_text_ids: bool, encoding: str) -> None:
        self._metric, self._encoding = metric, encoding
        self._convert_id = _format_id if has_text_ids else lambda identifier: identifier
        self._judged_queries: set[Label] = set()
        self._has_common_query = False
        self._unjudged_query: Label = None

    def _select_query(self, query: Label, is_run: bool) -> bool:
        if not is_run:
            self._judged_queries.add(query)
        elif query in self._judged_queries:
            self._has_common_query = True
        else:
            self._unjudged_query = query
        return query in self._judged_queries

    def _update_metric(self, columns: ArrayLike, is_run: bool) -> None:
        queries, documents, values = columns
        if len(queries):
            self._metric.update_rows(
                queries, documents, **{"score" if is_run else "relevance": values}
            )

    def add_mapping(self, data: Mapping[Label, ArrayLike], is_run: bool) -> None:
        queries: list[Label] = []
        documents: list[Label] = []
        values: list[ArrayLike] = []
        for key, entries in data.items():
            if not isinstance(entries, Mapping):
                raise DataSourceError(
                    f"query {key!r} of the {'run' if is_run else 'qrels'} has the value "
                    f"{entries!r:.60}, expected {{document: value}}."
                )
            # A query with no judgments still counts as part of the qrels.
            if (entries or not is_run) and self._select_query(
                query := self._convert_id(key), is_run
            ):
                queries += [query] * len(entries)
                documents += map(self._convert_id, entries)
                values += entries.values()
        self._update_metric((queries, documents, values), is_run)

    def add_files(self, paths: list[str], is_run: bool) -> None:
        from .file_ingest import prefix_errors_with_path
        from .trec_files import RankValidator, read_blocks, select_queries, select_top_rows

        validators = self._metric._execution_plan.state_plan.validators.values()
        depth, rank_validator = (
            max(validator.ranker.depth for validator in validators),
            RankValidator(),
        )
        for path in paths:
            with prefix_errors_with_path(path):
                block_size = thresholds.TREC_BLOCK_BYTES.value
                for block in read_blocks(path, is_run, self._encoding, block_size):
                    if isinstance(block, Mapping):
                        self.add_mapping(block, is_run)
                        continue
                    table = (
                        rank_validator.convert_to_scores(block)
                        if "rank" in block.schema.names
                        else block
                    )
                    table = select_top_rows(table, depth) if is_run else table
                    table = select_queries(table, lambda query: self._select_query(query, is_run))
                    self._update_metric(table.columns, is_run)
        rank_validator.validate_ranks()

    def require_common_query(self) -> None:
        if self._has_common_query:
            return
        judged_query = min(self._judged_queries, key=str, default=None)
        run, qrels = (
            "no queries" if query is None else f"queries such as {query!r}"
            for query in (self._unjudged_query, judged_query)
        )
        raise DataSourceError(
            f"the run and the qrels have no query in common: the run has {run}, and the qrels "
            f"have {qrels}."
        )


def evaluate_run(
    metric: Metric, run: ArrayLike, qrels: ArrayLike, finish: bool, encoding: str
) -> Metric:
    """Ids in files are text, as they are for trec_eval."""
    result: ArrayLike = metric._create_empty()
    if "update_rows" not in result.input_schema.methods:
        raise UsageError(f"qrels= is for ranking metrics, but the metric is {metric.name}.")
    run_paths, qrels_paths = _list_paths(run, "data"), _list_paths(qrels, "qrels")
    if run is qrels or set(map(os.path.realpath, run_paths)) & {
        *map(os.path.realpath, qrels_paths)
    }:
        raise UsageError("the run (data) and qrels are the same source, expected different ones.")
    evaluator = _RunEvaluator(result, bool(run_paths or qrels_paths), encoding)
    for data, paths, is_run in ((qrels, qrels_paths, False), (run, run_paths, True)):
        if isinstance(data, Mapping):
            evaluator.add_mapping(data, is_run)
        else:
            evaluator.add_files(paths, is_run)
    evaluator.require_common_query()
    if finish:
        result.finish()
    return result
