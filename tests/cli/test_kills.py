"""Kills a job at a seeded random time, and resumes it.

SHARDSAGE_KILLS=100 runs seeds 0 to 99; SHARDSAGE_KILLS=40:60 runs seeds 40 to 59.
"""

import itertools
import os
import random
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.jobs import Job, find_error_lines, send_signal
from support.training import (
    assert_logits_close,
    make_graph,
    make_train_command,
    predict_logits,
    read_run_result,
    run_train,
)

SEEDS = range(*map(int, os.environ.get("SHARDSAGE_KILLS", "4").split(":")))
KILL_PHASES = ["any time", "training", "writing a checkpoint", "writing the store"]
TWO_RANK_OPTIONS = ["--ranks", 2, "--checkpoint-every", 2]


def wait_for_start(job):
    job.wait_for(lambda: len(job.get_rank_pids()) == 2)
    return job.get_rank_pids()


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    graph = make_graph(tmp_path_factory.mktemp("kills") / "graph")
    run_directory = graph.parent / "run"
    with Job(*make_train_command(graph, run_directory, *TWO_RANK_OPTIONS)) as job:
        wait_for_start(job)
        launch_time = time.monotonic()
        job.wait_for((run_directory / "config.json").exists)
        training_start_time = time.monotonic()
        job.wait_for((run_directory / "summary.json").exists)
        durations = {
            "any time": time.monotonic() - launch_time,
            "training": time.monotonic() - training_start_time,
        }
        assert job.wait_for_exit() == 0, job.stderr
    return SimpleNamespace(
        graph=graph,
        durations=durations,
        run_result=read_run_result(run_directory),
        expected_logits=predict_logits(run_directory, graph),
    )


def suspend_during_write(job, writer_pid, run_directory, name):
    """Suspends `writer_pid` while it is writing `name`. Returns False if the job exits first."""
    while job.process.poll() is None:
        if any(run_directory.glob(f"{name}.*.partial")) and send_signal(writer_pid, signal.SIGSTOP):
            job.wait_for(lambda: "State:\tT" in Path(f"/proc/{writer_pid}/status").read_text())
            if any(run_directory.glob(f"{name}.*.partial")):
                return True
            send_signal(writer_pid, signal.SIGCONT)
    return False


def kill_job(job, run_directory, phase, rng, durations):
    """Sends SIGKILL at a random time in `phase`. Returns whether the run was still incomplete."""
    rank_pids = wait_for_start(job)
    target_pids = rng.choice([[rank_pids[0]], [rank_pids[1]], [job.process.pid], list(job.list_processes())])
    if phase in ("training", "writing a checkpoint"):
        job.wait_for((run_directory / "config.json").exists)
    if phase != "writing the store":
        time.sleep(rng.uniform(0, durations.get(phase, durations["training"])))
    if phase.startswith("writing"):
        name = "store" if phase == "writing the store" else "checkpoint.safetensors"
        if not suspend_during_write(job, rank_pids[0], run_directory, name):
            return False
        target_pids = [rank_pids[0], *target_pids]
    for pid in target_pids:
        send_signal(pid, signal.SIGKILL)
    return not (run_directory / "summary.json").exists()


@pytest.mark.parametrize("seed", SEEDS)
def test_killed_job_exits_and_resumes_to_same_result(baseline, tmp_path, seed):
    rng = random.Random(seed)
    graph, run_directory, run_copy = baseline.graph, tmp_path / "run", tmp_path / "copy"
    for attempt in itertools.count():
        assert attempt < 20, "the job completed before SIGKILL in all 20 attempts"
        shutil.rmtree(run_directory, ignore_errors=True)
        with Job(*make_train_command(graph, run_directory, *TWO_RANK_OPTIONS)) as job:
            was_interrupted = kill_job(
                job, run_directory, KILL_PHASES[seed % len(KILL_PHASES)], rng, baseline.durations
            )
            exit_status = job.wait_for_exit(timeout=10)
            if was_interrupted:
                assert exit_status != 0
                assert exit_status == -signal.SIGKILL or len(find_error_lines(job.stderr)) == 1, job.stderr
                break

    if run_directory.exists():
        shutil.copytree(run_directory, run_copy)
    run_train(graph, run_directory, *TWO_RANK_OPTIONS, "--resume")
    assert read_run_result(run_directory) == baseline.run_result
    assert not list(run_directory.rglob("*.partial"))
    run_train(graph, run_copy, "--ranks", rng.choice([1, 3]), "--resume")
    assert_logits_close(predict_logits(run_copy, graph), baseline.expected_logits)
