"""A generated shop database, in which customers order at their own rate until they leave."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

Table = list[dict[str, object]]

FIRST_DAY = date(2024, 1, 1)
DAY_COUNT = 366
CATEGORIES = ["books", "games", "garden"]


def format_day(day: int) -> str:
    return (FIRST_DAY + timedelta(days=int(day))).isoformat()


def generate_shop(seed: int = 0, customer_count: int = 150) -> dict[str, Table]:
    """Returns the tables by name. A customer orders mostly from one category, which is their segment."""
    rng = np.random.default_rng(seed)
    product_count = 10 * len(CATEGORIES)
    products: Table = [
        {
            "product_id": i + 1,
            "category": CATEGORIES[i % len(CATEGORIES)],
            "price": round(rng.uniform(5, 50), 2),
        }
        for i in range(product_count)
    ]
    customers: Table = []
    orders: Table = []
    for i in range(customer_count):
        segment = int(rng.integers(len(CATEGORIES)))
        customers.append(
            {"customer_id": f"c{i}", "age": int(rng.integers(18, 80)), "segment": CATEGORIES[segment]}
        )
        first_day = int(rng.integers(DAY_COUNT - 60))
        last_day = min(DAY_COUNT, first_day + int(rng.integers(40, 300)))
        for day in rng.integers(first_day, last_day, size=(last_day - first_day) // 8):
            category = segment if rng.random() < 0.8 else int(rng.integers(len(CATEGORIES)))
            orders.append(
                {
                    "customer_id": f"c{i}",
                    "product_id": int(rng.integers(10)) * len(CATEGORIES) + category + 1,
                    "ordered_at": format_day(day),
                    "amount": round(rng.lognormal(3), 2),
                    "returned": int(category != segment),
                }
            )
    orders.sort(key=lambda order: str(order["ordered_at"]))
    orders = [{"order_id": f"o{i}", **order} for i, order in enumerate(orders)]
    return {"customers": customers, "products": products, "orders": orders}


def select_columns(table: Table, *columns: str) -> Table:
    return [{column: row[column] for column in columns} for row in table]


def write_csv_tables(directory: Path, tables: dict[str, Table]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (directory / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
