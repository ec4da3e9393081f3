import pytest

import streammetrics as sm


@pytest.fixture
def evaluate_file(tmp_path):
    def write_and_evaluate(data, metric="mae", name="a.csv", **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return sm.evaluate(metric, tmp_path / name, y_true="y", y_pred="p", **options)

    return write_and_evaluate
