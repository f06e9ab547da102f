"""Compares shardsage with DGL, DistDGL and PyG, and prints a Markdown table of speed-ups.

    python bench/compare.py SCRATCH [ROW ...]

The peers run through bench/peers/run, which tunes their allocator. Graphs are generated into SCRATCH on
first use. The machine should be otherwise idle. The variable SHARDSAGE selects another build.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SHARDSAGE = Path(os.environ.get("SHARDSAGE", ROOT / "build/bin/shardsage"))
PEER_RUNNER = ROOT / "bench/peers/run"
FANOUTS = {"arxiv": "15,10,5", "products": "15,10,5", "reddit": "25,10"}
TYPED_GRAPHS = ("mag", "database")
# shardsage's timing includes the first, cold step; the peers exclude their first three steps.
TIMED_SEED_COUNT = 80 * 1024
TARGET_ACCURACY = 0.84
Arguments = Sequence[object]


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_mib: float
    output: str


def run_command(*arguments: object) -> CommandResult:
    start = time.perf_counter()
    with subprocess.Popen(
        [str(argument) for argument in arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"command failed with wait status {status}: {' '.join(map(str, arguments))}")
    return CommandResult(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def print_row(job: str, unit: str, result: float, peer: str, peer_result: float) -> None:
    speedup = result / peer_result if unit.endswith("/s") else peer_result / result
    digits = 0 if unit in ("seeds/s", "edges/s", "MiB") else 2
    cells = f"{result:,.{digits}f} {unit} | {peer} | {peer_result:,.{digits}f}"
    print(f"| {job} | {cells} | {speedup:.2f} |", flush=True)


@dataclass(frozen=True)
class Benchmark:
    scratch_directory: Path
    graphs: tuple[str, ...]
    parts: tuple[int, ...]
    scale: float

    def run_peer(self, script: object, *arguments: object, tuned: bool = True) -> dict[str, Any]:
        completed = run_command("env", f"STOCK={'' if tuned else 1}", PEER_RUNNER, script, *arguments)
        # DistDGL's servers and clients also write to standard output, so take the last JSON object.
        measurements: dict[str, Any] = json.loads(re.findall(r"\{.*\}", completed.output)[-1])
        return measurements

    def prepare_graph(self, name: str) -> Path:
        directory = self.scratch_directory / (name if self.scale == 1 else f"{name}-{self.scale}")
        if not directory.exists() and name in TYPED_GRAPHS:
            run_command(
                sys.executable, ROOT / "bench/make_typed_graph.py", name, directory, "--scale", self.scale
            )
        elif not directory.exists():
            run_command(PEER_RUNNER, "make_graph.py", name, directory, "--scale", self.scale)
        return directory

    def select_graphs(self, *names: str) -> list[str]:
        return [name for name in names if name in self.graphs]

    def train(self, name: str, job: Arguments, ranks: int = 1, steps: int = 0) -> tuple[float, float]:
        """Returns shardsage's throughput in seeds per second, and its peak RSS in MiB."""
        run_directory = self.scratch_directory / "run"
        batch_size = int(str(dict(zip(job[::2], job[1::2], strict=True)).get("--batch-size", 1024)))
        steps = steps or TIMED_SEED_COUNT // batch_size
        common_arguments = [
            "--max-steps",
            steps,
            "--eval-every",
            0,
            "--threads",
            2 // ranks,
            "--ranks",
            ranks,
        ]
        run_command(
            SHARDSAGE,
            "train",
            prepare_store(self, name, ranks),
            "--out",
            run_directory,
            "--overwrite",
            "--quiet",
            *common_arguments,
            *job,
        )
        epochs = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
        seeds = sum(epoch["seeds_per_s"] * epoch["seconds"]["total"] for epoch in epochs)
        seconds = sum(epoch["seconds"]["total"] for epoch in epochs)
        return seeds / seconds, json.loads((run_directory / "summary.json").read_text())["peak_rss_mib"]

    def compare_training(self, title: str, name: str, job: Arguments, peer_steps: int = 20) -> None:
        arguments = [self.prepare_graph(name), *job, "--steps", peer_steps]
        peer_results = [
            self.run_peer("train_dgl.py", *arguments, "--loader", "classic"),
            self.run_peer("train_pyg.py", *arguments),
        ]
        print_training_rows(title, *self.train(name, job), peer_results)


def print_training_rows(
    title: str, throughput: float, peak_mib: float, peer_results: list[dict[str, Any]]
) -> None:
    fastest = max(peer_results, key=lambda measurements: measurements["seeds_per_s"])
    print_row(title, "seeds/s", throughput, fastest["peer"], fastest["seeds_per_s"])
    smallest = min(peer_results, key=lambda measurements: measurements["peak_rss_mib"])
    print_row(f"{title}, memory", "MiB", peak_mib, smallest["peer"], smallest["peak_rss_mib"])


