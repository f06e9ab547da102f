"""Training and prediction from the command line."""

import csv
import json
import shutil

import numpy as np
import pytest
from conftest import run
from safetensors.numpy import load_file

SMALL_MODEL_OPTIONS = ["--hidden", 16, "--fanout", "4,3", "--batch-size", 64, "--quiet"]
REFERENCE_GCN_OPTIONS = [
    "--hidden",
    16,
    "--lr",
    0.01,
    "--weight-decay",
    5e-4,
    "--normalize-features",
    "rows",
    "--epochs",
    200,
]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    directory = tmp_path_factory.mktemp("train") / "graph"
    run("generate", directory, "--nodes", 600, "--edges", 4000, "--features", 12, "--classes", 3)
    return directory


@pytest.fixture(scope="module")
def trained_run(graph):
    run_directory = graph.parent / "run"
    run("train", graph, "--out", run_directory, *SMALL_MODEL_OPTIONS, "--max-steps", 20)
    return run_directory


def read_summary(run_directory):
    return json.loads((run_directory / "summary.json").read_text())


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def run_predict(run_directory, *args):
    output_path = run_directory.parent / "logits.npy"
    run("predict", run_directory, "--out", output_path, "--overwrite", *args)
    return np.load(output_path)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compute_reference_sage(graph, weights, features):
    src, dst = np.load(graph / "edges.npy").T
    adjacency = np.zeros((len(features), len(features)))
    adjacency[src, dst] = adjacency[dst, src] = 1
    normalized_adjacency = adjacency / adjacency.sum(1, keepdims=True).clip(1)

    def apply_layer(index, h):
        self_weight, neighbor_weight, bias = (
            weights[f"layers.{index}.{n}"] for n in ("fc_self.weight", "fc_neigh.weight", "fc_self.bias")
        )
        return h @ self_weight.T + normalized_adjacency @ h @ neighbor_weight.T + bias

    hidden = apply_layer(0, features).clip(0)
    return hidden, apply_layer(1, hidden)


def test_demo_prints_accuracy_and_valid_follow_up_command(tmp_path):
    lines = run("demo", cwd=tmp_path).stdout.splitlines()
    assert float(lines[0].removeprefix("test accuracy ")) > 0.7
    run(*lines[-1].split()[1:], cwd=tmp_path)
    assert (tmp_path / "shardsage-demo/labels.csv").exists()


def test_all_launch_modes_give_same_result(graph, trained_run, tmp_path):
    run("train", graph, "--out", tmp_path / "a", *SMALL_MODEL_OPTIONS, "--max-steps", 20, "--ranks", 3)
    run("train", graph, "--out", tmp_path / "b", *SMALL_MODEL_OPTIONS, "--max-steps", 20, mpirun=4)
    assert [
        read_summary(run_directory)["ranks"]
        for run_directory in (trained_run, tmp_path / "a", tmp_path / "b")
    ] == [1, 3, 4]
    assert compute_relative_error(run_predict(tmp_path / "a"), run_predict(trained_run)) < 1e-3
    assert compute_relative_error(run_predict(tmp_path / "b", "--ranks", 3), run_predict(trained_run)) < 1e-3


def test_predictions_match_reference_model_in_input_order(graph, trained_run):
    hidden, expected = compute_reference_sage(
        graph, load_file(trained_run / "model.safetensors"), np.load(graph / "features.npy")
    )
    assert compute_relative_error(run_predict(trained_run), expected) < 1e-5
    assert compute_relative_error(run_predict(trained_run, "--embeddings"), hidden) < 1e-5
    for split in ("valid", "test"):
        nodes = np.load(graph / f"{split}.npy")
        is_correct = expected[nodes].argmax(1) == np.load(graph / "labels.npy")[nodes]
        assert read_summary(trained_run)[split]["accuracy"] == pytest.approx(is_correct.mean())


@pytest.mark.parametrize("normalization", ["rows", "columns"])
def test_prediction_applies_training_feature_normalization(graph, tmp_path, normalization):
    run(
        "train",
        graph,
        "--out",
        tmp_path / "run",
        *SMALL_MODEL_OPTIONS,
        "--max-steps",
        2,
        "--normalize-features",
        normalization,
        "--ranks",
        2,
    )
    training_features = np.load(graph / "features.npy")
    new_features = training_features * 2 + 1
    np.save(shutil.copytree(graph, tmp_path / "new") / "features.npy", new_features)
    normalized_features = (
        new_features / abs(new_features).sum(1, keepdims=True)
        if normalization == "rows"
        else (new_features - training_features.mean(0)) / training_features.std(0)
    )
    expected = compute_reference_sage(
        graph, load_file(tmp_path / "run/model.safetensors"), normalized_features
    )[1]
    assert compute_relative_error(run_predict(tmp_path / "run", "--data", tmp_path / "new"), expected) < 1e-5


