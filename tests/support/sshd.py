"""A real sshd on test hosts, with its own keys. It listens only in the hosts' network namespaces."""

import contextlib
import shutil
import subprocess

from support.jobs import JOB_MARKER_VARIABLE, Job

SSHD = "/usr/sbin/sshd"

# HOME keeps the shell from reading the real user's start-up files.
SERVER_CONFIGURATION = """
HostKey {directory}/host_key
AuthorizedKeysFile {directory}/user_key.pub
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
PidFile none
AcceptEnv {marker_variable}
SetEnv HOME={home}
"""

CLIENT_CONFIGURATION = """
IdentityFile {directory}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {directory}/known_hosts
BatchMode yes
SendEnv {marker_variable}
"""


def is_sshd_installed():
    return all(shutil.which(tool) for tool in (SSHD, "ssh", "ssh-keygen"))


@contextlib.contextmanager
def start_sshd(hosts, host, directory):
    """Yields a command prefix that makes mpirun connect to this server."""
    directory.mkdir()
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key], check=True)
    (directory / "known_hosts").write_text(f"{host} {(directory / 'host_key.pub').read_text()}")
    for name, template in (("sshd_config", SERVER_CONFIGURATION), ("ssh_config", CLIENT_CONFIGURATION)):
        (directory / name).write_text(
            template.format(directory=directory, home=hosts.home, marker_variable=JOB_MARKER_VARIABLE)
        )
    # The mount is private to the host.
    script = f"mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec {SSHD} -D -e -f {directory}/sshd_config"
    with Job(*hosts.make_command("sh", "-c", script, host=host)) as server:
        try:
            server.wait_for_output("Server listening")
            yield ["env", "-u", "PRTE_MCA_plm_ssh_agent", f"PRTE_MCA_plm_ssh_args=-F {directory}/ssh_config"]
        finally:
            # sshd overwrites its environment, so the job cannot find it by the marker.
            server.process.kill()