@cache
def prepare_store(benchmark: Benchmark, name: str, parts: int) -> Path:
    """`name` is a graph, or GRAPH/SCHEMA for a graph with several schemas."""
    graph, _, schema = name.partition("/")
    directory = benchmark.scratch_directory / f"{graph}-store-{parts}{schema.removesuffix('.yaml')}"
    data = benchmark.prepare_graph(graph) / schema
    run_command(SHARDSAGE, "partition", data, directory, "--parts", parts, "--overwrite")
    return directory


@cache
def partition_with_dgl(benchmark: Benchmark, name: str, parts: int) -> tuple[Path, dict[str, Any]]:
    directory = benchmark.scratch_directory / f"{name}-dgl-{parts}"
    # With the tuned allocator, which never releases memory, `products` at full scale exceeds 24 GiB.
    tuned = name != "products" or benchmark.scale <= 0.5
    measurements = benchmark.run_peer(
        "partition_dgl.py", benchmark.prepare_graph(name), directory, "--parts", parts, tuned=tuned
    )
    return directory, measurements | {"peer": measurements["peer"] + ("" if tuned else ", default allocator")}


def measure_training(benchmark: Benchmark) -> None:
    for name in benchmark.graphs:
        benchmark.compare_training(f"train {name}", name, ["--fanout", FANOUTS[name]])


def measure_other_settings(benchmark: Benchmark) -> None:
    for hidden, fanout, batch_size in [
        (64, "10,10", 512),
        (100, "7,3,9", 333),
        (601, "20,5", 2000),
        (17, "3", 64),
    ]:
        job = ["--hidden", hidden, "--fanout", fanout, "--batch-size", batch_size]
        benchmark.compare_training(
            f"train {benchmark.graphs[0]}, hidden {hidden}, fanout {fanout}, batch {batch_size}",
            benchmark.graphs[0],
            job,
        )


def measure_attention(benchmark: Benchmark) -> None:
    job = [
        "--model",
        "gat",
        "--heads",
        4,
        "--fanout",
        FANOUTS["arxiv"],
        "--hidden",
        256,
        "--batch-size",
        1024,
        "--dropout",
        0.5,
    ]
    benchmark.compare_training("GAT on arxiv", "arxiv", job, peer_steps=10)


def measure_typed_training(benchmark: Benchmark) -> None:
    for hidden in (256, 64):
        job = ["--fanout", "25,10", "--hidden", hidden, "--batch-size", 1024, "--dropout", 0.5]
        arguments = [benchmark.prepare_graph("mag"), *job, "--steps", 10]
        peer_results = [benchmark.run_peer(script, *arguments) for script in ("typed_dgl.py", "typed_pyg.py")]
        print_training_rows(
            f"typed GraphSAGE on mag, hidden {hidden}", *benchmark.train("mag", job), peer_results
        )


def measure_temporal_training(benchmark: Benchmark) -> None:
    job = ["--fanout", "15,10,5", "--hidden", 128, "--batch-size", 1024, "--dropout", 0.5]
    for targets in ("few", "distinct"):
        peer_result = benchmark.run_peer(
            "typed_pyg.py", benchmark.prepare_graph("database"), *job, "--targets", targets, "--steps", 10
        )
        result = benchmark.train(f"database/{targets}.yaml", [*job, "--sampler", "uniform"])
        print_training_rows(f"database, {targets} seed times", *result, [peer_result])


def measure_link_prediction(benchmark: Benchmark) -> None:
    name = benchmark.graphs[0]
    job = ["--hidden", 128, "--fanout", "10,10", "--batch-size", 512, "--dropout", 0.5]
    peer_result = benchmark.run_peer("links_dgl.py", benchmark.prepare_graph(name), *job, "--steps", 100)
    # shardsage's time includes shuffling an epoch's edges, so more steps amortise that cost.
    result = benchmark.train(name, [*job, "--task", "link"], steps=500)[0]
    print_row(f"links on {name}", "edges/s", result, peer_result["peer"], peer_result["edges_per_s"])


def measure_two_ranks(benchmark: Benchmark) -> None:
    for name in benchmark.select_graphs("arxiv", "products"):
        job = ["--fanout", FANOUTS[name]]
        peer_result = benchmark.run_peer("train_distdgl.py", partition_with_dgl(benchmark, name, 2)[0])
        # Interleaved, because a shared machine's speed drifts by more than the two configurations differ.
        rounds = [[benchmark.train(name, job, ranks)[0] for ranks in (2, 1)] for _ in range(3)]
        two_rank_throughput, one_rank_throughput = map(statistics.median, zip(*rounds, strict=True))
        print_row(
            f"two ranks, {name}",
            "seeds/s",
            two_rank_throughput,
            peer_result["peer"],
            peer_result["seeds_per_s"],
        )
        print_row(
            f"two ranks, {name}", "seeds/s", two_rank_throughput, "shardsage, one rank", one_rank_throughput
        )


