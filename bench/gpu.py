"""Measures the `products` job on a GPU node, and prints a Markdown table.

    python bench/gpu.py epochs|baseline|kernels|scaling BIN_DIRECTORY SCRATCH_DIRECTORY

epochs    shardsage's epoch at each precision
baseline  the same, compared with tuned PyTorch (gpu_baseline.py), after `epochs`
kernels   GPU time of each kernel in a step
scaling   CPU training at 1 to 16 threads and ranks

The graph is generated into SCRATCH_DIRECTORY on first use.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

NODE_COUNT, EDGE_COUNT, FEATURE_COUNT, CLASS_COUNT = 2_449_029, 61_859_140, 100, 47
FANOUTS = (15, 10, 5)
HIDDEN_SIZE, BATCH_SIZE, STEP_COUNT = 256, 1024, 192
# The first epoch is a warm-up.
EPOCH_COUNT = 6
PRECISIONS = ("fp32", "tf32", "bf16")
JOB_OPTIONS = {"fanout": ",".join(map(str, FANOUTS)), "hidden": HIDDEN_SIZE, "eval-every": 0}


def run_command(*arguments: object) -> str:
    result = subprocess.run(
        [str(argument) for argument in arguments], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise SystemExit(f"{result.stderr}\n{arguments[0]} exited with status {result.returncode}")
    return result.stdout


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


@dataclass
class Job:
    bin_directory: Path
    directory: Path
    scale: float
    device: str

    def run_shardsage(self, *arguments: object) -> None:
        run_command(self.bin_directory / "shardsage", *arguments)

    def prepare_graph(self) -> Path:
        graph = self.directory / "graph"
        if not graph.exists():
            size = ["--nodes", round(NODE_COUNT * self.scale), "--edges", round(EDGE_COUNT * self.scale)]
            self.run_shardsage(
                "generate", graph, *size, "--features", FEATURE_COUNT, "--classes", CLASS_COUNT
            )
            train_count = round(STEP_COUNT * self.scale) * BATCH_SIZE
            np.save(graph / "train.npy", np.load(graph / "train.npy")[:train_count])
        return graph

    def prepare_store(self, part_count: int) -> Path:
        store = self.directory / f"store-{part_count}"
        if not store.exists():
            self.run_shardsage("partition", self.prepare_graph(), store, "--parts", part_count)
        return store

    def train(self, store: Path, options: dict[str, object]) -> list[dict[str, Any]]:
        """Returns the lines of metrics.jsonl."""
        run = self.directory / "run"
        flags = [f"--{name}={value}" for name, value in (JOB_OPTIONS | options).items()]
        self.run_shardsage("train", store, "--out", run, "--overwrite", "--quiet", *flags)
        return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def measure_epochs(job: Job) -> None:
    print_header("Precision", "Epoch, s", "Range", "Host waiting for batches", "Last epoch's loss")
    medians = {}
    for precision in PRECISIONS if job.device == "cuda" else ["fp32"]:
        options = {"device": job.device, "precision": precision, "epochs": EPOCH_COUNT}
        epochs = job.train(job.prepare_store(1), options)[1:]
        seconds = [epoch["seconds"]["total"] for epoch in epochs]
        medians[precision] = statistics.median(seconds)
        print_row(
            precision,
            f"{medians[precision]:.3f}",
            f"{min(seconds):.3f} to {max(seconds):.3f}",
            f"{sum(epoch['seconds']['waiting'] for epoch in epochs) / sum(seconds):.0%}",
            f"{epochs[-1]['train']['loss']:.4f}",
        )
    (job.directory / "epochs.json").write_text(json.dumps(medians))


def measure_baseline(job: Job) -> None:
    script = Path(__file__).with_name("gpu_baseline.py")
    lines = run_command(sys.executable, script, job.prepare_graph(), *PRECISIONS).splitlines()
    medians = json.loads((job.directory / "epochs.json").read_text())
    print_header("Precision", "PyTorch, s", "PyTorch's last loss", "shardsage, s", "Speed-up")
    for result in map(json.loads, lines):
        baseline_seconds, shardsage_seconds = result["seconds"], medians[result["precision"]]
        print_row(
            result["precision"],
            f"{baseline_seconds:.3f}",
            f"{result['loss']:.3f}",
            f"{shardsage_seconds:.3f}",
            f"{baseline_seconds / shardsage_seconds:.2f}",
        )


def shorten_kernel_name(name: str) -> str:
    """shardsage's kernels instantiate one template, so each is named after its launching function."""
    name = re.sub(r"\(anonymous namespace\)::|\bvoid |at::native::|at_cuda_detail::|cub::", "", name)
    if "run_items" not in name:
        return name[:100]
    identifiers = re.findall(r"shardsage::(?:gpu|kernel_args)::(\w+)", name)
    return " ".join(
        [identifier for identifier in identifiers if identifier not in ("run_items", "TileKernel")][:2]
    )


