"""What a GPU must get right: each operation, each recipe, repeating, resuming, and its limits."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from gpu_cases import CASES, differences
from harness import Arrays, Settings, clinlab, program, write_spec

Verdict = tuple[bool, str]
Check = Callable[[Path], Verdict]

WORDS = {"embedding.type": "random", "embedding.trainable": True}
# For each recipe that must repeat, its settings, and those that shrink it for a GPU that is not real.
REPEATED: dict[str, tuple[Settings, Settings]] = {
    "laat": (WORDS, {"embedding.dimensions": 4, "encoder.hidden": 4, "head.attention": 4}),
    "caml": (WORDS, {"embedding.dimensions": 4, "encoder.filters": 4}),
    "bert": (
        {"unset": "encoder.weights", "encoder.hidden": 384, "encoder.layers": 2, "train.accumulate": 1},
        {"encoder.hidden": 8, "encoder.heads": 1, "encoder.layers": 1, "chunks.words": 12},
    ),
}


def reference(name: str, references: Path | None) -> Arrays:
    """The CPU's results for one case, from a kit or else computed now."""
    if references:
        return dict(np.load(references / f"{name}.npz"))
    with tempfile.TemporaryDirectory() as folder:
        return CASES[name].measure(Path(folder), "cpu")


def agrees(name: str, device: str, references: Path | None, folder: Path) -> Verdict:
    worst = differences(CASES[name].measure(folder, device), reference(name, references))
    is_same_text = worst.pop("text") == 0
    detail = ", ".join(f"{kind}s differ by {error:.0e}" for kind, error in worst.items())
    passed = is_same_text and all(error < CASES[name].tolerance for error in worst.values())
    return passed, detail + ("" if is_same_text else "; the predicted texts differ")


def operations(tests: Path, device: str, kernels: str, _: Path) -> Verdict:
    variables = {**os.environ, "CLINLAB_TEST_DEVICE": device, "CLINLAB_GPU_KERNELS": kernels}
    done = subprocess.run(
        [tests, "--skip", "portable"], env=variables, capture_output=True, text=True, check=False
    )
    return done.returncode == 0, done.stdout.strip().splitlines()[-1] if done.returncode == 0 else done.stdout


def stop_after_an_epoch(*arguments: object) -> bool:
    """Whether the command was still training by then."""
    with subprocess.Popen(
        [program(), *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stderr
        for line in run.stderr:
            if line.startswith("epoch 1 "):
                run.send_signal(signal.SIGTERM)
    return run.returncode == 1


def repeats_and_resumes(recipe: str, device: str, is_small: bool, folder: Path) -> Verdict:
    settings, smaller = REPEATED[recipe]
    usual = {
        "extends": f"models/{recipe}",
        "data.type": "synthetic",
        "train.epochs": 6,
        "train.keep_last": True,
    }
    fewer = {"data.train_notes": 24, "data.valid_notes": 8, "data.test_notes": 8, "train.epochs": 4}
    spec = write_spec(folder, {**usual, **settings, **({**fewer, **smaller} if is_small else {})})
    if not stop_after_an_epoch("run", spec, "--runs", folder / "resumed", "--device", device):
        return False, "the run ended before it could be stopped"
    runs = [
        clinlab("run", spec, "--runs", folder / name, "--device", device)[0]
        for name in ("first", "second", "resumed")
    ]
    first, second, resumed = (
        [file.read_bytes() for file in sorted(Path(run["dir"], "model").rglob("*.safetensors"))]
        for run in runs
    )
    words = ["identical" if other == first else "DIFFERENT" for other in (second, resumed)]
    return bool(
        first
    ) and first == second == resumed, f"a second run is {words[0]}, and a resumed one {words[1]}"


def refuses(message: str, flags: list[str], device: str, _: Path) -> Verdict:
    try:
        return False, json.dumps(clinlab("bench", *flags, "--device", device))
    except RuntimeError as error:
        lines = str(error).splitlines()[1:]
        return len(lines) == 2 and message in lines[0], lines[0]


def all_checks(device: str, tests: Path, references: Path | None, is_small: bool) -> dict[str, Check]:
    """The checks that may run side by side, the most telling first."""
    checks: dict[str, Check] = {}
    for kernels in ("fused", "plain"):
        checks[f"operations, {kernels}"] = partial(operations, tests, device, kernels)
    for recipe in REPEATED:
        checks[f"{recipe} repeats and resumes"] = partial(repeats_and_resumes, recipe, device, is_small)
    checks |= {name: partial(agrees, name, device, references) for name in CASES}
    wide_gates = ["laat-50", "--batch-size=32", "--tokens=4200", "--set=encoder.hidden=2048"]
    checks["32-bit indices"] = partial(refuses, "32-bit indices", wide_gates, device)
    return checks


def lack_of_memory(device: str) -> Check:
    """It fills the card, so nothing may run beside it."""
    # The activations would take 400 GB, and no one tensor is too large for 32-bit indices.
    flags = ["bert-base", "--batch-size=512", "--set=encoder.layers=36"]
    return partial(refuses, "ran out of memory", flags, device)


def attempt(check: Check) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        try:
            return check(Path(folder))
        except RuntimeError as error:
            return False, str(error)
