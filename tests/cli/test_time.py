"""Node tasks on graphs with times, through the command line."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from support.pages import read_code_blocks, run_documented_commands
from support.scores import compute_mean_test_score
from support.shop import Table, generate_shop, read_csv_rows, select_columns, write_csv_tables
from support.tables import expect_error, read_json

PAGE = "docs/time.md"


def query_targets(orders: Table) -> Table:
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database.execute("CREATE TABLE orders (customer_id, ordered_at)")
        database.executemany("INSERT INTO orders VALUES (:customer_id, :ordered_at)", orders)
        return [dict(row) for row in database.execute(read_code_blocks(PAGE, "sql")[0])]


def write_shop(directory: Path) -> None:
    shop = generate_shop()
    tables = {
        "customers": select_columns(shop["customers"], "customer_id", "age"),
        "products": shop["products"],
        "orders": select_columns(
            shop["orders"], "order_id", "customer_id", "product_id", "ordered_at", "amount"
        ),
        "churn": query_targets(shop["orders"]),
    }
    write_csv_tables(directory, tables)
    (directory / "graph.yaml").write_text(read_code_blocks(PAGE, "yaml")[0])


def compute_roc_auc(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(np.sign(scores[labels][:, None] - scores[~labels]) + 1) / 2)


def read_probabilities(path: Path) -> np.ndarray:
    return np.array([float(row["probability_1"]) for row in read_csv_rows(path)])


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("time")
    write_shop(directory / "shop")
    run_documented_commands(PAGE, directory)
    return directory


@pytest.fixture
def directory(example_directory: Path, tmp_path: Path) -> Path:
    return shutil.copytree(example_directory, tmp_path / "copy")


def test_documented_example_predicts_the_next_month(example_directory: Path) -> None:
    assert read_json(example_directory / "churn/summary.json")["test"]["roc_auc"] > 0.85
    rows = read_csv_rows(example_directory / "january.csv")
    assert list(rows[0]) == ["id", "type", "time", "label", "probability", "probability_0", "probability_1"]
    assert [(row["id"], row["time"]) for row in rows] == [(f"c{i}", "2025-01-01") for i in range(150)]


def test_default_time_follows_the_latest_row(directory: Path) -> None:
    run("predict", "churn", "--out", "default.csv", "--data", "shop", cwd=directory)
    assert (directory / "default.csv").read_text() == (directory / "january.csv").read_text()


def test_table_of_ids_and_times_reproduces_the_test_score(directory: Path) -> None:
    targets = [row for row in read_csv_rows(directory / "shop/churn.csv") if row["month"] >= "2024-11-01"]
    write_csv_tables(directory, {"queries": select_columns(targets, "customer_id", "month")})
    run("predict", "churn", "--out", "p.csv", "--only", "queries.csv", "--ranks", 3, cwd=directory)
    assert [(row["id"], row["time"]) for row in read_csv_rows(directory / "p.csv")] == [
        (row["customer_id"], row["month"]) for row in targets
    ]
    labels = np.array([row["churned"] == "1" for row in targets])
    expected = read_json(directory / "churn/summary.json")["test"]["roc_auc"]
    assert compute_roc_auc(read_probabilities(directory / "p.csv"), labels) == pytest.approx(
        expected, abs=1e-3
    )
    assert "--at" in expect_error(
        directory, "predict", "churn", "--out", "q.csv", "--only", "queries.csv", "--at", "2024-06-01"
    )


def test_labeled_nodes_are_predicted_at_their_own_times(directory: Path) -> None:
    schema = read_code_blocks(PAGE, "yaml")[0].split("targets:")[0] + "    label-column: amount\n"
    (directory / "shop/graph.yaml").write_text(schema)
    run("train", "shop", "--out", "run", "--task", "regression", "--max-steps", 2, cwd=directory)
    orders = [(row["order_id"], row["ordered_at"]) for row in read_csv_rows(directory / "shop/orders.csv")]
    run("predict", "run", "--out", "own.csv", cwd=directory)
    assert [(row["id"], row["time"]) for row in read_csv_rows(directory / "own.csv")] == orders
    run("predict", "run", "--out", "march.csv", "--at", "2024-03-01", cwd=directory)
    assert [(row["id"], row["time"]) for row in read_csv_rows(directory / "march.csv")] == [
        (order_id, "2024-03-01") for order_id, time in orders if time <= "2024-03-01"
    ]
    (directory / "last.txt").write_text(f"{orders[-1][0]}\n")
    assert "before its own time" in expect_error(
        directory, "predict", "run", "--out", "p.csv", "--only", "last.txt", "--at", "2024-03-01"
    )


def test_f1_roc_auc_with_default_options(data_directory: Path, tmp_path: Path) -> None:
    assert compute_mean_test_score(data_directory / "f1", tmp_path, "roc_auc") >= 0.83
