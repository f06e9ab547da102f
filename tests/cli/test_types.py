"""Node tasks on typed graphs, through the command line."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from conftest import run
from support.pages import read_code_blocks, run_documented_commands
from support.scores import compute_mean_test_score
from support.shop import Table, generate_shop, read_csv_rows, select_columns, write_csv_tables
from support.tables import expect_error, read_json

PAGE = "docs/types.md"
UNLABELED_COUNT = 50


def make_tables() -> dict[str, Table]:
    shop = generate_shop()
    customers = [
        row | {"segment": ""} if i < UNLABELED_COUNT else row for i, row in enumerate(shop["customers"])
    ]
    purchases = select_columns(shop["orders"], "customer_id", "product_id")
    return {"customers": customers, "products": shop["products"], "purchases": purchases}


def write_shop(directory: Path, tables: dict[str, Table], schema: str | None = None) -> None:
    write_csv_tables(directory, tables)
    (directory / "graph.yaml").write_text(schema or read_code_blocks(PAGE, "yaml")[0])


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("types")
    write_shop(directory / "shop", make_tables())
    run_documented_commands(PAGE, directory)
    return directory


@pytest.fixture
def directory(example_directory: Path, tmp_path: Path) -> Path:
    return shutil.copytree(example_directory, tmp_path / "copy")


def test_documented_example_labels_the_unlabeled_customers(example_directory: Path) -> None:
    rows = read_csv_rows(example_directory / "segments.csv")
    customers = generate_shop()["customers"]
    assert list(rows[0]) == ["id", "type", "label", "probability"]
    assert [(row["id"], row["type"]) for row in rows] == [
        (row["customer_id"], "customer") for row in customers
    ]
    is_correct = [row["label"] == customer["segment"] for row, customer in zip(rows, customers, strict=True)]
    assert np.mean(is_correct[:UNLABELED_COUNT]) > 0.85


def test_embeddings_of_any_type_have_its_ids(directory: Path) -> None:
    products = pyarrow.parquet.read_table(directory / "products.parquet")
    assert products.schema.field("id").type == pa.int64()
    assert products["id"].to_pylist() == list(range(1, 31))
    assert set(products["type"].to_pylist()) == {"product"}
    (directory / "listed.txt").write_text("7\n2\n7\n")
    options = ["--embeddings", "--node-type", "product", "--only", "listed.txt", "--ranks", 3]
    run("predict", "segments", "--out", "listed.npy", *options, cwd=directory)
    expected = np.column_stack(products.drop_columns(["id", "type"]).columns)[[6, 1, 6]]
    np.testing.assert_allclose(np.load(directory / "listed.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--node-type", "product"], "--embeddings"),
        (["--node-type", "shop"], "customer, product"),
        (["--at", "2024-01-01"], "--at"),
    ],
)
def test_inapplicable_prediction_option_is_rejected(
    directory: Path, options: list[str], expected: str
) -> None:
    assert expected in expect_error(directory, "predict", "segments", "--out", "p.csv", *options)


def test_graph_with_other_types_is_rejected(directory: Path) -> None:
    write_shop(
        directory / "other", make_tables(), read_code_blocks(PAGE, "yaml")[0].replace("bought", "viewed")
    )
    run("partition", "other", "store", "--parts", 1, cwd=directory)
    message = expect_error(directory, "predict", "segments", "--out", "p.csv", "--data", "store")
    assert "bought" in message and "viewed" in message


def test_learned_embeddings_are_matched_by_id_in_a_new_graph(directory: Path) -> None:
    run(
        "train",
        "shop",
        "--out",
        "run",
        "--embedding-types",
        "product",
        "--node-vectors",
        8,
        "--epochs",
        5,
        cwd=directory,
    )
    assert np.load(directory / "run/vectors.npy").shape == (30, 8)
    tables = make_tables()
    tables["products"] = [{"product_id": 99, "category": "books", "price": 9}, *tables["products"][::-1]]
    write_shop(directory / "grown", tables)
    run("predict", "run", "--out", "expected.npy", cwd=directory)
    run("predict", "run", "--out", "actual.npy", "--data", "grown", "--ranks", 2, cwd=directory)
    np.testing.assert_allclose(
        np.load(directory / "actual.npy"), np.load(directory / "expected.npy"), atol=1e-4
    )


def test_defaults_of_the_graph_are_saved_and_yield_to_explicit_options(directory: Path) -> None:
    assert read_json(directory / "segments/config.json")["embedding-types"] == "none"
    schema = re.sub(r"product: .*", "product: {}", read_code_blocks(PAGE, "yaml")[0])
    write_shop(directory / "plain", make_tables(), schema)
    run("train", "plain", "--out", "run", "--embedding-types", "auto", "--epochs", 1, cwd=directory)
    run("train", "--out", "run", "--resume", "--epochs", 2, cwd=directory)
    assert np.load(directory / "run/vectors.npy").shape == (30, 128)


def test_acm_accuracy_with_default_options(data_directory: Path, tmp_path: Path) -> None:
    assert compute_mean_test_score(data_directory / "acm/graph.yaml", tmp_path, "accuracy") >= 0.89
