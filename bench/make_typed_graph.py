"""Writes a synthetic typed graph as a schema for shardsage, and as NumPy arrays for the peers.

    python bench/make_typed_graph.py mag|database DIR [--scale 0.1]

`mag` has the node and edge counts of ogbn-mag, with 128 features for every node type. `database` has 10
million rows of customers, products and orders, and two tables of targets: few.yaml has 8 distinct seed
times, and in distinct.yaml every seed has its own. Degrees are heavy-tailed, edges have no locality, and
labels are random.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

MAG_NODE_COUNTS = {"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field": 59_965}
MAG_EDGE_COUNTS = {
    ("author", "writes", "paper"): 7_145_660,
    ("author", "affiliated_with", "institution"): 1_043_998,
    ("paper", "cites", "paper"): 5_416_271,
    ("paper", "has_topic", "field"): 7_505_078,
}
MAG_FEATURE_COUNT = 128
MAG_CLASS_COUNT = 349
# The row count and the feature count of each table.
DATABASE_TABLES = {"customer": (400_000, 16), "product": (100_000, 16), "order": (9_500_000, 8)}
TARGET_COUNT = 400_000
FEW_TIME_COUNT = 8
START_SECONDS = 1_500_000_000
DURATION_SECONDS = 4 * 365 * 86_400


def sample_endpoints(rng: np.random.Generator, weights: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Returns `count` node indices in random order, each with a probability proportional to its weight."""
    return rng.permutation(
        np.repeat(np.arange(len(weights)), rng.multinomial(count, weights / weights.sum()))
    )


def save_array(directory: Path, name: str, array: NDArray[Any]) -> str:
    np.save(directory / f"{name}.npy", array)
    return f"{name}.npy"


def write_mag(directory: Path, scale: float, rng: np.random.Generator) -> None:
    counts = {name: max(2, int(count * scale)) for name, count in MAG_NODE_COUNTS.items()}
    weights = {name: rng.lognormal(0.0, 1.1, count) for name, count in counts.items()}
    nodes = {}
    for name, count in counts.items():
        features = rng.random((count, MAG_FEATURE_COUNT), np.float32) - np.float32(0.5)
        nodes[name] = {"features": save_array(directory, f"features-{name}", features)}
    paper_count = counts["paper"]
    nodes["paper"]["labels"] = save_array(
        directory, "labels", rng.integers(MAG_CLASS_COUNT, size=paper_count)
    )
    splits = np.split(rng.permutation(paper_count), [int(0.855 * paper_count), int(0.943 * paper_count)])
    for name, ids in zip(("train", "valid", "test"), splits, strict=True):
        nodes["paper"][name] = save_array(directory, name, np.sort(ids))

    edges = {}
    for (source, name, destination), count in MAG_EDGE_COUNTS.items():
        src, dst = (sample_endpoints(rng, weights[end], int(count * scale)) for end in (source, destination))
        if source == destination:
            src, dst = np.minimum(src, dst)[src != dst], np.maximum(src, dst)[src != dst]
        keys = np.sort(src * counts[destination] + dst)
        pairs = np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], counts[destination]))
        file = save_array(directory, f"edges-{source}-{name}-{destination}", pairs)
        edges[name] = {"file": file, "src-type": source, "dst-type": destination}
    # JSON is a subset of YAML.
    (directory / "graph.yaml").write_text(json.dumps({"nodes": nodes, "edges": edges}, indent=2))


def write_table(directory: Path, name: str, columns: dict[str, Any]) -> str:
    path = directory / f"{name}.parquet"
    pq.write_table(pa.table(columns), path, compression="none")
    return path.name


def write_database(directory: Path, scale: float, rng: np.random.Generator) -> None:
    counts = {name: max(2, int(count * scale)) for name, (count, _) in DATABASE_TABLES.items()}
    nodes: dict[str, dict[str, Any]] = {}
    for name, (_, feature_count) in DATABASE_TABLES.items():
        features = rng.random((feature_count, counts[name]), np.float32) - np.float32(0.5)
        save_array(directory, f"features-{name}", np.ascontiguousarray(features.T))
        columns = {"id": np.arange(counts[name])} | {f"x{i}": column for i, column in enumerate(features)}
        nodes[name] = {"id-column": "id"}
        if name == "order":
            seconds = START_SECONDS + np.sort(rng.integers(DURATION_SECONDS, size=counts[name]))
            save_array(directory, "times-order", seconds)
            columns["time"] = pa.array(seconds, pa.timestamp("s"))
            for parent in ("customer", "product"):
                columns[parent] = sample_endpoints(rng, rng.lognormal(0.0, 1.1, counts[parent]), counts[name])
                save_array(
                    directory, f"edges-order-of_{parent}-{parent}", np.stack([columns["id"], columns[parent]])
                )
            nodes[name] |= {
                "time-column": "time",
                "foreign-keys": {"customer": "customer", "product": "product"},
            }
        nodes[name]["file"] = write_table(directory, name, columns)

    # The seeds are in the second half of the period, so that they have a history.
    target_count, half = int(TARGET_COUNT * scale), DURATION_SECONDS // 2
    offsets = {
        "few": rng.integers(FEW_TIME_COUNT, size=target_count) * (half // FEW_TIME_COUNT),
        "distinct": rng.permutation(target_count) * (half // target_count),
    }
    for name, offset in offsets.items():
        customers, labels = (
            rng.integers(counts["customer"], size=target_count),
            rng.integers(2, size=target_count),
        )
        seconds = START_SECONDS + half + offset
        # All of those times are in training; two later targets make the other splits non-empty.
        save_array(directory, f"targets-{name}", np.stack([customers, seconds, labels]))
        end = START_SECONDS + DURATION_SECONDS
        columns = {
            "customer": np.append(customers, [0, 1]),
            "time": pa.array(np.append(seconds, [end, end + 1]), pa.timestamp("s")),
            "label": np.append(labels, [0, 1]),
            "split": ["train"] * target_count + ["valid", "test"],
        }
        targets = {"file": write_table(directory, f"targets-{name}", columns), "node-type": "customer"}
        targets |= {
            "id-column": "customer",
            "time-column": "time",
            "label-column": "label",
            "split-column": "split",
        }
        (directory / f"{name}.yaml").write_text(json.dumps({"nodes": nodes, "targets": targets}, indent=2))


def main() -> None:
    writers = {"mag": write_mag, "database": write_database}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", choices=writers)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)
    writers[args.graph](args.directory, args.scale, np.random.default_rng(0))


if __name__ == "__main__":
    main()
