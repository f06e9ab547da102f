"""Each task from the command line: its metrics, its predictions and rank invariance."""

import csv
import json

import numpy as np
import pytest
from conftest import run
from safetensors.numpy import load_file
from scipy.stats import rankdata

NODE_COUNT = 300
SMALL_MODEL_OPTIONS = ["--hidden", 16, "--fanout", "4,3", "--batch-size", 64, "--lr", 0.01, "--quiet"]
TEST_NODES = np.arange(240, NODE_COUNT)
RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(NODE_COUNT, 6)).astype(np.float32)
LABELS = {
    "binary": (FEATURES[:, 0] + 0.3 * RNG.normal(size=NODE_COUNT) > 1).astype(int),
    "multilabel": (FEATURES[:, :3] > 0.3).astype(int),
    "regression": 1000 * np.exp(FEATURES[:, 0]),
}
# Each node is connected to its 6 nearest neighbors in the first two feature dimensions.
NEAREST_NEIGHBORS = np.linalg.norm(FEATURES[:, None, :2] - FEATURES[:, :2], axis=2).argsort(1)[:, 1:7]
EDGES = RNG.permutation(
    np.unique(np.sort([(u, v) for u in range(NODE_COUNT) for v in NEAREST_NEIGHBORS[u]]), axis=0)
)
EDGE_SPLIT = dict(zip(("test_edges", "valid_edges", "train_edges"), np.split(EDGES, [100, 150]), strict=True))


def write_graph(directory, **arrays):
    directory = directory / "graph"
    directory.mkdir(exist_ok=True)
    split = (
        {"train": np.arange(180), "valid": np.arange(180, 240), "test": TEST_NODES}
        if "labels" in arrays
        else {}
    )
    for name, array in {"edges": EDGES, "features": FEATURES, **split, **arrays}.items():
        if array is not None:
            np.save(directory / f"{name}.npy", array)
    return directory


def run_train(data_path, run_directory, *args):
    run("train", data_path, "--out", run_directory, *args)
    return json.loads((run_directory / "summary.json").read_text())


def run_predict(run_directory, name, *args):
    output_path = run_directory.parent / name
    run("predict", run_directory, "--out", output_path, "--overwrite", *args)
    return (
        np.load(output_path)
        if output_path.suffix == ".npy"
        else list(csv.DictReader(output_path.read_text().splitlines()))
    )


def parse_column(rows, name):
    return np.array([float(row[name]) for row in rows])


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compute_roc_auc(labels, scores):
    positive_count = labels.sum()
    return (
        (rankdata(scores)[labels == 1].sum() - positive_count * (positive_count + 1) / 2)
        / positive_count
        / (1 - labels).sum()
    )


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"labels": LABELS["binary"]}, ["--class-weights", "balanced"]),
        ({"labels": LABELS["multilabel"], "features": None}, ["--clip-norm", 0.01, "--prefetch", 2]),
        ({"labels": LABELS["regression"]}, ["--lr-schedule", "cosine", "--epochs", 9, "--warmup-steps", 3]),
        ({}, ["--task", "link", "--model", "gcn", "--negatives", 3, "--directed", "--scorer", "mlp"]),
        ({"features": None}, ["--task", "link", "--batch-size", 200, "--prefetch", 1]),
    ],
    ids=["binary", "multilabel-embeddings", "regression", "link", "link-embeddings"],
)
def test_three_ranks_resumed_on_two_match_single_rank(tmp_path, arrays, options):
    data_path, single_rank_run, multi_rank_run = (
        write_graph(tmp_path, **arrays),
        tmp_path / "one",
        tmp_path / "many",
    )
    model_options = (
        SMALL_MODEL_OPTIONS[:4] + SMALL_MODEL_OPTIONS[6:]
        if "--batch-size" in options
        else SMALL_MODEL_OPTIONS
    )
    expected = run_train(data_path, single_rank_run, *model_options, *options, "--max-steps", 20)
    run_train(data_path, multi_rank_run, *model_options, *options, "--max-steps", 11, "--ranks", 3)
    resumed = run_train(data_path, multi_rank_run, "--resume", "--max-steps", 20, "--ranks", 2)
    assert resumed["model_step"] == expected["model_step"]
    assert resumed["test"] == pytest.approx(expected["test"], rel=1e-3)
    assert (
        compute_relative_error(
            run_predict(multi_rank_run, "many.npy"), run_predict(single_rank_run, "one.npy")
        )
        < 1e-3
    )
    assert len(list(multi_rank_run.glob("checkpoint-vectors-*"))) == ("features" in arrays)


