"""A small graph as CSV tables, with id, feature and label columns."""

import json

import numpy as np
from conftest import run

NODE_COUNT = 300
TABLE_OPTIONS = ["--edges", "edges.csv", "--nodes", "nodes.csv"]
FAST_OPTIONS = ["--hidden", 8, "--epochs", 2, "--quiet"]


def write_csv(path, header, rows):
    path.write_text("".join(f"{','.join(map(str, row))}\n" for row in (header.split(","), *rows)))


def write_tables(directory, seed=0):
    """Writes edges.csv and nodes.csv, and returns the same graph as arrays."""
    directory.mkdir(exist_ok=True)
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=NODE_COUNT)
    features = (rng.normal(size=(NODE_COUNT, 2)) + labels[:, None] + 5).round(3)
    edges = rng.integers(NODE_COUNT, size=(1500, 2))
    rows = ((f"n{i}", *features[i], "abc"[labels[i]]) for i in range(NODE_COUNT))
    write_csv(directory / "nodes.csv", "id,f1,f2,label", rows)
    write_csv(directory / "edges.csv", "src,dst", ((f"n{u}", f"n{v}") for u, v in edges))
    return {"edges": edges, "features": features, "labels": labels}


def write_arrays(directory, **arrays):
    directory.mkdir()
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array)


def read_json(path):
    return json.loads(path.read_text())


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def expect_error(directory, *arguments):
    """Asserts that the command fails and modifies no file under `directory`. Returns its error message."""
    before = read_tree(directory)
    message = run(*arguments, ok=False, cwd=directory).stderr.splitlines()[-1]
    assert read_tree(directory) == before
    return message
