"""Trains a small classifier, and validates it with each row counted once on any number of ranks.

python examples/torch_training.py
torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/torch_training.py
"""

import os

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import streammetrics as sm
from streammetrics.integrations.torch import ShardSampler, sync


def generate_blobs(row_count):
    labels = torch.randint(4, (row_count,))
    return TensorDataset(torch.randn(row_count, 8) + 2 * torch.eye(4, 8)[labels], labels)


def main():
    torch.manual_seed(0)
    train, validation, model = generate_blobs(2000), generate_blobs(1001), torch.nn.Linear(8, 4)
    is_distributed = "RANK" in os.environ
    if is_distributed:
        rank_options = {
            "rank": int(os.environ["RANK"]),
            "world_size": int(os.environ["WORLD_SIZE"]),
        }
        dist.init_process_group("gloo", os.environ.get("INIT_METHOD", "env://"), **rank_options)
    # Training needs equally many steps on every rank, so it keeps the sampler that pads.
    sampler = DistributedSampler(train) if is_distributed else None
    training_model = torch.nn.parallel.DistributedDataParallel(model) if is_distributed else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = sm.Mean()
    metrics = sm.Metrics(
        ["accuracy", "f1_macro", sm.LogLoss(from_logits=True), sm.ROCAUC(from_logits=True)]
    )

    for epoch in range(3):
        loss.reset()
        metrics.reset()
        if sampler:
            sampler.set_epoch(epoch)
        for features, labels in DataLoader(train, 64, sampler=sampler):
            batch_loss = torch.nn.functional.cross_entropy(training_model(features), labels)
            optimizer.zero_grad()
            batch_loss.backward()
            optimizer.step()
            loss.update(batch_loss, w=len(labels))
        for features, labels in DataLoader(validation, 64, sampler=ShardSampler(validation)):
            metrics.update(labels, model(features))

        synced_metrics = sync(metrics)
        logs = {"train/loss": sync(loss).get(), **sm.flatten(synced_metrics, prefix="val/")}
        if not is_distributed or dist.get_rank() == 0:
            print(
                f"epoch {epoch}, {synced_metrics.n} rows:",
                {name: round(value, 4) for name, value in logs.items()},
            )
    if is_distributed:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
