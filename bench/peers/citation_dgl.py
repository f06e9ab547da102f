"""Measures DGL's test accuracy and epoch time on Cora or Citeseer, with full-graph training.

Hidden 16, dropout 0.5 between layers, Adam 0.01, weight decay 5e-4, 200 epochs, row-normalised
features. The accuracy is that of the last epoch, averaged over the seeds.
"""

import argparse
import time
from pathlib import Path

import dgl
import job
import numpy as np
import scipy.sparse
import torch
from dgl.nn import GraphConv, SAGEConv
from torch.nn import functional


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--layer", choices=["graphconv", "mean", "gcn", "pool"], default="graphconv")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()

    data = job.load_arrays(args.directory)
    features = torch.from_numpy(scipy.sparse.load_npz(args.directory / "features.npz").toarray())
    features /= features.sum(1, keepdim=True).clamp(min=1)
    labels, train, test = data["labels"], data["train"], data["test"]
    graph = dgl.to_simple(dgl.graph(tuple(data["edges"]), num_nodes=len(labels)))
    if args.layer == "graphconv":
        graph = graph.remove_self_loop().add_self_loop()
    dimensions = [features.shape[1], *[16] * (args.layers - 1), int(labels.max()) + 1]

    def compute_logits(layers: torch.nn.ModuleList) -> torch.Tensor:
        h = layers[0](graph, features)
        for layer in layers[1:]:
            h = layer(graph, functional.dropout(h.relu(), 0.5, layers.training))
        return h

    accuracies, start = [], time.perf_counter()
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        layers = torch.nn.ModuleList(
            GraphConv(in_features, out_features)
            if args.layer == "graphconv"
            else SAGEConv(in_features, out_features, args.layer)
            for in_features, out_features in zip(dimensions, dimensions[1:], strict=False)
        )
        optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(200):
            optimizer.zero_grad()
            functional.cross_entropy(compute_logits(layers)[train], labels[train]).backward()
            optimizer.step()
        accuracies.append(
            (compute_logits(layers.eval())[test].argmax(1) == labels[test]).float().mean().item()
        )
    job.print_result(
        f"dgl {dgl.__version__} {args.layer} x{args.layers}",
        {
            "accuracy": float(np.mean(accuracies)),
            "standard_deviation": float(np.std(accuracies)),
            "epoch_ms": (time.perf_counter() - start) / args.seeds / 200 * 1000,
        },
    )


if __name__ == "__main__":
    main()
