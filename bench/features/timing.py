"""Timing functions and Markdown table output."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

BIN_DIRECTORY = Path(__file__).resolve().parents[2] / "build/bin"
# bench/peers/run tunes the allocator through these variables. shardsage is measured without them.
UNTUNED_ENVIRONMENT = {
    key: value for key, value in os.environ.items() if not key.startswith(("MALLOC_", "GLIBC_"))
}


def measure_seconds(function: Callable[[], object], budget_seconds: float = 0.5) -> float:
    """Returns the median duration of the calls that start within `budget_seconds`."""
    durations: list[float] = []
    while sum(durations) < budget_seconds:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median_low(durations)


def run_program(*arguments: object, program: str = "shardsage") -> str:
    command = [str(argument) for argument in (BIN_DIRECTORY / program, *arguments)]
    result = subprocess.run(command, env=UNTUNED_ENVIRONMENT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


@cache
def measure_dgl_startup() -> float:
    return measure_seconds(lambda: subprocess.run([sys.executable, "-c", "import dgl"], check=True), 5)


def print_header(title: str, columns: list[str]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (1 + len(columns))}", flush=True)


def print_row(title: str, cells: list[str]) -> None:
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def format_milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f}"


def format_cell(shardsage_seconds: float, peer_seconds: float | None = None) -> str:
    """Formats shardsage's time in milliseconds, and its speed-up if a peer was measured."""
    return format_milliseconds(shardsage_seconds) + (
        f" ({peer_seconds / shardsage_seconds:.1f}×)" if peer_seconds else ""
    )
