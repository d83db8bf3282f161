"""Times what a sweep costs beyond its runs: check, status and dispatch, beside Hydra's multirun."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import program
from tables import as_seconds, print_table

CLINLAB = program()
POINTS, DISPATCHED = 10_000, 500

TEN = list(range(1, 11))
GRID = f"""
extends = "models/laat"
data.type = "synthetic"
[sweep.grid]
encoder.hidden = {TEN}
head.attention = {TEN}
train.batch_size = {TEN}
optimizer.lr = {[value / 1000 for value in TEN]}
"""

# Its training takes microseconds, so all of a run's time is overhead: the lease, the checks of its data,
# and the synced files of a whole run folder.
TRIVIAL = """
extends = "models/bow-lr"
data = { type = "synthetic", train_notes = 8, valid_notes = 4, test_notes = 4, labels = 2, filler_words = 2 }
"""

HYDRA = """
import hydra

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    pass

main()
"""


def trivial_sweep(runs: int) -> str:
    """A linear model is trained only once for all seeds, so the runs differ in a setting."""
    return f'{TRIVIAL}sweep.grid."learner.c" = {list(range(1, runs + 1))}\n'


def seconds(folder: Path, *command: object) -> float:
    began = time.perf_counter()
    subprocess.run([*map(str, command)], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def median_seconds(folder: Path, *command: object) -> float:
    return statistics.median(seconds(folder, *command) for _ in range(5))


def hydra_milliseconds(folder: Path, runs: int) -> float:
    (folder / "app.py").write_text(HYDRA)
    (folder / "config.yaml").write_text(json.dumps({"seed": 0}))
    return seconds(folder, sys.executable, "app.py", "--multirun", f"seed=range({runs})") / runs * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "grid.toml").write_text(GRID)
        (folder / "few.toml").write_text(trivial_sweep(DISPATCHED))
        (folder / "many.toml").write_text(trivial_sweep(POINTS))
        check = median_seconds(folder, CLINLAB, "check", "grid.toml")
        few = seconds(folder, CLINLAB, "run", "few.toml")
        hydra = hydra_milliseconds(folder, DISPATCHED)
        whole = [CLINLAB, "run", "many.toml", "--jobs=2"]
        many = seconds(folder, *whole)
        status, repeated = median_seconds(folder, CLINLAB, "status", "many.toml"), seconds(folder, *whole)
    print_table(
        ["Work", "Time"],
        [
            [f"`check` of a grid of {POINTS:,} points", as_seconds(check)],
            [f"`status` of {POINTS:,} finished runs", as_seconds(status)],
            [f"`run` on {POINTS:,} finished runs", as_seconds(repeated)],
            [f"A run, of {DISPATCHED} with one worker", f"{few / DISPATCHED * 1000:.0f} ms"],
            [f"A run, of {POINTS:,} with two workers", f"{many / POINTS * 1000:.0f} ms"],
            [f"A run of Hydra's multirun, of {DISPATCHED}", f"{hydra:.0f} ms"],
        ],
    )


if __name__ == "__main__":
    main()
