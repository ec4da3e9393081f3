"""Every nesting of wrappers through split, store, load and merge, with thousands of keys.

Indexes and stored layouts change their algorithm at a few thousand entries, which the small law
tests never reach. The oracle is a pandas computation that shares no code with the library.
"""

import itertools
import pickle
import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

# Row i has the time i, in seconds.
ROW_COUNT, PERIOD, ROLLING_SIZE, KEY_COUNT = 30_000, 20_000, 20_000, 2500
INNER_METRICS = {  # Sums, confusion counts and a score histogram.
    "mae": sm.MAE(),
    "accuracy": sm.Accuracy(threshold=0.5),
    "roc_auc": sm.ROCAUC(),
}


class Case(NamedTuple):
    layers: tuple[str, ...]
    metric_names: tuple[str, ...]
    # Axes with thousands of keys; the others have 2 or 3. One large axis makes nested keys dense,
    # and several make them sparse.
    large_axes: tuple[str, ...]
    key_type: type
    is_weighted: bool

    def __str__(self):
        parts = [*self.layers, "+".join(self.metric_names), "+".join(self.large_axes)]
        parts += [self.key_type.__name__, "weighted" * self.is_weighted]
        return "-".join(filter(None, parts))


def get_axes(layers):
    axes = {"TimeWindow": "t", "GroupBy": "by", "Interval": "unit", "PerUnit": "unit"}
    return tuple(dict.fromkeys(axes[layer] for layer in layers if layer in axes))


