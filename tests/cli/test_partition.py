"""`shardsage partition` and `shardsage generate`."""

import csv
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT, run


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """A graph large enough to be coarsened before METIS partitions it."""
    directory = tmp_path_factory.mktemp("generated") / "graph"
    run("generate", directory, "--nodes", 60_000, "--degree", 24, "--features", 48)
    return directory


def get_info(path):
    return json.loads(run("info", path, "--json").stdout)


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def read_store_array(store, name, dtype):
    return np.fromfile(store / f"{name}.bin", dtype)


def assert_balanced(store):
    for weight_name in ("nodes", "arcs", "train_nodes"):
        sizes = np.array([part[weight_name] for part in get_info(store)["part_sizes"]])
        assert np.abs(sizes / sizes.mean() - 1).max() <= 0.05, weight_name


def test_generated_graph_is_heavy_tailed_and_aggregation_improves_accuracy(graph):
    statistics = get_info(graph)
    assert (statistics["nodes"], statistics["features"], statistics["classes"], statistics["self_loops"]) == (
        60_000,
        48,
        8,
        0,
    )
    assert statistics["degrees"]["max"] > 5 * statistics["degrees"]["median"]
    edges, features, labels = (np.load(graph / f"{name}.npy") for name in ("edges", "features", "labels"))
    centroids = np.stack([features[labels == label].mean(0) for label in range(8)])
    self_scores = features @ centroids.T
    aggregated_scores = self_scores.copy()
    np.add.at(aggregated_scores, edges.ravel(), self_scores[edges[:, ::-1].ravel()])
    assert (self_scores.argmax(1) == labels).mean() < 0.6
    assert (aggregated_scores.argmax(1) == labels).mean() > 0.8


