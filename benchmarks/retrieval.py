"""NDCG@10 from vectors, chunks and run files."""

import tempfile
import tracemalloc
from pathlib import Path

import faiss
import numpy as np
import polars as pl
import pytrec_eval
import torch

import streammetrics as sm

from .harness import Benchmark, Limit


def evaluate_embeddings(y_true, queries, vectors):
    metric = sm.NDCG(10)
    metric.update_embeddings(y_true, queries, vectors)
    return metric.get()


def generate_vector_cases(name, dimension, norm_sigma, rng, target):
    queries, vectors = (
        rng.standard_normal((row_count, dimension), np.float32) for row_count in (2000, 50_000)
    )
    vectors *= rng.lognormal(0, norm_sigma, (len(vectors), 1))
    y_true, index = rng.integers(0, len(vectors), (2000, 3)), faiss.IndexFlatIP(dimension)
    index.add(vectors)
    peers = [("faiss", lambda: index.search(queries, 10), target)]
    if target == 1 and dimension == 64:
        batches, corpus = torch.from_numpy(queries).split(256), torch.from_numpy(vectors).T
        peers.append(("torch.topk", lambda: [(batch @ corpus).topk(10) for batch in batches], 3))
    for peer, workload, peer_target in peers:
        yield Benchmark(
            f"2,000 x 50,000 vectors, {name}",
            lambda: evaluate_embeddings(y_true, queries, vectors),
            {peer: workload},
            peer_target,
            tolerance=None,
        )


def create_chunk_benchmark(rng):
    chunks, y_true = rng.random((4, 200, 25_000), np.float32), rng.integers(0, 100_000, (200, 3))

    def run_streammetrics():
        metric = sm.NDCG(10)
        for i, chunk in enumerate(chunks):
            metric.update_scores(
                y_true, chunk, np.arange(25_000) + 25_000 * i, users=np.arange(200)
            )
        return metric.get()

    return Benchmark(
        "20M scores in chunks",
        run_streammetrics,
        {"torch.topk": lambda: [chunk.topk(10) for chunk in torch.from_numpy(chunks)]},
        tolerance=None,
    )


def create_file_benchmark(directory, rng, row_count=5_000_000):
    rows = pl.DataFrame(
        {
            "q": np.arange(row_count) // 1000,
            "i": 0,
            "d": np.arange(row_count) % 1000 * 8000 + rng.integers(0, 8000, row_count),
            "r": 1,
            "s": rng.random(row_count, np.float32),
            "t": "x",
        }
    )
    rows.write_csv(directory / "run", separator=" ", include_header=False)
    rows[::100, :4].write_csv(directory / "qrels", separator=" ", include_header=False)

    def run_pytrec_eval():
        with open(directory / "run") as run, open(directory / "qrels") as qrels:
            evaluator = pytrec_eval.RelevanceEvaluator(
                pytrec_eval.parse_qrel(qrels), {"ndcg_cut.10"}
            )
            return np.mean(
                [
                    values["ndcg_cut_10"]
                    for values in evaluator.evaluate(pytrec_eval.parse_run(run)).values()
                ]
            )

    return Benchmark(
        "A run file of 5M lines",
        lambda: sm.evaluate(
            sm.NDCG(10, ties="id"), directory / "run", qrels=directory / "qrels"
        ).get(),
        {"pytrec_eval": run_pytrec_eval},
        4,
    )


def measure_embedding_memory():
    queries, vectors = (
        np.random.default_rng(0).standard_normal((row_count, 16), np.float32)
        for row_count in (10_000, 10**6)
    )
    tracemalloc.start()
    evaluate_embeddings(np.arange(10_000), queries, vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def generate_cases():
    rng = np.random.default_rng(0)
    yield from generate_vector_cases("64 dimensions", 64, 0, rng, 1)
    yield from generate_vector_cases("384 dimensions", 384, 0, rng, 1)
    yield from generate_vector_cases("lognormal norms", 64, 0.5, rng, 1.5)
    yield create_chunk_benchmark(rng)
    with tempfile.TemporaryDirectory() as directory:
        yield create_file_benchmark(Path(directory), rng)
    yield Limit("Memory of 10,000 queries against 1M vectors", measure_embedding_memory, 100, " MB")
