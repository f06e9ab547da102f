"""Writes a table of accounts whose raw columns each carry signal, and the same columns encoded by hand.

./dev run python bench/accounts.py DIRECTORY [--rows 300000] [--seed 0]
build/bin/shardsage train DIRECTORY/graph --out run
bench/peers/run boosting.py DIRECTORY/encoded.npz

The edges are random, so the graph cannot help.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

TAGS = np.array(["books", "games", "garden", "music", "sport", "tools", "toys", "travel"])
SECONDS_PER_DAY = 86_400


def make_accounts(row_count: int, merchant_count: int, seed: int) -> tuple[pa.Table, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    log_amounts = rng.normal(4, 2, row_count)
    incomes = np.where(rng.random(row_count) < 0.25, np.nan, rng.normal(50, 15, row_count).round(1))
    ages = rng.uniform(0, 1500, row_count)
    opened = (np.datetime64("2025-01-01") - (ages * SECONDS_PER_DAY).astype("timedelta64[s]")).astype(
        "datetime64[s]"
    )
    hours = opened.astype(np.int64) % SECONDS_PER_DAY / 3600
    has_tag = rng.random((row_count, len(TAGS))) < 0.3
    merchants = rng.integers(merchant_count, size=row_count)
    logits = (
        0.4 * (log_amounts - 4)
        + np.where(np.isnan(incomes), 1.0, (50 - incomes) / 40)
        + 1.5 * np.exp(-ages / 200)
        + 0.7 * (hours < 5)
        + has_tag @ rng.normal(0, 0.5, len(TAGS))
        + rng.normal(0, 1.2, merchant_count)[merchants]
    )
    labels = (logits - logits.mean() - 1 + rng.logistic(size=row_count) > 0).astype(np.int64)
    splits = rng.choice(["train", "valid", "test"], row_count, p=[0.6, 0.2, 0.2])
    table = pa.table(
        {
            "account": 1000 + 3 * rng.permutation(row_count),
            "amount": np.exp(log_amounts).round(2),
            "income": pa.array(incomes, mask=np.isnan(incomes)),
            "opened_at": opened,
            "tags": ["|".join(TAGS[row]) for row in has_tag],
            "merchant": [f"m{merchant:06x}" for merchant in merchants],
            "label": labels,
            "split": splits,
        }
    )
    columns = np.column_stack([log_amounts, incomes, ages, hours, has_tag])
    return table, {"columns": columns, "categories": merchants, "labels": labels, "splits": splits}


def make_edges(accounts: pa.Table, edge_count: int, seed: int) -> pa.Table:
    endpoints = np.random.default_rng(seed + 1).choice(accounts["account"].to_numpy(), (2, edge_count))
    return pa.table({"src": endpoints[0], "dst": endpoints[1]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--merchants", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    accounts, encoded = make_accounts(args.rows, args.merchants, args.seed)
    (args.directory / "graph").mkdir(parents=True)
    pyarrow.parquet.write_table(accounts, args.directory / "graph/nodes.parquet")
    pyarrow.parquet.write_table(
        make_edges(accounts, args.rows, args.seed), args.directory / "graph/edges.parquet"
    )
    np.savez(args.directory / "encoded.npz", **encoded)


if __name__ == "__main__":
    main()
