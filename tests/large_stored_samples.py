"""States past every size at which an algorithm or the stored layout changes.

To record the samples of a release, run this file against a checkout of that release:

    PYTHONPATH=path/to/checkout python tests/large_stored_samples.py

It writes the missing files of `large_stored_samples/format_N/`, and never overwrites one. Each file
is xz-compressed: one line of JSON with the values of the metric before it was saved, then its
bytes. Every column is a regular function of the row index, so the files compress well, yet
neighbouring keys have different values.
"""

import json
import lzma
from pathlib import Path

import numpy as np

import streammetrics as sm

SAMPLES_DIRECTORY = Path(__file__).with_suffix("")
ROW_COUNT = 40_000
# The sample's name -> (the first format version that can store it, the function that builds it).
BUILDERS = {}


def register_sample(first_version):
    def register(build):
        BUILDERS[build.__name__.removeprefix("build_")] = first_version, build
        return build

    return register


def build_sample(name, shard_index=0):
    """Shard 0 is the stored sample. Shard 1 has the next `ROW_COUNT` rows."""
    return BUILDERS[name][1](np.arange(ROW_COUNT) + shard_index * ROW_COUNT)


def update_metric(metric, *columns, **keys):
    metric.update(*columns, **keys)
    return metric


def make_regression_columns(rows):
    return rows % 7 * 1.0, rows % 11 / 4


def make_score_columns(rows):
    """Binary labels, and scores that are distinct within one shard."""
    return (rows % 7 < 3) * 1, rows % 2**16 / 2**16


def make_names(codes):
    return np.char.add("key", codes.astype(str))


