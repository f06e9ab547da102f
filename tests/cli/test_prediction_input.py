"""`predict` reads and encodes its input as training did, or fails."""

import csv
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from support.tables import (
    FAST_OPTIONS,
    NODE_COUNT,
    TABLE_OPTIONS,
    expect_error,
    write_arrays,
    write_csv,
    write_tables,
)


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tables(tmp_path)


def predict_array(*options):
    run("predict", "run", "--out", "p.npy", "--overwrite", *options)
    return np.load("p.npy")


def predict_rows(*options):
    run("predict", "run", "--out", "p.csv", "--overwrite", *options)
    return list(csv.reader(Path("p.csv").read_text().splitlines()))[1:]


def test_new_node_table_requires_edges_but_not_labels(arrays, tmp_path):
    run("train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS)
    for option in ("--nodes", "--features"):
        assert "--edges" in expect_error(tmp_path, "predict", "run", "--out", "q.csv", option, "nodes.csv")
    assert np.array_equal(predict_array(*TABLE_OPTIONS, "--label-column", "none"), predict_array())


def test_array_and_encoded_table_features_are_not_interchangeable(arrays, tmp_path):
    write_arrays(tmp_path / "arrays", **arrays)
    run("partition", "arrays", "store", "--parts", 1)
    run("train", *TABLE_OPTIONS, "--out", "run", *FAST_OPTIONS)
    for data_path in ("arrays", "store"):
        assert "trained on encoded table" in expect_error(
            tmp_path, "predict", "run", "--out", "p.csv", "--data", data_path
        )
    run("train", "arrays", "--out", "run", "--overwrite", *FAST_OPTIONS)
    assert "as given in an array" in expect_error(
        tmp_path, "predict", "run", "--out", "p.csv", *TABLE_OPTIONS
    )


@pytest.mark.parametrize("use_store", [False, True])
def test_fill_missing_and_float16_are_restored_for_prediction(arrays, use_store):
    lines = Path("nodes.csv").read_text().splitlines()
    Path("nodes.csv").write_text("\n".join([*lines[:-1], f"n{NODE_COUNT - 1},,1.5,a"]))
    data_arguments = [*TABLE_OPTIONS, "--fill-missing", "--float16"]
    if use_store:
        run("partition", *data_arguments, "store", "--parts", 1)
    run("train", *(["store"] if use_store else data_arguments), "--out", "run", *FAST_OPTIONS)
    assert np.array_equal(predict_array(*TABLE_OPTIONS), predict_array())


@pytest.mark.parametrize("name", ["embeddings.npy", "run/vectors.npy"])
def test_feature_matrix_with_different_node_order_is_rejected(arrays, tmp_path, name):
    run("train", "--edges", "edges.csv", "--task", "link", "--out", "run", *FAST_OPTIONS)
    run("predict", "run", "--out", "embeddings.npy")
    message = expect_error(
        tmp_path, "train", *TABLE_OPTIONS, "--features", name, "--out", "second", *FAST_OPTIONS
    )
    assert "another order" in message
    write_csv(tmp_path / "ordered.csv", "id,label", ((row[0], i % 2) for i, row in enumerate(predict_rows())))
    run(
        "train",
        "--edges",
        "edges.csv",
        "--nodes",
        "ordered.csv",
        "--features",
        name,
        "--out",
        "second",
        *FAST_OPTIONS,
    )


@pytest.fixture
def directed_link_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "trades.csv", "buyer,seller", np.random.default_rng(0).integers(300, size=(3000, 2)))
    run("train", "--edges", "trades.csv", "--directed", "--task", "link", "--out", "run", *FAST_OPTIONS)


def test_id_column_of_only_file_is_inferred_or_specified(directed_link_run, tmp_path):
    write_csv(tmp_path / "indexed.csv", ",account", [(0, 17), (1, 230)])
    write_csv(tmp_path / "ranked.csv", "rank,account", [(1, 17), (2, 230)])
    assert [row[0] for row in predict_rows("--only", "indexed.csv")] == ["17", "230"]
    assert [row[0] for row in predict_rows("--only", "ranked.csv", "--id-column", "account")] == ["17", "230"]
    assert "--id-column" in expect_error(tmp_path, "predict", "run", "--out", "q.csv", "--only", "ranked.csv")


def test_columns_of_pairs_file_are_matched_by_name(directed_link_run, tmp_path):
    write_csv(tmp_path / "pairs.csv", "seller,buyer", [(5, 9)])
    assert predict_rows("--pairs", "pairs.csv")[0][:2] == ["9", "5"]
    reversed_columns = ("--src-column", "seller", "--dst-column", "buyer")
    assert predict_rows("--pairs", "pairs.csv", *reversed_columns)[0][:2] == ["5", "9"]


def test_logits_of_many_classes_are_written_in_requested_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("generate", "graph", "--nodes", 20_000, "--features", 4)
    np.save("graph/labels.npy", np.arange(20_000) % 1500)
    run("train", "graph", "--task", "classes", "--out", "run", "--hidden", 8, "--max-steps", 2, "--quiet")
    node_ids = [19_999, 7, 12_000, 7]
    np.savetxt("listed.txt", node_ids, "%d")
    logits = predict_array("--ranks", 2)
    assert [int(row[1]) for row in predict_rows()] == logits.argmax(1).tolist()
    np.testing.assert_allclose(
        predict_array("--only", "listed.txt", "--ranks", 3), logits[node_ids], atol=1e-5
    )