def test_predictions_for_requested_nodes_use_original_ids_and_labels(tmp_path):
    names = ["007", "7", "Zoë", "a,b", "=1+1", "x y"] + [f"n{i}" for i in range(34)]
    labels = {name: ["cat", 'say "dog"'][i % 2] for i, name in enumerate(names)}
    with (tmp_path / "nodes.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "size", "label"), *((n, i % 2 + i / 1000, labels[n]) for i, n in enumerate(names))]
        )
    with (tmp_path / "edges.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("src", "dst"), *zip(names, names[2:], strict=False)])
    run(
        "train",
        "--edges",
        "edges.csv",
        "--nodes",
        "nodes.csv",
        "--out",
        "run",
        "--epochs",
        40,
        "--eval-every",
        0,
        "--ranks",
        2,
        cwd=tmp_path,
    )
    requested_ids = ["7", "Zoë", "007", "a,b", "7"]
    with (tmp_path / "wanted.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id",), *zip(requested_ids)])
    run("predict", "run", "--out", "p.csv", "--only", "wanted.csv", "--ranks", 3, cwd=tmp_path)
    with (tmp_path / "p.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["label"]) for row in rows] == [(name, labels[name]) for name in requested_ids]
    assert all(0.5 < float(row["probability"]) <= 1 for row in rows)


def test_saved_config_reproduces_run_and_command_line_overrides_it(trained_run, tmp_path):
    run("train", "--config", trained_run / "config.json", "--out", tmp_path / "same")
    assert np.array_equal(run_predict(tmp_path / "same"), run_predict(trained_run))
    run("train", "--hidden", 5, "--config", trained_run / "config.json", "--out", tmp_path / "other")
    assert load_file(tmp_path / "other/model.safetensors")["layers.0.fc_self.bias"].shape == (5,)
    (tmp_path / "typo.json").write_text('{"hiden": 5}')
    assert (
        "hiden" in run("train", "--config", tmp_path / "typo.json", "--out", tmp_path / "no", ok=False).stderr
    )


def test_early_stopping_keeps_best_model(graph, tmp_path):
    run("train", graph, "--out", tmp_path / "run", *SMALL_MODEL_OPTIONS)
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    best_epoch = max(lines, key=lambda line: line["valid"]["accuracy"])
    summary = read_summary(tmp_path / "run")
    assert summary["valid"]["accuracy"] == best_epoch["valid"]["accuracy"]
    assert 100 <= summary["steps"] - best_epoch["step"] < 100 + lines[0]["step"]
    assert {"sampling", "waiting", "compute", "all_reduce"} <= set(best_epoch["seconds"])


def test_resume_restores_saved_options_and_rejects_changes(graph, trained_run, tmp_path):
    run_directory = tmp_path / "run"
    run("train", graph, "--out", run_directory, *SMALL_MODEL_OPTIONS, "--max-steps", 8, "--resume")
    before = read_tree(run_directory)
    assert "--lr 0.5" in run("train", "--out", run_directory, "--resume", "--lr", 0.5, ok=False).stderr
    assert (
        "--max-steps 3" in run("train", "--out", run_directory, "--resume", "--max-steps", 3, ok=False).stderr
    )
    np.save(shutil.copytree(graph, tmp_path / "other") / "features.npy", np.load(graph / "features.npy") + 1)
    assert (
        "not those" in run("train", tmp_path / "other", "--out", run_directory, "--resume", ok=False).stderr
    )
    assert read_tree(run_directory) == before
    run("train", "--out", run_directory, "--resume", "--max-steps", 20)
    assert np.array_equal(run_predict(run_directory), run_predict(trained_run))
    logged_steps = [
        [json.loads(line)["step"] for line in (directory / "metrics.jsonl").read_text().splitlines()]
        for directory in (run_directory, trained_run)
    ]
    assert logged_steps[0] == logged_steps[1]


def test_run_is_replaced_only_with_overwrite_and_valid_options(graph, trained_run, tmp_path):
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    before = read_tree(run_directory)
    assert "--overwrite" in run("train", graph, "--out", run_directory, ok=False).stderr
    assert (
        "weights"
        in run(
            "train", graph, "--out", run_directory, "--overwrite", "--edge-weights", "messages", ok=False
        ).stderr
    )
    assert read_tree(run_directory) == before
    assert "not a run's" in run("train", graph, "--out", graph, "--overwrite", ok=False).stderr
    run(
        "train",
        run_directory / "store",
        "--out",
        run_directory,
        "--overwrite",
        *SMALL_MODEL_OPTIONS,
        "--max-steps",
        1,
    )
    assert read_summary(run_directory)["steps"] == 1
    assert len(run_predict(run_directory)) == 600


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fanout", "10,,5"], "10,,5"),
        (["--dropout", 1], "--dropout"),
        (["--aggregator", "max"], "mean, gcn, pool, lstm"),
        (["--batch-size", 0], "--batch-size"),
        (["--device", "cuda"], "built without CUDA"),
        (["--collectives", "mpi"], "--collectives needs --device cuda"),
        (["--model", "gcn", "--edge-weights", "sampling"], "gcn"),
    ],
)
def test_invalid_option_is_reported_and_creates_no_directory(graph, tmp_path, options, message):
    assert message in run("train", graph, "--out", tmp_path / "run", *options, ok=False).stderr
    assert not (tmp_path / "run").exists()


