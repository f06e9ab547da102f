"""Test hosts: network namespaces on a bridge, each with its own host name, /dev/shm and home directory.

As a script, run as root, it runs a command on host0:

    python tests/support/hosts.py --hosts 2 --rate 1gbit -- build/bin/shardsage doctor --hosts host0,host1
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

# Runs a shell command on the named host, with the caller's environment and working directory.
ENTER_SCRIPT = """#!/bin/sh
host=$1
shift
[ -d {directory}/"$host" ] || {{ echo "no such host: $host" >&2; exit 255; }}
exec ip netns exec {prefix}-"$host" unshare --uts sh -ec '
  hostname "$0"
  mount --bind {directory}/hosts /etc/hosts
  mount --bind {directory}/"$0" {home}
  mount -t tmpfs -o size={shared_memory_size} tmpfs /dev/shm
  cd "$PWD"
  export HOME={home} TMPDIR={home}/.tmp PRTE_MCA_plm_ssh_agent={directory}/remote-shell
  exec sh -c "$1"' "$host" "$*"
"""

# A fake ssh. As under sshd, the command starts in the home directory with a new environment. The only
# forwarded variable is the marker by which support/jobs.py finds a job's processes.
SSH_SCRIPT = """#!/bin/sh
host=$1
shift
exec env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin USER=root SHELL=/bin/sh \\
  SHARDSAGE_TEST_JOB="$SHARDSAGE_TEST_JOB" {directory}/enter "$host" "cd; unset PRTE_MCA_plm_ssh_agent; $*"
"""


def get_skip_reason():
    """Returns the reason why test hosts cannot be created, or None if they can."""
    if os.geteuid() != 0:
        return "test hosts need root"
    if not all(shutil.which(tool) for tool in ("ip", "tc", "unshare")):
        return "test hosts need iproute2 and util-linux"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode != 0:
        return "this machine does not allow namespaces"
    return None


class Hosts:
    """Each host has a private directory, `get_home_directory(host)`, bind-mounted at `home`."""

    def __init__(self, host_count, rate=None, delay_ms=0, shared_memory_size="1g"):
        self.names = [f"host{i}" for i in range(host_count)]
        self._rate = rate
        self._delay_ms = delay_ms
        self._delay_processes = []
        self._shared_memory_size = shared_memory_size
        self._prefix = f"shardsage-{uuid.uuid4().hex[:8]}"
        self._namespaces = []

    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="hosts-"))
        self.home = self._directory / "home"
        try:
            self._write_files()
            self._connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._delay_processes:
            process.kill()
            process.communicate()
        for namespace in self._namespaces:
            subprocess.run(["ip", "netns", "delete", namespace], check=True)
        shutil.rmtree(self._directory)

    def get_home_directory(self, host):
        return self._directory / host

    def make_command(self, *arguments, host="host0"):
        """Returns the command line that runs `arguments` on `host`."""
        return [str(self._directory / "enter"), host, "exec " + shlex.join(map(str, arguments))]

    def disconnect(self, host):
        """Silently drops the packets of `host`, as a failed switch port would."""
        self._run_in_namespace("switch", f"ip link set {host} nomaster")

    def reconnect(self, host):
        self._run_in_namespace("switch", f"ip link set {host} master hub")

    def _get_address(self, host):
        return f"10.77.0.{self.names.index(host) + 1}"

    def _write_files(self):
        self.home.mkdir()
        for host in self.names:
            (self.get_home_directory(host) / ".tmp").mkdir(parents=True)
        lines = ["127.0.0.1 localhost", *(f"{self._get_address(host)} {host}" for host in self.names)]
        (self._directory / "hosts").write_text("\n".join(lines) + "\n")
        for name, template in (("enter", ENTER_SCRIPT), ("remote-shell", SSH_SCRIPT)):
            script = template.format(
                directory=self._directory,
                home=self.home,
                prefix=self._prefix,
                shared_memory_size=self._shared_memory_size,
            )
            (self._directory / name).write_text(script)
            (self._directory / name).chmod(0o755)

    def _connect(self):
        for name in ("switch", *self.names):
            subprocess.run(["ip", "netns", "add", f"{self._prefix}-{name}"], check=True)
            self._namespaces.append(f"{self._prefix}-{name}")
        self._run_in_namespace("switch", "ip link add hub up type bridge")
        for host in self.names:
            self._create_link(host)
            self._run_in_namespace("switch", f"ip link set eth0 netns {self._prefix}-{host}")
            self._run_in_namespace("switch", f"ip link set {host} up")
            self.reconnect(host)
            self._run_in_namespace(host, f"ip address add {self._get_address(host)}/24 dev eth0")
            self._run_in_namespace(host, "ip link set lo up")
            self._run_in_namespace(host, "ip link set eth0 up")
            if self._rate:
                limit = f"root tbf rate {self._rate} burst 128kb latency 20ms"
                self._run_in_namespace(host, f"tc qdisc add dev eth0 {limit}")
                self._run_in_namespace("switch", f"tc qdisc add dev {host} {limit}")

    def _create_link(self, host):
        if not self._delay_ms:
            self._run_in_namespace("switch", f"ip link add {host} type veth peer name eth0")
            return
        # A packet crosses two links, so each adds half of the delay.
        script = [sys.executable, Path(__file__).with_name("delay_line.py"), str(self._delay_ms / 2)]
        command = ["ip", "netns", "exec", f"{self._prefix}-switch", *script, host, "eth0"]
        self._delay_processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert self._delay_processes[-1].stdout.readline(), "the delay line did not start"

    def _run_in_namespace(self, namespace, command_line):
        tool, *arguments = command_line.split()
        subprocess.run([tool, "-n", f"{self._prefix}-{namespace}", *arguments], check=True)


def main():
    parser = argparse.ArgumentParser(
        description="Runs a command on host0 of the test hosts host0, host1, ..."
    )
    parser.add_argument("--hosts", type=int, default=2)
    parser.add_argument("--rate", help="bandwidth of each link, such as 1gbit")
    parser.add_argument("--delay-ms", type=float, default=0, help="one-way latency between hosts")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    if reason := get_skip_reason():
        sys.exit(reason)
    with Hosts(options.hosts, options.rate, options.delay_ms) as hosts:
        sys.exit(subprocess.run(hosts.make_command(*options.command)).returncode)


if __name__ == "__main__":
    main()