def measure_time_to_accuracy(benchmark: Benchmark) -> None:
    name = benchmark.graphs[0]
    job = [benchmark.prepare_graph(name), "--fanout", FANOUTS[name]]
    command = [
        SHARDSAGE,
        "train",
        *job,
        "--out",
        benchmark.scratch_directory / "run",
        "--overwrite",
        "--sampler",
        "labor",
        "--threads",
        2,
    ]
    start = time.perf_counter()
    with subprocess.Popen(
        [str(argument) for argument in command], stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        scores = (re.search(r"valid accuracy ([\d.]+)", line) for line in process.stderr)
        if not any(score and float(score[1]) >= TARGET_ACCURACY for score in scores):
            raise SystemExit(f"shardsage did not reach validation accuracy {TARGET_ACCURACY}")
        result = time.perf_counter() - start
        process.kill()
    for script in ("to_accuracy_dgl.py", "to_accuracy_pyg.py"):
        peer_result = benchmark.run_peer(script, *job, "--target", TARGET_ACCURACY)
        print_row(
            f"files to {TARGET_ACCURACY:.0%} on {name}",
            "s",
            result,
            peer_result["peer"],
            peer_result["seconds"],
        )


def measure_partitioning(benchmark: Benchmark) -> None:
    name = "products" if "products" in benchmark.graphs else benchmark.graphs[0]
    for parts in benchmark.parts:
        dgl_directory, peer_result = partition_with_dgl(benchmark, name, parts)
        if parts != 2:  # measure_two_ranks reuses the two-way partition
            shutil.rmtree(dgl_directory)
        directory = benchmark.scratch_directory / "timed-store"
        result = run_command(
            SHARDSAGE, "partition", benchmark.prepare_graph(name), directory, "--parts", parts, "--overwrite"
        )
        cut = json.loads(run_command(SHARDSAGE, "info", directory, "--json").output)["cut_percent"]
        shutil.rmtree(directory)
        title = f"partition {name} in {parts}"
        print_row(title, "s", result.seconds, peer_result["peer"], peer_result["seconds"])
        print_row(
            f"{title}, memory", "MiB", result.peak_mib, peer_result["peer"], peer_result["peak_rss_mib"]
        )
        print_row(f"{title}, cut", "%", cut, peer_result["peer"], peer_result["cut_percent"])


def measure_prediction(benchmark: Benchmark) -> None:
    name = "products" if "products" in benchmark.graphs else benchmark.graphs[0]
    job = ["--fanout", FANOUTS[name]]
    peer_result = benchmark.run_peer("infer_dgl.py", benchmark.prepare_graph(name), *job)
    benchmark.train(name, job)
    result = run_command(
        SHARDSAGE,
        "predict",
        benchmark.scratch_directory / "run",
        "--out",
        benchmark.scratch_directory / "logits.npy",
        "--overwrite",
        "--threads",
        2,
    )
    print_row(f"predict {name}", "s", result.seconds, peer_result["peer"], peer_result["seconds"])
    print_row(
        f"predict {name}, memory", "MiB", result.peak_mib, peer_result["peer"], peer_result["peak_rss_mib"]
    )


ROWS: dict[str, Callable[[Benchmark], None]] = {
    "train": measure_training,
    "settings": measure_other_settings,
    "gat": measure_attention,
    "typed": measure_typed_training,
    "temporal": measure_temporal_training,
    "links": measure_link_prediction,
    "accuracy": measure_time_to_accuracy,
    "predict": measure_prediction,
    "partition": measure_partitioning,
    "ranks": measure_two_ranks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default: all")
    parser.add_argument("--graphs", nargs="+", choices=FANOUTS, default=list(FANOUTS))
    parser.add_argument("--parts", nargs="+", type=int, default=[2, 4, 16])
    parser.add_argument("--scale", type=float, default=1, help="scales the node and edge counts")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(unknown)}")
    benchmark = Benchmark(args.scratch_directory.resolve(), tuple(args.graphs), tuple(args.parts), args.scale)
    print("| Job | shardsage | Peer | Peer's result | Speed-up |\n| --- | --- | --- | --- | --- |")
    for name in args.rows or ROWS:
        ROWS[name](benchmark)


if __name__ == "__main__":
    main()