def test_binary_task_uses_roc_auc_and_class_weights_favor_minority_class(tmp_path):
    labels = LABELS["binary"]
    data_path = write_graph(tmp_path, labels=labels)
    predicted_positive_counts = {}
    for class_weights in ("none", "balanced"):
        summary = run_train(
            data_path,
            tmp_path / class_weights,
            *SMALL_MODEL_OPTIONS,
            "--epochs",
            5,
            "--class-weights",
            class_weights,
        )
        margins = np.diff(run_predict(tmp_path / class_weights, "logits.npy"))[:, 0]
        assert summary["metric"] == "roc_auc"
        assert summary["test"]["roc_auc"] == pytest.approx(
            compute_roc_auc(labels[TEST_NODES], margins[TEST_NODES])
        )
        predicted_positive_counts[class_weights] = (margins > 0).sum()
        rows = run_predict(tmp_path / class_weights, "predictions.csv")
        assert compute_relative_error(parse_column(rows, "probability_1"), 1 / (1 + np.exp(-margins))) < 1e-5
        assert all(row["probability"] == row[f"probability_{row['label']}"] for row in rows)
    assert predicted_positive_counts["balanced"] > predicted_positive_counts["none"] + 10


def test_multilabel_task_outputs_probabilities_and_per_label_metrics(tmp_path):
    labels, run_directory = LABELS["multilabel"], tmp_path / "run"
    summary = run_train(
        write_graph(tmp_path, labels=labels), run_directory, *SMALL_MODEL_OPTIONS, "--epochs", 20
    )
    rows = run_predict(run_directory, "labels.csv")
    probabilities = np.stack([parse_column(rows, f"probability_{label}") for label in range(3)], 1)
    assert [row["label"] for row in rows] == [
        ";".join(map(str, np.flatnonzero(p > 0.5))) for p in probabilities
    ]
    label_aucs = [
        compute_roc_auc(labels[TEST_NODES, label], probabilities[TEST_NODES, label]) for label in range(3)
    ]
    assert summary["test"]["roc_auc"] == pytest.approx(np.mean(label_aucs)) and min(label_aucs) > 0.9
    assert all(f"{score:.4f}" in (run_directory / "report.html").read_text() for score in label_aucs)


