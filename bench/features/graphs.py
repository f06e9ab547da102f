"""The graphs of the survey, in the native layout. Labels are random, since only time is measured."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLASS_COUNT = 11


@dataclass(frozen=True)
class GraphSpec:
    node_count: int
    edge_count: int
    feature_count: int
    hub_count: int = 0  # a hub is adjacent to every node
    has_chain: bool = False


GRAPH_SPECS = {
    "small": GraphSpec(3_000, 15_000, 37),
    "large": GraphSpec(400_000, 5_000_000, 75),
    "hubs": GraphSpec(1_000_000, 1_000_000, 16, hub_count=3),
    "chain": GraphSpec(2_000_000, 0, 16, has_chain=True),
    "narrow": GraphSpec(400_000, 3_000_000, 1),
    "wide": GraphSpec(20_000, 200_000, 5_000),
}


def sample_edges(
    spec: GraphSpec, node_count: int, edge_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Returns unique edges without self-loops, with skewed degrees and mostly local endpoints."""
    src = (node_count * rng.random(edge_count) ** 2).astype(np.int64)
    max_offset = np.where(rng.random(edge_count) < 0.9, 500, node_count)
    node_ids = np.arange(node_count)
    edge_arrays = [np.stack([src, (src + rng.integers(max_offset)) % node_count])]
    edge_arrays += [np.stack([node_ids, np.full(node_count, hub)]) for hub in range(spec.hub_count)]
    edge_arrays += [np.stack([node_ids[:-1], node_ids[1:]])] if spec.has_chain else []
    low, high = np.sort(np.concatenate(edge_arrays, axis=1), axis=0)
    keys = rng.permutation(np.unique((low * node_count + high)[low != high]))
    return np.asarray(rng.permutation(node_count)[np.stack([keys // node_count, keys % node_count])])


def prepare_graph(scratch_directory: Path, name: str, scale: float = 1, label_kind: str = "classes") -> Path:
    """Generates the graph on first use. `label_kind` is "classes", "multilabel" or "regression"."""
    directory = scratch_directory / f"{name}-{scale}-{label_kind}"
    if (directory / "test.npy").exists():
        return directory
    spec, rng = GRAPH_SPECS[name], np.random.default_rng(11)
    node_count = round(spec.node_count * scale)
    edges = sample_edges(spec, node_count, round(spec.edge_count * scale), rng)
    arrays: dict[str, Any] = {
        "edges": edges,
        "weights": rng.random(edges.shape[1], np.float32) + 0.1,
        "features": rng.standard_normal((node_count, spec.feature_count), np.float32),
        "labels": {
            "classes": rng.integers(CLASS_COUNT, size=node_count),
            "multilabel": (rng.random((node_count, CLASS_COUNT)) < 0.3).astype(np.float32),
            "regression": rng.standard_normal(node_count, np.float32),
        }[label_kind],
    }
    splits = np.split(rng.permutation(node_count), [node_count * 6 // 10, node_count * 8 // 10])
    arrays |= dict(zip(("train", "valid", "test"), splits, strict=True))
    directory.mkdir(parents=True, exist_ok=True)
    for key, array in arrays.items():
        np.save(directory / f"{key}.npy", array)
    return directory