def generate_cases():
    """All 192 nestings.

    Tasks, Delayed and Metrics add no keys. So the 8 nestings that differ only in those layers
    divide the key types, the large axes and the inner metrics among them.
    """
    keyed_nestings = itertools.product(
        ["", "Rolling", "TimeWindow"], ["", "GroupBy"], ["", "Interval"], ["", "PerUnit"]
    )
    for keyed_index, keyed_layers in enumerate(keyed_nestings):
        axes = get_axes(keyed_layers)
        axis_choices = [axes, *((axis,) for axis in axes)]
        unkeyed_nestings = itertools.product(["", "Metrics"], ["", "Tasks"], ["", "Delayed"])
        for index, (collection, *outer_layers) in enumerate(unkeyed_nestings):
            single_name = list(INNER_METRICS)[(keyed_index + index) % 3]
            yield Case(
                layers=tuple(filter(None, (*outer_layers, *keyed_layers, collection))),
                metric_names=tuple(INNER_METRICS) if collection else (single_name,),
                large_axes=axis_choices[(keyed_index + index // 2) % len(axis_choices)],
                key_type=(int, str)[(index + index // 2) % 2],
                is_weighted=(keyed_index // 3 + index) % 3 == 0,
            )


def get_step(case):
    return PERIOD // (KEY_COUNT if "t" in case.large_axes else 2)


def build_metric(case):
    members = {name: INNER_METRICS[name].clone() for name in case.metric_names}
    wrappers = {
        "Metrics": lambda _: sm.Metrics(members),
        "PerUnit": sm.PerUnit,
        "Interval": sm.Interval,
        "GroupBy": sm.GroupBy,
        "Rolling": lambda inner: sm.Rolling(inner, ROLLING_SIZE),
        "TimeWindow": lambda inner: sm.TimeWindow(inner, PERIOD, get_step(case)),
        "Delayed": lambda inner: sm.Delayed(inner, wait=PERIOD),
        "Tasks": lambda inner: sm.Tasks({"scored": inner, "other": sm.Mean()}),
    }
    metric = members[case.metric_names[0]]
    for layer in reversed(case.layers):
        metric = wrappers[layer](metric)
    return metric


def generate_rows(case, rng):
    """Adjacent rows share their keys and mostly differ in `y_true`, so most AUCs are defined."""
    t = np.arange(ROW_COUNT)
    y_true = (np.repeat(rng.integers(0, 2, ROW_COUNT // 2), 2) + t) % 2
    y_true ^= rng.random(ROW_COUNT) < 0.05
    rows = pd.DataFrame({"t": t, "y_true": y_true})
    # About 20,000 distinct scores, with ties, and none at the threshold.
    rows["y_pred"] = (rng.integers(0, 2**15, ROW_COUNT) + 4096 * y_true + 0.5) / (2**15 + 4096)
    rows["w"] = rng.uniform(0.1, 3, ROW_COUNT) if case.is_weighted else 1.0
    for axis in ("by", "unit"):
        key_count = KEY_COUNT if axis in case.large_axes else 2
        keys = np.repeat(rng.integers(0, key_count, ROW_COUNT // 2), 2)
        rows[axis] = keys if case.key_type is int else np.char.add(axis, keys.astype(str))
    rows["id"] = t if case.key_type is int else np.char.add("id", t.astype(str))
    # A Delayed keeps about 2,500 predictions pending; those before the last `wait` would expire.
    may_be_pending = ("Delayed" in case.layers) & (t > ROW_COUNT - PERIOD)
    rows["has_label"] = ~may_be_pending | (rng.random(ROW_COUNT) > 1 / 8)
    return rows


def fill_metric(case, rows):
    metric = scored = build_metric(case)
    if "Tasks" in case.layers:
        metric["other"].update(rows.t.to_numpy())
        scored = metric["scored"]
    names = [*get_axes(case.layers), *["w"] * case.is_weighted]
    keys = {name: rows[name].to_numpy() for name in names}
    if "Delayed" in case.layers:
        labeled = rows[rows.has_label]
        scored.predicted(rows.id, rows.y_pred, **keys | {"t": rows.t})
        scored.observed(labeled.id, labeled.y_true, labeled.t)
        scored.advance(ROW_COUNT)
    else:
        scored.update(rows.y_true.to_numpy(), rows.y_pred.to_numpy(), **keys)
    return metric


def compute_group_values(rows, group_ids):
    """Each inner metric for each distinct value of the integer series `group_ids`."""
    w, is_positive = rows.w, rows.y_true == 1
    terms = {
        "mae": w * (rows.y_true - rows.y_pred).abs(),
        "accuracy": w * ((rows.y_pred > 0.5) == is_positive),
        "positive": w * is_positive,
        "negative": w * ~is_positive,
    }
    by_score = pd.DataFrame(terms).groupby([group_ids, rows.y_pred]).sum()
    negative_below = by_score.negative.groupby(level=0).cumsum() - by_score.negative / 2
    sums = by_score.assign(area=by_score.positive * negative_below).groupby(level=0).sum()
    values = sums[["mae", "accuracy"]].div(sums.positive + sums.negative, axis=0)
    return values.assign(roc_auc=sums.area / (sums.positive * sums.negative))


def compute_expected(case, rows):
    """A frame with `n` and the values, indexed by group key."""
    rows, names = rows[rows.has_label], list(case.metric_names)
    if "Rolling" in case.layers:
        rows = rows.tail(ROLLING_SIZE)
    if "TimeWindow" in case.layers:
        steps = rows.t // get_step(case)
        rows = rows[steps > steps.max() - PERIOD // get_step(case)]
    if "GroupBy" not in case.layers:
        rows = rows.assign(by=0)
    groups = rows.groupby(["by", "unit"] if "PerUnit" in case.layers else "by")
    row_counts = groups.size()
    values = compute_group_values(rows, groups.ngroup())[names].set_axis(row_counts.index)
    if "PerUnit" not in case.layers:
        return values.assign(n=row_counts)
    # `n` counts the units whose value is defined, for the member with the fewest.
    units = values.groupby(level="by")
    return units.mean().assign(n=units.count().min(axis=1))


def read_table(case, metric):
    if "Tasks" in case.layers:
        assert (metric["other"].get(), metric["other"].n) == ((ROW_COUNT - 1) / 2, ROW_COUNT)
        metric = metric["scored"]
    table = pd.DataFrame(sm.table(metric))
    return table.set_index("key") if "GroupBy" in case.layers else table


def reload_bytes(metric):
    return sm.from_bytes(metric.to_bytes())


def reload_pickle(metric):
    return pickle.loads(pickle.dumps(metric))


def reload_state_dict(metric):
    loaded = metric.clone()
    loaded.load_state_dict(metric.state_dict())
    return loaded


def mark_case(case):
    """The deepest nestings, and those with steps and groups only, run by default."""
    keyed_layers = set(case.layers) - {"Tasks", "Delayed", "Metrics"}
    is_deepest = len(case.layers) == 7
    is_fast = is_deepest or keyed_layers == {"TimeWindow", "GroupBy"}
    return pytest.param(case, id=str(case), marks=[] if is_fast else [pytest.mark.slow])


@pytest.mark.parametrize("case", [mark_case(case) for case in generate_cases()])
def test_stored_shards_merge_to_the_values_of_pandas_and_the_bits_of_one_pass(case):
    rng = np.random.default_rng(zlib.crc32(str(case).encode()))
    rows = generate_rows(case, rng)
    reloads = rng.permutation([reload_bytes, reload_pickle, reload_state_dict])
    if "Rolling" in case.layers:  # Its merge takes the other's rows as the later ones.
        shard_indexes = np.searchsorted([ROW_COUNT // 2, ROW_COUNT * 9 // 10], rows.t)
    else:
        shard_indexes = rng.choice(3, ROW_COUNT, p=[0.1, 0.85, 0.05])
    shards = [fill_metric(case, rows[shard_indexes == index]) for index in range(3)]
    merged = sm.merge(reload(shard) for reload, shard in zip(reloads, shards))
    loaded, one_pass = reloads[0](merged), fill_metric(case, rows)

    table, expected = read_table(case, loaded), compute_expected(case, rows)
    assert table.index.sort_values().tolist() == expected.index.tolist()
    assert table.n[expected.index].tolist() == expected.n.tolist()
    for name in case.metric_names:
        # Only the AUC of a group with one class is undefined.
        is_defined = expected[name].notna().to_numpy()
        assert is_defined.mean() > 0.9 if name == "roc_auc" else is_defined.all()
        values = table[name][expected.index].to_numpy()
        assert np.isnan(values[~is_defined]).all()
        np.testing.assert_allclose(values[is_defined], expected[name][is_defined], 1e-11, 1e-11)
    if "Delayed" in case.layers:
        delayed = loaded["scored"] if "Tasks" in case.layers else loaded
        assert (delayed.n_pending, delayed.n_unmatched) == ((~rows.has_label).sum(), 0)

    pd.testing.assert_frame_equal(table, read_table(case, one_pass), check_exact=True)
    assert loaded == one_pass