@pytest.mark.parametrize(("transform", "transform_function"), [("none", np.asarray), ("log", np.log)])
def test_regression_predictions_use_original_label_scale(tmp_path, transform, transform_function):
    labels, run_directory = LABELS["regression"], tmp_path / "run"
    summary = run_train(
        write_graph(tmp_path, labels=labels),
        run_directory,
        *SMALL_MODEL_OPTIONS,
        "--epochs",
        20,
        "--label-transform",
        transform,
    )
    errors = (
        transform_function(parse_column(run_predict(run_directory, "numbers.csv"), "prediction"))
        - transform_function(labels)
    )[TEST_NODES]
    assert summary["test"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert summary["test"]["r2"] > 0.4


def test_gradient_clipping_and_warmup_reduce_update_size(tmp_path):
    data_path = write_graph(tmp_path, labels=LABELS["binary"])

    def train_and_load_bias(name, *options):
        run_train(data_path, tmp_path / name, *SMALL_MODEL_OPTIONS, "--eval-every", 0, *options)
        return load_file(tmp_path / name / "model.safetensors")["layers.1.fc_self.bias"]

    # The bias starts at 0. Adam's first update equals the learning rate unless the gradient is below 1e-8.
    assert abs(train_and_load_bias("warm", "--max-steps", 1, "--warmup-steps", 4)) == pytest.approx(
        0.0025, rel=1e-3
    )
    assert abs(train_and_load_bias("clipped", "--max-steps", 1, "--clip-norm", 1e-10)).max() < 1e-4


@pytest.fixture(scope="module")
def link_run(tmp_path_factory):
    """A link prediction run on a store with a predefined edge split, and its embeddings."""
    directory = tmp_path_factory.mktemp("links")
    run("partition", write_graph(directory, **EDGE_SPLIT), directory / "store", "--parts", 2)
    summary = run_train(
        directory / "store", directory / "run", "--task", "link", *SMALL_MODEL_OPTIONS, "--epochs", 4
    )
    assert summary["test"]["roc_auc"] > 0.85 and summary["test"]["mrr"] > 0.1
    return directory / "run", run_predict(directory / "run", "embeddings.npy")


def test_held_out_edges_pass_messages_only_with_all_edges(tmp_path, link_run):
    run_directory, embeddings = link_run
    train_edge_embeddings = run_predict(
        run_directory, "without.npy", "--data", write_graph(tmp_path, edges=EDGE_SPLIT["train_edges"])
    )
    assert compute_relative_error(train_edge_embeddings, embeddings) < 1e-5
    full_graph_embeddings = run_predict(run_directory, "whole.npy", "--data", write_graph(tmp_path))
    assert (
        compute_relative_error(run_predict(run_directory, "all.npy", "--all-edges"), full_graph_embeddings)
        < 1e-5
        < 0.01
        < compute_relative_error(full_graph_embeddings, embeddings)
    )


@pytest.mark.parametrize("features", [FEATURES, None], ids=["features", "embeddings"])
def test_training_graph_is_recognized_regardless_of_labels(tmp_path, features):
    data_path = write_graph(tmp_path, labels=LABELS["binary"], features=features)
    run("partition", data_path, tmp_path / "store", "--parts", 2)
    run_train(tmp_path / "store", tmp_path / "run", "--task", "link", *SMALL_MODEL_OPTIONS, "--epochs", 1)
    expected = run_predict(tmp_path / "run", "own.npy")
    assert (
        compute_relative_error(run_predict(tmp_path / "run", "again.npy", "--data", data_path), expected)
        < 1e-5
    )


def test_run_resumes_from_its_store_after_input_is_moved(tmp_path):
    data_path = write_graph(tmp_path, labels=LABELS["binary"])
    expected = run_train(data_path, tmp_path / "whole", *SMALL_MODEL_OPTIONS, "--epochs", 4)
    run_train(data_path, tmp_path / "run", *SMALL_MODEL_OPTIONS, "--epochs", 2)
    data_path.rename(tmp_path / "moved")
    run("train", "--out", tmp_path / "run", "--resume", "--epochs", 4)
    assert json.loads((tmp_path / "run/summary.json").read_text())["test"] == expected["test"]


def test_pairs_are_scored_in_input_order(tmp_path, link_run):
    run_directory, embeddings = link_run
    pairs = np.random.default_rng(1).integers(NODE_COUNT, size=(50, 2))
    np.savetxt(tmp_path / "pairs.csv", pairs, "%d", ",")
    rows = run_predict(run_directory, "scores.csv", "--pairs", tmp_path / "pairs.csv", "--ranks", 3)
    assert [[int(row["source"]), int(row["destination"])] for row in rows] == pairs.tolist()
    assert compute_relative_error(parse_column(rows, "score"), embeddings[pairs].prod(1).sum(1)) < 1e-5


def test_top_k_links_exclude_existing_edges(tmp_path, link_run):
    run_directory, embeddings = link_run
    scores = embeddings @ embeddings.T
    scores[*EDGES.T] = scores[*EDGES.T[::-1]] = scores[np.diag_indices(NODE_COUNT)] = -np.inf
    sources = [*EDGE_SPLIT["test_edges"][:20, 0], 7, 7]
    np.savetxt(tmp_path / "nodes.txt", sources, "%d")
    rows = run_predict(run_directory, "best.csv", "--top", 5, "--only", tmp_path / "nodes.txt", "--ranks", 3)
    assert parse_column(rows, "source").tolist() == np.repeat(sources, 5).tolist()
    assert parse_column(rows, "destination").tolist() == (-scores[sources]).argsort(1)[:, :5].ravel().tolist()


def test_default_scorer_learns_edge_direction(tmp_path):
    edges = np.where(FEATURES[EDGES[:, :1], 2] < FEATURES[EDGES[:, 1:], 2], EDGES, EDGES[:, ::-1])
    run_train(
        write_graph(tmp_path, edges=edges),
        tmp_path / "run",
        "--task",
        "link",
        "--directed",
        *SMALL_MODEL_OPTIONS,
        "--epochs",
        8,
    )
    np.savetxt(tmp_path / "pairs.csv", np.concatenate([edges, edges[:, ::-1]]), "%d", ",")
    forward, backward = run_predict(tmp_path / "run", "s.npy", "--pairs", tmp_path / "pairs.csv").reshape(
        2, -1
    )
    assert (forward > backward).mean() > 0.7


def test_random_links_score_at_chance_level(tmp_path):
    rng = np.random.default_rng(2)
    data_path = write_graph(
        tmp_path, edges=rng.integers(2000, size=(10000, 2)), features=rng.normal(size=(2000, 16))
    )
    summary = run_train(data_path, tmp_path / "run", "--task", "link", "--hidden", 32, "--epochs", 8)
    assert summary["test"]["roc_auc"] == pytest.approx(0.5, abs=0.05)
    assert summary["test"]["mrr"] == pytest.approx(np.mean(1 / np.arange(1, 102)), abs=0.02)


def test_link_run_is_reproducible_from_config_and_embeddings_load_as_features(tmp_path):
    data_path = write_graph(tmp_path, features=None, labels=(FEATURES[:, 0] > 0).astype(int))
    link_summary = run_train(
        data_path,
        tmp_path / "first",
        "--task",
        "link",
        *SMALL_MODEL_OPTIONS,
        "--epochs",
        3,
        "--split-seed",
        5,
    )
    run("train", "--config", tmp_path / "first/config.json", "--out", tmp_path / "again")
    assert json.loads((tmp_path / "again/summary.json").read_text())["test"] == link_summary["test"]
    node_summary = run_train(
        data_path,
        tmp_path / "second",
        *SMALL_MODEL_OPTIONS,
        "--epochs",
        10,
        "--features",
        tmp_path / "first/vectors.npy",
    )
    assert node_summary["test"]["roc_auc"] > 0.8


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({}, [], "--task link"),
        ({"labels": np.arange(NODE_COUNT) % 3}, ["--task", "binary"], "the graph has 3"),
        ({"labels": np.arange(NODE_COUNT)[::-1] - 1.5}, ["--label-transform", "log"], "node 298 has -0.5"),
        ({"labels": LABELS["regression"]}, ["--class-weights", "balanced"], "these are numbers"),
        ({"edges": np.array([[0, 1, 2], [0, 1, 2]])}, ["--task", "link"], "no training edges"),
        ({}, ["--scorer", "mlp"], "is for --task link"),
        ({}, ["--lr-schedule", "cosine"], "needs --epochs or --max-steps"),
    ],
)
def test_invalid_task_configuration_is_rejected(tmp_path, arrays, options, message):
    assert (
        message
        in run("train", write_graph(tmp_path, **arrays), "--out", tmp_path / "run", *options, ok=False).stderr
    )
    assert not (tmp_path / "run").exists()
