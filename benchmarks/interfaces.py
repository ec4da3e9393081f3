"""Other kinds of input, and collections (time per batch).

Each peer gets the same input objects, so torch peers must convert them to tensors.
"""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
import torchmetrics as tm
import torchmetrics.classification as tc
from river import metrics as rm
from sklearn import metrics as sk

import streammetrics as sm

from .batches import (
    CLASS_COUNT,
    MACRO,
    NO_VALIDATION,
    generate_tensors,
    run_streammetrics,
    run_torch_peer,
)
from .harness import Benchmark
from .torcheval_compat import metrics as te

SIZES = {256: (200, 4), 1_000_000: (1, 2)}
CONVERTERS = {
    "lists": np.ndarray.tolist,
    "NumPy": np.array,
    "strided NumPy": lambda array: np.repeat(array, 2)[::2],
    "pandas": pd.Series,
    "Polars": pl.Series,
    "Arrow": pa.array,
}


def run_with_tensor_conversion(factory, batches):
    def to_tensor(column):
        return torch.from_numpy(np.asarray(column))

    metric = factory()
    for y, p, *w in batches:
        metric.update(
            to_tensor(p), to_tensor(y), **({"sample_weight": to_tensor(w[0])} if w else {})
        )
    return metric.compute()


def run_row_by_row(factory, batches):
    metric = factory()
    for y, p in batches:
        for row in zip(y, p):
            metric.update(*row)
    return metric.get()


def generate_cases():
    rng = np.random.default_rng(0)
    for batch_size, (batch_count, target) in SIZES.items():
        reals, labels = (
            rng.random((batch_count, 3, batch_size)),
            rng.integers(0, CLASS_COUNT, (batch_count, 2, batch_size)),
        )
        for name, data, factory, peer in (
            ("MSE", reals[:, :2], sm.MSE, te.MeanSquaredError),
            ("Weighted MSE", reals, sm.MSE, te.MeanSquaredError),
            ("Macro F1", labels, partial(sm.F1, "macro"), partial(te.MulticlassF1Score, **MACRO)),
        ):
            for container, convert in CONVERTERS.items():
                if not name.startswith("Weighted") or container == "NumPy":
                    batches = [tuple(map(convert, batch)) for batch in data]
                    peers = {"torcheval": partial(run_with_tensor_conversion, peer, batches)}
                    yield Benchmark(
                        f"{name}, {batch_size:,} rows, {container}",
                        partial(run_streammetrics, factory, batches),
                        peers,
                        target,
                        batch_count,
                        1e-5,
                    )
        string_labels = np.char.add("class ", labels.astype(str))
        for container in ("lists", "NumPy", "pandas", "Polars", "Arrow"):
            batches = [tuple(map(CONVERTERS[container], batch)) for batch in string_labels]
            peers = {
                "river, from lists": partial(run_row_by_row, rm.MacroF1, string_labels.tolist())
            }
            yield Benchmark(
                f"Macro F1 of strings, {batch_size:,} rows, {container}",
                partial(run_streammetrics, partial(sm.F1, "macro"), batches),
                peers,
                2,
                batch_count,
            )

        y, p, w = labels[0, 0], labels[0, 1], reals[0, 0]
        peers = {"scikit-learn": partial(sk.f1_score, y, p, average="macro", sample_weight=w)}
        yield Benchmark(
            f"Weighted macro F1, {batch_size:,} rows",
            partial(run_streammetrics, partial(sm.F1, "macro"), [(y, p, w)]),
            peers,
        )
        peers = {"scikit-learn": partial(sk.roc_auc_score, y < 3, reals[0, 1], sample_weight=w)}
        yield Benchmark(
            f"Weighted ROCAUC, {batch_size:,} rows",
            partial(run_streammetrics, sm.ROCAUC, [(y < 3, reals[0, 1], w)]),
            peers,
        )

        batches = list(
            zip(
                *(
                    column.split(batch_size)
                    for column in generate_tensors(batch_size * batch_count)["classes"]
                )
            )
        )
        classes = (
            tc.MulticlassPrecision,
            tc.MulticlassRecall,
            tc.MulticlassF1Score,
            tc.MulticlassJaccardIndex,
        )
        names = ["precision_macro", "recall_macro", "f1_macro", "jaccard_macro"]

        def create_collection(classes=classes):
            return tm.MetricCollection([cls(**MACRO, **NO_VALIDATION) for cls in classes])

        yield Benchmark(
            f"Four label metrics in a collection, {batch_size:,} rows",
            lambda names=names, batches=batches: sorted(
                run_streammetrics(partial(sm.Metrics, names), batches).values()
            ),
            {
                "torchmetrics": lambda batches=batches: sorted(
                    run_torch_peer(create_collection, [batch[::-1] for batch in batches]).values()
                )
            },
            target,
            batch_count,
            1e-5,
        )
