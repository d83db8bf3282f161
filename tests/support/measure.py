"""Runs a command, and follows the memory of all its processes."""

import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

POLL_SECONDS = 0.02


@dataclass
class Measured:
    seconds: float = 0
    # When `has_happened` was first true.
    seconds_until: float | None = None
    # The peak of the memory that no file backs, and the peak with the pages of mapped files.
    private_mib: int = 0
    resident_mib: int = 0


def descendants(pid: int) -> list[int]:
    """The process and all that it has started."""
    found = [pid]
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                found += descendants(int(child))
    return found


def memory_mib(pid: int) -> tuple[int, int]:
    kib = {"RssAnon:": 0, "RssShmem:": 0, "VmRSS:": 0}
    for process in descendants(pid):
        with suppress(OSError):
            for name, *values in map(str.split, Path(f"/proc/{process}/status").read_text().splitlines()):
                if name in kib:
                    kib[name] += int(values[0])
    return (kib["RssAnon:"] + kib["RssShmem:"]) // 1024, kib["VmRSS:"] // 1024


def measure(
    command: Sequence[object],
    output: Path,
    has_happened: Callable[[], object] = lambda: False,
    interrupts: bool = False,
) -> Measured:
    """Runs `command` with its stdout in `output`. If it `interrupts`, that is once `has_happened` is true."""
    found, started = Measured(), time.perf_counter()
    with (
        output.open("wb") as printed,
        TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=printed, stderr=log) as process,
    ):
        while process.poll() is None:
            private, resident = memory_mib(process.pid)
            found.private_mib, found.resident_mib = (
                max(found.private_mib, private),
                max(found.resident_mib, resident),
            )
            if found.seconds_until is None and has_happened():
                found.seconds_until = time.perf_counter() - started
                if interrupts:
                    process.send_signal(signal.SIGINT)
            time.sleep(POLL_SECONDS)
        if process.returncode != 0 and not (interrupts and found.seconds_until):
            log.seek(0)
            raise RuntimeError(f"{command} gave {process.returncode}:\n{log.read().decode()}")
    found.seconds = time.perf_counter() - started
    return found


@dataclass
class Timed:
    stdout: str
    seconds: float
    peak_mib: int


def timed(*command: object) -> Timed:
    """Runs one process. Its peak memory would start from this one's, so GNU time stands between them."""
    started = time.perf_counter()
    line = ["/usr/bin/time", "--format=%M", *map(str, command)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} gave {done.returncode}:\n{done.stderr}")
    return Timed(done.stdout, time.perf_counter() - started, int(done.stderr.split()[-1]) // 1024)
