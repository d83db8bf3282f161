"""Fills a new folder of `tests/stored/` with a tiny run, checkpoint and pack of each task, from its specs."""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import beside_program, clinlab, write_lines

WITHOUT_CHECKPOINTS = {"calibrated", "coder", "ensemble", "phrases", "ridge", "search", "similarity"}


def stop_midway(spec: Path) -> None:
    """The run may finish before the signal reaches it, and then starts again."""
    command: list[str | Path] = [
        beside_program("clinlab"),
        "run",
        spec,
        "--runs=stopped",
        "--checkpoint-every=0",
        "--threads=1",
    ]
    for _ in range(100):
        shutil.rmtree(Path("stopped", spec.stem), ignore_errors=True)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not any(Path("stopped", spec.stem).glob("*/*/checkpoint/*")):
                pass
            run.terminate()
        if run.returncode == 1 and any(Path("stopped", spec.stem).glob("*/*/checkpoint/*")):
            return
    raise RuntimeError(f"{spec} always finishes too soon")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it holds only the specs and their inputs")
    folder = parser.parse_args().folder.absolute()
    # A run records where its inputs were, which should say nothing of whoever made it.
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(folder, scratch, dirs_exist_ok=True))
        for spec in sorted(Path().glob("*.toml")):
            # A spec's own run comes after its stages.
            *_, run = clinlab("run", spec, "--runs=finished")
            write_lines(Path(f"{spec.stem}.predictions.jsonl"), clinlab("predict", run["dir"], "notes.jsonl"))
            clinlab("pack", spec, "--runs=finished")
            if spec.stem not in WITHOUT_CHECKPOINTS:
                stop_midway(spec)
        shutil.copytree(scratch, folder, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)


if __name__ == "__main__":
    main()
