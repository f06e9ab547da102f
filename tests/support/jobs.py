"""Background jobs that a test can monitor and signal."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import tempfile
import termios
import time
import uuid
from pathlib import Path

# Every process of a job inherits this variable, whose value identifies the job.
JOB_MARKER_VARIABLE = "SHARDSAGE_TEST_JOB"


def wait_until(condition, description, timeout=60, poll_interval=0.005):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"{timeout} s timeout waiting for {description() if callable(description) else description}"
        )
        time.sleep(poll_interval)
    return result


def find_error_lines(stderr):
    """Returns the lines of `stderr` that are shardsage error messages."""
    return [line for line in stderr.splitlines() if line.startswith("shardsage: ")]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


@contextlib.contextmanager
def open_terminal():
    """Yields a pseudo-terminal's master side, and the options that make it a Job's controlling terminal."""
    master_descriptor, slave_descriptor = pty.openpty()
    with (
        open(master_descriptor, "r+b", buffering=0) as master,
        open(slave_descriptor, "r+b", buffering=0) as slave,
    ):
        yield (
            master,
            {
                "stdin": slave,
                "stdout": slave,
                "stderr": slave,
                "process_group": None,
                "start_new_session": True,
                "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            },
        )


def read_terminal(master):
    """Returns the output written to the terminal since the last call, without blocking."""
    return master.read(1 << 16).decode(errors="replace") if select.select([master], [], [], 0)[0] else ""


def find_marked_processes(marker):
    """Returns the environment of each live process whose job marker is `marker`, by process id."""
    environments = {}
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            entries = file.read_bytes().decode(errors="replace").split("\0")
            if f"{JOB_MARKER_VARIABLE}={marker}" in entries:
                environments[int(file.parent.name)] = dict(
                    entry.split("=", 1) for entry in entries if "=" in entry
                )
    return environments


def send_signal(process_id, signal_number):
    """Returns False if the process has already exited."""
    try:
        os.kill(process_id, signal_number)
    except ProcessLookupError:
        return False
    return True


class Job:
    """A command in its own process group. Leaving the `with` block kills its remaining processes."""

    def __init__(self, *command, env=None, **options):
        self._marker = uuid.uuid4().hex
        self._directory = tempfile.TemporaryDirectory()
        self._stdout_path, self._stderr_path = (
            Path(self._directory.name, "out"),
            Path(self._directory.name, "err"),
        )
        with self._stdout_path.open("w") as stdout_file, self._stderr_path.open("w") as stderr_file:
            self.process = subprocess.Popen(
                [str(argument) for argument in command],
                env={**os.environ, **(env or {}), JOB_MARKER_VARIABLE: self._marker},
                **{
                    "stdin": subprocess.DEVNULL,
                    "stdout": stdout_file,
                    "stderr": stderr_file,
                    "process_group": 0,
                    **options,
                },
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process_id in self.list_processes():
            send_signal(process_id, signal.SIGKILL)
        self.process.wait()
        self._directory.cleanup()

    @property
    def stdout(self):
        return self._stdout_path.read_text()

    @property
    def stderr(self):
        return self._stderr_path.read_text()

    def list_processes(self):
        return find_marked_processes(self._marker)

    def get_rank_pids(self):
        """Returns the process id of each rank."""
        return {
            int(env["PMIX_RANK"]): pid for pid, env in self.list_processes().items() if "PMIX_RANK" in env
        }

    def wait_for(self, condition, description="the job to start"):
        def check_condition():
            is_running = self.process.poll() is None
            result = condition()
            assert result or is_running, f"the job exited before the condition was met\n{self.stderr}"
            return result

        return wait_until(check_condition, description)

    def wait_for_output(self, text):
        self.wait_for(lambda: text in self.stdout + self.stderr, repr(text))

    def wait_for_exit(self, timeout=60):
        """Waits until all of the job's processes have exited, and returns the exit status."""
        wait_until(
            lambda: self.process.poll() is not None and not self.list_processes(),
            lambda: f"{list(self.list_processes())} to exit\n{self.stderr}",
            timeout,
        )
        return self.process.returncode

    def wait_for_failure(self, timeout=60):
        """Asserts that the job fails with exactly one error message, and returns that message."""
        assert self.wait_for_exit(timeout) != 0, self.stderr
        assert len(find_error_lines(self.stderr)) == 1, self.stderr
        assert "-----" not in self.stderr, self.stderr
        return find_error_lines(self.stderr)[0]
