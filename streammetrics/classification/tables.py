"""Metrics whose value is a table: the confusion matrix and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsInt

import numpy as np

from ..core.display import format_text_table
from ..core.metric import Result
from ..core.parameters import Param
from ..core.tabulation import Path
from ..core.value_range import NON_NEGATIVE, PROPORTION, ValueRange
from ..inputs.labels import Label
from ..kernels.decorators import Array
from .averaging import MACRO, MICRO, SAMPLES, WEIGHTED
from .class_metric import LabelMetric, validate_zero_division
from .from_labels import F1, Precision, Recall
from .views.class_table import IndicatorTable, PerClassFunction
from .views.confusion_view import ClassSelection, ConfusionView


class LabelledArray(np.ndarray):
    """An array with `labels` for its first axis. Operations on it return an `ndarray`."""

    labels: list[Label] | None = None

    def __array_wrap__(
        self, array: Result, context: Result = None, return_scalar: bool = False
    ) -> Result:
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _attach_labels(array: Array, labels: list[Label]) -> LabelledArray:
    result = array.view(LabelledArray)
    result.labels = labels
    return result


class ConfusionMatrix(LabelMetric):
    """The weights by true label (row) and predicted label (column), in the order of `.labels`.

    Without weights the entries are integers. With `multilabel` the result is a 2 x 2 matrix for
    each label.

    >>> m = ConfusionMatrix()
    >>> m.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> m.labels, m.get().tolist()
    (['cat', 'dog'], [[1, 0], [1, 1]])
    """

    _value_range = NON_NEGATIVE
    _is_scalar = False

    def __init__(self, *, classes: Sequence[Label] | None = None, **params: Param) -> None:
        super().__init__(**params)
        self._init_classes(classes)

    @property
    def labels(self) -> list[Label]:
        """The row and column labels: the selected ones, or else the observed ones, sorted."""
        with self._read_state() as state:
            classes = self._create_view(self._get_leaf(state)).get_class_outcomes()
        return classes.labels.tolist() if classes.is_ordered else sorted(classes.labels.tolist())

    def _get_class_selection(self) -> ClassSelection:
        selection = super()._get_class_selection()
        return selection._replace(with_unseen=selection.listed_labels is not None)

    def _compute_group_results(self, view: Result, row_counts: Array) -> list[Result]:
        if self.multilabel:
            return self._build_multilabel_matrices(view, row_counts)
        return [
            _attach_labels(sparse.to_dense(), sparse.labels)
            for sparse in view.get_sparse_matrices()
        ]

    def _build_multilabel_matrices(self, view: IndicatorTable, row_counts: Array) -> list[Result]:
        size, shape = view.group_count * view.width, (view.group_count, view.width, 2, 2)
        tp, fp, fn, tn = view.outcome_counts
        outcome_arrays = [
            (outcome.count[:size], outcome.compute_weights(size), outcome.get_unweighted_mask(size))
            for outcome in (tn, fp, fn, tp)
        ]
        counts, weights, is_unweighted = (
            np.stack(arrays, axis=1).reshape(shape) for arrays in zip(*outcome_arrays)
        )
        labels = view.get_class_outcomes().labels[: view.width].tolist()
        return [
            _attach_labels(
                (counts if is_unweighted[i].all() else weights)[
                    i, : view.width * bool(row_counts[i])
                ],
                labels * bool(row_counts[i]),
            )
            for i in range(view.group_count)
        ]


class Report(dict):
    """scikit-learn's `classification_report(output_dict=True)`, which prints as a table."""

    def __missing__(self, label: str | SupportsInt) -> Result:
        if isinstance(label, str) or str(int(label)) not in self:
            raise KeyError(label)
        return self[str(int(label))]

    def __repr__(self) -> str:
        columns = ["precision", "recall", "f1-score", "support"]
        rows = [["", *columns]]
        for name, row in self.items():
            row = row if isinstance(row, dict) else {"f1-score": row}
            cells = (
                format(row[column], ".10g" if column == "support" else ".4f")
                if column in row
                else ""
                for column in columns
            )
            rows.append([name, *cells])
        return format_text_table(rows)


