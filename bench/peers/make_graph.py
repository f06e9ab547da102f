"""Writes a synthetic graph with the size of a public data set, in the native layout.

    bench/peers/run make_graph.py products DIR [--scale 0.1] [--seed 0]

Degrees are heavy-tailed, and communities are nested in regions. Node ids are shuffled, so the file order has
no locality. A node's features are mostly noise, so predicting its label requires its neighbourhood.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class GraphSpec:
    node_count: int
    edge_count: int  # undirected, before deduplication
    feature_count: int
    class_count: int
    train_fraction: float
    valid_fraction: float
    community_size: int
    centroid_norm: float  # L2 norm of a class centroid; the noise has unit variance per feature


GRAPH_SPECS = {
    "arxiv": GraphSpec(169_343, 1_190_000, 128, 40, 0.537, 0.176, 400, 1.9),
    "products": GraphSpec(2_449_029, 68_000_000, 100, 47, 0.080, 0.016, 600, 1.2),
    "reddit": GraphSpec(232_965, 82_000_000, 602, 41, 0.659, 0.102, 2500, 1.2),
}
COMMUNITIES_PER_REGION = 32
EDGE_SCOPE_PROBABILITIES = (0.75, 0.20, 0.05)  # same community, same region, whole graph
LABEL_NOISE_RATE = 0.08


def sample_edges(
    spec: GraphSpec, node_count: int, edge_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Returns a (2, E) array of unique undirected edges without self-loops."""
    cumulative_weights = np.concatenate([[0.0], np.cumsum(rng.lognormal(0.0, 1.1, node_count))])

    def find_nodes(position: NDArray[np.float64]) -> NDArray[np.int64]:
        return np.asarray(
            np.minimum(np.searchsorted(cumulative_weights, position, side="right") - 1, node_count - 1)
        )

    src = find_nodes(np.sort(rng.random(edge_count)) * cumulative_weights[-1])
    spans = np.array([spec.community_size, spec.community_size * COMMUNITIES_PER_REGION, node_count])
    span = spans[rng.choice(3, edge_count, p=EDGE_SCOPE_PROBABILITIES)]
    span_start = src // span * span
    low, high = cumulative_weights[span_start], cumulative_weights[np.minimum(span_start + span, node_count)]
    dst = find_nodes(low + rng.random(edge_count) * (high - low))
    keys = np.unique((np.minimum(src, dst) * node_count + np.maximum(src, dst))[src != dst])
    return np.stack([keys // node_count, keys % node_count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=GRAPH_SPECS)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    spec, rng = GRAPH_SPECS[args.graph], np.random.default_rng(args.seed)
    node_count = int(spec.node_count * args.scale)

    node_ids = rng.permutation(node_count)  # maps an index in community order to the id in the files
    edges = node_ids[sample_edges(spec, node_count, int(spec.edge_count * args.scale), rng)]
    community = np.arange(node_count) // spec.community_size
    labels = np.empty(node_count, np.int64)
    labels[node_ids] = rng.integers(spec.class_count, size=community[-1] + 1)[community]

    centroids = rng.standard_normal((spec.class_count, spec.feature_count), np.float32)
    centroids *= spec.centroid_norm / np.linalg.norm(centroids, axis=1, keepdims=True)
    features = rng.standard_normal((node_count, spec.feature_count), np.float32) + centroids[labels]
    noise_mask = rng.random(node_count) < LABEL_NOISE_RATE
    labels[noise_mask] = rng.integers(spec.class_count, size=noise_mask.sum())
    split_offsets = [
        int(node_count * spec.train_fraction),
        int(node_count * (spec.train_fraction + spec.valid_fraction)),
    ]
    train, valid, test = (np.sort(ids) for ids in np.split(rng.permutation(node_count), split_offsets))

    args.directory.mkdir(parents=True, exist_ok=True)
    arrays = dict(edges=edges, features=features, labels=labels, train=train, valid=valid, test=test)
    for name, array in arrays.items():
        np.save(args.directory / f"{name}.npy", array)
    print(f"{node_count} nodes, {len(edges[0])} undirected edges, {len(train)} training nodes")


if __name__ == "__main__":
    main()
