"""Measures test scores on public data sets, as the mean and standard deviation over seeds.

    python bench/quality.py DATA [CASE ...] [--options "--sampler labor"]

DATA has one subdirectory per data set; docs/performance.md lists their sources and files.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

SHARDSAGE = Path(__file__).resolve().parent.parent / "build/bin/shardsage"
CLASSIC_OPTIONS = "--hidden 16 --lr 0.01 --weight-decay 5e-4 --normalize-features rows --epochs 200"
# Per case: the data set and its options, the metric, and the number of seeds.
CASES = {
    "cora-sage": (f"cora {CLASSIC_OPTIONS} --fanout 10,10 --ranks 4", "accuracy", 10),
    "cora-gcn": (f"cora {CLASSIC_OPTIONS} --fanout all,all --model gcn", "accuracy", 10),
    "citeseer-gcn": (f"citeseer {CLASSIC_OPTIONS} --fanout all,all --model gcn", "accuracy", 10),
    "cora": ("cora", "accuracy", 3),
    "citeseer": ("citeseer", "accuracy", 3),
    "facebook": ("facebook --label-column page_type", "accuracy", 3),
    "tolokers": ("tolokers", "roc_auc", 3),
    "chameleon": ("chameleon --label-column target --task regression --label-transform log", "r2", 3),
    "blogcatalog": ("blogcatalog", "roc_auc", 3),
    "cora-links": ("cora --task link", "roc_auc", 3),
    "ogbl-ddi": ("ogbl-ddi --task link --epochs 2", "hits@20", 1),
}


def measure_test_score(arguments: list[str], metric: str) -> float:
    with tempfile.TemporaryDirectory() as run_directory:
        command = [str(SHARDSAGE), "train", *arguments, "--out", run_directory, "--quiet"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(Path(run_directory, "summary.json").read_text())["test"][metric])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default: all")
    parser.add_argument("--options", default="", help="additional options for every run")
    args = parser.parse_args()
    print("| Case | Metric | Mean | Standard deviation | Seconds per run |\n| --- | --- | --- | --- | --- |")
    for name in args.cases or CASES:
        case_arguments, metric, seed_count = CASES[name]
        directory, *options = f"{case_arguments} {args.options}".split()
        start = time.perf_counter()
        scores = [
            measure_test_score([str(args.data / directory), *options, "--seed", str(seed)], metric)
            for seed in range(seed_count)
        ]
        summary = f"{statistics.mean(scores):.4f} | {statistics.pstdev(scores):.4f}"
        print(
            f"| {name} | {metric} | {summary} | {(time.perf_counter() - start) / seed_count:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
