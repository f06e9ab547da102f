"""A small training job, and helpers that read and compare its results."""

import json
import re
from pathlib import Path

import numpy as np
from conftest import BIN, run

TRAIN_OPTIONS = ["--hidden", 64, "--fanout", "10,10", "--batch-size", 512, "--quiet"]
STEP_COUNT = 20


def make_graph(directory):
    run("generate", directory, "--nodes", 6000, "--edges", 60_000, "--features", 64, "--classes", 5)
    return directory


def make_store(directory):
    run("partition", make_graph(directory.with_name("graph")), directory, "--parts", 4)
    return directory


def make_train_command(data_path, run_directory, *options, step_count=STEP_COUNT):
    return [
        BIN / "shardsage",
        "train",
        data_path,
        "--out",
        run_directory,
        *TRAIN_OPTIONS,
        "--max-steps",
        step_count,
        *options,
    ]


def run_train(*args, **options):
    return run(*make_train_command(*args, **options)[1:])


def get_checkpoint_path(run_directory):
    return Path(run_directory) / "checkpoint.safetensors"


def has_logged_epoch(run_directory):
    log_path = Path(run_directory) / "metrics.jsonl"
    return log_path.exists() and log_path.stat().st_size > 0


def parse_stop_step(message):
    return int(re.search(r"stopped by a signal after step (\d+)", message)[1])


def read_run_result(run_directory):
    """Returns the weights and metrics, which must be bitwise reproducible for a given rank count."""
    model = (run_directory / "model.safetensors").read_bytes()
    weights = model[8 + int.from_bytes(model[:8], "little") :]
    epochs = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
    summary = json.loads((run_directory / "summary.json").read_text())
    return (
        weights,
        [(epoch["step"], epoch["train"]["loss"], epoch.get("valid")) for epoch in epochs],
        summary["test"],
    )


def predict_logits(run_directory, data_path):
    run("predict", run_directory, "--data", data_path, "--out", run_directory.parent / "logits.npy")
    values = np.load(run_directory.parent / "logits.npy")
    (run_directory.parent / "logits.npy").unlink()
    return values


def assert_logits_close(actual, expected):
    assert np.linalg.norm(actual - expected) / np.linalg.norm(expected) < 1e-3
