"""Times training, evaluation, prediction, checkpoints and start-up through the command line."""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from dgl_jobs import BATCH_SIZE, DglTrainer, Job
from graphs import GRAPH_SPECS, prepare_graph
from timing import format_cell, measure_dgl_startup, measure_seconds, print_header, print_row, run_program

ALL_GRAPHS, TYPICAL_GRAPHS = list(GRAPH_SPECS), ["small", "large"]
STEP_CASES = {
    "`mean`": (Job(), ALL_GRAPHS),
    "`gcn`": (Job("gcn"), TYPICAL_GRAPHS),
    "`pool`": (Job("pool"), ALL_GRAPHS),
    "`lstm`": (Job("lstm"), [name for name in ALL_GRAPHS if name != "wide"]),
    "GraphConv": (Job("graphconv"), ALL_GRAPHS),
    "LABOR": (Job(sampler="labor"), ALL_GRAPHS),
    "weighted sampling": (Job(sampler="weighted"), ALL_GRAPHS),
    "all neighbours": (Job(sampler="all"), ALL_GRAPHS),
    "multi-label": (Job(task="multilabel"), TYPICAL_GRAPHS),
    "regression": (Job(task="regression"), TYPICAL_GRAPHS),
    "link prediction": (Job(task="link"), ALL_GRAPHS),
    "node embeddings": (Job(learnable_embeddings=True), TYPICAL_GRAPHS),
}


@cache
def prepare_store(directory: Path) -> Path:
    store = directory.with_name(f"{directory.name}-store")
    run_program("partition", directory, store, "--parts", 1, "--overwrite")
    return store


def run_training(
    directory: Path, job: Job, step_count: int, *extra_arguments: object
) -> tuple[list[Any], Any]:
    """Returns the records of metrics.jsonl and the contents of summary.json."""
    run_directory = directory.with_name("run")
    evaluation_arguments = [] if "--eval-every" in extra_arguments else ["--eval-every", 0]
    run_program(
        "train",
        prepare_store(directory),
        "--out",
        run_directory,
        "--overwrite",
        "--max-steps",
        step_count,
        *job.to_arguments(),
        *evaluation_arguments,
        *extra_arguments,
    )
    epochs = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
    return epochs, json.loads((run_directory / "summary.json").read_text())


def measure_step(directory: Path, job: Job) -> str:
    peer = DglTrainer(directory, job)
    peer.run_step()
    peer_seconds = measure_seconds(peer.run_step, 1)
    # shardsage's time includes the first, cold step, which also shuffles the epoch.
    epochs, summary = run_training(directory, job, max(4, round(4 / peer_seconds)))
    return format_cell(sum(epoch["seconds"]["total"] for epoch in epochs) / summary["steps"], peer_seconds)


def measure_evaluation(directory: Path, job: Job) -> str:
    """Compares shardsage's median evaluation of the validation nodes with DGL's full-graph pass."""
    step_count = 300 if directory.name.startswith("small") else 1
    epochs, _ = run_training(directory, job, step_count, "--eval-every", 1)
    shardsage_seconds = statistics.median(epoch["seconds"]["evaluation"] for epoch in epochs)
    return format_cell(shardsage_seconds, measure_seconds(DglTrainer(directory, job).compute_logits))


def time_predict(directory: Path, name: str, *extra_arguments: object) -> float:
    return measure_seconds(
        lambda: run_program(
            "predict",
            directory.with_name("run"),
            "--out",
            directory.with_name(name),
            "--overwrite",
            *extra_arguments,
        )
    )


def measure_prediction(directory: Path, job: Job) -> str:
    """shardsage's time includes loading the store, whereas DGL's graph is already in memory."""
    run_training(directory, job, 1)
    peer = DglTrainer(directory, job)
    peer_seconds = measure_seconds(lambda: np.save(directory.with_name("peer.npy"), peer.compute_logits()))
    return format_cell(time_predict(directory, "p.npy"), measure_dgl_startup() + peer_seconds)


def measure_csv_prediction(directory: Path, job: Job) -> str:
    run_training(directory, job, 1)
    return format_cell(time_predict(directory, "p.csv"))


def measure_checkpoint(directory: Path, job: Job) -> str:
    peer = DglTrainer(directory, job)
    peer.run_step()
    peer_seconds = measure_seconds(lambda: peer.save_checkpoint(directory.with_name("peer.pt")))
    step_count = max(5, round(1 / peer_seconds))
    non_step_seconds = [
        summary["seconds"] - sum(epoch["seconds"]["total"] for epoch in epochs)
        for epochs, summary in (
            run_training(directory, job, step_count, "--checkpoint-every", n) for n in (1, step_count + 1)
        )
    ]
    return format_cell((non_step_seconds[0] - non_step_seconds[1]) / step_count, peer_seconds)


