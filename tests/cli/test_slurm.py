"""Jobs on a Slurm cluster of two nodes, each with two fake GPUs."""

import json
import os
import re
import shlex
import signal

import pytest
from conftest import BIN, ROOT, run
from support.jobs import find_error_lines, open_terminal, parse_json_lines, read_terminal, wait_until
from support.slurm import get_skip_reason, start_slurm
from support.training import (
    get_checkpoint_path,
    has_logged_epoch,
    make_store,
    make_train_command,
    parse_stop_step,
    read_run_result,
    run_train,
)

pytestmark = [
    pytest.mark.skipif(get_skip_reason() is not None, reason=get_skip_reason() or ""),
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
]

PROBE = BIN / "tests/rank_probe"
SBATCH_SCRIPT = ROOT / "launch/train.sbatch"
STEP_COUNT = 200


@pytest.fixture(scope="module")
def slurm():
    with start_slurm() as slurm:
        yield slurm


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("slurm") / "store")


@pytest.fixture(scope="module")
def expected_result(store):
    run_train(store, store.with_name("uninterrupted"), "--ranks", 2, step_count=STEP_COUNT)
    return read_run_result(store.with_name("uninterrupted"))


@pytest.fixture(scope="module")
def probe_wrapper(tmp_path_factory):
    """A wrapper around rank_probe that drops the `train` argument that train.sbatch inserts."""
    program = tmp_path_factory.mktemp("probe") / "shardsage"
    program.write_text(f'#!/bin/sh\nshift\nexec {PROBE} "$@"\n')
    program.chmod(0o755)
    return program


def submit_training(slurm, store, run_directory, *options):
    program, _, *arguments = make_train_command(store, run_directory, *options, step_count=STEP_COUNT)
    return slurm.submit_job(
        "--nodes=2",
        "--exclusive",
        "--comment=my project",
        SBATCH_SCRIPT,
        *arguments,
        env={"SHARDSAGE": str(program)},
    )


def list_gpus(ranks):
    """Returns each rank's host and GPU under --device cuda, which assigns visible GPUs round-robin."""
    gpus = []
    for rank in ranks:
        visible_gpus = rank["variables"]["CUDA_VISIBLE_DEVICES"].split(",")
        local_rank = sum(host == rank["host"] for host, _ in gpus)
        gpus.append((rank["host"], visible_gpus[local_rank % len(visible_gpus)]))
    return gpus


# A sanitizer build crashes without the variables of scripts/sanitize.sh.
MINIMAL_EXPORT = "SHARDSAGE,SLURM_CONF,OMPI_MCA_memory,PMIX_MCA_gds,ASAN_OPTIONS,UBSAN_OPTIONS,TSAN_OPTIONS"
ALL_GPUS = [("host0", "0"), ("host0", "1"), ("host1", "0"), ("host1", "1")]


def test_srun_tasks_become_ranks(slurm):
    options = ["--mpi=pmix", "--nodes=2", "--ntasks=4", "--gpus-per-task=1"]
    with slurm.start_job("srun", *options, PROBE, "environment") as job:
        assert job.wait_for_exit() == 0, job.stderr
        assert list_gpus(parse_json_lines(job.stdout)) == ALL_GPUS


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_srun_tasks_without_pmix_are_rejected(slurm, plugin):
    with slurm.start_job("srun", f"--mpi={plugin}", "--ntasks=2", PROBE, "describe") as job:
        assert job.wait_for_exit() != 0
        [line] = find_error_lines(job.stderr)
        assert "--mpi=pmix" in line
        assert job.stdout == ""


