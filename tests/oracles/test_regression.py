"""Regression's metrics, ridge, losses and intervals, against scikit-learn, SciPy and PyTorch."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from torch.nn import functional

from harness import Probe, clinlab, ragged_notes, relative_error, run_spec, write_lines
from twin import Twin

METRICS = {
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
    "r2": metrics.r2_score,
    "pearson": lambda target, value: stats.pearsonr(target, value).statistic,
    "spearman": lambda target, value: stats.spearmanr(target, value).statistic,
}


@pytest.mark.parametrize(("offset", "decimals"), [(0, 6), (0, 0), (1e9, 1)], ids=["plain", "ties", "far"])
def test_metrics_match(tmp_path, offset, decimals):
    random = np.random.default_rng(0)
    target = random.gamma(2, 3, 500)
    target, value = (np.round(it + offset, decimals) for it in (target, target + random.normal(1, 4, 500)))
    rows = [{"label": label, "value": it} for label, it in zip(target, value, strict=True)]
    file = write_lines(tmp_path / "predictions.jsonl", rows)
    [found] = clinlab("score", file, "--metrics", ",".join(METRICS))
    for name, metric in METRICS.items():
        assert found[name] == pytest.approx(metric(target, value), rel=1e-7), name


@pytest.fixture
def splits(tmp_path):
    """Notes whose number is a sum of their words' effects, with noise."""
    random = np.random.default_rng(1)
    effects, frames = random.normal(0, 2, 80), {}
    for name, size in [("train", 300), ("valid", 80), ("test", 200)]:
        words = [random.integers(0, 80, random.integers(5, 30)) for _ in range(size)]
        frames[name] = pd.DataFrame(
            {
                "id": [f"{name}{index}" for index in range(size)],
                "text": [" ".join(f"w{word}" for word in note) for note in words],
                "label": [100 + effects[note].sum() + random.normal(0, 3) for note in words],
            }
        )
        frames[name].to_csv(tmp_path / f"{name}.csv", index=False)
    return frames


def run_ridge(folder, settings):
    files = {f"data.{name}": f"{name}.csv" for name in ("train", "valid", "test")}
    result = run_spec(folder, {"extends": "models/ridge", "data.type": "files", **files, **settings})
    return result, pd.read_json(Path(result["dir"], "predictions/test.jsonl"), lines=True, precise_float=True)


@pytest.mark.parametrize(("features", "alpha"), [("counts", 3.0), ("presence", 0.1), ("counts", None)])
def test_ridge_matches(tmp_path, splits, features, alpha):
    words = CountVectorizer(min_df=3, binary=features == "presence").fit(splits["train"].text)
    train, valid, test = (words.transform(frame.text).toarray() for frame in splits.values())
    alphas = [alpha] if alpha else np.logspace(7, -3, 21)
    models = [Ridge(alpha=it).fit(train, splits["train"].label) for it in alphas]
    best = min(models, key=lambda it: METRICS["rmse"](splits["valid"].label, it.predict(valid)))

    settings = {"learner.features": features} | ({"learner.alpha": alpha} if alpha else {})
    result, found = run_ridge(tmp_path, settings)
    np.testing.assert_allclose(found.value, best.predict(test), atol=1e-3)
    mean = np.full(len(found), splits["train"].label.mean())
    for name, metric in METRICS.items():
        assert result["metrics"]["test"][name] == pytest.approx(metric(found.label, found.value)), name
    for name in ("mae", "rmse", "r2"):
        assert result["baseline"]["test"][name] == pytest.approx(METRICS[name](found.label, mean)), name


def test_intervals_match_scipys_bootstrap(tmp_path, splits):
    _, found = run_ridge(tmp_path, {})
    flags = ["--runs", tmp_path / "runs", "--resamples", 4000]
    [row] = clinlab("report", tmp_path / "spec.toml", *flags)[0]["rows"]
    for score, (name, metric) in zip(row["scores"], METRICS.items(), strict=True):
        sample = (found.label.to_numpy(), found.value.to_numpy())
        low, high = stats.bootstrap(
            sample, metric, paired=True, vectorized=False, n_resamples=2000, method="percentile", rng=0
        ).confidence_interval
        assert score["interval"] == pytest.approx([low, high], abs=0.1 * (high - low)), name


@pytest.mark.parametrize(
    "loss", [{"type": "mse"}, {"type": "mae"}, {"type": "huber"}, {"type": "huber", "delta": 20.0}], ids=str
)
def test_outputs_and_gradients_match(tmp_path, loss):
    targets = torch.tensor([510.0, 480.0, 630.0, 505.0, 390.0, 495.0, 520.0], dtype=torch.float64)
    notes = [
        {"id": note["id"], "text": note["text"], "label": target}
        for note, target in zip(ragged_notes(), targets.tolist(), strict=True)
    ]
    settings = {"unset": "loss", "task.type": "regression", **{f"loss.{key}": it for key, it in loss.items()}}
    probe = Probe(tmp_path, "caml", notes, settings)
    run = probe.untrained()
    twin = Twin(run)
    mean, deviation = targets.mean(), targets.std(correction=0)
    outputs, scaled = twin.logits(notes)[:, 0], (targets - mean) / deviation
    values = [row["value"] for row in clinlab("predict", run, tmp_path / "notes.jsonl")]
    assert (
        relative_error((np.array(values) - mean.item()) / deviation.item(), outputs.detach().numpy()) < 1e-4
    )

    if loss["type"] == "huber":
        functional.huber_loss(
            outputs, scaled, delta=float(loss.get("delta", deviation) / deviation)
        ).backward()
    else:
        (functional.mse_loss if loss["type"] == "mse" else functional.l1_loss)(outputs, scaled).backward()
    expected = twin.flat(lambda parameter: parameter.grad)
    for name, gradient in probe.gradients().items():
        assert relative_error(gradient.ravel(), expected[name]) < 1e-4, name
