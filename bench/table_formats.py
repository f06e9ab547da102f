"""Times the conversion of the same tables to a store from CSV and from Parquet.

./dev run python bench/table_formats.py --rows 2e5 2e6 [--programs build/bin/shardsage OTHER]
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path

from ingest import SHARDSAGE, measure_command


def write_tables(directory: Path, row_count: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    ids = rng.permutation(row_count)
    columns = {f"x{index}": rng.normal(size=row_count).round(5) for index in range(30)}
    columns["city"] = rng.choice([f"city {index}" for index in range(20)], row_count)
    tables = {
        "nodes": pa.table({"id": ids, **columns, "label": rng.integers(5, size=row_count)}),
        "edges": pa.table({name: rng.integers(row_count, size=5 * row_count) for name in ("src", "dst")}),
    }
    for name, table in tables.items():
        pyarrow.csv.write_csv(table, directory / f"{name}.csv")
        pyarrow.parquet.write_table(table, directory / f"{name}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--rows", type=float, nargs="+", default=[2e5], help="nodes; there are five times as many edges"
    )
    parser.add_argument("--programs", nargs="+", default=[SHARDSAGE])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for row_count in map(int, args.rows):
        with tempfile.TemporaryDirectory() as directory:
            # In a child process, because the peak memory of each later child starts at this one's.
            writer = multiprocessing.Process(target=write_tables, args=(Path(directory), row_count))
            writer.start()
            writer.join()
            for program in args.programs:
                for suffix in ("csv", "parquet"):
                    tables = (
                        "--edges",
                        f"{directory}/edges.{suffix}",
                        "--nodes",
                        f"{directory}/nodes.{suffix}",
                    )
                    command = (
                        program,
                        "partition",
                        *tables,
                        f"{directory}/store",
                        "--parts",
                        1,
                        "--overwrite",
                    )
                    best = min(
                        (measure_command(*command) for _ in range(args.repeats)),
                        key=lambda run: run["seconds"],
                    )
                    print(
                        json.dumps({"rows": row_count, "program": str(program), "format": suffix, **best}),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