@register_sample(1)
def build_integer_groups_in_steps(rows):
    metric = sm.TimeWindow(sm.GroupBy(sm.MAE()), 3600, 60)
    return update_metric(metric, *make_regression_columns(rows), by=rows % 100, t=rows // 10)


@register_sample(1)
def build_string_groups_in_steps(rows):
    metric = sm.TimeWindow(sm.GroupBy(sm.F1(average="macro")), 3600, 60)
    return update_metric(metric, rows % 3, rows % 7 % 3, by=make_names(rows % 50), t=rows // 10)


@register_sample(1)
def build_many_steps(rows):
    metric = sm.TimeWindow(sm.GroupBy(sm.RMSE()), 3000, 1)
    return update_metric(metric, *make_regression_columns(rows), by=rows % 3, t=rows // 12)


@register_sample(1)
def build_many_groups(rows):
    keys = [rows % 50, make_names(rows // 50 % 50)]
    return update_metric(sm.GroupBy(sm.MAE()), *make_regression_columns(rows), by=keys)


@register_sample(1)
def build_buckets_in_groups(rows):
    metric = sm.GroupBy(sm.Interval(sm.MAE()))
    return update_metric(metric, *make_regression_columns(rows), by=rows % 50, unit=rows // 50)


@register_sample(1)
def build_sums_with_outliers(rows):
    """20,000 sums, of which 20 have a far larger or smaller exponent."""
    scale = np.select([rows % 2000 == 5, rows % 2000 == 1006], [2.0**190, 2.0**-190], 1.0)
    return update_metric(sm.GroupBy(sm.Mean()), (1 + rows % 8) * scale, by=rows % 20_000)


@register_sample(1)
def build_label_pairs(rows):
    """20,000 pairs of 2,000 classes, which is too many for a dense matrix."""
    y_true, y_pred = rows % 2000, (rows + rows // 2000 % 10) % 2000
    metric = sm.Metrics([sm.F1(average=None), sm.MCC()])
    return update_metric(metric, y_true, y_pred, 1 + rows % 3 / 2)


@register_sample(1)
def build_label_pairs_in_groups(rows):
    metric = sm.GroupBy(sm.F1(average="weighted"))
    y_true, y_pred = make_names(rows % 30), make_names(rows // 30 % 31)
    return update_metric(metric, y_true, y_pred, by=rows // 700 % 20)


@register_sample(1)
def build_distinct_scores(rows):
    metric = sm.Metrics([sm.ROCAUC(), sm.AveragePrecision()])
    return update_metric(metric, *make_score_columns(rows), 1 + rows % 2 / 2)


@register_sample(1)
def build_distinct_scores_in_groups(rows):
    return update_metric(sm.GroupBy(sm.ROCAUC()), *make_score_columns(rows), by=rows // 16 % 2500)


@register_sample(1)
def build_capped_scores(rows):
    return update_metric(sm.ROCAUC(max_bins=4096), *make_score_columns(rows))


@register_sample(1)
def build_capped_scores_in_groups(rows):
    metric = sm.GroupBy(sm.AveragePrecision(max_bins=256))
    return update_metric(metric, *make_score_columns(rows), by=rows % 20)


@register_sample(1)
def build_rolling_groups(rows):
    metric = sm.Rolling(sm.GroupBy(sm.MAE()), 20_000)
    return update_metric(metric, *make_regression_columns(rows), by=make_names(rows % 2500))


@register_sample(1)
def build_rolling_scores(rows):
    return update_metric(sm.Rolling(sm.ROCAUC(), 20_000), *make_score_columns(rows))


@register_sample(1)
def build_open_users(rows):
    """5,000 open users with 8 items each, in 10 groups."""
    metric, users = sm.GroupBy(sm.Metrics([sm.NDCG(3), sm.RecallAtK(3)])), rows // 8
    metric.update_rows(users, rows % 8, rows % 11 / 8, rows % 7 // 5, by=users % 10)
    return metric


@register_sample(2)
def build_quantiles(rows):
    metric = sm.GroupBy(sm.Metrics([sm.ErrorQuantile(0.9), sm.MedianAE()]))
    return update_metric(metric, np.zeros(len(rows)), rows / 8, by=rows // 10_000)


@register_sample(2)
def build_open_units(rows):
    """4,000 open units and 1,000 finished ones."""
    metric = sm.PerUnit(sm.Metrics([sm.MAE(), sm.RMSE()]), "rows")
    metric.update(*make_regression_columns(rows), unit=make_names(rows // 8))
    metric.finish(make_names(rows[:8000:8] // 8))
    return metric


@register_sample(2)
def build_open_units_in_groups(rows):
    metric = sm.GroupBy(sm.PerUnit(sm.MAE()))
    return update_metric(metric, *make_regression_columns(rows), by=rows % 20, unit=rows // 200)


@register_sample(2)
def build_delayed(rows):
    """4,000 pending predictions and 2,000 pending labels, around 2,400 nested keys."""
    metric = sm.Delayed(sm.TimeWindow(sm.GroupBy(sm.MAE()), 6000, 100), wait=5000)
    (y_true, y_pred), t = make_regression_columns(rows), rows // 10
    has_prediction, has_label = rows % 20 != 1, rows % 10 != 0
    predictions = (column[has_prediction] for column in (rows, y_pred, t))
    metric.predicted(*predictions, by=rows[has_prediction] % 61)
    metric.observed(rows[has_label], y_true[has_label], t[has_label] + 5)
    return metric


@register_sample(2)
def build_tasks(rows):
    return sm.Tasks(
        {"steps": build_integer_groups_in_steps(rows), "units": build_open_units_in_groups(rows)}
    )


def convert_result(result, has_bounds):
    """A result of `get` as JSON data. Floats become text, which is exact and lets NaN equal NaN."""
    if isinstance(result, dict):
        return {repr(key): convert_result(value, has_bounds) for key, value in result.items()}
    if isinstance(result, tuple):
        return [convert_result(part, has_bounds) for part in result[: None if has_bounds else 1]]
    return repr(float(result))


def read_values(metric, version):
    """Everything that a user can read. Interval bounds of format 1 had another definition."""
    values = {"result": convert_result(metric.get(), has_bounds=version > 1)}
    for name in ("n", "n_skipped", "n_pending", "n_unmatched"):
        if hasattr(metric, name):
            values[name] = getattr(metric, name)
    if isinstance(metric, sm.TimeWindow):
        values["series"] = convert_result(metric.series(), has_bounds=version > 1)
    if hasattr(metric, "n_pending"):  # Complete the pending pairs, to read their stored rows.
        rows, completed = np.arange(ROW_COUNT), metric.copy()
        completed.observed(rows[::10], rows[::10] % 3 * 1.0, t=4010)
        completed.predicted(rows[1::20], rows[1::20] % 3 * 1.0, t=4010, by=rows[1::20] % 61)
        values["completed"] = convert_result(completed.get(), has_bounds=True)
    return values


def get_sample_path(name, version):
    return SAMPLES_DIRECTORY / f"format_{version}" / f"{name}.xz"


def read_sample(name, version):
    """Returns the recorded values and the stored bytes."""
    values, state = lzma.decompress(get_sample_path(name, version).read_bytes()).split(b"\n", 1)
    return json.loads(values), state


def compress_sample(data):
    """A delta filter shrinks ascending arrays, if its distance is their item size."""
    deltas = [[], *([{"id": lzma.FILTER_DELTA, "dist": size}] for size in (2, 4, 8))]
    chains = [[*delta, {"id": lzma.FILTER_LZMA2}] for delta in deltas]
    return min((lzma.compress(data, filters=chain) for chain in chains), key=len)


def write_missing_samples():
    version = int.from_bytes(sm.MAE().to_bytes()[8:12], "little")
    for name, (first_version, _) in BUILDERS.items():
        path = get_sample_path(name, version)
        if first_version <= version and not path.exists():
            metric = build_sample(name)
            values = json.dumps(read_values(metric, version)).encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(compress_sample(values + b"\n" + metric.to_bytes()))
            print(f"{path}: {path.stat().st_size} bytes")


if __name__ == "__main__":
    write_missing_samples()