@pytest.mark.parametrize(
    ("options", "expected_gpus"),
    [
        (f"--exclusive --gpus-per-node=1 --export={MINIMAL_EXPORT}", [("host0", "0"), ("host1", "0")]),
        ("--ntasks-per-node=2 --gpus-per-task=1 --cpus-per-task=1", ALL_GPUS),
        ("--ntasks=3 --gpus-per-task=1", ALL_GPUS[:3]),
        ("--ntasks=4 --gpus=4 --gpu-bind=single:1", ALL_GPUS),
    ],
)
def test_job_script_uses_both_nodes_and_one_gpu_per_rank(slurm, probe_wrapper, options, expected_gpus):
    env = {"SHARDSAGE": str(probe_wrapper)}
    with slurm.submit_job("--nodes=2", *options.split(), SBATCH_SCRIPT, "environment", env=env) as job:
        assert job.wait_for_exit() == 0, job.log
        assert list_gpus(parse_json_lines(job.log)) == expected_gpus


@pytest.mark.parametrize(("plugin", "node_count"), [("none", 2), ("pmix", 1)])
def test_interactive_shell_with_multiple_tasks_is_treated_as_allocation(slurm, tmp_path, plugin, node_count):
    options = [f"--mpi={plugin}", f"--nodes={node_count}", "--ntasks-per-node=2", "--gpus-per-task=1"]
    commands = f"{PROBE} describe > alone && {PROBE} environment --ranks {2 * node_count} > ranks; exit\n"
    with (
        open_terminal() as (terminal, terminal_options),
        slurm.start_job(
            "srun", *options, "--pty", "env", "PS1=ready>", "bash", "--norc", cwd=tmp_path, **terminal_options
        ) as job,
    ):
        job.wait_for(lambda: "ready>" in read_terminal(terminal), "the prompt")
        terminal.write(commands.encode())
        assert job.wait_for_exit() == 0, read_terminal(terminal)
    assert len((tmp_path / "alone").read_text().splitlines()) == 1
    assert list_gpus(parse_json_lines((tmp_path / "ranks").read_text())) == ALL_GPUS[: 2 * node_count]


def test_command_run_by_every_task_of_pty_step_forms_one_job(slurm, tmp_path):
    command = f"{PROBE} describe --ranks 3 >> ranks"
    with (
        open_terminal() as (terminal, terminal_options),
        slurm.start_job(
            "srun", "--nodes=2", "--pty", "sh", "-c", command, cwd=tmp_path, **terminal_options
        ) as job,
    ):
        assert job.wait_for_exit() == 0, read_terminal(terminal)
    assert re.findall(r"host\d", (tmp_path / "ranks").read_text()) == ["host0", "host0", "host1"]


def test_single_node_step_places_all_ranks_on_its_node(slurm):
    step_command = ["srun", "--nodes=1", "--ntasks=1", "--nodelist=host1"]
    with slurm.start_job("salloc", "--nodes=2", *step_command, PROBE, "describe", "--ranks", 2) as job:
        assert job.wait_for_exit() == 0, job.stderr
        assert re.findall(r"host\d", job.stdout) == ["host1", "host1"]


@pytest.mark.parametrize("target", ["job", "daemon tasks"])
def test_sigterm_allows_graceful_shutdown_on_both_nodes(slurm, probe_wrapper, target):
    env = {"SHARDSAGE": str(probe_wrapper), "PROBE_SAVE_MS": "3000"}
    with slurm.submit_job("--nodes=2", SBATCH_SCRIPT, "work", env=env) as job:
        wait_until(lambda: "working" in job.log, lambda: job.log)
        if target == "job":
            slurm.run_command("scancel", job.id)
        else:
            # Emulates proctrack/cgroup when the launcher is outside the allocation, as under salloc.
            tasks = {pid: env for pid, env in job.list_processes().items() if "SLURM_STEP_ID" in env}
            for pid in {int(env["SLURM_TASK_PID"]) for env in tasks.values()}:
                os.kill(pid, signal.SIGTERM)
        job.wait_for_exit()
        assert job.log.count("saved") == 2, job.log
        assert find_error_lines(job.log) == ["shardsage: stopped on request"]


