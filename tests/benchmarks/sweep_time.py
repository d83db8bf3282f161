"""Times what a sweep costs beyond its runs: check, status and dispatch, beside Hydra's multirun."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLINLAB = os.environ.get("CLINLAB", "clinlab")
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

# Its training takes microseconds, so all of a run's time is overhead: the claim, the checks of its data,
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
        (folder / "trivial.toml").write_text(TRIVIAL)
        print(f"check of {POINTS} points: {median_seconds(folder, CLINLAB, 'check', 'grid.toml'):.2f} s")
        few = seconds(folder, CLINLAB, "run", "trivial.toml", f"--set=sweep.seeds={DISPATCHED}", "--runs=few")
        print(f"a run, of {DISPATCHED}, with one worker: {few / DISPATCHED * 1000:.1f} ms")
        print(
            f"a run of Hydra's, of {DISPATCHED}: {hydra_milliseconds(folder, DISPATCHED):.1f} ms", flush=True
        )

        whole = [CLINLAB, "run", "trivial.toml", f"--set=sweep.seeds={POINTS}", "--jobs=2"]
        print(f"a run, of {POINTS}, with two workers: {seconds(folder, *whole) / POINTS * 1000:.1f} ms")
        print(f"status of {POINTS} runs: {median_seconds(folder, CLINLAB, 'status', 'trivial.toml'):.2f} s")
        print(f"repeating the finished command: {seconds(folder, *whole):.1f} s")


if __name__ == "__main__":
    main()
