"""Scores of the default options on a real graph."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from conftest import run
from support.tables import read_json

SEED_COUNT = 3


def compute_mean_test_score(data_path: Path, output_directory: Path, metric: str) -> float:
    def compute_test_score(seed: int) -> float:
        run_directory = output_directory / f"run{seed}"
        run("train", data_path, "--out", run_directory, "--seed", seed, "--threads", 1)
        return read_json(run_directory / "summary.json")["test"][metric]

    with ThreadPoolExecutor(SEED_COUNT) as pool:
        return mean(pool.map(compute_test_score, range(SEED_COUNT)))
