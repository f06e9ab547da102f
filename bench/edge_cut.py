"""Compares the edge cut of `shardsage partition` with that of one METIS_PartGraphKway call.

    ./dev run python bench/edge_cut.py GRAPH [GRAPH ...]

GRAPH is any input that shardsage reads, or one of the generated graphs `uniform`, `grid` and `chain`.
A random half of the nodes are training nodes, unless --keep-split is given.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SHARDSAGE = Path(__file__).resolve().parents[1] / "build/bin/shardsage"
PART_COUNTS = (2, 4, 16)
METIS_OK = 1
TRAIN_SPLIT = 1
Indices = NDArray[np.int64]


def run_partition(data: object, store: Path, *arguments: object) -> None:
    command = [SHARDSAGE, "partition", data, store, "--overwrite", *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)


def generate_edges(name: str, rng: np.random.Generator) -> Indices:
    if name == "uniform":
        return rng.integers(200_000, size=(2, 1_600_000))
    if name == "chain":
        node_ids = np.arange(2_000_000)
        return np.stack([node_ids[:-1], node_ids[1:]])
    grid = np.arange(800 * 800).reshape(800, 800)
    return np.stack([np.append(grid[:-1], grid[:, :-1]), np.append(grid[1:], grid[:, 1:])])


def read_store(store: Path) -> tuple[Indices, NDArray[np.bool_]]:
    """Returns the directed edges, sorted by destination and without self-loops, and the training mask."""
    input_indices = np.fromfile(store / "places.bin", np.int32).astype(np.int64)
    src = input_indices[np.fromfile(store / "neighbours.bin", np.int32)]
    indptr = np.fromfile(store / "offsets.bin", np.int64)
    dst = np.repeat(input_indices, indptr[1:] - indptr[:-1])
    edges = np.stack([src, dst])[:, src != dst]
    train_mask = np.zeros(len(input_indices), bool)
    train_mask[input_indices] = np.fromfile(store / "splits.bin", np.uint8) == TRAIN_SPLIT
    return edges[:, np.argsort(edges[1], kind="stable")], train_mask


def call_metis(edges: Indices, vertex_weights: Indices, part_count: int) -> NDArray[np.int32]:
    """Uses METIS's default options. `vertex_weights` has one column per balance constraint."""
    node_count, constraint_count = vertex_weights.shape
    indptr = np.searchsorted(edges[1], np.arange(node_count + 1))
    assignment = np.empty(node_count, np.int32)
    graph = [[node_count], [constraint_count], indptr, edges[0], vertex_weights, None, None]
    arguments = [*graph, [part_count], None, None, None, [0], assignment]
    arrays = [None if value is None else np.ascontiguousarray(value, np.int32) for value in arguments]
    metis = ctypes.CDLL(f"{sys.prefix}/lib/libmetis.so")
    status = metis.METIS_PartGraphKway(*(None if array is None else array.ctypes for array in arrays))
    if status != METIS_OK:
        sys.exit(f"METIS_PartGraphKway failed with status {status}")
    return assignment


def compare_cuts(graph: str, directory: Path, keep_split: bool) -> None:
    rng = np.random.default_rng(0)
    store, native_directory = directory / "store", directory / "graph"
    native_directory.mkdir()
    is_generated = graph in ("uniform", "grid", "chain")
    if is_generated:
        np.save(native_directory / "edges.npy", generate_edges(graph, rng))
    run_partition(native_directory if is_generated else graph, store, "--parts", 1)
    edges, train_mask = read_store(store)
    node_count = len(train_mask)
    if not keep_split:
        train_mask = rng.random(node_count) < 0.5
    arrays = {"edges": edges, "labels": np.arange(node_count) % 2, "train": np.flatnonzero(train_mask)}
    for name, array in arrays.items():
        np.save(native_directory / f"{name}.npy", array)

    degrees = np.bincount(edges[1], minlength=node_count)
    vertex_weights = np.stack([np.ones_like(degrees), degrees, train_mask], axis=1)
    for part_count in PART_COUNTS:
        assignment_path = directory / "assignment.npy"
        run_partition(native_directory, store, "--parts", part_count, "--assignment", assignment_path)
        assignments = [
            np.load(assignment_path),
            call_metis(edges, vertex_weights, part_count),
            call_metis(edges, vertex_weights[:, :1], part_count),
        ]
        cut_masks = [assignment[edges[0]] != assignment[edges[1]] for assignment in assignments]
        cells = [f"{mask.mean():.2%} ({mask.sum() // 2:,})" for mask in cut_masks]
        print(f"| {Path(graph).name} | {part_count} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+", metavar="GRAPH")
    parser.add_argument("--keep-split", action="store_true", help="use the input's training nodes")
    args = parser.parse_args()
    print("| Graph | Partitions | shardsage | METIS, three constraints | METIS, node count only |")
    print("| --- | --- | --- | --- | --- |")
    for graph in args.graphs:
        with tempfile.TemporaryDirectory() as directory:
            compare_cuts(graph, Path(directory), args.keep_split)


if __name__ == "__main__":
    main()
