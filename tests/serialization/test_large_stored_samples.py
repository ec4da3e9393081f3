"""Large states that earlier releases stored load with the values that they had when saved."""

import pytest
from large_stored_samples import BUILDERS, build_sample, read_sample, read_values

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")

RELEASED_VERSIONS = (1, 2)
SAMPLES = [
    (name, version)
    for name, (first_version, _) in BUILDERS.items()
    for version in RELEASED_VERSIONS
    if version >= first_version
]


@pytest.mark.parametrize(("name", "version"), SAMPLES)
def test_a_released_state_keeps_its_values_and_merges_with_a_new_one(name, version):
    expected, state = read_sample(name, version)
    assert int.from_bytes(state[8:12], "little") == version
    assert expected["n"] >= 1000
    loaded, rebuilt = sm.from_bytes(state), build_sample(name)
    assert read_values(loaded, version) == expected
    assert loaded == rebuilt

    next_shard = build_sample(name, shard_index=1)
    merged, expected_merged = sm.merge(loaded, next_shard), sm.merge(rebuilt, next_shard)
    assert merged == expected_merged != rebuilt
    assert read_values(merged, version) == read_values(expected_merged, version)


def test_the_outlier_sample_has_the_layout_of_format_2_for_outliers():
    assert b'"outliers"' in read_sample("sums_with_outliers", 2)[1]
