"""Recommendation, edge labels and links in time, from the command line."""

import csv
import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import ROOT, run

USER_COUNT = 60
MOVIE_COUNT = 300
ACCOUNT_COUNT = 80
FIRST_TIME = 1_700_000_000
RATING_COLUMNS = ["--src-type", "user", "--dst-type", "movie"]
Row = dict[str, str]


def write_table(path: Path, header: str, rows: Iterable[Iterable[object]]) -> Path:
    path.write_text("".join(f"{','.join(map(str, row))}\n" for row in ([header], *rows)))
    return path


def make_ratings() -> list[tuple[int, int, str]]:
    """Each user rates 20 movies of one of six genres. The user ids are also movie ids."""
    rng = np.random.default_rng(0)
    splits = ["train"] * 14 + ["valid"] * 2 + ["test"] * 4
    return [
        (user, int(movie), split)
        for user in range(USER_COUNT)
        for movie, split in zip(rng.permutation(np.arange(user % 6, MOVIE_COUNT, 6)), splits, strict=False)
    ]


def make_messages(count: int = 3000) -> list[tuple[int, int, int]]:
    """Each account writes to three fixed, random contacts."""
    rng = np.random.default_rng(1)
    senders = rng.integers(ACCOUNT_COUNT, size=count)
    offsets = rng.integers(1, ACCOUNT_COUNT, size=(ACCOUNT_COUNT, 3))[senders, rng.integers(3, size=count)]
    return [
        (sender, (sender + offsets[i]) % ACCOUNT_COUNT, FIRST_TIME + 600 * i)
        for i, sender in enumerate(senders)
    ]


def run_train(edges: Path, *args: object) -> dict:
    run("train", "--edges", edges, "--out", edges.with_suffix(""), "--quiet", *args)
    return json.loads((edges.with_suffix("") / "summary.json").read_text())


def run_predict(run_directory: Path, *args: object) -> list[Row]:
    path = run_directory.parent / "predictions.csv"
    run("predict", run_directory, "--out", path, "--overwrite", *args)
    return list(csv.DictReader(path.read_text().splitlines()))


def compute_score_matrix(run_directory: Path, *args: object) -> np.ndarray:
    """The cosine scores by user id and movie id. A movie that nobody has rated gets minus infinity."""
    embeddings = {"user": np.zeros((USER_COUNT, 16)), "movie": np.full((MOVIE_COUNT, 16), np.nan)}
    for row in run_predict(run_directory, *args):
        values = np.array([float(row[f"e{i}"]) for i in range(16)])
        embeddings[row["type"]][int(row["id"])] = values / np.linalg.norm(values)
    return np.nan_to_num(embeddings["user"] @ embeddings["movie"].T / 0.2, nan=-np.inf)


def build_rating_mask(*splits: str) -> np.ndarray:
    mask = np.zeros((USER_COUNT, MOVIE_COUNT), bool)
    for user, movie, split in make_ratings():
        mask[user, movie] = split in splits
    return mask


@pytest.fixture(scope="module")
def recommender(tmp_path_factory: pytest.TempPathFactory) -> Path:
    edges = write_table(tmp_path_factory.mktemp("links") / "ratings.csv", "user,movie,split", make_ratings())
    run_train(edges, *RATING_COLUMNS, "--task", "link", "--hidden", 16, "--epochs", 6, "--ranks", 3)
    return edges.with_suffix("")


