"""A Slurm cluster of one node, in a scratch folder, and an ordinary user of it.

Slurm's daemons listen on every address, so they and all that talks to them share a network
namespace that has only loopback.
"""

import os
import pwd
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.integration.pools import wait_for

CHECKOUT = Path(__file__).parents[2]
USER = pwd.getpwnam("nobody")

# A core has two threads and is never split, so a job that asks for one CPU is given two.
SETTINGS = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 \
Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=16000
PartitionName=main Nodes=node Default=YES MaxTime=30
"""


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.home, self.scratch = folder, folder / "home", folder / "scratch"
        self._stack = stack
        self._enter = []
        folder.chmod(0o755)
        for owned in (self.home, self.scratch):
            owned.mkdir()
            os.chown(owned, USER.pw_uid, USER.pw_gid)
        self.environment = {
            "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
            "SLURM_CONF": str(folder / "slurm.conf"),
            "HOME": str(self.home),
            "TMPDIR": str(self.scratch),
            "PYTHONPATH": str(self._readable_copy()),
        }

    def start(self):
        folder = self.folder
        # With no address but 127.0.0.1, Slurm's calls of getaddrinfo find no IPv4.
        alone = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self._stack.enter_context(
            subprocess.Popen(["unshare", "--net", "sh", "-c", alone], **pipes)
        )
        assert holder.stdout.readline() == b"ready\n"
        self._enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

        host = os.uname().nodename.partition(".")[0]
        (folder / "slurm.conf").write_text(SETTINGS.format(folder=folder, host=host))
        (folder / "slurm.conf").chmod(0o644)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        self.spawn("munged", ["munged", "--foreground", "--force", *paths], as_user=False)
        wait_for((folder / "munge.socket").exists, "munge")
        for name in ("state", "spool"):
            (folder / name).mkdir()
            (folder / name).chmod(0o755)
        self.spawn("slurmctld", ["slurmctld", "-D"], as_user=False)
        wait_for(lambda: "0.0.0.0:6817" in self.listeners(), "slurmctld")
        self.spawn("slurmd", ["slurmd", "-D", "-N", "node"], as_user=False)
        wait_for(lambda: self.run("sinfo", "-h", "-o%T").strip() == "idle", "the node")
        self._stack.callback(self._empty)

    def spawn(self, name, words, as_user=True):
        """It is stopped with the cluster, and its output goes to NAME.out."""
        with open(self.folder / f"{name}.out", "w") as log:
            process = subprocess.Popen(
                self._command(words, as_user),
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(_stop, process)
        return process

    def output(self, name):
        return (self.folder / f"{name}.out").read_text()

    def run(self, *words, check=True, as_user=True):
        done = subprocess.run(
            self._command(words, as_user),
            env=self.environment,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        return done.stdout if check else done.stderr

    def listeners(self):
        return {line.split()[4] for line in self.run("ss", "-Hltun").splitlines()}

    def _command(self, words, as_user):
        user = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
        return [*self._enter, *(user if as_user else []), *map(str, words)]

    def _empty(self):
        self.run("scancel", f"--user={USER.pw_name}")
        wait_for(lambda: not self.run("squeue", "-h"), "Slurm's jobs to end")

    def _readable_copy(self):
        """The checkout and its Python may be out of the user's reach. Debian's is not."""
        copy = self.folder / "python"
        shutil.copytree(sysconfig.get_path("purelib"), copy, copy_function=_link_or_copy)
        shutil.copytree(CHECKOUT / "kuntur", copy / "kuntur", dirs_exist_ok=True)
        subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", copy / "kuntur"], check=True)
        for folder, _, _ in os.walk(copy):
            os.chmod(folder, 0o755)
        subprocess.run(["chmod", "-R", "a+r", copy / "kuntur"], check=True)
        return copy


def _link_or_copy(source, target):
    with suppress(OSError):
        if os.stat(source).st_mode & 0o004:
            return os.link(source, target)
    shutil.copy2(source, target)
    return os.chmod(target, 0o755)


def _stop(process):
    process.terminate()
    try:
        process.wait(40)
    finally:
        process.kill()
        process.wait()


@contextmanager
def slurm_cluster():
    # Not under pytest's folder, which only its owner can enter.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, ExitStack() as stack:
        cluster = Cluster(Path(folder), stack)
        try:
            cluster.start()
            yield cluster
        except BaseException:
            for log in [*cluster.folder.glob("*.out"), *cluster.home.rglob("glidein/*/*.log")]:
                print(f"== {log.name}\n{log.read_text()[-3000:]}")
            raise
