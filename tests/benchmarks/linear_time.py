"""The linear models at MIMIC-III's size: their memory, and their speed beside scikit-learn's."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed

from harness import clinlab, weights

SPEC = """
extends = "models/{recipe}"
tokenizer = {{ max_vocabulary = 50000, min_documents = 1 }}

[data]
type = "synthetic"
train_notes = 47000
valid_notes = {valid}
test_notes = {test}
labels = 8929
vocabulary = 50000
filler_words = {words}
"""


def run(spec: Path, *settings: str) -> tuple[Path, float, int]:
    """The run's folder, its seconds and its peak MiB."""
    flags = ["--runs", str(spec.parent / "runs"), "--json", *(f"--set={it}" for it in settings)]
    # A child's peak memory starts from its parent's, so `time` stands between them.
    command = [
        "/usr/bin/time",
        "--format=%e %M",
        os.environ.get("CLINLAB", "clinlab"),
        "run",
        str(spec),
        *flags,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, kib = done.stderr.split()[-2:]
    return Path(json.loads(done.stdout)["dir"]), float(seconds), int(kib) // 1024


def objective(recipe: str, c: float, counts: Any, signs: Any, w: Any, b: float) -> float:
    margins = signs * (counts @ w + b)
    data = b**2 / 2 + np.maximum(1 - margins, 0).sum() if recipe == "svm" else np.logaddexp(0, -margins).sum()
    return float(w @ w / 2 + c * data)


def race(recipe: str, spec: Path, labels: int, tolerance: float) -> None:
    """Ours is the whole command. Theirs is only the fitting, on two processes."""
    clinlab("data", "export", spec, "--output", spec.parent / "notes", "--runs", spec.parent / "export")
    notes = [json.loads(line) for line in (spec.parent / "notes/train.jsonl").open()]
    names = sorted({label for note in notes for label in note["labels"]})
    chosen = names[:: len(names) // labels][:labels]
    folder, ours, _ = run(spec, f"labels.only={json.dumps(chosen)}")
    vocabulary = json.loads((folder / "model/tokenizer.json").read_text())["model"]["vocab"]
    counts = CountVectorizer(token_pattern=r"\w+", vocabulary=vocabulary, dtype=float).transform(
        note["text"] for note in notes
    )
    signs = [np.array([1 if label in note["labels"] else -1 for note in notes]) for label in chosen]
    c = len(notes) / counts.power(2).sum() if recipe == "svm" else 1.0
    model = (
        LinearSVC(loss="hinge", C=c, intercept_scaling=c**-0.5, tol=tolerance)
        if recipe == "svm"
        else LogisticRegression(tol=tolerance, max_iter=10_000)
    )
    started = time.perf_counter()
    fitted = Parallel(2)(delayed(model.fit)(counts, own) for own in signs)
    theirs = time.perf_counter() - started
    ratios = [
        objective(recipe, c, counts, own, it.coef_[0], it.intercept_[0])
        / objective(recipe, c, counts, own, w[:-1], w[-1])
        for own, it, w in zip(signs, fitted, weights(folder)["weights"].T, strict=True)
    ]
    print(
        f"{recipe}, {labels} labels: {ours:.1f} s; scikit-learn {theirs:.1f} s,",
        f"with {min(ratios):.4f} to {max(ratios):.4f} of our objective",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "speed"])
    parser.add_argument("--words", type=int, default=300, help="the mean length of a note")
    parser.add_argument("--labels", type=int, default=128, help="how many labels are raced on")
    arguments = parser.parse_args()
    # At these tolerances scikit-learn's objective is no lower than ours.
    for recipe, tolerance in [("bow-lr", 1e-6), ("svm", 1e-2)]:
        with tempfile.TemporaryDirectory() as folder:
            spec, (valid, test) = (
                Path(folder, "linear.toml"),
                (1631, 3372) if arguments.what == "memory" else (200, 0),
            )
            spec.write_text(SPEC.format(recipe=recipe, valid=valid, test=test, words=arguments.words))
            if arguments.what == "speed":
                race(recipe, spec, arguments.labels, tolerance)
            else:
                _, seconds, peak = run(spec, "labels.count_on=all", "learner.iterations=1")
                print(f"{recipe}, one iteration of all labels: {seconds:.0f} s, {peak} MiB", flush=True)


if __name__ == "__main__":
    main()
