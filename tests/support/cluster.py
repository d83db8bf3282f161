"""A real one-node Slurm cluster, in a network namespace that holds only loopback. It needs root."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

CPUS = 4
LARGEST_ARRAY = 2

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={dir}/munge.sock,cred_expire=5
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldLogFile={dir}/slurmctld.log
SlurmdLogFile={dir}/slurmd.log
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
MaxArraySize={largest}
KillWait=20
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=4000
PartitionName=preemptible Nodes=ALL Default=YES PriorityTier=1 GraceTime=2
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def until(has_happened: Callable[[], object], seconds: float = 180) -> None:
    """Waits for something that is sure to happen. The limit only keeps a broken build from hanging."""
    deadline = time.monotonic() + seconds
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError("it never happened")
        time.sleep(0.1)


@dataclass
class Cluster:
    folder: Path
    namespace: int

    def enter(self, *command: object) -> list[str]:
        inside = ["nsenter", f"--net=/proc/{self.namespace}/ns/net"]
        return [*inside, "env", f"SLURM_CONF={self.folder}/slurm.conf", *map(str, command)]

    def run(self, *command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.enter(*command), cwd=cwd, capture_output=True, text=True, check=False)

    def ask(self, *command: object, cwd: Path | None = None) -> str:
        done = self.run(*command, cwd=cwd)
        if done.returncode != 0:
            raise RuntimeError(f"{command} gave {done.returncode}:\n{done.stderr}")
        return done.stdout

    def jobs(self, *flags: str) -> list[str]:
        """The ids of the jobs that have not ended."""
        return self.ask("squeue", "--noheader", "--array", "--format=%i", *flags).split()

    def stop_leftovers(self) -> None:
        """Ends whatever still lives in the namespace, such as a job's slurmstepd."""
        ours = os.readlink(f"/proc/{self.namespace}/ns/net")
        if ours == os.readlink("/proc/self/ns/net"):
            return
        for link in list(Path("/proc").glob("[0-9]*/ns/net")):
            with suppress(OSError):
                if os.readlink(link) == ours:
                    os.kill(int(link.parts[2]), signal.SIGKILL)


@contextmanager
def started() -> Iterator[Cluster]:
    # Slurm's name lookups fail while the only address is 127.0.0.1.
    hold = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo up && exec cat"
    pipes = subprocess.PIPE
    with (
        TemporaryDirectory(dir="/tmp") as name,
        subprocess.Popen(["unshare", "--net", "sh", "-c", hold], stdin=pipes, stdout=pipes) as holder,
    ):
        if holder.stdout is None or holder.stdout.readline() != b"up\n":
            raise RuntimeError("cannot make a network namespace; run as root")
        cluster, host = Cluster(Path(name), holder.pid), socket.gethostname().split(".")[0]
        cluster.folder.chmod(0o755)
        config = CONFIG.format(host=host, dir=name, cpus=CPUS, largest=LARGEST_ARRAY)
        (cluster.folder / "slurm.conf").write_text(config)
        for folder in ["state", "spool"]:
            (cluster.folder / folder).mkdir()
        try:
            cluster.ask("mungekey", "--create", f"--keyfile={name}/munge.key")
            files = {
                "key-file": "key",
                "socket": "sock",
                "pid-file": "pid",
                "log-file": "log",
                "seed-file": "seed",
            }
            cluster.ask("munged", *(f"--{flag}={name}/munge.{ending}" for flag, ending in files.items()))
            cluster.ask("slurmctld", "-c")
            cluster.ask("slurmd")
            # The daemons return before they can fail.
            until(lambda: "idle" in cluster.run("sinfo", "--noheader").stdout, seconds=60)
            yield cluster
        finally:
            cluster.stop_leftovers()
