"""The flat and the hierarchical SVM against scikit-learn's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from harness import clinlab, weights


def run(project, tmp_path, *flags):
    """The run, and each split's counts and labels."""
    flags = ["learner.type=svm", "eval.all_scores=true", *flags]
    [result] = clinlab(
        "run", project / "experiments/my-notes.toml", "--runs", tmp_path, *(f"--set={it}" for it in flags)
    )
    assert "converge" not in str(result["warnings"])
    folder = Path(result["dir"])
    words = CountVectorizer(
        token_pattern=r"\w*[^\W\d_]\w*",
        vocabulary=json.loads((folder / "model/tokenizer.json").read_text())["model"]["vocab"],
    )
    splits = (pd.read_json(project / f"data/{name}.jsonl", lines=True) for name in ("train", "test"))
    return folder, *((words.transform(notes.text), notes.labels) for notes in splits)


def fit(counts, signs, c):
    return LinearSVC(loss="hinge", C=c, intercept_scaling=c**-0.5, tol=1e-6, max_iter=100_000).fit(
        counts, signs
    )


@pytest.mark.parametrize("c", [None, 1.0])
def test_each_label_reaches_the_same_objective(project, tmp_path, c):
    folder, (counts, labels), _ = run(project, tmp_path, *([f"learner.c={c}"] if c else []))
    c = c or counts.shape[0] / counts.power(2).sum()

    def objective(signs, w, b):
        return w @ w / 2 + c * (b**2 / 2 + np.maximum(1 - signs * (counts @ w + b), 0).sum())

    for label, ours in zip(sorted(set(labels.sum())), weights(folder)["weights"].T, strict=True):
        signs = np.array([1 if label in own else -1 for own in labels])
        theirs = fit(counts, signs, c)
        assert objective(signs, ours[:-1], ours[-1]) == pytest.approx(
            objective(signs, theirs.coef_[0], theirs.intercept_[0]), rel=2e-3
        )


def test_a_code_learns_within_its_category_and_needs_it_to_be_predicted(project, tmp_path):
    folder, (counts, labels), (test, _) = run(
        project, tmp_path, "learner.hierarchical=true", "learner.c=0.1", "learner.tolerance=1e-5"
    )
    found, vetoes = pd.DataFrame(list(pd.read_json(folder / "predictions/test.jsonl", lines=True).scores)), 0
    for label in found:
        has_parent, has_label = (
            np.array([any(it.startswith(code) for it in own) for own in labels])
            for code in (label[:5], label)
        )
        upper = fit(counts, has_parent, 0.1).decision_function(test)
        lower = fit(counts[has_parent], has_label[has_parent], 0.1).decision_function(test)
        np.testing.assert_allclose(logit(found[label]), np.minimum(upper, lower), atol=0.02)
        vetoes += ((lower > 0) & (upper < 0)).sum()
    assert vetoes > 0
