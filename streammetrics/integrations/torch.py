"""Metrics under `torch.distributed`."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler

from ..core.metric import Metric, merge
from ..errors import StreamMetricsError, UsageError
from ..storage import deserialize_like


def _is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def sync[M: Metric](metric: M, group: Any = None) -> M:
    """A new metric with the rows of all ranks, in one exchange.

    Every rank of `group` must call it, including ranks without rows. NCCL transfers the states
    through the current CUDA device, so each rank must have set its device. Without a process
    group it returns a copy.

    Args:
        metric: The local metric. It is not modified, so repeated syncs count no row twice.
        group: The process group. None means all ranks.

    >>> import streammetrics as sm
    >>> loss = sm.Mean()
    >>> loss.update(0.25, w=32)
    >>> sync(loss)
    mean: 0.25
    """
    if not isinstance(metric, Metric):
        raise UsageError(f"metric must be a metric, got {metric!r:.80}.")
    if not _is_distributed() or dist.get_rank(group) < 0:
        return metric.copy()
    local_state: bytes | StreamMetricsError
    try:
        local_state = metric.to_bytes()
    except StreamMetricsError as error:  # From a queued GPU update. Send it, so no rank hangs.
        local_state = UsageError(f"on rank {dist.get_rank()}: {error}")
    states: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(states, local_state, group=group)
    for state in states:
        if isinstance(state, StreamMetricsError):
            raise state
    return merge(deserialize_like(metric, state) for state in states)


class ShardSampler(DistributedSampler):
    """Assigns each row to exactly one rank. Unlike its base class, it adds no padding rows.

    It looks up its rank on use, so it may be built before the process group.

    Args:
        dataset: Any object with a length.
        num_replicas: The number of ranks. None uses the process group's.
        rank: This process's rank. None uses the process group's.
        shuffle: Whether the order depends on the seed and on `set_epoch`.
        seed: The shuffle seed. It must be the same on every rank.

    >>> [list(ShardSampler(range(5), num_replicas=2, rank=rank)) for rank in (0, 1)]
    [[0, 2, 4], [1, 3]]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        self.dataset, self._num_replicas, self._rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.epoch, self.drop_last = shuffle, seed, 0, False

    @property
    def num_replicas(self) -> int:
        return self._num_replicas or (dist.get_world_size() if _is_distributed() else 1)

    @property
    def rank(self) -> int:
        if self._rank is not None:
            return self._rank
        return dist.get_rank() if _is_distributed() else 0

    def _get_shard_indices(self) -> range:
        if not 0 <= self.rank < self.num_replicas:
            raise UsageError(
                f"rank is {self.rank}, expected 0 <= rank < {self.num_replicas} replicas."
            )
        return range(self.rank, len(self.dataset), self.num_replicas)

    def __len__(self) -> int:
        return len(self._get_shard_indices())

    def __iter__(self) -> Iterator[int]:
        if not self.shuffle:
            return iter(self._get_shard_indices())
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        order = torch.randperm(len(self.dataset), generator=generator).tolist()
        return map(order.__getitem__, self._get_shard_indices())
