"""Training whose terminal or pipe closes, on one rank and under the launcher."""

import contextlib
import os
import signal
import subprocess

import pytest
from conftest import BIN
from support.jobs import Job, open_terminal
from support.training import get_checkpoint_path, has_logged_epoch, make_store

EXIT_STOPPED = 75
pytestmark = pytest.mark.parametrize("rank_count", [1, 2])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("closed") / "store")


def make_command(store, run_directory, rank_count, epoch_count):
    """Without --quiet, so that every epoch writes to stderr."""
    options = ["--ranks", rank_count, "--epochs", epoch_count, "--hidden", 16, "--fanout", "5,5"]
    return [BIN / "shardsage", "train", store, "--out", run_directory, *options]


def count_epochs(run_directory):
    return len((run_directory / "metrics.jsonl").read_text().splitlines())


@contextlib.contextmanager
def open_pipe_without_reader():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "w") as pipe:
        yield pipe


def test_closed_terminal_writes_checkpoint(store, tmp_path, rank_count):
    with (
        open_terminal() as (terminal, options),
        Job(*make_command(store, tmp_path / "run", rank_count, 100_000), **options) as job,
    ):
        job.wait_for(lambda: has_logged_epoch(tmp_path / "run"))
        terminal.close()
        assert job.wait_for_exit() == EXIT_STOPPED
    assert get_checkpoint_path(tmp_path / "run").exists()


def test_closed_stderr_pipe_writes_checkpoint(store, tmp_path, rank_count):
    with Job(*make_command(store, tmp_path / "run", rank_count, 100_000), stderr=subprocess.PIPE) as job:
        job.wait_for(lambda: has_logged_epoch(tmp_path / "run"))
        job.process.stderr.close()
        assert job.wait_for_exit() == EXIT_STOPPED
    assert get_checkpoint_path(tmp_path / "run").exists()


def test_training_under_nohup_ignores_sighup_and_closed_pipe(store, tmp_path, rank_count):
    run_directory = tmp_path / "run"
    with Job(
        "nohup", *make_command(store, run_directory, rank_count, 100_000), stderr=subprocess.PIPE
    ) as job:
        job.wait_for(lambda: has_logged_epoch(run_directory))
        os.killpg(job.process.pid, signal.SIGHUP)
        job.process.stderr.close()
        epoch_count = count_epochs(run_directory)
        job.wait_for(lambda: count_epochs(run_directory) > epoch_count + 20)
        job.process.terminate()
        assert job.wait_for_exit() == EXIT_STOPPED
    assert get_checkpoint_path(run_directory).exists()


def test_closed_stdout_pipe_completes_run_with_nonzero_exit_status(store, tmp_path, rank_count):
    with (
        open_pipe_without_reader() as pipe,
        Job(*make_command(store, tmp_path / "run", rank_count, 2), stdout=pipe) as job,
    ):
        assert job.wait_for_exit() != 0
    assert (tmp_path / "run/summary.json").exists()


def test_progress_is_not_written_to_file_that_reuses_stderr_descriptor(store, tmp_path, rank_count):
    command = make_command(store, tmp_path / "run", rank_count, 2)
    with Job("sh", "-c", 'exec "$@" 2>&-', "sh", *command) as job:
        assert job.wait_for_exit() == 0
        assert "test accuracy" in job.stdout
    assert count_epochs(tmp_path / "run") == 2
