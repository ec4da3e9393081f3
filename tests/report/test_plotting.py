"""`plot` for matrices, curves, series and groups."""

import io

import numpy as np
import pytest
from helpers import update_metric
from metric_cases import METRIC_CASES, create_filled_metric

import streammetrics as sm

Figure = pytest.importorskip("matplotlib.figure").Figure


def render_plot(metric):
    ax = Figure().subplots()
    assert sm.plot(metric, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def test_a_matrix_keeps_its_labels_as_text():
    ax = render_plot(update_metric(sm.ConfusionMatrix(), [r"$\bad$", "b", "b"], ["b", "b", "b"]))
    assert ax.images[0].get_array().tolist() == [[0, 1], [0, 2]]
    assert [text.get_text() for text in ax.texts] == ["0", "1", "0", "2"]


@pytest.mark.parametrize(
    ("name", "order"), [("auc", 1), ("average precision", -1), ("calibration", 1)]
)
def test_curve_plots_show_the_curve_points(name, order):
    metric = create_filled_metric(name)
    np.testing.assert_equal(render_plot(metric).lines[0].get_data(), metric.curve()[:2][::order])


def test_series_and_group_plots_show_values_and_intervals(rng):
    values, keys = rng.normal(size=600), np.repeat([0, 60, 120], 200)
    window = update_metric(sm.TimeWindow(sm.Interval("mean"), 180, 60), values, t=keys)
    assert render_plot(window).lines[0].get_ydata().tolist() == [
        e.value for e in window.series().values()
    ]
    groups = update_metric(sm.GroupBy(sm.Interval("mean")), values, by=keys)
    bars = [segment[:, 0].tolist() for segment in render_plot(groups).collections[0].get_segments()]
    assert bars == [[e.low, e.high] for e in groups.get().values()]


@pytest.mark.parametrize(
    "name",
    [
        "matrix",
        "auc classes",
        "calibration",
        "groups of rankings",
        "time window of all",
        "rolling auc",
    ],
)
def test_empty_and_nested_metrics_draw(name):
    assert (
        render_plot(METRIC_CASES[name][0]).get_xlabel()
        == render_plot(create_filled_metric(name)).get_xlabel()
        != ""
    )


def test_plotting_a_scalar_metric_raises():
    with pytest.raises(ValueError, match="plot draws"):
        sm.plot(sm.MAE())
