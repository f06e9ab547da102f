"""Rows at or after a time cannot change a prediction at that time, even if the model is trained again."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from support.shop import DAY_COUNT, Table, format_day, generate_shop, select_columns, write_csv_tables

VALID_DAY = 250
TEST_DAY = 320
LATE_TIME = format_day(DAY_COUNT + 1)

DATABASE_SCHEMA = """
nodes:
  customers: {file: customers.csv, id-column: customer_id}
  products: {file: products.csv, id-column: product_id}
  orders:
    file: orders.csv
    id-column: order_id
    time-column: ordered_at
    foreign-keys: {customer_id: customers, product_id: products}
"""
TARGETS_SCHEMA = """
targets:
  file: targets.csv
  node-type: customers
  id-column: customer_id
  time-column: ordered_at
  label-column: returned
"""
EVENT_OPTIONS = "--edges events.csv --src-column customer_id --dst-column product_id --time-column ordered_at"
TYPE_OPTIONS = "--src-type customers --dst-type products"


@dataclass(frozen=True)
class Case:
    train_options: str
    schema: str = ""
    # The id columns of the queries.
    columns: tuple[str, ...] = ("customer_id", "product_id")


CASES = {
    "targets": Case(
        ". --class-weights balanced --normalize-features columns --sampler uniform "
        "--embedding-types products",
        DATABASE_SCHEMA + TARGETS_SCHEMA,
        ("customer_id",),
    ),
    "timed_nodes": Case(
        ". --task regression --model gat --ranks 2 --cache-mib 1",
        DATABASE_SCHEMA + "    label-column: amount\n",
        ("order_id",),
    ),
    "edge_labels": Case(
        f"{EVENT_OPTIONS} {TYPE_OPTIONS} --edge-label-column returned --edge-feature-columns amount"
    ),
    "links": Case(f"{EVENT_OPTIONS} {TYPE_OPTIONS} --task link"),
}


def change_later_orders(orders: Table, day: int, rng: np.random.Generator) -> Table:
    """Removes and changes orders at or after `day`, and inserts some, with new ids, anywhere in the table."""
    result = []
    for i, order in enumerate(orders):
        if rng.random() < 0.1:
            result.append(
                {
                    "order_id": f"new{i}",
                    "customer_id": f"c{rng.integers(160)}",
                    "product_id": int(rng.integers(1, 34)),
                    "ordered_at": format_day(rng.choice([day, rng.integers(day, DAY_COUNT)])),
                    "amount": round(rng.lognormal(8), 2),
                    "returned": 1,
                }
            )
        if str(order["ordered_at"]) < format_day(day):
            result.append(order)
        elif rng.random() < 0.7:
            result.append(order | {"amount": round(rng.lognormal(6), 2), "returned": int(rng.integers(2))})
    return result


def train_and_predict(directory: Path, case: Case, tables: dict[str, Table], queries: Table) -> np.ndarray:
    orders = tables["orders"]
    customer_ids = {customer["customer_id"] for customer in tables["customers"]}
    known_orders = [order for order in orders if order["customer_id"] in customer_ids]
    data = directory / "data"
    write_csv_tables(
        data,
        {
            "customers": select_columns(tables["customers"], "customer_id", "age"),
            "products": tables["products"],
            "orders": orders,
            "targets": select_columns(known_orders, "customer_id", "ordered_at", "returned"),
            "events": select_columns(orders, "customer_id", "product_id", "ordered_at", "amount", "returned"),
        },
    )
    write_csv_tables(directory, {"queries": queries})
    (data / "graph.yaml").write_text(case.schema)
    split_options = ["--valid-from", format_day(VALID_DAY), "--test-from", format_day(TEST_DAY)]
    step_options = ["--max-steps", 8, "--eval-every", 0, "--batch-size", 64, "--hidden", 16, "--threads", 1]
    run("train", *case.train_options.split(), "--out", "../run", *split_options, *step_options, cwd=data)
    query_option = "--only" if len(case.columns) == 1 else "--pairs"
    run("predict", "run", query_option, "queries.csv", "--out", "p.npy", "--threads", 1, cwd=directory)
    return np.load(directory / "p.npy")


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CASES)))
def test_later_rows_do_not_change_predictions(tmp_path: Path, seed: int, name: str) -> None:
    case = CASES[name]
    rng = np.random.default_rng(seed)
    tables = generate_shop(seed)
    day = int(rng.integers(VALID_DAY, TEST_DAY))
    changed_tables = tables | {"orders": change_later_orders(tables["orders"], day, rng)}
    earlier_orders = [order for order in tables["orders"] if str(order["ordered_at"]) < format_day(day)]
    nodes = select_columns(earlier_orders[-100:], *case.columns)
    queries = [node | {"ordered_at": time} for time in (format_day(day), LATE_TIME) for node in nodes]

    with ThreadPoolExecutor(2) as pool:
        original, changed = pool.map(
            lambda name, tables: np.split(train_and_predict(tmp_path / name, case, tables, queries), 2),
            ["original", "changed"],
            [tables, changed_tables],
        )
    # The partitioning, and with it the order of floating-point sums, depends on all rows.
    np.testing.assert_allclose(changed[0], original[0], rtol=1e-4, atol=1e-4)
    assert np.abs(changed[1] - original[1]).max() > 1e-2