def measure_first_step(directory: Path, job: Job) -> str:
    arguments = [
        "train",
        directory,
        "--out",
        directory.with_name("run"),
        "--overwrite",
        "--max-steps",
        1,
        "--eval-every",
        0,
    ]
    peer_seconds = measure_dgl_startup() + measure_seconds(lambda: DglTrainer(directory, job).run_step())
    return format_cell(measure_seconds(lambda: run_program(*arguments, *job.to_arguments())), peer_seconds)


def measure_partition(directory: Path, _job: Job) -> str:
    arguments = [str(directory), str(directory.with_name("parts")), "--parts", "6"]
    shardsage_seconds = measure_seconds(lambda: run_program("partition", *arguments, "--overwrite"))
    shutil.rmtree(arguments[1])
    script = [sys.executable, "-m", "partition_dgl", *arguments]  # in bench/peers
    peer_seconds = measure_seconds(lambda: subprocess.run(script, check=True, stdout=subprocess.DEVNULL))
    shutil.rmtree(arguments[1])
    return format_cell(shardsage_seconds, peer_seconds)


def print_measurements(
    scratch_directory: Path, title: str, measure: Callable[[Path, Job], str], job: Job, graphs: list[str]
) -> None:
    label_kind = "classes" if job.task == "link" else job.task
    print_row(
        title,
        [
            measure(prepare_graph(scratch_directory, name, 1, label_kind), job) if name in graphs else ""
            for name in ALL_GRAPHS
        ],
    )


def measure_steps(scratch_directory: Path) -> None:
    print_header(f"Step, batch size {BATCH_SIZE}", ALL_GRAPHS)
    for title, (job, graphs) in STEP_CASES.items():
        print_measurements(scratch_directory, title, measure_step, job, graphs)


def measure_commands(scratch_directory: Path) -> None:
    print_header("Operation", ALL_GRAPHS)
    print_measurements(
        scratch_directory, "From files to the end of step 1", measure_first_step, Job(), ALL_GRAPHS
    )
    print_measurements(scratch_directory, "`partition --parts 6`", measure_partition, Job(), ALL_GRAPHS)
    for layer in ("mean", "pool", "graphconv"):
        print_measurements(
            scratch_directory, f"Evaluation, `{layer}`", measure_evaluation, Job(layer), ALL_GRAPHS
        )
    print_measurements(scratch_directory, "Evaluation, `lstm`", measure_evaluation, Job("lstm"), ["small"])
    print_measurements(scratch_directory, "`predict` to `.npy`", measure_prediction, Job(), ALL_GRAPHS)
    print_measurements(scratch_directory, "`predict` to CSV", measure_csv_prediction, Job(), ALL_GRAPHS)
    print_measurements(scratch_directory, "Checkpoint", measure_checkpoint, Job(), ["small", "wide"])
    print_measurements(
        scratch_directory,
        "Checkpoint with node embeddings",
        measure_checkpoint,
        Job(learnable_embeddings=True),
        TYPICAL_GRAPHS,
    )


def measure_scaling(scratch_directory: Path) -> None:
    def time_commands(directory: Path) -> dict[str, float]:
        store = directory.with_name("parts")
        arguments = ["train", store, "--out", directory.with_name("run"), "--overwrite", "--max-steps", 2]
        return {
            "`info`": measure_seconds(lambda: run_program("info", directory)),
            "`partition --parts 6`": measure_seconds(
                lambda: run_program("partition", directory, store, "--parts", 6, "--overwrite")
            ),
            "`train` with node embeddings": measure_seconds(
                lambda: run_program(*arguments, *Job(learnable_embeddings=True).to_arguments())
            ),
            "`train --task link`": measure_seconds(
                lambda: run_program(*arguments, *Job(task="link").to_arguments())
            ),
            "`train --ranks 2`": measure_seconds(
                lambda: run_program(*arguments, *Job().to_arguments(), "--ranks", 2)
            ),
            "`predict --ranks 2`": time_predict(directory, "p.csv", "--ranks", 2),
        }

    pairs = [
        [time_commands(prepare_graph(scratch_directory, name, scale)) for scale in (0.25, 1)]
        for name in ALL_GRAPHS[1:]
    ]
    print_header("Command", ALL_GRAPHS[1:])
    for title in pairs[0][0]:
        print_row(
            title,
            [f"{format_cell(full[title])} (×{full[title] / quarter[title]:.1f})" for quarter, full in pairs],
        )
