"""Plots of metrics, with matplotlib."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..classification.curves import ROCAUC, AveragePrecision, CurveMetric
from ..classification.from_scores import CalibrationError
from ..classification.tables import ConfusionMatrix
from ..core.display import format_key_text
from ..core.metric import Metric
from ..core.tabulation import Table, get_key_column_names
from ..errors import UsageError
from ..inputs.labels import Label
from ..kernels.decorators import Array
from ..wrappers.groups import GroupBy
from ..wrappers.time_window import TimeWindow

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_MAX_TICKS = 40
_MAX_ANNOTATED_CLASSES = 16
_MAX_LEGEND_ENTRIES = 12


def plot(metric: Metric, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Draw a metric, and return the matplotlib axes; with several panels, the first.

    It needs the `plot` extra.

    Args:
        metric: A `ConfusionMatrix` gives a heat map. `ROCAUC`, `AveragePrecision` and
            `CalibrationError` give their curve, and a `TimeWindow` its value at each step. A
            `GroupBy` gives its groups sorted by value; above 40, the lowest and highest 20. A
            nested `Interval` adds bands or bars, and a collection a panel for each metric.
        ax: The axes of an earlier call, to overlay another model.
        label: This model's name in the legend.

    >>> import streammetrics as sm
    >>> auc = sm.ROCAUC()
    >>> auc.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> plot(auc).get_title()
    'roc_auc = 0.7500'
    """
    if hasattr(metric, "total") and (
        not isinstance(metric, TimeWindow) or isinstance(metric.metric, ConfusionMatrix)
    ):
        return plot(metric.total(), ax, label)
    if isinstance(metric, (TimeWindow, GroupBy)):
        return _draw_panels(metric, ax, label)
    draw = next(
        (function for cls, function in _DRAW_FUNCTIONS.items() if isinstance(metric, cls)), None
    )
    if draw is None or (isinstance(metric, ConfusionMatrix) and metric.multilabel):
        raise UsageError(
            "plot draws a ConfusionMatrix (not multilabel), ROCAUC, AveragePrecision, "
            f"CalibrationError, TimeWindow or GroupBy; not this {type(metric).__name__}."
        )
    ax = ax or _create_axes(1, 1, (6.4, 4.8))[0]
    draw(metric, ax, label)
    return ax


def _create_axes(row_count: int, column_count: int, size: tuple[float, float]) -> Sequence[Axes]:
    import matplotlib.pyplot as plt

    options = {"figsize": size, "layout": "constrained", "squeeze": False, "sharex": row_count > 1}
    return plt.subplots(row_count, column_count, **options)[1].ravel()  # type: ignore[call-overload]


def _escape_label(key: Label) -> str:
    """Escapes dollar signs, which matplotlib would parse as mathtext."""
    return format_key_text(key).replace("$", r"\$")


