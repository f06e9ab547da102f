"""Shared fixtures, and a helper that runs the built executables as subprocesses."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BIN = Path(os.environ.get("SHARDSAGE_BUILD", ROOT / "build")) / "bin"
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "sm,self",
]


def run(*args, program="shardsage", mpirun=0, ok=True, **options):
    """Returns the CompletedProcess. Asserts success if `ok` is True, failure if False, neither if None."""
    launcher = [*MPIRUN, "-np", mpirun] if mpirun else []
    command = [str(argument) for argument in (*launcher, BIN / program, *args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert ok in (None, result.returncode == 0), (
        f"{command} exited with status {result.returncode}\n{result.stdout}\n{result.stderr}"
    )
    return result


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real datasets, from SHARDSAGE_TEST_DATA."""
    if "SHARDSAGE_TEST_DATA" not in os.environ:
        pytest.skip("SHARDSAGE_TEST_DATA is not set to a directory of real datasets")
    return Path(os.environ["SHARDSAGE_TEST_DATA"])