def test_truncated_file_is_reported_once_on_multiple_ranks(graph, tmp_path):
    corrupt_graph = shutil.copytree(graph, tmp_path / "broken")
    (corrupt_graph / "features.npy").write_bytes((graph / "features.npy").read_bytes()[:1000])
    assert (
        run("train", corrupt_graph, "--out", tmp_path / "run", mpirun=3, ok=False).stderr.count(
            "features.npy"
        )
        == 1
    )
    assert not (tmp_path / "run").exists()


def test_non_finite_loss_fails_job_and_keeps_last_finite_checkpoint(graph, tmp_path):
    result = run(
        "train",
        graph,
        "--out",
        tmp_path / "run",
        *SMALL_MODEL_OPTIONS,
        "--lr",
        1e30,
        "--checkpoint-every",
        1,
        "--ranks",
        2,
        ok=False,
    )
    assert result.stderr.count("not finite") == 1
    assert all(
        np.isfinite(tensor).all() for tensor in load_file(tmp_path / "run/checkpoint.safetensors").values()
    )
    assert not (tmp_path / "run/summary.json").exists()


def test_unreadable_or_newer_model_is_rejected(trained_run, tmp_path):
    model_path = shutil.copytree(trained_run, tmp_path / "run") / "model.safetensors"
    valid_bytes = model_path.read_bytes()
    for invalid_bytes, message in [
        (valid_bytes[:-1] + bytes([valid_bytes[-1] ^ 1]), "corrupt"),
        (valid_bytes[:100], "corrupt"),
        (valid_bytes.replace(b'"version":"2"', b'"version":"9"'), "version 9"),
    ]:
        model_path.write_bytes(invalid_bytes)
        assert message in run("predict", model_path.parent, "--out", tmp_path / "p.npy", ok=False).stderr


def test_newer_config_is_rejected(trained_run, tmp_path):
    config_path = shutil.copytree(trained_run, tmp_path / "run") / "config.json"
    config_path.write_text(
        json.dumps(json.loads(config_path.read_text()) | {"shardsage-run": 9, "new-key": 1})
    )
    assert "version 9" in run("train", "--out", config_path.parent, "--resume", ok=False).stderr


@pytest.mark.parametrize(("name", "min_accuracy"), [("cora", 0.77), ("citeseer", 0.66)])
def test_default_options_reach_minimum_accuracy(data_directory, tmp_path, name, min_accuracy):
    run("train", data_directory / name, "--out", tmp_path / "run")
    assert read_summary(tmp_path / "run")["test"]["accuracy"] > min_accuracy


def test_gcn_reaches_reference_accuracy_on_cora(data_directory, tmp_path):
    run(
        "train",
        data_directory / "cora",
        "--out",
        tmp_path / "run",
        "--model",
        "gcn",
        "--fanout",
        "all,all",
        *REFERENCE_GCN_OPTIONS,
    )
    assert read_summary(tmp_path / "run")["test"]["accuracy"] > 0.79
