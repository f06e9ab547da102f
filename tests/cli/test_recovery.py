"""Recovery from stop signals, rank failures, corrupt files and a full disk."""

import os
import re
import shlex
import shutil
import signal

import pytest
from support.hosts import get_skip_reason
from support.jobs import Job, find_error_lines
from support.training import (
    get_checkpoint_path,
    has_logged_epoch,
    make_store,
    make_train_command,
    parse_stop_step,
    read_run_result,
    run_train,
)

# Prefetching adds a thread that is blocked on the other ranks when the fault occurs.
TWO_RANK_OPTIONS = ["--ranks", 2, "--prefetch", 2]
STEP_COUNT = 200


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("recovery") / "store")


@pytest.fixture
def short_run(store, tmp_path):
    run_train(store, tmp_path / "run", step_count=2)
    return tmp_path / "run"


def corrupt_file(file):
    content = bytearray(file.read_bytes())
    content[-100] ^= 1
    file.write_bytes(content)


def wait_for_new_checkpoint(job, run_directory):
    previous_mtime = get_checkpoint_path(run_directory).stat().st_mtime_ns
    job.wait_for(lambda: get_checkpoint_path(run_directory).stat().st_mtime_ns != previous_mtime)


def test_run_is_bitwise_identical_after_sigint_sigkill_and_sigstop(store, tmp_path):
    run_directory = tmp_path / "run"
    with Job(*make_train_command(store, run_directory, *TWO_RANK_OPTIONS, step_count=STEP_COUNT)) as job:
        job.wait_for(lambda: has_logged_epoch(run_directory))
        os.killpg(job.process.pid, signal.SIGINT)
        assert 0 < parse_stop_step(job.wait_for_failure()) < STEP_COUNT

    options = ["--resume", "--restarts", 2, "--checkpoint-every", 5, "--timeout", 2]
    with Job(
        *make_train_command(store, run_directory, *TWO_RANK_OPTIONS, *options, step_count=STEP_COUNT)
    ) as job:
        for restart_number, signal_number in enumerate([signal.SIGKILL, signal.SIGSTOP], 1):
            wait_for_new_checkpoint(job, run_directory)
            os.kill(job.get_rank_pids()[1], signal_number)
            job.wait_for_output(f"Restart {restart_number} of 2")
        assert job.wait_for_exit() == 0, job.stderr
        kill_message, timeout_message = find_error_lines(job.stderr)
    assert re.search("rank 1 on .* was ended by signal 9", kill_message)
    assert re.search("rank 1 on .* has not answered", timeout_message)

    run_train(store, tmp_path / "whole", "--ranks", 2, step_count=STEP_COUNT)
    assert read_run_result(run_directory) == read_run_result(tmp_path / "whole")


def test_corrupt_partition_is_reported_and_not_retried(store, tmp_path):
    store_copy = shutil.copytree(store, tmp_path / "store")
    features_path = max(store_copy.iterdir(), key=lambda file: file.stat().st_size)
    corrupt_file(features_path)
    with Job(*make_train_command(store_copy, tmp_path / "run", *TWO_RANK_OPTIONS, "--restarts", 1)) as job:
        assert f"{features_path} is corrupt" in job.wait_for_failure()


def test_corrupt_checkpoint_is_reported_and_not_modified(store, short_run):
    corrupt_file(get_checkpoint_path(short_run))
    corrupt_bytes = get_checkpoint_path(short_run).read_bytes()
    with Job(*make_train_command(store, short_run, *TWO_RANK_OPTIONS, "--resume")) as job:
        assert f"{get_checkpoint_path(short_run)} is corrupt" in job.wait_for_failure()
    assert get_checkpoint_path(short_run).read_bytes() == corrupt_bytes


@pytest.mark.skipif(get_skip_reason() is not None, reason="mounting a tmpfs requires root")
def test_full_disk_fails_job_and_preserves_last_checkpoint(store, short_run, tmp_path):
    disk_path, run_copy = tmp_path / "disk", tmp_path / "after"
    disk_path.mkdir()
    resume_command = make_train_command(
        store, disk_path / "run", *TWO_RANK_OPTIONS, "--resume", "--checkpoint-every", 1
    )
    size = sum(file.stat().st_size for file in short_run.iterdir()) + 40_000
    script = f"""mount -t tmpfs -o size={size} tmpfs {disk_path} && cp -r {short_run} {disk_path} || exit 0
                 {shlex.join(map(str, resume_command))}
                 status=$?
                 cp -r {disk_path}/run {run_copy}
                 exit $status"""
    with Job("unshare", "--mount", "sh", "-c", script) as job:
        message = job.wait_for_failure()
    assert "checkpoint.safetensors" in message
    assert "No space left on device (rank 0 on " in message
    assert get_checkpoint_path(run_copy).read_bytes() == get_checkpoint_path(short_run).read_bytes()
    assert not list(run_copy.glob("*.partial"))
