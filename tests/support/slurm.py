"""A Slurm cluster of two test hosts with two fake GPUs each, with a private MUNGE key and directory."""

import contextlib
import os
import secrets
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

from support import hosts as test_hosts
from support.jobs import Job, wait_until

# proctrack/linuxproc signals every process of a step, where proctrack/cgroup signals only the tasks.
CONFIGURATION = """
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthInfo=socket={directory}/munge.socket,cred_expire=5
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd-%n.pid
TmpFS={home}/.tmp
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
GresTypes=gpu
NodeName=host[0-1] Gres=gpu:2 {hardware}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def get_skip_reason():
    """Returns the reason why the Slurm cluster cannot be started, or None if it can."""
    if not all(shutil.which(tool) for tool in ("munged", "slurmctld", "slurmd", "srun")):
        return "Slurm and MUNGE are not installed"
    return test_hosts.get_skip_reason()


class BatchJob:
    def __init__(self, slurm, submission, log_path):
        self._slurm = slurm
        self._log_path = log_path
        self.id = submission.stdout.strip()
        # The job inherits the marker of sbatch.
        self.list_processes = submission.list_processes

    @property
    def log(self):
        return self._log_path.read_text() if self._log_path.exists() else ""

    def wait_for_exit(self):
        """Waits until the job reaches a final state, and returns the script's exit status."""
        final_states = ("COMPLETED", "FAILED", "CANCELLED")
        wait_until(
            lambda: self._slurm.get_job_fields(self.id)["JobState"] in final_states,
            lambda: f"job {self.id} to end\n{self.log}",
            poll_interval=0.1,
        )
        status, signal_number = map(int, self._slurm.get_job_fields(self.id)["ExitCode"].split(":"))
        return 128 + signal_number if signal_number else status


class Slurm:
    """A client of the test cluster. Commands run on host0 by default."""

    def __init__(self, hosts, directory):
        self._hosts = hosts
        self._directory = directory
        # Without the MCA settings, Open MPI spends a second probing for transports faster than TCP.
        self.env = {
            "SLURM_CONF": str(directory / "slurm.conf"),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "tcp,sm,self",
        }

    def start_job(self, *command, host="host0", env=None, **options):
        return Job(*self._hosts.make_command(*command, host=host), env=self.env | (env or {}), **options)

    def run_command(self, *command):
        result = subprocess.run(
            self._hosts.make_command(*command), env=os.environ | self.env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    @contextlib.contextmanager
    def submit_job(self, *arguments, **options):
        """Runs sbatch with `arguments`. Leaving the `with` block cancels the job."""
        with self.start_job(
            "sbatch", "--parsable", f"--output={self._directory}/%j.log", *arguments, **options
        ) as sbatch:
            assert sbatch.process.wait() == 0, sbatch.stderr
            job = BatchJob(self, sbatch, self._directory / f"{sbatch.stdout.strip()}.log")
            try:
                yield job
            finally:
                self.run_command("scancel", "--quiet", job.id)

    def get_job_fields(self, job_id):
        fields = self.run_command("scontrol", "show", "job", "--oneliner", job_id).split()
        return dict(field.split("=", 1) for field in fields if "=" in field)


def write_configuration(directory, home):
    directory.chmod(0o755)
    (directory / "munge.key").write_bytes(secrets.token_bytes(64))
    (directory / "munge.key").chmod(0o600)
    hardware = subprocess.check_output(["slurmd", "-C"], text=True).splitlines()[0].split(" ", 1)[1]
    (directory / "slurm.conf").write_text(
        CONFIGURATION.format(hardware=hardware, directory=directory, home=home)
    )
    (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    # Slurm requires character devices. These have the device numbers of /dev/null and /dev/zero.
    for index, minor in enumerate((3, 5)):
        os.mknod(directory / f"gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
    (directory / "gres.conf").write_text(f"Name=gpu File={directory}/gpu[0-1]\n")


@contextlib.contextmanager
def start_slurm():
    with contextlib.ExitStack() as stack:
        hosts = stack.enter_context(test_hosts.Hosts(2))
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        write_configuration(directory, hosts.home)
        slurm = Slurm(hosts, directory)
        socket = directory / "munge.socket"
        files = [f"--{kind}-file={directory}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = stack.enter_context(Job("munged", "--foreground", f"--socket={socket}", *files))
        munge.wait_for(socket.exists)
        daemons = [
            stack.enter_context(slurm.start_job(name, "-D", host=host))
            for name, host in (("slurmctld", "host0"), ("slurmd", "host0"), ("slurmd", "host1"))
        ]
        wait_until(
            lambda: slurm.run_command("sinfo", "--noheader", "--format=%T") == "idle",
            lambda: "Slurm\n" + "".join(daemon.stderr for daemon in daemons),
        )
        yield slurm
