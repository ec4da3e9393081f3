"""Evaluation on a Spark data frame, through `mapInArrow`, which Spark Connect also supports."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.errors import PythonException

from ..errors import DataSourceError
from ..evaluation.evaluation_plan import EvaluationPlan
from ..evaluation.named_columns import locate_column

# Executors merge the partition states into this many; the driver merges those.
_MERGE_PARTITION_COUNT = 8
_SCHEMA = "state binary"


def evaluate_on_spark(plan: EvaluationPlan, frame: Any) -> Any:
    locations = {name: locate_column(name, frame.columns) for name in plan.column_names}
    # Rename the columns by index, so that Spark does not parse their names.
    renamed_frame = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
    columns = {}
    for name, (column_index, fields) in locations.items():
        columns[name] = functools.reduce(
            operator.getitem, fields, renamed_frame[f"c{column_index}"]
        )
    aliases = {name: f"v{i}" for i, name in enumerate(columns)}
    frame = renamed_frame.select(*(columns[name].alias(alias) for name, alias in aliases.items()))
    if unit_columns := plan.get_unit_columns():
        frame = frame.repartition(*map(aliases.get, unit_columns))

    def evaluate_partition(batches: Iterator[Any]) -> Iterator[Any]:
        tables = ({name: batch[alias] for name, alias in aliases.items()} for batch in batches)
        yield pa.record_batch({"state": [plan.evaluate_partition(tables)]})

    def merge_states(batches: Iterator[Any]) -> Iterator[Any]:
        states = (state.as_py() for batch in batches for state in batch["state"])
        yield pa.record_batch({"state": [plan.merge_to_bytes(states)]})

    merged_states = (
        frame.mapInArrow(evaluate_partition, _SCHEMA)
        .repartition(_MERGE_PARTITION_COUNT)
        .mapInArrow(merge_states, _SCHEMA)
    )
    try:
        return plan.merge_states(bytes(row.state) for row in merged_states.collect())
    except PythonException as error:
        match = re.search(r"^streammetrics\.errors\.\w+: (.*)", str(error), re.MULTILINE)
        if match is None:
            raise
        raise DataSourceError(f"in a partition, {match[1]}") from None
