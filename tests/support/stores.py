"""Reads back what the program made of an input, keyed by the user's ids."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from conftest import run


@dataclass
class LoadedGraph:
    manifest: dict
    notes: str
    ids: list
    edges: set
    labels: dict
    splits: dict
    features: dict

    def get_encodings(self):
        return {column["name"]: column for column in self.manifest["encoding"]["columns"]}

    def get_column(self, name):
        """The features that one column of the node table gives each id."""
        offset = 0
        for column in self.manifest["encoding"]["columns"]:
            if column["name"] == name:
                return {key: row[offset : offset + column["width"]] for key, row in self.features.items()}
            offset += column["width"]
        raise KeyError(name)


def read_features(read, manifest, node_count):
    if manifest["feature_format"] == "float32":
        return read("features", "f4").reshape(node_count, -1)
    features = np.zeros((node_count, manifest["features"]), "f4")
    if manifest["feature_format"] == "sparse":
        rows = np.repeat(np.arange(node_count), np.diff(read("feature_offsets", "i8")))
        features[rows, read("feature_columns", "i4")] = read("features", "f4")
    return features


def read_store(directory, notes=""):
    """For a graph with one node type."""

    def read(name, dtype):
        return np.fromfile(directory / f"{name}.bin", dtype)

    manifest = json.loads((directory / "manifest.json").read_text())
    input_indices = read("places", "i4")
    ids = [str(index) for index in input_indices]
    if (directory / "names.bin").exists():
        text, offsets = (directory / "names.bin").read_bytes(), read("name_offsets", "i8")
        ids = [text[offsets[index] : offsets[index + 1]].decode() for index in input_indices]
    destinations = np.repeat(np.arange(len(ids)), np.diff(read("offsets", "i8")))
    edges = {(ids[u], ids[v]) for u, v in zip(read("neighbours", "i4"), destinations, strict=True)}
    classes = read("labels", "i4") if manifest["label_kind"] == "classes" else [-1] * len(ids)
    labels = {
        key: manifest["label_names"][index] for key, index in zip(ids, classes, strict=True) if index >= 0
    }
    splits = dict(zip(ids, read("splits", "u1").tolist(), strict=True))
    features = dict(zip(ids, read_features(read, manifest, len(ids)).tolist(), strict=True))
    return LoadedGraph(manifest, notes, ids, edges, labels, splits, features)


def try_load_graph(*arguments, **options):
    """Returns the graph, or the error message."""
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory) / "store"
        result = run("partition", *arguments, store, "--parts", 1, ok=None, **options)
        assert result.returncode in (0, 1), result.stderr
        return result.stderr.splitlines()[-1] if result.returncode else read_store(store, result.stderr)


def load_graph(*arguments, **options):
    graph = try_load_graph(*arguments, **options)
    assert isinstance(graph, LoadedGraph), graph
    return graph
