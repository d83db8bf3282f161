"""`score` against scikit-learn, with and without tied scores."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from harness import clinlab, write_lines

DRAWS = [(seed, decimals) for seed in range(3) for decimals in (1, 12)]


def agree(folder, rows, expected):
    [found] = clinlab("score", write_lines(folder / "scores.jsonl", rows), "--metrics", ",".join(expected))
    assert found == pytest.approx(expected, abs=1e-9)


def draw(seed, decimals, shape):
    random = np.random.default_rng(seed)
    truth = random.random(shape) < 0.3
    return truth, (0.05 + 0.6 * random.random(shape) + 0.3 * truth).round(decimals).clip(0.1, 0.9)


def named(scores):
    return {f"L{label}": score for label, score in enumerate(scores)}


@pytest.mark.parametrize(("seed", "decimals"), DRAWS)
def test_binary(tmp_path, seed, decimals):
    truth, scores = draw(seed, decimals, 200)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    outcomes, forecasts = calibration_curve(truth, scores, n_bins=10)
    sizes = np.unique(np.searchsorted(np.linspace(0, 1, 11)[1:-1], scores), return_counts=True)[1]
    expected = {
        "brier": metrics.brier_score_loss(truth, scores),
        "ece": np.average(abs(outcomes - forecasts), weights=sizes),
        "auroc": metrics.roc_auc_score(truth, scores),
        "auprc": metrics.average_precision_score(truth, scores),
        "auprc_trapezoid": metrics.auc(recall, precision),
        "rp80": recall[precision >= 0.8].max(),
        "f1": metrics.f1_score(truth, scores > 0.5),
        "precision": metrics.precision_score(truth, scores > 0.5),
        "recall": metrics.recall_score(truth, scores > 0.5),
        "accuracy": metrics.accuracy_score(truth, scores > 0.5),
        "log_loss": metrics.log_loss(truth, scores),
    }
    agree(tmp_path, [{"label": int(y), "score": p} for y, p in zip(truth, scores, strict=True)], expected)


@pytest.mark.parametrize(("seed", "decimals"), DRAWS)
def test_multilabel(tmp_path, seed, decimals):
    truth, scores = draw(seed, decimals, (80, 9))
    truth[:, 0] |= ~truth.any(1)
    decided = scores > 0.5
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, decided, average="macro")
    # With no discount within the top K, scikit-learn's DCG counts hits and averages over ties.
    gains = [
        [metrics.dcg_score([y], [p], k=k) for k in range(1, 10)] for y, p in zip(truth, scores, strict=True)
    ]
    hits = (np.diff(gains, prepend=0) * np.log2(np.arange(2, 11))).cumsum(1)
    counts = truth.sum(1)
    expected = {
        "micro_f1": metrics.f1_score(truth, decided, average="micro"),
        "macro_f1": f1,
        "macro_f1_caml": 2 * precision * recall / (precision + recall),
        "micro_auc": metrics.roc_auc_score(truth, scores, average="micro"),
        "macro_auc": metrics.roc_auc_score(truth, scores, average="macro"),
        "map": metrics.label_ranking_average_precision_score(truth, scores),
        "exact_match": metrics.accuracy_score(truth, decided),
        "precision": metrics.precision_score(truth, decided, average="micro"),
        "recall": metrics.recall_score(truth, decided, average="micro"),
        "log_loss": metrics.log_loss(truth.ravel(), scores.ravel()),
        "p@3": hits[:, 2].mean() / 3,
        "r@5": (hits[:, 4] / counts).mean(),
        "r_precision": (hits[np.arange(80), counts - 1] / counts).mean(),
    }
    rows = [
        {"labels": [f"L{label}" for label in np.flatnonzero(y)], "scores": named(p)}
        for y, p in zip(truth, scores, strict=True)
    ]
    agree(tmp_path, rows, expected)


@pytest.mark.parametrize(("seed", "decimals"), DRAWS)
def test_multiclass(tmp_path, seed, decimals):
    _, scores = draw(seed, decimals, (120, 4))
    scores /= scores.sum(1, keepdims=True)
    truth = (scores + np.random.default_rng(seed).random(scores.shape) / 2).argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(truth, scores.argmax(1)),
        "micro_f1": metrics.f1_score(truth, scores.argmax(1), average="micro"),
        "macro_f1": metrics.f1_score(truth, scores.argmax(1), average="macro"),
        "macro_auc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
        "log_loss": metrics.log_loss(truth, scores),
    }
    agree(
        tmp_path,
        [{"label": f"L{y}", "scores": named(p)} for y, p in zip(truth, scores, strict=True)],
        expected,
    )
