"""After any failure, the job exits with one error message and leaves no orphan process."""

import json
import os
import signal
from pathlib import Path

import pytest
from conftest import BIN, MPIRUN, run
from support.jobs import Job, find_error_lines, parse_json_lines, wait_until
from support.training import make_store, make_train_command, run_train

PROBE = BIN / "tests/rank_probe"
EXIT_FAILED, EXIT_STOPPED = 3, 75


@pytest.fixture
def running_job():
    with Job(PROBE, "work", "--ranks", 3, "--timeout", 2) as job:
        job.wait_for_output("working")
        yield job


def test_invalid_input_is_reported_once_and_not_retried():
    with Job(PROBE, "refuse", "--ranks", 3, "--restarts", 2) as job:
        assert job.wait_for_exit() == 1
        assert job.stderr == "shardsage: the input is bad\n"


def test_exception_message_identifies_rank():
    with Job(*MPIRUN, "-np", 3, PROBE, "throw") as job:
        assert job.wait_for_exit() == EXIT_FAILED
        assert find_error_lines(job.stderr) == [
            f"shardsage: the last rank gave up (rank 2 on {os.uname().nodename})"
        ]


def test_restart_reuses_arguments_and_launch_id_and_new_command_gets_new_id():
    def run_two_attempts(env):
        result = run("throw-with-launch-id", "--overwrite", "--restarts", 1, program=PROBE, env=env, ok=False)
        launch_id = result.stdout.split()[1]
        assert result.stdout.split() == ["overwriting", launch_id] * 2
        return launch_id

    first_id = run_two_attempts(os.environ)
    assert run_two_attempts(os.environ | {"SHARDSAGE_LAUNCH_ID": first_id}) != first_id


@pytest.mark.parametrize(("job_id", "expected_id"), [("7", "slurm:test:7:1"), ("71", None)])
def test_launch_id_is_inherited_only_within_same_slurm_job(job_id, expected_id):
    env = {"SHARDSAGE_LAUNCH_ID": "slurm:test:7:1", "SLURM_CLUSTER_NAME": "test", "SLURM_JOB_ID": job_id}
    [rank] = parse_json_lines(run("environment", program=PROBE, env=os.environ | env).stdout)
    assert rank["variables"].get("SHARDSAGE_LAUNCH_ID") == expected_id


def test_restart_overwrites_old_run_if_first_attempt_is_killed_during_startup(tmp_path):
    store, run_directory = make_store(tmp_path / "store"), tmp_path / "run"
    run_train(store, run_directory, "--lr", 0.0001, step_count=2)
    with Job(
        *make_train_command(store, run_directory, "--overwrite", "--restarts", 1, "--ranks", 2, step_count=2)
    ) as job:
        os.kill(job.wait_for(lambda: job.get_rank_pids().get(1)), signal.SIGKILL)
        assert job.wait_for_exit() == 0, job.stderr
        assert "Restart 1 of 1" in job.stderr
    assert json.loads((run_directory / "config.json").read_text())["lr"] != 0.0001


def test_launcher_stdout_write_error_fails_job():
    with (
        open("/dev/full", "w") as full_device,
        Job(PROBE, "describe", "--ranks", 2, stdout=full_device) as job,
    ):
        assert job.wait_for_failure() == "shardsage: cannot write to standard output: No space left on device"


def test_no_heartbeat_is_in_flight_when_mpi_is_finalized():
    lines = run("delay-heartbeats", "--ranks", 3, "--timeout", 4, program=PROBE).stdout.splitlines()
    sent_counts, received_counts = zip(*(map(int, line.split()) for line in lines), strict=True)
    assert len(lines) == 3
    assert sum(sent_counts) == sum(received_counts) > 0


def test_killed_rank_is_reported(running_job):
    os.kill(running_job.get_rank_pids()[1], signal.SIGKILL)
    assert (
        f"rank 1 on {os.uname().nodename.split('.')[0]} was ended by signal 9"
        in running_job.wait_for_failure()
    )


@pytest.mark.parametrize("rank", [0, 2])
def test_unresponsive_rank_is_reported(running_job, rank):
    os.kill(running_job.get_rank_pids()[rank], signal.SIGSTOP)
    assert running_job.wait_for_failure().startswith(
        f"shardsage: rank {rank} on {os.uname().nodename} has not answered"
    )


def test_gpu_collective_waits_for_busy_rank_beyond_timeout():
    result = run("link", "--ranks", 2, "--timeout", 1, program=PROBE)
    assert result.stdout.split() == ["enqueued", "enqueued", "2", "2"]


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        ("stalled-link", "has not completed 1 seconds (--timeout)"),
        ("blocked-driver", "has not completed"),
        ("failing-link", "link failed"),
    ],
)
def test_watchdog_aborts_job_if_gpu_collective_cannot_complete(action, expected_message):
    with Job(PROBE, action, "--ranks", 2, "--timeout", 1) as job:
        assert job.wait_for_exit() == EXIT_FAILED
        [message] = find_error_lines(job.stderr)
        assert expected_message in message


def test_ranks_exit_when_launcher_is_killed(running_job):
    running_job.process.kill()
    assert running_job.wait_for_exit() == -signal.SIGKILL


def test_ranks_exit_when_mpirun_is_killed(running_job):
    [mpirun_pid] = set(running_job.list_processes()) - {
        running_job.process.pid,
        *running_job.get_rank_pids().values(),
    }
    os.kill(mpirun_pid, signal.SIGKILL)
    assert "mpirun" in running_job.wait_for_failure()


def test_sigtstp_suspends_ranks(running_job):
    def are_all_suspended():
        pids = (running_job.process.pid, *running_job.get_rank_pids().values())
        return all("State:\tT" in Path(f"/proc/{pid}/status").read_text() for pid in pids)

    running_job.process.send_signal(signal.SIGTSTP)
    wait_until(are_all_suspended, "the ranks to be suspended")
    running_job.process.send_signal(signal.SIGCONT)
    running_job.process.terminate()
    assert running_job.wait_for_exit() == EXIT_STOPPED


@pytest.mark.parametrize("stop_method", ["ctrl-c", "terminate all", "sigusr1"])
def test_stop_signal_allows_graceful_shutdown_without_restart(stop_method):
    with Job(PROBE, "work", "--ranks", 2, "--restarts", 1) as job:
        job.wait_for_output("working")
        if stop_method == "ctrl-c":
            os.killpg(job.process.pid, signal.SIGINT)
        elif stop_method == "sigusr1":
            job.process.send_signal(signal.SIGUSR1)
        else:
            for pid in job.list_processes():
                os.kill(pid, signal.SIGTERM)
        assert job.wait_for_exit() == EXIT_STOPPED
        assert job.stdout.split() == ["working", "working", "saved", "saved"]
        assert job.stderr == "shardsage: stopped on request\n"
