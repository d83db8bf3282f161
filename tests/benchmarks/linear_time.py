"""The linear models at MIMIC-III's size: their memory, and their speed beside scikit-learn's."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed

from harness import clinlab, program, weights
from measure import timed
from tables import Row, as_mib, print_table, time_and_ratio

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
    flags = ["--runs", spec.parent / "runs", "--json", *(f"--set={it}" for it in settings)]
    done = timed(program(), "run", spec, *flags)
    return Path(json.loads(done.stdout)["dir"]), done.seconds, done.peak_mib


def objective(recipe: str, c: float, counts: Any, signs: Any, w: Any, b: float) -> float:
    margins = signs * (counts @ w + b)
    data = b**2 / 2 + np.maximum(1 - margins, 0).sum() if recipe == "svm" else np.logaddexp(0, -margins).sum()
    return float(w @ w / 2 + c * data)


def race(recipe: str, spec: Path, labels: int, tolerance: float) -> list[str]:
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
    return [*time_and_ratio(ours, theirs), f"{min(ratios):.3f} to {max(ratios):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=300, help="the mean length of a note")
    parser.add_argument("--labels", type=int, default=128, help="how many labels are raced on")
    arguments = parser.parse_args()

    def row(recipe: str, tolerance: float) -> Row:
        with tempfile.TemporaryDirectory() as folder:
            spec = Path(folder, "linear.toml")
            spec.write_text(SPEC.format(recipe=recipe, valid=200, test=0, words=arguments.words))
            speed = race(recipe, spec, arguments.labels, tolerance)
            spec.write_text(SPEC.format(recipe=recipe, valid=1631, test=3372, words=arguments.words))
            _, _, peak = run(spec, "labels.count_on=all", "learner.iterations=1")
        return [f"`{recipe}`", *speed, as_mib(peak)]

    header = [
        "Recipe",
        f"{arguments.labels} labels",
        "scikit-learn",
        "Ratio",
        "Its objective over ours, by label",
    ]
    # At these tolerances scikit-learn's objective is no lower than ours.
    print_table([*header, "Our peak memory with all labels"], [row("bow-lr", 1e-6), row("svm", 1e-2)])


if __name__ == "__main__":
    main()
