"""Proves a GPU: `check` for its results, and `time` for its speed beside PyTorch's.

Each writes its lines as it goes, and stops before nine minutes are up. In a kit from `gpu_kit.py` they
need only PyTorch and NumPy. Elsewhere $CLINLAB names a build with `cuda`.
"""

import argparse
import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from gpu_checks import all_checks, attempt, lack_of_memory
from harness import clinlab
from mock_cuda import pytorch_toolkit

HERE = Path(__file__).absolute().parent
# The most that a step may take on an H100, as a share of PyTorch's.
TARGETS = {"laat-long": 0.8, "caml-long": 1.0, "bert-base": 1.3, "medwriter-long": 0.8, "plm-icd": None}


class Log:
    """Prints each line, and keeps it in a file at once."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.file, self.failures = path.open("w"), 0

    def say(self, line: str) -> None:
        for file in (sys.stdout, self.file):
            print(line, file=file, flush=True)

    def record(self, name: str, passed: bool, detail: str) -> None:
        self.say(f"{'ok    ' if passed else 'FAILED'} {name}: {detail}")
        self.failures += not passed


def check(arguments: argparse.Namespace, log: Log) -> None:
    references = HERE / "references" if (HERE / "references").is_dir() else None
    checks = all_checks(arguments.device, arguments.operation_tests, references, arguments.small)
    chosen = {name: check for name, check in checks.items() if arguments.only in name}
    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        names = {pool.submit(attempt, check): name for name, check in chosen.items()}
        for done in as_completed(names):
            log.record(names[done], *done.result())
    # A software driver would fill main memory.
    if arguments.device != "emulated" and arguments.only in "lack of memory":
        log.record("lack of memory", *attempt(lack_of_memory(arguments.device)))


def time(arguments: argparse.Namespace, log: Log) -> None:
    from step_time import peer  # `check` needs no PyTorch.

    sizes = ["--steps=1", "--batch-size=2", "--tokens=9"] if arguments.small else ["--steps=10"]
    is_rehearsal = arguments.small or arguments.peer_device == "cpu"
    workloads = [name for name in TARGETS if arguments.only in name]

    def bench(workload: str, precision: str, *flags: str) -> Any:
        choice = f"--set=train.precision={precision}"
        return clinlab("bench", workload, "--device", arguments.device, choice, *sizes, *flags)[0]

    def compare(workload: str, precision: str) -> None:
        ours = bench(workload, precision)
        theirs = peer(workload, f"--device={arguments.peer_device}", f"--precision={precision}", *sizes)
        if ours["lengths"] != theirs["lengths"] or abs(ours["parameters"] / theirs["parameters"] - 1) > 0.01:
            raise RuntimeError(f"the two workloads differ: {ours} and {theirs}")
        own, other, target = ours["step_seconds"], theirs["step_seconds"], TARGETS[workload]
        verdict = ""
        if target is not None and not is_rehearsal:
            verdict = f"{target:7.1f}  {'met' if own <= target * other else 'missed'}"
        log.say(
            f"{workload:15} {precision:9} {1e3 * own:10.1f} {1e3 * other:10.1f} {own / other:6.2f} {verdict}"
        )

    def profile(workload: str) -> None:
        result = bench(workload, "tf32", "--profile")
        log.say(f"\n{workload} in tf32, {result['peak_device_mib']} MiB\n       ms  launches  kernel")
        for kernel in result["kernels"]:
            log.say(f"{1e3 * kernel['seconds']:9.3f} {kernel['launches']:9}  {kernel['name']}")

    def plain(workload: str) -> None:
        os.environ["CLINLAB_GPU_KERNELS"] = "plain"
        log.say(f"{workload:15} {1e3 * bench(workload, 'f32')['step_seconds']:10.1f}")

    def for_each_workload(heading: str, measure: Any, *rest: str) -> None:
        if heading:
            log.say(heading)
        for workload in workloads:
            try:
                measure(workload, *rest)
            except RuntimeError as error:
                log.record(workload, False, str(error))

    heading = "\nworkload        precision clinlab ms PyTorch ms  ratio  target"
    for_each_workload(heading, compare, "tf32")
    for_each_workload("", profile)
    for_each_workload(heading, compare, "bf16")
    for_each_workload("", compare, "f32")
    for_each_workload("\nplain kernels   clinlab ms", plain)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["check", "time"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--output", type=Path, default=Path("gpu-results"), help="the folder for its lines")
    parser.add_argument("--only", default="", help="only the checks or workloads whose names hold this")
    parser.add_argument("--seconds", type=int, default=530, help="when to stop; with 0, never")
    parser.add_argument(
        "--operation-tests", type=Path, default=HERE / "against_burn", help="that test's program"
    )
    parser.add_argument("--small", action="store_true", help="tiny sizes, for a GPU that is not real")
    parser.add_argument("--peer-device", default="cuda", help="where PyTorch computes")
    arguments = parser.parse_args()
    if (HERE / "clinlab").is_file():
        os.environ["CLINLAB"] = str(HERE / "clinlab")
    with contextlib.suppress(RuntimeError):
        os.environ.setdefault("CUDA_PATH", str(pytorch_toolkit()))
    log = Log(arguments.output / f"{arguments.command}.txt")

    def give_up(*_: object) -> None:
        log.say(f"FAILED to finish in {arguments.seconds} s; `--only` runs what is missing")
        os._exit(1)

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(arguments.seconds)
    try:
        [facts] = clinlab("doctor", "--device", arguments.device)
    except RuntimeError as error:
        log.record("doctor", False, str(error))
        return 1
    for name, value in facts.items():
        log.say(f"{name}: {value}")
    (check if arguments.command == "check" else time)(arguments, log)
    log.say(f"\nfailures: {log.failures}")
    return min(log.failures, 1)


if __name__ == "__main__":
    sys.exit(main())
