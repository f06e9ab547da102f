"""Times one training job on one host and on simulated hosts with slow links. Requires root.

    python bench/cluster.py STORE SCRATCH

STORE should have four parts.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRAIN_ARGUMENTS = ["--fanout", "15,10,5", "--eval-every", "0", "--overwrite", "--quiet"]
TWO_HOSTS = ["--hosts", "host0,host1", "--threads", "1"]
SLOW_LINK = ["--rate", "1gbit"]
DELAYED_LINK = [*SLOW_LINK, "--delay-ms", "2"]
# Per case: the link options of hosts.py (None for a single host), and the options of `shardsage train`.
CASES: dict[str, tuple[list[str] | None, list[str]]] = {
    "one rank": (None, []),
    "four ranks, one host": (None, ["--ranks", "4"]),
    "two ranks, one host": (None, ["--ranks", "2"]),
    "two hosts, 1 Gbit/s": (SLOW_LINK, TWO_HOSTS),
    "the same without the cache": (SLOW_LINK, [*TWO_HOSTS, "--cache-mib", "0"]),
    "two hosts, 1 Gbit/s, 2 ms each way": (DELAYED_LINK, TWO_HOSTS),
    "the same without prefetch": (DELAYED_LINK, [*TWO_HOSTS, "--prefetch", "0"]),
}


@dataclass(frozen=True, order=True)
class Result:
    seeds_per_s: float
    other_cells: tuple[str, ...]


def measure_case(case: str, store: Path, run_directory: Path, steps: int) -> Result:
    link_options, options = CASES[case]
    hosts_command = (
        [sys.executable, ROOT / "tests/support/hosts.py", "--hosts", "2", *link_options, "--"]
        if link_options
        else []
    )
    train_command = [ROOT / "build/bin/shardsage", "train", store, "--out", run_directory]
    subprocess.run(
        [
            str(argument)
            for argument in (*hosts_command, *train_command, *TRAIN_ARGUMENTS, "--max-steps", steps, *options)
        ],
        check=True,
    )
    epoch = json.loads((run_directory / "metrics.jsonl").read_text().splitlines()[0])
    seconds = epoch["seconds"]
    cells = (
        f"{(seconds['waiting'] + seconds['all_reduce']) / seconds['total']:.0%}",
        f"{epoch['bytes_sent'] / epoch['step'] / 1e6:.1f}",
        f"{epoch['cache_hit_rate']:.0%}",
        f"{json.loads((run_directory / 'summary.json').read_text())['peak_rss_mib']:,}",
    )
    return Result(epoch["seeds_per_s"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store", type=Path)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument(
        "--rounds", type=int, default=3, help="interleaved repetitions; the median is printed"
    )
    parser.add_argument(
        "--cases", type=int, nargs="+", default=range(len(CASES)), help="zero-based case indices"
    )
    args = parser.parse_args()
    cases = [list(CASES)[index] for index in args.cases]
    rounds = [
        {
            case: measure_case(
                case, args.store.resolve(), args.scratch_directory.resolve() / "run", args.steps
            )
            for case in cases
        }
        for _ in range(args.rounds)
    ]
    print("| Case | Seeds/s | Waiting | MB sent per step | Cache hit rate | Peak MiB per rank |")
    print("| --- | --- | --- | --- | --- | --- |")
    for case in cases:
        median = sorted(results[case] for results in rounds)[args.rounds // 2]
        print(f"| {case} | {median.seeds_per_s:,.0f} | {' | '.join(median.other_cells)} |")


if __name__ == "__main__":
    main()