def measure_kernels(job: Job) -> None:
    program, run = job.bin_directory / "bench/profile_kernels", job.directory / "run"
    for precision in ("fp32", "bf16"):
        options = json.dumps(JOB_OPTIONS | {"precision": precision, "max-steps": STEP_COUNT})
        calls: Counter[str] = Counter()
        nanoseconds: Counter[str] = Counter()
        for line in run_command(program, job.prepare_store(1), run, options).splitlines():
            name, call_count, microseconds = line.split("\t")
            # Fewer calls than steps: the transfer of the tables, or a checkpoint.
            if "Pageable" in name and int(call_count) < STEP_COUNT:
                continue
            calls[shorten_kernel_name(name)] += int(call_count)
            nanoseconds[shorten_kernel_name(name)] += round(1e3 * float(microseconds))
        if not calls:
            raise SystemExit("the profiler recorded no kernel: this LibTorch may lack CUPTI")
        print_header(f"Kernel, {precision}", "Calls per step", "µs per step")
        print_row("All", f"{calls.total() / STEP_COUNT:.1f}", f"{nanoseconds.total() / 1e3 / STEP_COUNT:.0f}")
        for name, total in nanoseconds.most_common(30):
            print_row(f"`{name}`", f"{calls[name] / STEP_COUNT:.1f}", f"{total / 1e3 / STEP_COUNT:.1f}")
        print()


def measure_scaling(job: Job) -> None:
    core_counts = [count for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
    store = job.prepare_store(core_counts[-1])

    def measure_throughput(rank_count: int, thread_count: int) -> float:
        step_count = min(round(STEP_COUNT * job.scale), 8 * rank_count * thread_count)
        options: dict[str, object] = {"ranks": rank_count, "threads": thread_count, "max-steps": step_count}
        return float(job.train(store, options)[-1]["seeds_per_s"])

    print_header("Cores", "One rank, seeds/s", "Speed-up", "One thread per rank, seeds/s", "Speed-up")
    single = measure_throughput(1, 1)
    print_row(1, f"{single:.0f}", "", "", "")
    for count in core_counts[1:]:
        threads, ranks = measure_throughput(1, count), measure_throughput(count, 1)
        print_row(count, f"{threads:.0f}", f"{threads / single:.1f}", f"{ranks:.0f}", f"{ranks / single:.1f}")


def main() -> None:
    measurements = {
        "epochs": measure_epochs,
        "baseline": measure_baseline,
        "kernels": measure_kernels,
        "scaling": measure_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("bin_directory", type=Path)
    parser.add_argument("scratch_directory", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"], help="device of `epochs`")
    parser.add_argument("--scale", type=float, default=1, help="scales the graph and the epoch")
    args = parser.parse_args()
    directory = args.scratch_directory / f"scale-{args.scale:g}"
    directory.mkdir(parents=True, exist_ok=True)
    measurements[args.measurement](Job(args.bin_directory, directory, args.scale, args.device))


if __name__ == "__main__":
    main()
