"""Launch modes (single process, --ranks, mpirun), core allocation, and commands that need no graph."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, run
from support.jobs import Job, find_error_lines

PROBE = BIN / "tests/rank_probe"
PLAIN_MPIRUN = ["mpirun", "--allow-run-as-root"]


def get_first_sibling_cpu(cpu):
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    return int(re.match(r"\d+", siblings)[0])


CORES = sorted({get_first_sibling_cpu(cpu) for cpu in os.sched_getaffinity(0)})


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("core_count", "command_prefix", "options", "expected_thread_counts"),
    [
        (2, [], [], [2]),
        (1, [], [], [1]),
        (2, ["env", "OMP_NUM_THREADS=3"], [], [3]),
        (2, [], ["--ranks", 2], [1, 1]),
        (2, [], ["--ranks", 3], [1, 1, 1]),
        (2, [], ["--ranks", 2, "--threads", 2], [2, 2]),
        (2, [*PLAIN_MPIRUN, "-np", 1], [], [2]),
        (2, [*PLAIN_MPIRUN, "-np", 2], [], [1, 1]),
        (2, [*PLAIN_MPIRUN, "-np", 1, "--bind-to", "core"], [], [1]),
    ],
)
def test_cores_are_divided_among_ranks(core_count, command_prefix, options, expected_thread_counts):
    with Job(
        "taskset", "-c", ",".join(map(str, CORES[:core_count])), *command_prefix, PROBE, "describe", *options
    ) as job:
        assert job.wait_for_exit() == 0, job.stderr
        ranks = [line.split() for line in job.stdout.splitlines()]
    assert [int(rank[1]) for rank in ranks] == expected_thread_counts
    assert {int(rank[2]) for rank in ranks} == {1 if "--bind-to" in command_prefix else core_count}


def test_busy_rank_does_not_time_out_and_waiting_ranks_do_not_spin():
    result = run("wait", "--ranks", 2, "--threads", 2, "--timeout", 2, program=PROBE)
    assert max(map(float, result.stdout.split())) < 0.3


def test_two_jobs_run_concurrently_on_one_host():
    with Job(PROBE, "describe", "--ranks", 2) as first, Job(PROBE, "describe", "--ranks", 2) as second:
        assert (first.wait_for_exit(), second.wait_for_exit()) == (0, 0)


def test_relocated_doctor_runs_in_minimal_environment(tmp_path):
    program = shutil.copy(BIN / "shardsage", tmp_path)
    sanitizer_env = {
        key: value for key, value in os.environ.items() if re.search("SAN_OPT|_MCA_|OMP_TOOL", key)
    }
    minimal_env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), **sanitizer_env}
    result = run("doctor", program=program, env=minimal_env, cwd=tmp_path)
    assert len(re.findall(r"\d\.\d\d Gbit/s", result.stdout)) == 2
    assert "All 2 ranks started" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "mpirun", "message"),
    [
        (["doctr"], 0, '"doctr" is not a command'),
        (["doctor", "--ranks", 0], 0, "--ranks"),
        (["doctor", "--hostfile", "absent"], 0, "absent"),
        (["doctor", "--bogus"], 3, "--bogus"),
        (["doctor", "--ranks", 3], 2, "--ranks is 3, but mpirun or srun started 2"),
    ],
)
def test_invalid_command_line_prints_one_error(arguments, mpirun, message):
    [line] = find_error_lines(run(*arguments, mpirun=mpirun, ok=False).stderr)
    assert message in line


def test_version_lists_each_library_once():
    text = run("--version", mpirun=2).stdout
    for name in ("shardsage", "LibTorch", "Open MPI", "METIS", "Arrow", "Highway"):
        assert len(re.findall(rf"^{name} v?\d+\.\d+", text, re.MULTILINE)) == 1


def test_single_process_command_runs_once_under_mpirun():
    assert run("completion", "bash", mpirun=2).stdout.count("complete -o") == 1


# Each script prints its shell's completion candidates for the last of its arguments.
COMPLETION_SCRIPTS = {
    "bash": 'COMP_WORDS=("$@"); _shardsage "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"',
    "zsh": 'words=("$@") CURRENT=$# PREFIX=${@[-1]}; compadd() { echo ${(M)${(P)2}:#$PREFIX*}; }; _shardsage',
}


@pytest.mark.parametrize("shell", COMPLETION_SCRIPTS)
def test_shell_completion_lists_candidates(shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = "compdef() { :; }\n" + run("completion", shell).stdout + COMPLETION_SCRIPTS[shell]

    def get_completions(*arguments):
        return subprocess.check_output(
            [shell, "-c", script, shell, "shardsage", *arguments], text=True
        ).split()

    assert get_completions("doc") == ["doctor"]
    assert get_completions("doctor", "--host") == ["--hosts", "--hostfile"]
    assert get_completions("doctor", "--hostfile", "") == []
    assert get_completions("train", "graph", "--model", "") == [
        "sage",
        "gcn",
        "rgcn",
        "gat",
        "gatv2",
        "lightgcn",
        "mf",
    ]
    assert get_completions("completion", "") == ["bash", "zsh"]


@pytest.mark.skipif(not shutil.which("mpiexec.hydra"), reason="MPICH is not installed")
@pytest.mark.parametrize("arguments", [[], ["--ranks", 2]])
def test_mpich_mpiexec_is_rejected(arguments):
    with Job("mpiexec.hydra", "-launcher", "fork", "-n", 2, PROBE, "describe", *arguments) as job:
        assert job.wait_for_exit() != 0
        assert "MPICH" in find_error_lines(job.stderr)[0]
        assert job.stdout == ""


TORCHRUN_ENV = {"TORCHELASTIC_RUN_ID": "none", "RANK": "0", "WORLD_SIZE": "2"}


@pytest.mark.parametrize(
    ("variables", "launcher"),
    [
        (TORCHRUN_ENV, "torchrun"),
        (TORCHRUN_ENV | {"SLURM_STEP_NUM_TASKS": "2", "PMIX_RANK": "0"}, "torchrun"),
        ({"RANK": "1", "WORLD_SIZE": "2"}, "WORLD_SIZE"),
        ({"PMI_RANK": "0", "PMI_SIZE": "2"}, "PMI"),
        ({"PALS_RANKID": "1"}, "PALS"),
    ],
)
def test_unsupported_launcher_is_reported(variables, launcher):
    result = run("describe", program=PROBE, env=os.environ | variables, ok=False)
    assert launcher in find_error_lines(result.stderr)[0]
    assert result.stdout == ""


@pytest.mark.parametrize("variables", [TORCHRUN_ENV | {"WORLD_SIZE": "1"}, {"WORLD_SIZE": "8"}])
def test_single_process_runs_under_unsupported_launcher(variables):
    run("describe", program=PROBE, env=os.environ | variables)


def test_single_process_command_runs_only_on_rank_zero_of_unsupported_launcher():
    assert run("completion", "bash", env=os.environ | TORCHRUN_ENV).stdout != ""
    assert run("completion", "bash", env=os.environ | TORCHRUN_ENV | {"RANK": "1"}).stdout == ""


def test_rank_fails_if_mpirun_is_unreachable():
    orphan_env = {**os.environ, "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"}
    result = run("describe", program=PROBE, env=orphan_env, ok=False)
    assert "one of 2 ranks" in result.stderr
    assert result.stdout == ""
