"""The linear learners' class weights, and the tuned threshold, against scikit-learn."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from harness import Settings, run_spec, write_lines

CLASSES = ["ague", "gout", "pox"]
C = 0.25


def draw_notes(seed: int, count: int) -> list[dict[str, str]]:
    draw, notes = random.Random(seed), []
    for label in draw.choices(CLASSES, [6, 1, 3], k=count):
        words = [f"w{draw.randrange(40)}" for _ in range(15)] + [label] * (draw.random() < 0.6)
        notes.append({"text": " ".join(words), "label": label})
    return notes


TRAIN, VALID = draw_notes(0, 150), draw_notes(1, 80)
LABELS = np.array([note["label"] for note in TRAIN])


def run(folder: Path, learner: str, settings: Settings) -> tuple[Any, list[Any]]:
    """The run's results, and its predictions on the validation split."""
    files = {"data.train": TRAIN, "data.valid": VALID}
    paths = {key: write_lines(folder / f"{key}.jsonl", notes).name for key, notes in files.items()}
    solver = {"learner.type": learner, "learner.c": C, "learner.tolerance": 1e-5, "learner.iterations": 9999}
    result = run_spec(folder, {"data.type": "files", **paths, **solver, **settings})
    lines = Path(result["dir"], "predictions/valid.jsonl").read_text().splitlines()
    return result, [json.loads(line) for line in lines]


def expected_scores(learner: str, label: str, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    words = CountVectorizer().fit([note["text"] for note in TRAIN])
    train, valid = (words.transform([note["text"] for note in notes]) for notes in (TRAIN, VALID))
    if learner == "logistic":
        model = LogisticRegression(C=C, tol=1e-10, max_iter=10_000)
    else:
        model = LinearSVC(loss="hinge", C=C, intercept_scaling=C**-0.5, tol=1e-7, max_iter=1_000_000)
    margins = model.fit(train, label == LABELS, sample_weight=weights).decision_function(valid)
    return np.asarray(1 / (1 + np.exp(-margins)))


@pytest.mark.parametrize("learner", ["logistic", "svm"])
def test_a_positive_weight_matches(tmp_path: Path, learner: str) -> None:
    settings = {"task.type": "binary", "task.has_label": "gout", "loss.positive_weight": 7}
    _, rows = run(tmp_path, learner, settings)
    expected = expected_scores(learner, "gout", compute_sample_weight({True: 7, False: 1}, LABELS == "gout"))
    np.testing.assert_allclose([row["score"] for row in rows], expected, atol=5e-3)


@pytest.mark.parametrize("learner", ["logistic", "svm"])
def test_balanced_classes_match(tmp_path: Path, learner: str) -> None:
    _, rows = run(tmp_path, learner, {"task.type": "multiclass", "loss.class_weights": "balanced"})
    weights = compute_sample_weight("balanced", LABELS)
    expected = np.stack([expected_scores(learner, label, weights) for label in CLASSES], 1)
    found = [[row["scores"][label] for label in CLASSES] for row in rows]
    np.testing.assert_allclose(found, expected / expected.sum(1, keepdims=True), atol=5e-3)


def test_the_tuned_threshold_has_the_best_f1_of_the_curve(tmp_path: Path) -> None:
    result, rows = run(tmp_path, "logistic", {"task.type": "binary", "task.has_label": "gout"})
    truth, scores = ([row[key] for row in rows] for key in ("label", "score"))
    precision, recall, _ = precision_recall_curve(truth, scores)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert result["metrics"]["valid"]["f1"] == pytest.approx(best)
