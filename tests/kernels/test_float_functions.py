"""Accuracy and portability of the logarithm and exponential kernels."""

import math
import os
import subprocess
import sys
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest
from subprocess_helpers import run_python

from streammetrics.kernels import floats


def test_log_loss_is_correct_with_denormals_flushed_to_zero():
    pytest.importorskip("torch")
    code = """
    import torch
    m = sm.LogLoss(from_logits=True)
    torch.set_flush_denormal(True)
    m.update(np.ones(801), np.arange(801.0)); m.get()
    for logit in (700.0, 707.0, 1.0):
        m.update(1, logit); value = m.get()
    print(round(value, 5))
    """
    expected = np.logaddexp(0, -np.r_[np.arange(801.0), 700, 707, 1]).mean()
    assert run_python(code) == [str(round(expected, 5))]


@pytest.mark.parametrize(
    ("function", "reference", "points"),
    [
        (floats.log, Decimal.ln, np.r_[np.geomspace(1e-300, 1e300, 300), np.linspace(0.5, 2, 500)]),
        (floats.log1p, lambda x: (1 + x).ln(), np.geomspace(1e-25, 1e10, 500)),
        (floats.log2, lambda x: x.ln() / Decimal(2).ln(), np.arange(2.0, 500)),
        (floats.exp, Decimal.exp, np.r_[np.linspace(-707, 709, 500), np.linspace(-1, 1, 300)]),
    ],
)
def test_logarithms_are_within_two_ulps(function, reference, points):
    with localcontext() as context:
        context.prec = 60
        for x in points.tolist():
            expected = reference(Decimal(x))
            assert abs(Decimal(float(function(x))) - expected) <= 2 * Decimal(
                math.ulp(float(expected))
            )


def test_exp2_minus_one_is_exact_for_integers_and_accurate_otherwise():
    assert [floats.exp2_minus_one(float(exponent)) for exponent in range(54)] == [
        2**exponent - 1 for exponent in range(54)
    ]
    for relevance in np.geomspace(1e-12, 800, 200).tolist():
        assert floats.exp2_minus_one(relevance) == pytest.approx(
            math.expm1(relevance * math.log(2)), rel=1e-11
        )


DIGEST_PROGRAM = """
import hashlib, numpy as np, streammetrics as sm
rng = np.random.default_rng(0)
y, p, w = rng.random((3, 5000))
labels, logits = rng.integers(0, 70, 5000), rng.random((5000, 70), np.float32) * 20
grades = [dict(enumerate(row)) for row in logits[:99].tolist()]
digest = hashlib.sha256()
for metric, args in [
    (sm.Metrics(["mse", "rmsle", "r2"]), (y, p, w)),
    (sm.Metrics(["log_loss", "roc_auc", "average_precision"]), (y < p, p)),
    (sm.LogLoss(from_logits=True), (y < p, p * 9 - 4)),
    (sm.Perplexity(from_logits=True), (labels, logits)),
    (sm.BrierScore(from_logits=True), (labels, logits)),
    (sm.NDCG(30, gain="exponential"), (grades, np.argsort(logits[99:198], kind="stable"))),
]:
    metric.update(*args)
    digest.update(metric.to_bytes() + repr(metric.get()).encode())
print(digest.hexdigest())
"""


@pytest.mark.slow
def test_a_generic_cpu_gives_the_same_bits():
    def compute_digest(**variables):
        command, env = [sys.executable, "-c", DIGEST_PROGRAM], {**os.environ, **variables}
        return subprocess.check_output(command, env=env, cwd=Path(__file__).parent, text=True)

    native_digest = compute_digest()
    assert len(native_digest.strip()) == 64
    assert (
        compute_digest(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="", OMP_NUM_THREADS="1")
        == native_digest
    )
