"""Jobs on several hosts, each a network namespace with its own hostname and home directory."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, run
from support.hosts import Hosts, get_skip_reason
from support.jobs import Job, find_error_lines, parse_json_lines
from support.sshd import is_sshd_installed, start_sshd
from support.training import (
    assert_logits_close,
    get_checkpoint_path,
    make_store,
    make_train_command,
    predict_logits,
    read_run_result,
    run_train,
)

pytestmark = pytest.mark.skipif(get_skip_reason() is not None, reason=get_skip_reason() or "")

PROBE = BIN / "tests/rank_probe"


@pytest.fixture
def hosts():
    with Hosts(4) as hosts:
        yield hosts


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("hosts") / "store")


def test_four_hosts_without_shared_filesystem_match_single_rank(hosts, store, tmp_path):
    shutil.copytree(store, hosts.get_home_directory("host0") / "store")
    command = make_train_command(hosts.home / "store", hosts.home / "run", "--hosts", ",".join(hosts.names))
    with Job(*hosts.make_command(*command)) as job:
        assert (job.wait_for_exit(), job.stderr) == (0, "")
    assert not any(list(hosts.get_home_directory(host).glob("[!.]*")) for host in hosts.names[1:])
    run_train(store, tmp_path / "alone")
    assert_logits_close(
        predict_logits(hosts.get_home_directory("host0") / "run", store),
        predict_logits(tmp_path / "alone", store),
    )


def test_store_mismatch_reports_host(hosts, store):
    shutil.copytree(store, hosts.get_home_directory("host0") / "store")
    run("partition", store.with_name("graph"), hosts.get_home_directory("host1") / "store", "--parts", 2)
    command = make_train_command(hosts.home / "store", hosts.home / "run", "--hosts", "host0,host1")
    with Job(*hosts.make_command(*command)) as job:
        assert "rank 1 on host1 has another store" in job.wait_for_failure()


def test_restart_after_link_failure_is_bitwise_identical(hosts, store, tmp_path):
    run_directory, options = tmp_path / "run", ["--checkpoint-every", 5, "--timeout", 2, "--restarts", 1]
    with Job(
        *hosts.make_command(
            *make_train_command(store, run_directory, "--hosts", "host0,host1", *options, step_count=150)
        )
    ) as job:
        job.wait_for(get_checkpoint_path(run_directory).exists)
        hosts.disconnect("host1")
        job.wait_for_output("has not answered")
        hosts.reconnect("host1")
        assert job.wait_for_exit() == 0, job.stderr
        [line] = find_error_lines(job.stderr)
        assert "rank 1 on host1 has not answered" in line
    run_train(store, tmp_path / "whole", "--ranks", 2, step_count=150)
    assert read_run_result(run_directory) == read_run_result(tmp_path / "whole")


def test_doctor_reports_hostfile_hosts_latency_and_bandwidth(tmp_path):
    (tmp_path / "hosts").write_text("host0\nhost1 slots=2\n")
    with (
        Hosts(2, rate="1gbit", delay_ms=1) as hosts,
        Job(*hosts.make_command(BIN / "shardsage", "doctor", "--hostfile", tmp_path / "hosts")) as job,
    ):
        assert job.wait_for_exit() == 0, job.stderr
        rows = re.findall(r"^ +\d +(\w+) .* ([\d.]+) ms +([\d.]+) Gbit/s", job.stdout, re.MULTILINE)
    assert [host for host, *_ in rows] == ["host0", "host1", "host1"]
    assert float(rows[0][1]) >= 2
    assert 0 < float(rows[0][2]) < 1.05


def test_doctor_reports_cgroup_memory_limit(hosts):
    # The mount is private to the host. These are the root cgroup's limit files in cgroup v2 and v1.
    script = f"""mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && cd /sys/fs/cgroup &&
                 echo {3 << 29} | tee memory.max > memory/memory.limit_in_bytes &&
                 exec {BIN}/shardsage doctor --ranks 1"""
    with Job(*hosts.make_command("sh", "-c", script)) as job:
        assert job.wait_for_exit() == 0, job.stderr
        assert " 1.5 GiB" in job.stdout


def find_xxhash_library():
    return Path(re.search(r"libxxhash\S* => (\S+)", subprocess.check_output(["ldd", PROBE], text=True))[1])


FORWARDED_VARIABLES = {
    "NCCL_DEBUG": "WARN",
    "UCX_TLS": "tcp,self",
    "OMP_WAIT_POLICY": "passive",
    "MKL_X": "a b;'c'=$d",
}
UNFORWARDED_VARIABLES = {"CUDA_VISIBLE_DEVICES": "3", "NCCL_PLUGIN_TOKEN": "x", "AWS_SECRET_ACCESS_KEY": "x"}


def check_remote_environment(hosts, prefix, library_directory):
    shutil.copy(find_xxhash_library(), library_directory)
    env = FORWARDED_VARIABLES | UNFORWARDED_VARIABLES | {"LD_LIBRARY_PATH": str(library_directory)}
    with Job(*hosts.make_command(*prefix, PROBE, "environment", "--hosts", "host0,host1"), env=env) as job:
        assert job.wait_for_exit() == 0, job.stderr
        local, remote = parse_json_lines(job.stdout)
    assert remote["host"] == "host1"
    assert env.items() <= local["variables"].items()
    assert FORWARDED_VARIABLES.items() <= remote["variables"].items()
    assert not UNFORWARDED_VARIABLES.keys() & remote["variables"].keys()
    assert Path(remote["xxhash"]).parent == library_directory


def test_remote_ranks_get_library_settings_but_no_credentials_or_gpu_lists(hosts, tmp_path):
    check_remote_environment(hosts, [], tmp_path)


@pytest.mark.skipif(not is_sshd_installed(), reason="needs OpenSSH's server and client")
def test_job_runs_over_sshd(hosts, store, tmp_path):
    with start_sshd(hosts, "host1", tmp_path / "ssh") as prefix:
        check_remote_environment(hosts, prefix, tmp_path)
        with Job(
            *hosts.make_command(
                *prefix, *make_train_command(store, tmp_path / "run", "--hosts", "host0,host1")
            )
        ) as job:
            assert (job.wait_for_exit(), job.stderr) == (0, "")
    run_train(store, tmp_path / "local", "--ranks", 2)
    assert read_run_result(tmp_path / "run") == read_run_result(tmp_path / "local")


def test_runpath_precedes_open_mpi_prefix_on_every_host(hosts, tmp_path):
    # As in a CUDA build, the first directory of DT_RUNPATH has a library that Open MPI's prefix has too.
    library_directory = tmp_path / "libexec/shardsage/lib"
    library_directory.mkdir(parents=True)
    shutil.copy(find_xxhash_library(), library_directory)
    (tmp_path / "bin").mkdir()
    probe = shutil.copy(PROBE, tmp_path / "bin")
    with Job(
        *hosts.make_command("env", "-u", "LD_LIBRARY_PATH", probe, "environment", "--hosts", "host0,host1")
    ) as job:
        assert job.wait_for_exit() == 0, job.stderr
        ranks = parse_json_lines(job.stdout)
    assert [Path(rank["xxhash"]).parent.resolve() for rank in ranks] == [library_directory] * 2


def test_library_build_mismatch_reports_host(hosts):
    library = find_xxhash_library()
    (hosts.get_home_directory("host0") / library.name).write_bytes(library.read_bytes())
    (hosts.get_home_directory("host1") / library.name).write_bytes(library.read_bytes() + b"another build")
    command = hosts.make_command(PROBE, "describe", "--hosts", "host0,host1")
    with Job(*command, env={"LD_LIBRARY_PATH": str(hosts.home)}) as job:
        assert (
            f"rank 1 on host1 has loaded another build of libxxhash ({hosts.home}/" in job.wait_for_failure()
        )
        assert (job.wait_for_exit(), job.stdout) == (1, "")


def test_job_runs_with_small_dev_shm():
    with (
        Hosts(1, shared_memory_size="1m") as hosts,
        Job(*hosts.make_command(PROBE, "describe", "--ranks", 4)) as job,
    ):
        assert (job.wait_for_exit(), job.stderr) == (0, "")


def test_unknown_host_is_reported(hosts):
    with Job(*hosts.make_command(PROBE, "describe", "--hosts", "host0,host9")) as job:
        assert "cannot start ranks" in job.wait_for_failure()
        assert "host9" in job.stderr


def test_missing_executable_or_version_mismatch_reports_host(hosts):
    def install_probe(host, program):
        (hosts.get_home_directory(host) / "probe").write_bytes(program)
        (hosts.get_home_directory(host) / "probe").chmod(0o755)

    def run_failing_probe():
        with Job(*hosts.make_command(hosts.home / "probe", "describe", "--hosts", "host0,host1")) as job:
            return job.wait_for_failure()

    install_probe("host0", PROBE.read_bytes())
    assert "host host1 cannot run" in run_failing_probe()

    version = run("--version").stdout.splitlines()[0]
    other_version = re.sub(r"\d", "9", version)
    install_probe("host1", PROBE.read_bytes().replace(version.encode(), other_version.encode()))
    assert (
        run_failing_probe()
        == f"shardsage: rank 1 on host1 runs {other_version}, but rank 0 on host0 runs {version}"
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [("disconnect", "rank 2 on host2 has not answered"), ("kill", "rank 2 on host2 was ended by signal 9")],
)
def test_rank_failure_terminates_job_on_every_host(hosts, fault, message):
    with Job(*hosts.make_command(PROBE, "work", "--hosts", "host0,host1,host2", "--timeout", 2)) as job:
        job.wait_for_output("working")
        if fault == "disconnect":
            hosts.disconnect("host2")
        else:
            os.kill(job.get_rank_pids()[2], signal.SIGKILL)
        assert message in job.wait_for_failure(20)


def test_signal_is_forwarded_to_remote_hosts(hosts):
    with Job(*hosts.make_command(PROBE, "work", "--hosts", "host1,host2")) as job:
        job.wait_for_output("working")
        job.process.terminate()
        assert job.wait_for_failure() == "shardsage: stopped on request"
        assert job.stdout.count("saved") == 2
