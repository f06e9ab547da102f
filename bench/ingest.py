"""Times the conversion of a CSV edge list with string ids to a store, and to integer ids with pandas.

./dev run python bench/ingest.py --edges 5e6 50e6 --pandas PYTHON_WITH_PANDAS
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHARDSAGE = Path(__file__).resolve().parents[1] / "build/bin/shardsage"

# Endpoints are uniform over edge_count / 10 nodes, the worst case for CPU caches. The scripts run in child
# processes so that this one stays small: a child's peak RSS starts at its parent's.
WRITE_EDGES = """
import sys
import numpy as np
edge_count, rng = int(sys.argv[2]), np.random.default_rng(0)
ids = np.array([b"user_%010x" % key for key in rng.integers(0, 2**40, edge_count // 10)])
with open(sys.argv[1], "wb") as out:
    out.write(b"src,dst\\n")
    for first in range(0, edge_count, 10**6):
        rows = np.empty((min(10**6, edge_count - first), 2), [("id", ids.dtype), ("end", "S1")])
        rows["id"], rows["end"] = rng.choice(ids, rows.shape), [b",", b"\\n"]
        out.write(rows.tobytes())
"""

FACTORIZE = """
import sys
import pandas as pd
table = pd.read_csv(sys.argv[1], engine=sys.argv[2])
codes, ids = pd.factorize(pd.concat([table["src"], table["dst"]], ignore_index=True))
edges = codes.reshape(2, -1)
"""


def measure_command(*command: object) -> dict[str, float]:
    start = time.perf_counter()
    child = subprocess.Popen([str(argument) for argument in command], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed with wait status {status}")
    return {"seconds": round(time.perf_counter() - start, 2), "peak_mib": usage.ru_maxrss // 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=float, nargs="+", default=[5e6])
    parser.add_argument("--pandas", metavar="PYTHON", help="an interpreter that has pandas")
    parser.add_argument("--engines", nargs="+", default=["c"], help="pandas.read_csv engines (default: c)")
    args = parser.parse_args()
    for edge_count in map(int, args.edges):
        with tempfile.TemporaryDirectory() as directory:
            table = Path(directory) / "edges.csv"
            measure_command(sys.executable, "-c", WRITE_EDGES, table, edge_count)
            results = {
                "shardsage": measure_command(
                    SHARDSAGE, "partition", table, f"{directory}/store", "--parts", 1
                )
            }
            for engine in args.engines if args.pandas else []:
                results[f"pandas_{engine}"] = measure_command(args.pandas, "-c", FACTORIZE, table, engine)
            print(
                json.dumps({"edges": edge_count, "csv_mib": table.stat().st_size >> 20, **results}),
                flush=True,
            )


if __name__ == "__main__":
    main()
