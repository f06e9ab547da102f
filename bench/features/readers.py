"""Times each reader, and pandas, SciPy or DGL building a CSC graph from the same files."""

import gzip
import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import torch
from dgl_jobs import build_bidirected_graph
from graphs import prepare_graph
from timing import (
    BIN_DIRECTORY,
    format_cell,
    measure_dgl_startup,
    measure_seconds,
    print_header,
    print_row,
    run_program,
)

# The DGL environment lacks pyarrow, so the toolchain's Python writes the Parquet files.
PYTHON = BIN_DIRECTORY.parents[1] / ".deps/env/bin/python"
CSV_TO_PARQUET = (
    "import sys, pyarrow.csv as c, pyarrow.parquet as p; p.write_table(c.read_csv(sys.argv[1]), sys.argv[2])"
)
TEXT_FEATURE_COUNT = 20


def write_tables(directory: Path, edges: Any, features: Any, labels: Any) -> None:
    names = np.char.add("user_", np.arange(len(labels)).astype(str))
    pairs = pd.DataFrame({"src": names[edges[0]], "dst": names[edges[1]]})
    nodes = pd.DataFrame(features, pd.Index(names, name="id")).add_prefix("x").assign(label=labels)
    for name in ("csv", "gzip", "parquet", "json", "linqs"):
        (directory / name).mkdir()
    for name, table, index in [("edges", pairs, False), ("nodes", nodes, True)]:
        path = directory / f"csv/{name}.csv"
        table.to_csv(path, index=index)
        (directory / f"gzip/{name}.csv.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        subprocess.run(
            [PYTHON, "-c", CSV_TO_PARQUET, path, directory / f"parquet/{name}.parquet"], check=True
        )
    shutil.copy(directory / "csv/edges.csv", directory / "json")
    feature_indices = {
        name: np.flatnonzero(values > 0).tolist() for name, values in zip(names, features, strict=True)
    }
    (directory / "json/features.json").write_text(json.dumps(feature_indices))
    pairs.to_csv(directory / "linqs/g.cites", sep="\t", header=False, index=False)
    content = pd.DataFrame((features > 0).astype(int), names).assign(label=labels)
    content.to_csv(directory / "linqs/g.content", sep="\t", header=False)


