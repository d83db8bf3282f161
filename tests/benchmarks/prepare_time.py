"""Times the preparation of a synthetic MIMIC-III beside pandas reading and filtering its notes."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness import clinlab, program
from measure import descendants
from tables import as_mib, as_seconds, print_table, progress

PANDAS = """
import sys, pandas
notes = pandas.read_csv(sys.argv[1], low_memory=False)
notes = notes[notes.CATEGORY == "Discharge summary"]
"""
# Word vectors are left out, since they are training and not preparation.
SPEC = 'extends = ["models/caml", "data/mimic3-full"]\nembedding.type = "random"\n'


def peak_mib(pid: int) -> int:
    """The peaks so far of a running process and its workers, added up."""
    statuses = "".join(Path(f"/proc/{it}/status").read_text() for it in descendants(pid))
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses))) >> 10


def measure(command: list[object], until: str = "") -> tuple[float, int]:
    """The seconds and the peak MiB. The command is stopped at a line that starts with `until`."""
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
    if until and not (said and said[-1].startswith(until)):
        raise RuntimeError(f"no line started with `{until}`:\n{''.join(said)}")
    if until:
        # The usage of a killed process leaves out its workers.
        peak = peak_mib(child.pid)
        child.kill()
        child.wait()
        return seconds, peak
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise RuntimeError("".join(said))
    return seconds, usage.ru_maxrss >> 10


def compare(folder: Path, stays: int, plain: bool) -> dict[str, tuple[float, int]]:
    sizes = ["--stays", stays, "--notes-per-stay", 33, "--words", 295, "--rare-codes", 8900]
    clinlab("data", "synth", "mimic3", "--output", folder, *sizes, *["--plain"] * plain)
    os.sync()
    os.environ["CLINLAB_DATA"] = str(folder)
    [notes] = folder.glob("mimic-iii/NOTEEVENTS.*")
    progress(f"{stays} stays; {notes.name} has {notes.stat().st_size / 1e9:.2f} GB")
    spec, runs = folder / "spec.toml", folder / "runs"
    spec.write_text(SPEC)
    found = {"pandas reads the notes and keeps the summaries": measure([sys.executable, "-c", PANDAS, notes])}
    run, export = [program(), "run", spec], [program(), "data", "export", "--output", runs / "export"]
    jobs: list[tuple[str, Sequence[object], str]] = [
        ("`run`, until the examples are fingerprinted, prepared, cached and audited", run, "kept"),
        ("`data export`, which also writes them", [*export, "data/mimic3-full"], ""),
        ("`data inspect`, which also tokenizes them", [program(), "data", "inspect", "data/mimic3-full"], ""),
        (
            "`data export data/mimic3-mortality`, which keeps every category of early note",
            [*export, "data/mimic3-mortality"],
            "",
        ),
        ("A first `run`, until it trains", run, "parameters"),
    ]
    for title, command, until in jobs:
        shutil.rmtree(runs, ignore_errors=True)
        found[title] = measure([*command, "--runs", runs], until)
    found["A second `run`, until it trains"] = measure([*run, "--seed=1", "--runs", runs], "parameters")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=59_000, help="the default gives 2 million notes")
    arguments, columns = parser.parse_args(), []
    for plain in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(compare(Path(scratch), arguments.stays, plain))
    print_table(
        ["Work", "Gzipped", "Plain", "Peak memory"],
        (
            [
                title,
                *(as_seconds(it[title][0]) for it in columns),
                as_mib(max(it[title][1] for it in columns)),
            ]
            for title in columns[0]
        ),
    )


if __name__ == "__main__":
    main()
