"""Workloads that stream batches into a metric."""

import numpy as np
import torch


def split_batches(call_count, *columns):
    return list(zip(*(np.split(column, call_count) for column in columns)))


def create_stream_workload(factory, batches, read_result):
    def run_workload():
        metric = factory()
        for batch in batches:
            metric.update(*batch)
        return read_result(metric)

    return run_workload


def create_torch_workload(factory, call_count, *columns):
    batches = [tuple(map(torch.from_numpy, batch)) for batch in split_batches(call_count, *columns)]
    return create_stream_workload(factory, batches, lambda metric: metric.compute())


def create_stateless_workload(function, call_count, *columns):
    batches = split_batches(call_count, *columns)
    return lambda: [function(*batch) for batch in batches]
