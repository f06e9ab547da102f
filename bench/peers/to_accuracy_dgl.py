"""Measures DGL's time to a target validation accuracy; see to_accuracy.py."""

import argparse
from typing import Any

import dgl
import job
import torch
from dgl_model import Sage
from to_accuracy import TrainingSetup, measure_time_to_accuracy
from train_dgl import create_classic_loader


def create_setup(data: dict[str, torch.Tensor], args: argparse.Namespace) -> TrainingSetup:
    args.workers = 0
    graph = dgl.graph(tuple(data["edges"]), num_nodes=len(data["labels"])).formats("csc")
    batches, unpack_batch = create_classic_loader(graph, data, args)
    model = Sage(
        job.compute_layer_dimensions(args, data["features"].shape[1], int(data["labels"].max()) + 1),
        args.dropout,
    )

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        blocks, features, labels = unpack_batch(batch)
        return model(blocks, features), labels

    return TrainingSetup(model, batches, forward, lambda: model([graph] * len(args.fanout), data["features"]))


if __name__ == "__main__":
    measure_time_to_accuracy(f"dgl {dgl.__version__}", create_setup)