def test_generate_is_deterministic_and_never_overwrites(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run("generate", tmp_path / name, "--nodes", 500, "--edges", 2000, "--seed", seed)
    assert read_files(tmp_path / "a") == read_files(tmp_path / "b") != read_files(tmp_path / "c")
    assert "already exists" in run("generate", tmp_path / "a", ok=False).stderr
    (tmp_path / "d").mkdir()
    assert "current directory" in run("generate", ".", cwd=tmp_path / "d", ok=False).stderr
    assert "GiB free" in run("generate", tmp_path / "huge", "--edges", 10**15, ok=False).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c", "d"]


def test_store_is_independent_of_thread_count_and_matches_report(graph, tmp_path):
    run("partition", graph, tmp_path / "one", "--parts", 4, "--threads", 1)
    store, assignment_path = tmp_path / "three", tmp_path / "parts.npy"
    result = run("partition", graph, store, "--parts", 4, "--threads", 3, "--assignment", assignment_path)
    assert read_files(tmp_path / "one") == read_files(store)
    assert_balanced(store)

    edges = np.unique(np.sort(np.load(graph / "edges.npy")), axis=0)
    assignment = np.load(assignment_path)
    cut_percent = 100 * (assignment[edges[:, 0]] != assignment[edges[:, 1]]).mean()
    assert f"4 parts, cut {cut_percent:.2f}%" in result.stdout
    assert cut_percent < 7
    input_indices = read_store_array(store, "places", np.int32)
    assert (np.diff(assignment[input_indices]) >= 0).all()
    assert (
        read_store_array(store, "features", np.float32).reshape(-1, 48)
        == np.load(graph / "features.npy")[input_indices]
    ).all()


def test_float16_store_matches_numpy_rounding_after_repartitioning(graph, tmp_path):
    store = tmp_path / "store"
    run("partition", graph, store, "--parts", 1, "--float16")
    run("partition", store, store, "--parts", 3, "--overwrite")
    expected_features = np.load(graph / "features.npy").astype(np.float16)[
        read_store_array(store, "places", np.int32)
    ]
    assert (read_store_array(store, "features", np.float16) == expected_features.ravel()).all()
    assert get_info(store)["parts"] == 3
    assert "--directed does not apply" in run("info", store, "--directed", ok=False).stderr


def test_reuse_preserves_assignment_with_new_labels(graph, tmp_path):
    run("partition", graph, tmp_path / "old", "--parts", 2, "--assignment", tmp_path / "old.csv")
    modified_graph = shutil.copytree(graph, tmp_path / "changed")
    np.save(modified_graph / "labels.npy", np.arange(60_000) % 3)
    np.save(modified_graph / "train.npy", np.arange(0, 30_000, 7))
    reuse_command = ("partition", modified_graph, tmp_path / "new", "--reuse", tmp_path / "old")
    assert "has 2" in run(*reuse_command, "--parts", 4, ok=False).stderr
    run(*reuse_command, "--assignment", tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text() == (tmp_path / "old.csv").read_text()
    assert get_info(tmp_path / "new")["classes"] == 3


@pytest.mark.parametrize("invalid_id", [-1, 50])
def test_out_of_range_id_is_reported_and_leaves_no_output(tmp_path, invalid_id):
    run("generate", tmp_path / "graph", "--nodes", 50, "--edges", 100)
    edges = np.load(tmp_path / "graph/edges.npy")
    edges[77, 1] = invalid_id
    np.save(tmp_path / "graph/edges.npy", edges)
    message = run("partition", tmp_path / "graph", tmp_path / "store", "--parts", 2, ok=False).stderr
    assert all(fragment in message.splitlines()[-1] for fragment in ("edges.npy", "77", str(invalid_id)))
    assert [path.name for path in tmp_path.iterdir()] == ["graph"]


def test_assignment_file_preserves_string_ids(tmp_path):
    ids = ["007", "7", str(10**15), "-3", "a,b", 'say "hi"', "=1+1", "節"]
    with (tmp_path / "edges.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *zip(ids[::2], ids[1::2], strict=True)])
    assignment_path = tmp_path / "parts.csv"
    run(
        "partition",
        "--edges",
        tmp_path / "edges.csv",
        tmp_path / "store",
        "--parts",
        4,
        "--assignment",
        assignment_path,
    )
    rows = list(csv.DictReader(assignment_path.read_text().splitlines()))
    assert [row["id"] for row in rows] == [f"'{name}" if name[0] == "=" else name for name in ids]
    assert [row["part"] for row in rows[::2]] == [row["part"] for row in rows[1::2]]


def test_assignment_overwrites_only_assignment_files(graph, tmp_path):
    command = ("partition", graph, tmp_path / "store", "--parts", 1, "--assignment", tmp_path / "parts.csv")
    (tmp_path / "parts.csv").write_text("id,part\n")
    assert "--overwrite" in run(*command, ok=False).stderr
    (tmp_path / "parts.csv").write_text("mine")
    assert "not a list of parts" in run(*command, "--overwrite", ok=False).stderr
    assert read_files(tmp_path) == {"parts.csv": b"mine"}


def test_version_1_store_is_readable(tmp_path):
    """The fixture is never rewritten."""
    v1_store, assignment_path = ROOT / "tests/fixtures/store-v1", tmp_path / "parts.csv"
    statistics = get_info(v1_store)
    assert [statistics[key] for key in ("nodes", "edges", "self_loops", "features", "classes", "parts")] == [
        6,
        7,
        1,
        2,
        2,
        2,
    ]
    run("partition", v1_store, tmp_path / "store", "--reuse", v1_store, "--assignment", assignment_path)
    assignment = dict(line.split(",") for line in assignment_path.read_text().split())
    assert (
        assignment["a"]
        == assignment["b"]
        == assignment["c"]
        != assignment["d"]
        == assignment["e"]
        == assignment["f"]
    )
    old_manifest, new_manifest = (
        json.loads((store / "manifest.json").read_text()) for store in (v1_store, tmp_path / "store")
    )
    assert new_manifest["fingerprint"] == old_manifest["fingerprint"]


@pytest.mark.parametrize(
    ("name", "part_count", "max_cut_percent"), [("cora", 4, 9), ("matrices/4elt.graph", 16, 2.4)]
)
def test_edge_cut_of_real_graphs_is_below_threshold(
    data_directory, tmp_path, name, part_count, max_cut_percent
):
    result = run("partition", data_directory / name, tmp_path / "store", "--parts", part_count)
    assert "missed" not in result.stdout
    assert get_info(tmp_path / "store")["cut_percent"] < max_cut_percent
