"""The state of `Delayed`: the pending rows, and the metric that receives the joined pairs."""

from __future__ import annotations

import numpy as np

from ..core.metadata import NO_METADATA, StateMetadata
from ..core.stateful_metric import StatefulMetric
from ..errors import InputError
from ..inputs.labels import Label, Labels
from ..kernels import thresholds
from ..kernels.decorators import Array
from ..state.vocabulary import Vocabulary
from .join_inputs import Column, JoinInput, JoinInputValidator, as_argument
from .join_table import (
    ID,
    LABEL,
    PREDICTION,
    TIME,
    VALUES,
    WATERMARK,
    JoinTable,
)


class StreamJoin:
    """Guarded by the lock of `Delayed`. A prediction's last words are its extra columns."""

    def __init__(self, metric: StatefulMetric, wait: int, default: Label) -> None:
        self.metric, self.default = metric._create_empty(), default
        self.table, self.vocabulary = JoinTable(wait, default is not None), Vocabulary()
        self.validator, self.unmatched_count = JoinInputValidator(metric), 0
        self.extra_names: list[str] = []
        self._defaults: Column | None = None
        if default is not None:
            self._defaults = self.validator.read_values(default, LABEL, 1, True)
            self.validator.validate_input(
                JoinInput(Labels.from_values([0]), np.zeros(1), self._defaults, {}), LABEL
            )()

    def _encode_column(self, column: Column) -> Array:
        return (
            self.vocabulary.encode(column)[:, None]
            if isinstance(column, Labels)
            else column.view(np.int64)
        )

    def _decode_column(self, words: Array, are_labels: bool) -> Column:
        return (
            self.vocabulary.decode(words[:, 0].copy())
            if are_labels
            else words.copy().view(np.float64)
        )

    def decode_rows(self, words: Array, side: int) -> JoinInput:
        width = self.validator.widths[side] or 0
        extras_offset = VALUES + max(width, 1)
        extras = {
            name: self._decode_column(
                words[:, extras_offset + i : extras_offset + i + 1], name != "w"
            )
            for i, name in enumerate(self.extra_names if side == PREDICTION else ())
        }
        values = self._decode_column(words[:, VALUES:extras_offset], not width)
        return JoinInput(
            self.vocabulary.decode(words[:, ID].copy()), words[:, TIME].copy(), values, extras
        )

    def get_pending_rows(self, side: int) -> JoinInput:
        row_count = self.table.row_count
        return self.decode_rows(
            self.table.words[:row_count][self.table.sides[:row_count] == side], side
        )

    def add_rows(
        self,
        join_input: JoinInput,
        side: int,
        metadata: StateMetadata = NO_METADATA,
        advances_watermark: bool = True,
    ) -> None:
        if not (row_count := len(join_input.ids)):
            return
        is_first = side == PREDICTION and self.validator.widths[PREDICTION] is None
        if side == PREDICTION:
            join_input = self._align_extras(join_input, is_first)
        commit_schema = self.validator.validate_input(join_input, side, metadata)
        if is_first:
            self._validate_early_labels(join_input)
        value_width = 1 if isinstance(join_input.values, Labels) else join_input.values.shape[1]
        width = VALUES + value_width + len(join_input.extras)
        if (
            self.table.row_count + row_count > len(self.table.words)
            or width > self.table.words.shape[1]
        ):
            self.emit_joined_rows(row_count, width)
        columns = [
            join_input.ids,
            join_input.times[:, None],
            join_input.values,
            *join_input.extras.values(),
        ]
        self.table.words[self.table.row_count :][:row_count, :width] = np.hstack(
            list(map(self._encode_column, columns))
        )
        if (row := self.table.link_rows(side, row_count, advances_watermark)) >= 0:
            raise create_duplicate_id_error(join_input.ids[row : row + 1].tolist()[0], row)
        commit_schema()
        self.extra_names = list(join_input.extras) if is_first else self.extra_names

    def _align_extras(self, join_input: JoinInput, is_first: bool) -> JoinInput:
        extras = join_input.extras
        if is_first:
            return join_input
        if "w" in extras and "w" not in self.extra_names:  # Earlier rows have weight 1.
            column_index = (
                VALUES + max(self.validator.widths[PREDICTION] or 0, 1) + len(self.extra_names)
            )
            self.emit_joined_rows(0, column_index + 1)
            self.table.words[self.table.sides == PREDICTION, column_index] = np.float64(1).view(
                np.int64
            )
            self.extra_names = [*self.extra_names, "w"]
        extras = (
            {"w": np.ones((len(join_input.ids), 1)), **extras}
            if "w" in self.extra_names
            else extras
        )
        if mismatched_names := extras.keys() ^ set(self.extra_names):
            raise InputError(
                min(mismatched_names), "must be passed with every prediction, or with none."
            )
        return join_input._replace(extras={name: extras[name] for name in self.extra_names})

    def _validate_early_labels(self, predictions: JoinInput) -> None:
        """Validate the labels that arrived first against the schema of the first `predictions`."""
        validator = JoinInputValidator(self.metric)
        validator.validate_input(predictions, PREDICTION)()
        if self._defaults is not None:
            validator.validate_input(
                JoinInput(Labels.from_values([0]), np.zeros(1), self._defaults, {}), LABEL
            )
        if len((labels := self.get_pending_rows(LABEL)).ids):
            validator.validate_input(labels, LABEL)

    def emit_pairs(self, metric: StatefulMetric, prediction_rows: Array, label_rows: Array) -> int:
        """Update `metric` with the pairs of rows. A label row of -1 means the default label.

        Return the number of rows dropped. A term can overflow for a pair whose sides are each
        valid, so the batch is bisected to drop only such pairs.
        """
        try:
            if len(prediction_rows):
                self._update_metric(metric, prediction_rows, label_rows)
            return 0
        except InputError:
            if (midpoint := len(prediction_rows) // 2) == 0:
                return 1 + int(label_rows[0] >= 0)
        chunks = slice(midpoint), slice(midpoint, None)
        return sum(
            self.emit_pairs(metric, prediction_rows[chunk], label_rows[chunk]) for chunk in chunks
        )

    def _update_metric(
        self, metric: StatefulMetric, prediction_rows: Array, label_rows: Array
    ) -> None:
        words = self.table.words.take(label_rows, 0)
        if self._defaults is not None:
            default_words = self._encode_column(self._defaults)[0]
            words[label_rows < 0, VALUES : VALUES + len(default_words)] = default_words
        targets, predictions = (
            self.decode_rows(words, LABEL),
            self.decode_rows(self.table.words.take(prediction_rows, 0), PREDICTION),
        )
        keys = {name: as_argument(column) for name, column in predictions.extras.items()}
        if "t" in metric._execution_plan.key_validators:
            keys["t"] = predictions.times.view("M8[us]")
        metric.update(as_argument(targets.values), as_argument(predictions.values), **keys)
        metric._merge_metadata(self.validator.metadata)

    def emit_joined_rows(self, extra_row_count: int = 0, width: int = 0) -> None:
        """Move the due rows into the metric, and reserve capacity for `extra_row_count` rows."""
        prediction_rows, label_rows, removed = self.table.find_due_rows(
            self.table.counters.item(WATERMARK)
        )
        if not (removed.any() or extra_row_count or width):
            return
        remaining_table = self.table.compact_rows(~removed, extra_row_count, width)
        unmatched_count = (
            int(removed.sum()) - len(prediction_rows) - int(np.count_nonzero(label_rows >= 0))
        )
        unmatched_count += self.emit_pairs(self.metric, prediction_rows, label_rows)
        self.table, self.unmatched_count = remaining_table, self.unmatched_count + unmatched_count
        if thresholds.UNUSED_JOIN_NAMES.is_exceeded_by(
            len(self.vocabulary.names) - 4 * remaining_table.row_count
        ):
            self._compact_vocabulary(extra_row_count)

    def _compact_vocabulary(self, reserved_rows: int) -> None:
        table = self.table.compact_rows(np.ones(self.table.row_count, bool), reserved_rows, 0)
        vocabulary = Vocabulary()
        for side in (PREDICTION, LABEL):
            width, side_rows = (
                self.validator.widths[side],
                np.flatnonzero(table.sides[: table.row_count] == side),
            )
            key_indices = [
                i for i, name in enumerate(self.extra_names) if name != "w" and side == PREDICTION
            ]
            for column_index in [
                ID,
                *[VALUES] * (width == 0),
                *(VALUES + max(width or 0, 1) + i for i in key_indices),
            ]:
                table.words[side_rows, column_index] = vocabulary.encode(
                    self.vocabulary.decode(table.words[side_rows, column_index])
                )
        table.rebuild_index(reserved_rows)
        self.vocabulary, self.table = vocabulary, table

    @property
    def pending_count(self) -> int:
        """The number of pending rows. A pair counts as one."""
        return (
            self.table.row_count
            - int(np.count_nonzero(self.table.partners[: self.table.row_count] >= 0)) // 2
        )


def create_duplicate_id_error(row_id: Label, row: int | None) -> InputError:
    return InputError(
        "id", f"is {row_id!r:.60}, for which a prediction is already waiting for its label.", row
    )
