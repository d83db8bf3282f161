#!/usr/bin/env python3
"""Checks a GPU against the CPU, then times it against PyTorch. $CLINLAB names a build with `cuda`."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import step_time
from harness import (
    GENERATORS,
    MODELS,
    Probe,
    Settings,
    clinlab,
    generator_gradients,
    ragged_notes,
    relative_error,
    run_spec,
)

# A GPU rounds the inputs of a matrix product to ten bits.
TOLERANCE = 1e-2
QUICK_START = Path(__file__).parents[1] / "experiments/quickstart.toml"
Verdict = tuple[bool, str]

TRANSFORMER = {"encoder.hidden": 24, "encoder.layers": 2, "encoder.heads": 3, "tokenizer.max_vocabulary": 300}
ELMO = {"encoder.type": "elmo", "encoder.filters": [4, 8], "encoder.hidden": 16, "encoder.projection": 8}
LANGUAGE_MODELS: dict[str, Settings] = {
    "bert": {"task.type": "masked-lm", "encoder.type": "bert", **TRANSFORMER},
    "roberta": {"task.type": "masked-lm", "encoder.type": "roberta", **TRANSFORMER},
    "elmo": {"task.type": "language-model", **ELMO},
}


def agrees(
    recipe: str, settings: Settings, device: str, folder: Path, tolerance: float = TOLERANCE
) -> Verdict:
    cpu, gpu = (Probe(folder / name, recipe, ragged_notes(), settings, name) for name in ("cpu", device))
    expected, found = cpu.gradients(), gpu.gradients()
    gradients = max(relative_error(found[name], expected[name]) for name in expected)
    trained = gpu.train({"train.epochs": 5, "optimizer.lr": 0.03, "train.clip_norm": 0.1})
    scores = relative_error(gpu.scores(trained), cpu.scores(trained))
    passed = gradients < tolerance and scores < tolerance
    return passed, f"gradients differ by {gradients:.1e}, scores by {scores:.1e}"


def pretrains(settings: Settings, device: str, folder: Path) -> Verdict:
    """Compares what one SGD step, with dropout, adds to the weights."""

    def weights(steps: int, on: str) -> np.ndarray:
        usual = {"data.type": "synthetic", "data.train_notes": 40, "optimizer.type": "sgd", "optimizer.lr": 1}
        run = run_spec(folder, {**usual, **settings, "train.steps": steps}, "--device", on, "--force")
        [stored] = map(load_file, Path(run["dir"], "model").glob("*.safetensors"))
        return np.concatenate([stored[name].ravel() for name in sorted(stored)])

    first = weights(0, "cpu")
    error = relative_error(weights(1, device) - first, weights(1, "cpu") - first)
    return error < TOLERANCE, f"gradients differ by {error:.1e}"


def writes(recipe: str, device: str, folder: Path) -> Verdict:
    expected, found = (generator_gradients(folder, recipe, {}, on) for on in ("cpu", device))
    error = max(relative_error(found[name], expected[name]) for name in expected)
    return error < TOLERANCE, f"gradients differ by {error:.1e}"


def learns(device: str, folder: Path) -> Verdict:
    runs = [clinlab("run", QUICK_START, "--runs", folder / name, "--device", device)[0] for name in "ab"]
    first, second = (Path(run["dir"], "model/weights.safetensors").read_bytes() for run in runs)
    score = runs[0]["metrics"]["test"]["micro_f1"]
    return (
        score > 0.9,
        f"test micro-F1 {score:.3f}; a second run is {'' if first == second else 'not '}identical",
    )


def explains_its_limit(device: str, _: Path) -> Verdict:
    """The gates of this batch alone would take 137 GB."""
    sizes = ["--batch-size=512", "--tokens=4096", "--set=encoder.hidden=2048"]
    try:
        return False, str(clinlab("bench", "laat-50", "--device", device, *sizes))
    except RuntimeError as error:
        return "ran out of memory" in str(error), str(error).splitlines()[-1].strip()


def attempt(check: Callable[[Path], Verdict]) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        try:
            return check(Path(folder))
        except RuntimeError as error:
            return False, str(error)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    is_emulated = device == "emulated"
    checks = {recipe: partial(agrees, recipe, {}, device) for recipe in MODELS}
    checks["laat, 512 wide"] = partial(agrees, "laat", {"encoder.hidden": 512}, device)
    checks["bigru, 300 wide"] = partial(agrees, "bigru", {"encoder.hidden": 300}, device)
    checks["caml, with dropout"] = partial(agrees, "caml", {"embedding.dropout": 0.3}, device)
    checks |= {name: partial(pretrains, settings, device) for name, settings in LANGUAGE_MODELS.items()}
    checks |= {recipe: partial(writes, recipe, device) for recipe in GENERATORS}
    negatives = {"negatives.hard": 0, "negatives.sampled": 1, "train.batch_size": 2, "train.steps": 1}
    checks["laat, with sampled negatives"] = partial(agrees, "laat", negatives, device)
    checks["lack of memory"] = partial(explains_its_limit, device)
    if not is_emulated:
        checks["laat, in bf16"] = partial(agrees, "laat", {"train.precision": "bf16"}, device, tolerance=5e-2)
        checks["quick start"] = partial(learns, device)
    failures = 0
    with ThreadPoolExecutor(2 if is_emulated else len(checks)) as pool:
        for name, (passed, detail) in zip(checks, pool.map(attempt, checks.values()), strict=True):
            print(f"{'ok    ' if passed else 'FAILED'} {name}: {detail}", flush=True)
            failures += not passed
    if not is_emulated:
        step_time.compare(step_time.WORKLOADS, device, steps=10, rounds=3)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