def write_layouts(directory: Path, edges: Any, features: Any, labels: Any) -> None:
    node_count = len(labels)
    np.savez_compressed(directory / "graph.npz", edges=edges, features=features, labels=labels)
    (directory / "ogb/raw").mkdir(parents=True)
    for name, values in {
        "edge": edges.T,
        "node-feat": features,
        "node-label": labels,
        "num-node-list": [node_count],
    }.items():
        text = pd.DataFrame(values).to_csv(header=False, index=False)
        (directory / f"ogb/raw/{name}.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    (directory / "dgl").mkdir()
    pd.DataFrame({"src_id": edges[0], "dst_id": edges[1]}).to_csv(directory / "dgl/edges.csv", index=False)
    feature_cells = [",".join(values) for values in features.astype(str)]
    pd.DataFrame({"label": labels, "feat": feature_cells}).to_csv(
        directory / "dgl/nodes.csv", index_label="node_id"
    )
    meta = "dataset_name: g\nedge_data:\n- file_name: edges.csv\nnode_data:\n- file_name: nodes.csv\n"
    (directory / "dgl/meta.yaml").write_text(meta)
    pd.DataFrame(edges.T).to_csv(directory / "snap.txt", sep="\t", header=False, index=False)
    matrix = scipy.sparse.coo_matrix((np.ones(edges.shape[1]), tuple(edges)), (node_count, node_count))
    scipy.io.mmwrite(directory / "graph.mtx", matrix, field="pattern")
    symmetric = (matrix + matrix.T).tocsr()
    lines = (" ".join(map(str, part + 1)) for part in np.split(symmetric.indices, symmetric.indptr[1:-1]))
    (directory / "graph.metis").write_text(f"{node_count} {edges.shape[1]}\n" + "\n".join(lines) + "\n")


def build_from_edges(edges: Any) -> Any:
    return build_bidirected_graph(torch.from_numpy(np.ascontiguousarray(edges)).long(), int(edges.max()) + 1)


def build_from_tables(pairs: pd.DataFrame, nodes: pd.DataFrame) -> Any:
    edges = np.stack([nodes.index.get_indexer(pairs[column]) for column in pairs])
    return build_from_edges(edges), nodes.to_numpy(np.float32)


def read_csv(directory: Path, suffix: str = ".csv") -> Any:
    return build_from_tables(
        pd.read_csv(directory / f"edges{suffix}"), pd.read_csv(directory / f"nodes{suffix}", index_col=0)
    )


def read_json(directory: Path) -> Any:
    feature_indices = json.loads((directory / "features.json").read_text())
    return build_from_tables(pd.read_csv(directory / "edges.csv"), pd.DataFrame(index=list(feature_indices)))


def read_linqs(directory: Path) -> Any:
    nodes = pd.read_csv(directory / "g.content", sep="\t", header=None, index_col=0)
    return build_from_tables(pd.read_csv(directory / "g.cites", sep="\t", header=None), nodes)


def read_ogb(directory: Path) -> Any:
    tables = {path.name: pd.read_csv(path, header=None).to_numpy() for path in directory.glob("raw/*")}
    return build_from_edges(tables["edge.csv.gz"].T)


def read_dgl_csv(directory: Path) -> Any:
    graph = dgl.data.CSVDataset(str(directory), force_reload=True, verbose=False)[0]
    shutil.rmtree(directory / "g")  # CSVDataset's cache
    return build_bidirected_graph(torch.stack(graph.edges()), graph.num_nodes())


def read_matrix(path: Path) -> Any:
    matrix = scipy.io.mmread(path)
    return build_from_edges(np.stack([matrix.row, matrix.col]))


READERS: dict[str, tuple[str, Callable[[Path], Any] | None]] = {
    "`.npy` files": (
        "npy",
        lambda path: build_from_edges({p.stem: np.load(p) for p in path.iterdir()}["edges"]),
    ),
    "`.npz`, compressed": ("graph.npz", lambda path: build_from_edges(dict(np.load(path))["edges"])),
    "CSV": ("csv", read_csv),
    "CSV, gzip": ("gzip", lambda path: read_csv(path, ".csv.gz")),
    "Parquet": ("parquet", None),
    "JSON features": ("json", read_json),
    "SNAP": (
        "snap.txt",
        lambda path: build_from_edges(pd.read_csv(path, sep="\t", header=None).to_numpy().T),
    ),
    "OGB": ("ogb", read_ogb),
    "DGL's CSV": ("dgl", read_dgl_csv),
    "LINQS": ("linqs", read_linqs),
    "Matrix Market": ("graph.mtx", read_matrix),
    "METIS": ("graph.metis", None),
}


def prepare_files(scratch_directory: Path, name: str) -> Path:
    directory = scratch_directory / f"{name}-files"
    if not (directory / "graph.metis").exists():
        source = prepare_graph(scratch_directory, name)
        arrays = {key: np.load(source / f"{key}.npy") for key in ("edges", "features", "labels")}
        arrays["features"] = arrays["features"][:, :TEXT_FEATURE_COUNT]
        (directory / "npy").mkdir(parents=True)
        for key, array in arrays.items():
            np.save(directory / f"npy/{key}.npy", array)
        write_tables(directory, **arrays)
        write_layouts(directory, **arrays)
    return directory


def measure_reader(path: Path, read_with_peer: Callable[[Path], Any] | None) -> list[str]:
    peer_seconds = None
    if read_with_peer:
        read_with_peer(path)  # warm-up, as in bench/run_call.cpp
        peer_seconds = measure_seconds(lambda: read_with_peer(path))
    command_seconds = measure_seconds(
        lambda: run_program("partition", path, path.parent / "store", "--parts", 1, "--overwrite")
    )
    library_seconds = float(run_program("load_whole_graph", path, program="bench/run_call"))
    return [
        format_cell(command_seconds, peer_seconds and peer_seconds + measure_dgl_startup()),
        format_cell(library_seconds, peer_seconds),
    ]


def measure_readers(scratch_directory: Path) -> None:
    directories = [prepare_files(scratch_directory, name) for name in ("small", "large")]
    print_header(
        "Reader",
        [f"{name}, {interface}" for name in ("small", "large") for interface in ("command", "library")],
    )
    for title, (name, read_with_peer) in READERS.items():
        print_row(
            title,
            [text for directory in directories for text in measure_reader(directory / name, read_with_peer)],
        )