_FRACTIONS = {
    "precision": Precision._fraction,
    "recall": Recall._fraction,
    "f1-score": F1._fraction,
}
_SUMMARY_KEYS = ("accuracy", "micro avg", "macro avg", "weighted avg", "samples avg")


class ClassificationReport(LabelMetric):
    """Precision, recall, F1 and support for each class, with accuracy and the averages.

    The result is scikit-learn's report as a dict, which prints as a table.

    Args:
        zero_division: The score of 0/0. NaN excludes that class from the averages.

    >>> m = ClassificationReport()
    >>> m.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> m.get()
                  precision  recall  f1-score  support
    cat              0.5000  1.0000    0.6667        1
    dog              1.0000  0.5000    0.6667        2
    accuracy                           0.6667
    macro avg        0.7500  0.7500    0.6667        3
    weighted avg     0.8333  0.6667    0.6667        3
    """

    _is_scalar = False

    def __init__(
        self, *, zero_division: float = 0.0, classes: Sequence[Label] | None = None, **params: Param
    ) -> None:
        super().__init__(**params)
        self._init_classes(classes)
        self.zero_division = validate_zero_division(zero_division)

    def _get_value_range(self, path: Path) -> ValueRange:
        return NON_NEGATIVE if path[-1:] == ("support",) else PROPORTION

    def _compute_averages(self, view: Result, fraction: PerClassFunction) -> dict[str, Array]:
        return {
            f"{averaging.name} avg": averaging.bind_fraction(fraction, self.zero_division)(view)
            for averaging in (MICRO, MACRO, WEIGHTED, *[SAMPLES] * self.multilabel)
        }

    def _includes_all_classes(
        self, view: Result, per_class: list[dict[Label, Result]]
    ) -> list[bool]:
        """For each group, whether all observed classes are reported.

        If they are, the micro average equals the accuracy.
        """
        if self.multilabel:
            return [False] * len(per_class)
        observed_classes = ConfusionView(view.state, None, 0, ClassSelection()).get_class_outcomes()
        observed_by_group = observed_classes.index_by_label([0.0] * len(observed_classes.group_ids))
        return [
            observed.keys() <= reported.keys()
            for observed, reported in zip(observed_by_group, per_class)
        ]

    def _compute_group_results(self, view: Result, row_counts: Array) -> list[Result]:
        classes, names = view.get_class_outcomes(), [*_FRACTIONS, "support"]
        columns = [
            classes.compute_scores(fraction, self.zero_division) for fraction in _FRACTIONS.values()
        ] + [classes.supports]
        per_class = classes.index_by_label(
            [dict(zip(names, row)) for row in np.array(columns).T.tolist()]
        )
        averages = [self._compute_averages(view, fraction) for fraction in _FRACTIONS.values()]
        accuracy, includes_all_classes = (
            view.compute_accuracy().ravel(),
            self._includes_all_classes(view, per_class),
        )
        reports = [Report() for _ in per_class]
        for group_id in np.flatnonzero(row_counts):
            report, rows = reports[group_id], per_class[group_id]
            report.update(
                {
                    repr(label) if label in _SUMMARY_KEYS else str(label): row
                    for label, row in rows.items()
                }
            )
            if includes_all_classes[group_id]:
                report["accuracy"] = float(accuracy[group_id])
            support = sum(row["support"] for row in rows.values())
            for key in list(averages[0])[includes_all_classes[group_id] :]:
                report[key] = dict(
                    zip(
                        names,
                        [*(float(by_average[key][group_id]) for by_average in averages), support],
                    )
                )
        return reports

    def __repr__(self) -> str:
        return f"{self.name}:\n{self.get()}"