def test_scancel_writes_resumable_checkpoint(slurm, store, expected_result, tmp_path):
    run_directory = tmp_path / "run"
    with submit_training(slurm, store, run_directory) as job:
        wait_until(lambda: has_logged_epoch(run_directory), lambda: job.log)
        [launch_id] = {
            env["SHARDSAGE_LAUNCH_ID"] for env in job.list_processes().values() if "PMIX_RANK" in env
        }
        slurm.run_command("scancel", job.id)
        job.wait_for_exit()
        assert 0 < parse_stop_step(job.log) < STEP_COUNT
    assert get_checkpoint_path(run_directory).exists()
    # Job ids can be reused, so the launch id includes the first start time.
    first_start_time = re.fullmatch(rf"slurm:test:{job.id}:(\d+)", launch_id)[1]
    assert f"Comment=my project shardsage-launch={first_start_time}" in slurm.run_command(
        "scontrol", "show", "job", job.id
    )
    with submit_training(slurm, store, run_directory, "--resume") as job:
        assert job.wait_for_exit() == 0, job.log
    assert read_run_result(run_directory) == expected_result


def test_job_script_checkpoints_on_warning_signal_and_resumes_when_requeued(
    slurm, store, expected_result, tmp_path
):
    run_directory = tmp_path / "run"
    with submit_training(slurm, store, run_directory, "--overwrite") as job:
        wait_until(lambda: has_logged_epoch(run_directory), lambda: job.log)
        # Slurm checks time limits only every 30 s, so send its warning signal directly.
        slurm.run_command("scancel", "--batch", "--signal=USR1", job.id)
        wait_until(lambda: slurm.get_job_fields(job.id)["JobState"] == "PENDING", lambda: job.log)
        first_epoch = (run_directory / "metrics.jsonl").read_text().splitlines()[0]
        assert job.wait_for_exit() == 0, job.log
        assert 0 < parse_stop_step(job.log) < STEP_COUNT
    # The line has the epoch's duration, which a second run from step 0 would change.
    assert (run_directory / "metrics.jsonl").read_text().splitlines()[0] == first_epoch
    assert read_run_result(run_directory) == expected_result


def read_documented_commands():
    """Returns the commands in the first table and the code blocks of docs/clusters.md, except ./dev ones."""
    page = (ROOT / "docs/clusters.md").read_text()
    table_rows = re.findall(r"^\| `([^`]*shardsage train[^`]*)`", page, re.MULTILINE)
    blocks = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", page, re.DOTALL))
    return table_rows + re.findall(r"^(?:\$ )?((?:shardsage|sbatch|salloc|srun) .*)", blocks, re.MULTILINE)


@pytest.fixture(scope="module")
def small_store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    run("generate", directory / "graph", "--nodes", 200, "--edges", 1000, "--features", 8)
    run("partition", directory / "graph", directory / "store", "--parts", 4)
    return directory / "store"


@pytest.mark.parametrize("command", read_documented_commands())
def test_documented_command_succeeds(slurm, small_store, tmp_path, command):
    (tmp_path / "STORE").symlink_to(small_store)
    (tmp_path / "launch").symlink_to(SBATCH_SCRIPT.parent)
    env = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    if command.startswith("mpirun"):
        # As documented, mpirun runs as root only if these variables are set.
        env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    arguments = shlex.split(command, comments=True)
    if "--resume" in arguments:
        run("train", small_store, "--out", tmp_path / "RUN", "--epochs", 1)
    if arguments[0] == "sbatch":
        with slurm.submit_job(*arguments[1:], env=env, cwd=tmp_path) as job:
            exit_status, output = job.wait_for_exit(), job.log
    else:
        with slurm.start_job(*arguments, env=env, cwd=tmp_path) as job:
            exit_status, output = job.wait_for_exit(), job.stdout + job.stderr
    assert exit_status == 0, output
    if "doctor" in arguments:
        assert set(re.findall(r"^ +\d+ +(host\d)", output, re.MULTILINE)) == {"host0", "host1"}
    elif "--nodes" in arguments or "--hosts" in arguments:
        # Only a job that spans hosts has a cache by default.
        epoch = json.loads((tmp_path / "RUN/metrics.jsonl").read_text().splitlines()[-1])
        assert epoch["cache_hit_rate"] > 0