def test_ranking_metrics_match_their_definitions(recommender: Path) -> None:
    scores = compute_score_matrix(recommender)
    scores[build_rating_mask("train", "valid")] = -np.inf
    is_test = build_rating_mask("test")
    hits = np.take_along_axis(is_test, np.argsort(-scores, axis=1)[:, :20], axis=1)
    discounts = 1 / np.log2(np.arange(20) + 2)
    ranks = [
        1 + (scores[user, ~is_test[user]] > scores[user, movie]).sum() for user, movie in np.argwhere(is_test)
    ]
    summary = json.loads((recommender / "summary.json").read_text())
    assert summary["metric"] == "ndcg@20" and summary["test"]["recall@20"] > 0.4
    assert summary["test"]["recall@20"] == pytest.approx(hits.sum() / is_test.sum())
    assert summary["test"]["ndcg@20"] == pytest.approx((hits @ discounts).mean() / discounts[:4].sum())
    assert summary["test"]["filtered_mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


def test_top_k_ranks_only_new_candidates_of_the_destination_type(recommender: Path, tmp_path: Path) -> None:
    scores = compute_score_matrix(recommender, "--all-edges")
    is_rated = build_rating_mask("train", "valid", "test")
    scores[is_rated] = -np.inf
    output_path = tmp_path / "top.parquet"
    assert "ranked 60 of 60 sources" in run("predict", recommender, "--top", 5, "--out", output_path).stderr
    table = pyarrow.parquet.read_table(output_path)
    assert table["destination"].type == pa.int64() and set(table["destination_type"].to_pylist()) == {"movie"}
    assert (
        table.sort_by("source")["destination"].to_pylist()
        == np.argsort(-scores, axis=1)[:, :5].ravel().tolist()
    )

    candidates = np.flatnonzero(is_rated.any(0))[::7]
    np.savetxt(tmp_path / "movies.txt", candidates, "%d")
    np.savetxt(tmp_path / "users.txt", [9, 2], "%d")
    lists = ["--candidates", tmp_path / "movies.txt", "--only", tmp_path / "users.txt"]
    rows = run_predict(recommender, "--top", 5, *lists, "--ranks", 3)
    expected = candidates[np.argsort(-scores[[9, 2]][:, candidates], axis=1)[:, :5]]
    assert [int(row["destination"]) for row in rows] == expected.ravel().tolist()


def test_pair_with_an_unknown_id_gets_an_empty_score_and_is_counted(
    recommender: Path, tmp_path: Path
) -> None:
    movie = make_ratings()[0][1]
    pairs = write_table(
        tmp_path / "pairs.csv", "user,movie", [(3, movie), (999, movie), (3, "new"), (4, movie)]
    )
    result = run("predict", recommender, "--pairs", pairs, "--out", tmp_path / "scores.csv")
    assert "2 of 4 pairs have an id that is not in the graph" in result.stderr
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [(row["source"], row["destination"], row["score"]) for row in rows[1:3]] == [
        ("999", str(movie), ""),
        ("3", "new", ""),
    ]
    assert [float(rows[i]["score"]) for i in (0, 3)] == pytest.approx(
        compute_score_matrix(recommender)[[3, 4], movie], abs=1e-4
    )


def test_new_user_gets_recommendations_from_its_edges(recommender: Path, tmp_path: Path) -> None:
    ratings = make_ratings()
    new_ratings = [(999, movie, "train") for user, movie, _ in ratings if user == 2][:8]
    edges = write_table(tmp_path / "grown.csv", "user,movie,split", new_ratings + ratings)
    (tmp_path / "users.txt").write_text("999\n")
    rows = run_predict(recommender, "--edges", edges, "--top", 5, "--only", tmp_path / "users.txt")
    assert [int(row["destination"]) % 6 for row in rows] == [2] * 5


def test_hits_use_the_given_negative_edges(tmp_path: Path) -> None:
    rng = np.random.default_rng(2)
    pairs = rng.permutation(np.argwhere(np.triu(np.ones((100, 100)), 1)))
    names = ["train_edges", "valid_edges", "test_edges", "valid_negative_edges", "test_negative_edges"]
    arrays = dict(zip(names, np.split(pairs[:1100], [700, 800, 900, 1050]), strict=True))
    (tmp_path / "graph").mkdir()
    for name, array in arrays.items():
        np.save(tmp_path / f"graph/{name}.npy", array)
    run(
        "train",
        tmp_path / "graph",
        "--task",
        "link",
        "--hidden",
        16,
        "--epochs",
        2,
        "--ranks",
        2,
        "--out",
        tmp_path / "run",
    )
    run("predict", tmp_path / "run", "--out", tmp_path / "embeddings.npy")
    embeddings = np.load(tmp_path / "embeddings.npy")
    positives, negatives = (
        embeddings[arrays[name]].prod(1).sum(1) for name in ("test_edges", "test_negative_edges")
    )
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["metric"] == "hits@20"
    assert summary["test"]["hits@20"] == pytest.approx((positives > np.sort(negatives)[-20]).mean())


@pytest.mark.parametrize("time_column", ["none", "time"])
def test_random_edge_labels_score_at_chance_although_a_feature_repeats_them(
    tmp_path: Path, time_column: str
) -> None:
    rng = np.random.default_rng(3)
    endpoints, labels = rng.integers(3000, size=(8000, 2)), rng.integers(2, size=8000)
    rows = [
        (*pair, label, label + 0.5, FIRST_TIME + i)
        for i, (pair, label) in enumerate(zip(endpoints, labels, strict=True))
    ]
    edges = write_table(tmp_path / "payments.csv", "src,dst,flag,amount,time", rows)
    columns = [
        "--edge-label-column",
        "flag",
        "--edge-feature-columns",
        "amount",
        "--time-column",
        time_column,
    ]
    summary = run_train(edges, *columns, "--hidden", 16, "--epochs", 4, "--lr", 0.01)
    assert summary["test"]["roc_auc"] == pytest.approx(0.5, abs=0.05)
    predictions = run_predict(tmp_path / "payments", "--ranks", 2)
    assert [[int(row["source"]), int(row["destination"])] for row in predictions] == endpoints.tolist()


def test_edge_regression_predicts_in_the_units_of_the_labels(tmp_path: Path) -> None:
    rows = [(user, movie, 100.5 + 10 * (user % 3) + 20 * (user % 2)) for user, movie, _ in make_ratings()]
    edges = write_table(tmp_path / "prices.csv", "user,movie,price", rows)
    summary = run_train(
        edges,
        *RATING_COLUMNS,
        "--edge-label-column",
        "price",
        "--task",
        "regression",
        "--hidden",
        32,
        "--epochs",
        15,
    )
    assert summary["test"]["r2"] > 0.8
    pairs = write_table(tmp_path / "pairs.csv", "user,movie", [(0, rows[0][1]), (5, rows[100][1]), (999, 1)])
    predictions = [row["prediction"] for row in run_predict(tmp_path / "prices", "--pairs", pairs)]
    assert list(map(float, predictions[:2])) == pytest.approx([100.5, 140.5], abs=8) and predictions[2] == ""


def test_recurring_links_are_predicted_and_top_k_agrees_with_pair_scores(tmp_path: Path) -> None:
    messages = make_messages()
    summary = run_train(
        write_table(tmp_path / "messages.csv", "src,dst,time", messages), "--task", "link", "--epochs", 6
    )
    assert summary["metric"] == "average_precision" and summary["test"]["average_precision"] > 0.9
    top = run_predict(tmp_path / "messages", "--top", 2, "--ranks", 3)
    pairs = [(int(row["source"]), int(row["destination"])) for row in top]
    assert np.mean([pair in {message[:2] for message in messages} for pair in pairs]) > 0.9
    scores = run_predict(
        tmp_path / "messages", "--pairs", write_table(tmp_path / "pairs.csv", "src,dst", pairs)
    )
    assert [float(row["score"]) for row in scores] == pytest.approx(
        [float(row["score"]) for row in top], abs=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [["--task", "link"], ["--task", "link", "--model", "lightgcn"], ["--edge-label-column", "flag"]],
    ids=["events", "snapshot", "labels"],
)
def test_rows_from_the_prediction_time_on_cannot_change_a_prediction(
    tmp_path: Path, options: list[str]
) -> None:
    rows = [(*message, i % 3 // 2) for i, message in enumerate(make_messages(1000))]
    changed = [
        (ACCOUNT_COUNT + i % 9, dst, time, 1 - flag) for i, (_, dst, time, flag) in enumerate(rows[900:950])
    ]
    pairs = write_table(tmp_path / "pairs.csv", "src,dst", [row[:2] for row in rows[:50]])
    periods = ["--valid-from", rows[700][2], "--test-from", rows[800][2]]
    scores = []
    for name, table in {"original": rows, "changed": changed + rows[:900]}.items():
        edges = write_table(tmp_path / f"{name}.csv", "src,dst,time,flag", table)
        run_train(edges, *options, *periods, "--hidden", 16, "--batch-size", 100, "--epochs", 1)
        run(
            "predict",
            tmp_path / name,
            "--pairs",
            pairs,
            "--at",
            rows[900][2],
            "--out",
            tmp_path / f"{name}.npy",
        )
        scores.append(np.load(tmp_path / f"{name}.npy"))
    assert scores[0].std() > 1e-3
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weight-column", "rating"], "--edge-label-column, or ignore it with --weight-column none"),
        (["--edge-type", "likes"], "names the edge type 'likes'"),
        (["--time-column", "none", "--loss", "huber"], "requires --negative-sampling batch or all"),
        (["--negative-sampling", "batch"], "each edge has its own time"),
        (["--temperature", 0.5], "--temperature is for --scorer cosine"),
    ],
)
def test_invalid_link_options_are_rejected(tmp_path: Path, options: list[object], message: str) -> None:
    edges = write_table(
        tmp_path / "edges.csv", "src,dst,time,rating", [(*row, -1) for row in make_messages(100)]
    )
    assert (
        message
        in run(
            "train", "--edges", edges, "--task", "link", "--out", tmp_path / "run", *options, ok=False
        ).stderr
    )


def test_documented_commands_succeed(tmp_path: Path) -> None:
    ratings, messages = make_ratings(), make_messages(400)
    write_table(tmp_path / "ratings.csv", "user,movie", [rating[:2] for rating in ratings])
    np.savetxt(tmp_path / "in_stock.txt", [rating[1] for rating in ratings[:50]], "%d")
    np.savetxt(tmp_path / "users.txt", [3, 5], "%d")
    write_table(tmp_path / "offers.csv", "user,movie", [(3, ratings[0][1])])
    write_table(tmp_path / "messages.csv", "src,dst,time", messages)
    payments = [(src, dst, time, 1.5 * dst, int(src < 20)) for src, dst, time in messages]
    write_table(tmp_path / "payments.csv", "src,dst,time,amount,is_fraud", payments)
    write_table(tmp_path / "pending.csv", "src,dst", [message[:2] for message in messages[:5]])
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/links.md").read_text(), re.DOTALL)
    commands = re.findall(r"^shardsage (.*)", "".join(blocks), re.MULTILINE)
    assert len(commands) >= 8
    for command in commands:
        run(*shlex.split(command, comments=True), cwd=tmp_path)
