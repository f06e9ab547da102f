"""Loads a graph of bench/make_typed_graph.py for the DGL and PyG scripts."""

import argparse
from pathlib import Path

import numpy as np
import torch

Relation = tuple[str, str, str]


def load_tensor(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.load(path))


def load_by_type(directory: Path, prefix: str) -> dict[str, torch.Tensor]:
    paths = sorted(directory.glob(f"{prefix}-*.npy"))
    return {path.stem.removeprefix(f"{prefix}-"): load_tensor(path) for path in paths}


def load_relations(directory: Path) -> dict[Relation, torch.Tensor]:
    """Adds a reverse relation for each edge type, or symmetrizes one whose endpoints have the same type."""
    relations = {}
    for key, edges in load_by_type(directory, "edges").items():
        source, name, destination = key.split("-")
        if source == destination:
            relations[source, name, destination] = torch.cat([edges, edges.flip(0)], dim=1)
        else:
            relations[source, name, destination] = edges
            relations[destination, f"rev_{name}", source] = edges.flip(0)
    return relations


def list_layer_dimensions(
    args: argparse.Namespace, features: dict[str, torch.Tensor], out_features: int
) -> list[tuple[dict[str, int], int]]:
    """Returns each layer's input dimension by node type, and its output dimension."""
    inputs = [{name: x.shape[1] for name, x in features.items()}]
    inputs += [dict.fromkeys(features, args.hidden)] * (len(args.fanout) - 1)
    return list(zip(inputs, [args.hidden] * (len(args.fanout) - 1) + [out_features], strict=True))