def _set_ticks(axis: Axis, labels: list[Label], **style: Any) -> None:
    tick_indices = range(0, len(labels), max(1, -(-len(labels) // _MAX_TICKS)))
    axis.set_ticks(list(tick_indices), [_escape_label(labels[i]) for i in tick_indices], **style)


def _add_legend(ax: Axes, has_label: bool) -> None:
    """Lines are labelled with a leading space, since matplotlib hides a leading underscore."""
    if (1 - has_label) < len(ax.get_legend_handles_labels()[0]) <= _MAX_LEGEND_ENTRIES:
        ax.legend()


def _format_legend_label(*parts: object) -> str | None:
    return (
        " " + text
        if (text := ", ".join(_escape_label(part) for part in parts if part not in (None, "")))
        else None
    )


def _format_title(metric: Metric) -> str:
    value = metric.get()
    return f"{metric.name} = {value:.4f}" if isinstance(value, float) else metric.name


def _draw_confusion_matrix(metric: ConfusionMatrix, ax: Axes, label: str | None) -> None:
    matrix = metric.get()
    ax.set(xlabel="predicted", ylabel="true", title=_escape_label(label or metric.name))
    if not len(matrix):
        return
    ax.figure.colorbar(ax.imshow(np.asarray(matrix), cmap="Blues", vmin=0), ax=ax)
    _set_ticks(ax.xaxis, matrix.labels, rotation=45, ha="right", rotation_mode="anchor")
    _set_ticks(ax.yaxis, matrix.labels)
    if len(matrix) <= _MAX_ANNOTATED_CLASSES:
        for (row, column), value in np.ndenumerate(matrix):
            color = "white" if value > matrix.max() / 2 else "black"
            text = f"{value:,}" if matrix.dtype.kind == "i" else f"{value:.3g}"
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")


def _configure_unit_axes(
    ax: Axes, metric: Metric, xlabel: str, ylabel: str, has_diagonal: bool
) -> None:
    if has_diagonal:
        ax.plot([0, 1], [0, 1], color="grey", linestyle=":", zorder=1)
    ax.set(
        xlabel=xlabel,
        ylabel=ylabel,
        title=metric.name if ax.get_title() else _format_title(metric),
        xlim=(-0.02, 1.02),
        ylim=(-0.02, 1.02),
        aspect=1,
    )


def _draw_curves(
    metric: CurveMetric, ax: Axes, label: str | None, x_field: str, y_field: str, **style: str
) -> None:
    curves = metric.curve()
    legend_label = (
        label if label is None or isinstance(curves, dict) else f"{label} ({metric.get():.4f})"
    )
    for name, curve in curves.items() if isinstance(curves, dict) else [("", curves)]:
        ax.plot(
            getattr(curve, x_field),
            getattr(curve, y_field),
            label=_format_legend_label(legend_label, name),
            **style,
        )
    _add_legend(ax, label is not None)


def _draw_roc_curve(metric: ROCAUC, ax: Axes, label: str | None) -> None:
    _draw_curves(metric, ax, label, "fpr", "tpr")
    _configure_unit_axes(ax, metric, "false positive rate", "true positive rate", has_diagonal=True)


def _draw_precision_recall_curve(metric: AveragePrecision, ax: Axes, label: str | None) -> None:
    _draw_curves(metric, ax, label, "recall", "precision", drawstyle="steps-post")
    _configure_unit_axes(ax, metric, "recall", "precision", has_diagonal=False)


def _draw_calibration_curve(metric: CalibrationError, ax: Axes, label: str | None) -> None:
    confidence, frequency, _ = metric.curve()
    ax.plot(confidence, frequency, marker="o", label=_format_legend_label(label))
    _add_legend(ax, label is not None)
    _configure_unit_axes(ax, metric, "confidence", "frequency", has_diagonal=True)


_DRAW_FUNCTIONS: dict[type, Callable[..., None]] = {
    ConfusionMatrix: _draw_confusion_matrix,
    ROCAUC: _draw_roc_curve,
    AveragePrecision: _draw_precision_recall_curve,
    CalibrationError: _draw_calibration_curve,
}


def _draw_panels(metric: TimeWindow | GroupBy, ax: Axes | None, label: str | None) -> Axes:
    """One panel for each member. `ax` gets all of them, unless its figure has the same panels."""
    is_series, panel_by_column = isinstance(metric, TimeWindow), {}
    columns = metric._build_table(series=is_series)
    for name in list(columns)[list(columns).index("n_skipped") + 1 :]:
        if name.rpartition("_")[0] not in columns or not name.endswith(("_low", "_high")):
            panel_by_column[name] = name.partition("/")[0]
    panels = list(dict.fromkeys(panel_by_column.values())) or [metric.name]
    if ax is not None:
        axes = ax.figure.axes if getattr(ax, "_panels", None) == panels else [ax] * len(panels)
    elif is_series:
        axes = _create_axes(len(panels), 1, (7, 1.5 + 2.2 * len(panels)))
    else:
        height = 1.5 + 0.22 * min(len(columns["n"]), _MAX_TICKS)
        axes = _create_axes(1, len(panels), (1 + 4.5 * len(panels), height))
    if ax is None:
        axes[0]._panels = panels
    for panel, panel_ax in zip(panels, axes):
        lines = [name for name, line_panel in panel_by_column.items() if line_panel == panel]
        shows_names = len(lines) > 1 or len(set(axes)) < len(panels)
        labels: dict[str, tuple[object, ...]] = {
            name: (label, name if shows_names else None) for name in lines
        }
        if isinstance(metric, TimeWindow):
            _draw_series(columns, labels, panel_ax, np.timedelta64(metric.step))
        else:
            _draw_groups(columns, labels, panel_ax)
        panel_ax.set(**{"ylabel" if is_series else "xlabel": _escape_label(panel)})
        _add_legend(panel_ax, label is not None)
    return axes[0]


def _get_row_keys(columns: Table, rows: Array, is_series: bool = False) -> list[tuple[object, ...]]:
    names = get_key_column_names(columns)[is_series:]
    return list(zip(*(columns[name][rows].tolist() for name in names))) or [()] * len(rows)


def _draw_series(
    columns: Table, labels: dict[str, tuple[object, ...]], ax: Axes, step: np.timedelta64
) -> None:
    from matplotlib.dates import ConciseDateFormatter

    rows_by_key = defaultdict(list)
    for row, key in enumerate(_get_row_keys(columns, np.arange(len(columns["n"])), is_series=True)):
        rows_by_key[key].append(row)
    for (name, label), (key, rows) in itertools.product(labels.items(), rows_by_key.items()):
        gaps = np.flatnonzero(np.diff(time := columns["time"][rows]) > step) + 1
        time = np.insert(time, gaps, time[gaps - 1] + step)
        value_columns = (columns.get(name + suffix) for suffix in ("", "_low", "_high"))
        value, *bounds = (
            np.insert(column[rows], gaps, np.nan) for column in value_columns if column is not None
        )
        (line,) = ax.plot(
            time, value, marker=".", label=_format_legend_label(*label, format_key_text(key))
        )
        if bounds:
            ax.fill_between(time, *bounds, color=line.get_color(), alpha=0.2, linewidth=0)
    if rows_by_key:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if ax.get_subplotspec() is None or ax.get_subplotspec().is_last_row():
        ax.set(xlabel="start of step (UTC)")


def _draw_groups(columns: Table, labels: dict[str, tuple[object, ...]], ax: Axes) -> None:
    """Plots at most `_MAX_TICKS` groups, sorted by value. Overlays reuse the first order."""
    if not (labels and len(columns["n"])):
        return
    sort_values = columns[next(iter(labels))]
    rows = np.argsort(sort_values, kind="stable")
    if not hasattr(ax, "_y_positions"):
        omitted_count, half = len(rows) - _MAX_TICKS, _MAX_TICKS // 2
        if omitted_count > 0:
            rows = np.r_[rows[np.isnan(sort_values[rows])], rows[~np.isnan(sort_values[rows])]]
            defined = rows[-max(int(np.count_nonzero(~np.isnan(sort_values))), _MAX_TICKS) :]
            rows = np.r_[defined[:half], defined[-half:]]
        y_positions = np.arange(len(rows)) + (np.arange(len(rows)) >= half) * (omitted_count > 0)
        keys = _get_row_keys(columns, rows)
        ax._y_positions, ax._overlay_count = dict(zip(keys, y_positions)), 0
        ticks = {
            y_position: f"{_escape_label(key)} (n={row_count:,})"
            for key, y_position, row_count in zip(keys, y_positions, columns["n"][rows])
        }
        ticks |= {half: f"... {omitted_count:,} more ..."} if omitted_count > 0 else {}
        ax.set_yticks(sorted(ticks), [ticks[y_position] for y_position in sorted(ticks)])
        ax.set(ylim=(len(ticks) - 0.5, -0.5))
        ax.grid(axis="x", alpha=0.3)
    y_positions = np.array(
        [ax._y_positions.get(key, np.nan) for key in _get_row_keys(columns, rows)]
    )
    # Offset each overlay, so that the error bars do not overlap.
    y_positions, ax._overlay_count = (
        y_positions + 0.2 * (ax._overlay_count % 4),
        ax._overlay_count + 1,
    )
    for i, (name, label) in enumerate(labels.items()):
        line_positions = y_positions + 0.6 * ((i + 0.5) / len(labels) - 0.5)
        (line,) = ax.plot(
            columns[name][rows], line_positions, "o", label=_format_legend_label(*label)
        )
        if name + "_low" in columns:
            ax.hlines(
                line_positions,
                *(columns[name + suffix][rows] for suffix in ("_low", "_high")),
                line.get_color(),
            )
