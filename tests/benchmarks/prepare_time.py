"""Times the preparation of a synthetic MIMIC-III beside pandas reading and filtering its notes."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import clinlab

PANDAS = """
import sys, pandas
notes = pandas.read_csv(sys.argv[1], low_memory=False)
notes = notes[notes.CATEGORY == "Discharge summary"]
"""
# Word vectors are left out, since they are training and not preparation.
SPEC = 'extends = ["models/caml", "data/mimic3-full"]\nembedding.type = "random"\n'


def measure(name: str, command: list[object], until: str = "") -> float:
    """Prints the seconds and the peak memory. It stops at a line that starts with `until`."""
    started = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert child.stderr is not None
    said = []
    for line in child.stderr:
        said.append(line)
        if until and line.startswith(until):
            break
    seconds = time.perf_counter() - started
    if until:
        child.send_signal(signal.SIGKILL)
    _, status, usage = os.wait4(child.pid, 0)
    if status not in (0, signal.SIGKILL):
        raise RuntimeError("".join(said))
    print(f"{name:50} {seconds:7.1f} s {usage.ru_maxrss >> 10:7} MiB", flush=True)
    return seconds


def compare(folder: Path, stays: int, plain: bool) -> None:
    sizes = ["--stays", stays, "--notes-per-stay", 33, "--words", 295, "--rare-codes", 8900]
    clinlab("data", "synth", "mimic3", "--output", folder, *sizes, *["--plain"] * plain)
    os.sync()
    os.environ["CLINLAB_DATA"] = str(folder)
    [notes] = folder.glob("mimic-iii/NOTEEVENTS.*")
    print(f"{stays} stays; {notes.name} has {notes.stat().st_size / 1e9:.2f} GB", flush=True)
    program, spec, runs = os.environ.get("CLINLAB", "clinlab"), folder / "spec.toml", folder / "runs"
    spec.write_text(SPEC)
    measure("pandas: read and filter", [sys.executable, "-c", PANDAS, notes])
    measure(
        "run, until the examples are prepared and audited", [program, "run", spec, "--runs", runs], "kept"
    )
    shutil.rmtree(runs)
    export: list[object] = ["export", "--output", runs / "export"]
    jobs: list[tuple[str, list[object]]] = [
        ("mimic3-full", export),
        ("mimic3-full", ["inspect"]),
        ("mimic3-mortality", export),
    ]
    for card, command in jobs:
        measure(f"data {command[0]} data/{card}", [program, "data", *command, f"data/{card}", "--runs", runs])
        shutil.rmtree(runs)
    for seed, name in enumerate(("first", "second")):
        measure(
            f"{name} run, until it trains",
            [program, "run", spec, "--seed", seed, "--runs", runs],
            "parameters",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=59_000, help="the default gives 2 million notes")
    parser.add_argument("--plain", action="store_true", help="leave the tables unzipped")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), arguments.stays, arguments.plain)
