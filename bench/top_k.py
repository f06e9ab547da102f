"""Times `predict --top K` on a generated user-item graph, and its matrix products alone in NumPy.

python bench/top_k.py [--program build/bin/shardsage] [--nodes 100000] [--dimension 64]
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

EDGES_PER_USER = 5
BLOCK_SIZES = (500, 2000)


def time_matrix_products(node_count: int, dimension: int, block_size: int) -> float:
    """Times the blocks of a tenth of the users, and scales the result to all of them."""
    users, items = np.random.default_rng(0).normal(size=(2, node_count, dimension)).astype(np.float32)
    scores = np.zeros((block_size, block_size), np.float32)
    user_blocks, item_blocks = (np.split(table, node_count // block_size) for table in (users, items))
    timed_blocks = user_blocks[::10]
    start = time.perf_counter()
    for user_block in timed_blocks:
        for item_block in item_blocks:
            np.matmul(user_block, item_block.T, out=scores)
    return (time.perf_counter() - start) * len(user_blocks) / len(timed_blocks)


def time_prediction(program: str, node_count: int, dimension: int, directory: Path) -> float:
    """Times the whole command, including its inference and its output file."""
    rng = np.random.default_rng(0)
    edges = np.arange(node_count * EDGES_PER_USER) % node_count
    np.savetxt(
        directory / "edges.csv",
        np.c_[edges, rng.permutation(edges)],
        "%d",
        ",",
        header="user,item",
        comments="",
    )
    model = ["--task", "link", "--hidden", str(dimension), "--max-steps", "2", "--eval-every", "0"]
    graph = ["--edges", str(directory / "edges.csv"), "--src-type", "user", "--dst-type", "item"]
    subprocess.run(
        [program, "train", *graph, *model, "--out", directory / "run", "--quiet"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    start = time.perf_counter()
    subprocess.run(
        [program, "predict", directory / "run", "--top", "20", "--out", directory / "top.parquet"], check=True
    )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/shardsage")
    parser.add_argument(
        "--nodes", type=int, default=100_000, help=f"users, and items; a multiple of {max(BLOCK_SIZES)}"
    )
    parser.add_argument("--dimension", type=int, default=64)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        predict_seconds = time_prediction(args.program, args.nodes, args.dimension, Path(directory))
    matmul_seconds = min(time_matrix_products(args.nodes, args.dimension, size) for size in BLOCK_SIZES)
    print(json.dumps({"predict_seconds": predict_seconds, "matmul_seconds": matmul_seconds}))


if __name__ == "__main__":
    main()
