"""`shardsage info`."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, run
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

NODE_COUNT = 400


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """A graph with several connected components, duplicate edges, self-loops and unlabeled nodes."""
    directory = tmp_path_factory.mktemp("graph")
    rng = np.random.default_rng(0)
    edges = rng.integers(NODE_COUNT, size=(2, 300))
    np.save(directory / "edges.npy", np.hstack([edges, edges[::-1, :20], [[1, 2], [1, 2]]]))
    np.save(directory / "features.npy", rng.random((NODE_COUNT, 5), np.float32))
    np.save(directory / "labels.npy", rng.integers(-1, 3, NODE_COUNT))
    return directory


def test_statistics_match_scipy(graph):
    statistics = json.loads(run("info", graph, "--json").stdout)
    edges, labels = np.load(graph / "edges.npy"), np.load(graph / "labels.npy")
    is_self_loop = edges[0] == edges[1]
    pairs = np.unique(np.sort(edges[:, ~is_self_loop], axis=0), axis=1)
    degrees = np.bincount(pairs.ravel(), minlength=NODE_COUNT)
    component_count, component_ids = connected_components(
        coo_array((np.ones(pairs.shape[1]), pairs), (NODE_COUNT, NODE_COUNT)), False
    )
    endpoint_labels = labels[pairs][:, (labels[pairs] >= 0).all(0)]
    expected = {
        "nodes": NODE_COUNT,
        "edges": pairs.shape[1],
        "self_loops": len(set(edges[0, is_self_loop])),
        "features": 5,
        "classes": 3,
        "isolated_nodes": (degrees == 0).sum(),
        "components": component_count,
        "largest_component": np.bincount(component_ids).max(),
        "homophily": (endpoint_labels[0] == endpoint_labels[1]).mean(),
        "homophily_by_chance": ((np.bincount(endpoint_labels.ravel()) / endpoint_labels.size) ** 2).sum(),
    }
    assert {key: statistics[key] for key in expected} == pytest.approx(expected)
    percentiles = np.percentile(degrees, [0, 50, 99, 100], method="lower")
    assert statistics["degrees"] == dict(
        zip(("min", "median", "p99", "max"), percentiles, strict=True), mean=degrees.mean()
    )
    assert [row["nodes"] for row in statistics["class_sizes"]] == np.bincount(labels[labels >= 0]).tolist()
    assert "parts" not in statistics


def test_store_reports_same_statistics_and_partitions(graph, tmp_path):
    run("partition", graph, tmp_path / "store", "--parts", 3)
    input_statistics, store_statistics = (
        json.loads(run("info", path, "--json").stdout) for path in (graph, tmp_path / "store")
    )
    assert store_statistics.items() > input_statistics.items()
    text = run("info", tmp_path / "store").stdout
    assert f"3 parts, cut {store_statistics['cut_percent']:.2f}%" in text
    assert f"{100 * input_statistics['homophily']:.1f}% of neighbours share a label" in text


def test_corrupt_store_is_reported(graph, tmp_path):
    run("partition", graph, tmp_path / "store", "--parts", 1)
    with (tmp_path / "store/features.bin").open("r+b") as file:
        file.write(b"oops")
    result = run("info", tmp_path / "store", ok=False)
    assert "features.bin is corrupt: chunk 0" in result.stderr
    assert not result.stdout


def test_non_finite_features_are_rejected(tmp_path):
    np.savez(tmp_path / "g.npz", edges=[[0, 1, 2], [1, 2, 0]], features=[[1.0], [np.nan], [2.0]])
    assert "nan" in run("info", tmp_path / "g.npz", ok=False).stderr


def write_typed_ogb(directory: Path) -> Path:
    """Writes 30 authors who each write 3 of 60 papers, which have a year and a label."""
    relation = "raw/relations/author___writes___paper"
    files = {
        "raw/num-node-dict": ["author,paper", "30,60"],
        "raw/triplet-type-list": ["author,writes,paper"],
        f"{relation}/edge": [f"{i // 3},{i % 60}" for i in range(90)],
        "raw/node-feat/paper/node-feat": [f"{i},1" for i in range(60)],
        "raw/node-feat/paper/node_year": [str(1950 + i) for i in range(60)],
        "raw/node-label/paper/node-label": [str(i % 2) for i in range(60)],
    }
    for stem, lines in files.items():
        (directory / stem).parent.mkdir(parents=True, exist_ok=True)
        (directory / f"{stem}.csv").write_text("\n".join(lines))
    return directory


def test_typed_graph_and_its_store_report_types_and_times(tmp_path: Path) -> None:
    data = [write_typed_ogb(tmp_path / "data"), "--time-column", "node_year"]
    assignment = tmp_path / "parts.parquet"
    text = run("partition", *data, tmp_path / "store", "--parts", 3, "--assignment", assignment).stdout
    for line in (
        "paper: 60 nodes, 2 features",
        "writes: 90 edges from author to paper",
        "1950-01-01 to 2009-01-01",
        "balance of author nodes: 10 to 10",
    ):
        assert line in text
    statistics, store_statistics = (
        json.loads(run("info", *source, "--json").stdout) for source in (data, [tmp_path / "store"])
    )
    assert store_statistics.items() > statistics.items()
    assert [(row["src_type"], row["reverse"], row["arcs"]) for row in statistics["relations"]] == [
        ("author", False, 90),
        ("paper", True, 90),
    ]
    table = pq.read_table(assignment).to_pydict()
    assert table["type"] == ["author"] * 30 + ["paper"] * 60
    assert table["id"] == [*range(30), *range(60)]
    paper_counts = [part["node_types"]["paper"] for part in store_statistics["part_sizes"]]
    assert np.bincount(table["part"][30:]).tolist() == paper_counts


def test_repartitioning_a_version_1_store_keeps_its_hashes(tmp_path: Path) -> None:
    stores = ROOT / "tests/fixtures/store-v1", tmp_path / "store"
    run("partition", *stores, "--parts", 3)
    old, new = (json.loads((store / "manifest.json").read_text()) for store in stores)
    for key in ("version", "fingerprint", "structure"):
        assert new[key] == old[key]


def test_printed_schema_describes_the_same_graph(tmp_path: Path) -> None:
    (tmp_path / "pairs.csv").write_text("cost,to,from\n2,a,b\n3,b,c\n")
    options = ["--edges", tmp_path / "pairs.csv", "--weight-column", "cost", "--directed"]
    (tmp_path / "schema.yaml").write_text(run("info", *options, "--print-schema").stdout)
    assert run("info", tmp_path / "schema.yaml", "--json").stdout == run("info", *options, "--json").stdout
    run("partition", *options, tmp_path / "store", "--parts", 1)
    assert "is a store" in run("info", tmp_path / "store", "--print-schema", ok=False).stderr
