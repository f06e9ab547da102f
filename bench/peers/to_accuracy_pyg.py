"""Measures PyG's time to a target validation accuracy; see to_accuracy.py."""

import argparse
from typing import Any

import job
import torch
import torch_geometric as pyg
from to_accuracy import TrainingSetup, measure_time_to_accuracy
from train_pyg import build_adjacency


def create_setup(data: dict[str, torch.Tensor], args: argparse.Namespace) -> TrainingSetup:
    graph = pyg.data.Data(x=data["features"], y=data["labels"], edge_index=data["edges"])
    batches = pyg.loader.NeighborLoader(
        graph, args.fanout, input_nodes=data["train"], batch_size=args.batch_size, shuffle=True
    )
    dimensions = job.compute_layer_dimensions(args, graph.num_features, int(graph.y.max()) + 1)
    layers = torch.nn.ModuleList(pyg.nn.SAGEConv(*pair) for pair in dimensions)
    full_adjacency = pyg.utils.to_torch_csr_tensor(data["edges"], size=graph.num_nodes)

    def apply_layers(adjacencies: list[torch.Tensor], h: torch.Tensor) -> torch.Tensor:
        for index, adjacency in enumerate(adjacencies):
            if index > 0:
                h = torch.nn.functional.dropout(h.relu_(), args.dropout, layers.training)
            h = layers[index]((h, h[: adjacency.size(0)]), adjacency)
        return h

    def forward(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        adjacencies = [build_adjacency(batch, len(layers) - index) for index in range(len(layers))]
        return apply_layers(adjacencies, batch.x), batch.y[: batch.batch_size]

    return TrainingSetup(
        layers, batches, forward, lambda: apply_layers([full_adjacency] * len(layers), graph.x)
    )


if __name__ == "__main__":
    measure_time_to_accuracy(f"pyg {pyg.__version__}", create_setup)
