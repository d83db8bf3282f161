"""Metrics by band, level and label against scikit-learn."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

from harness import run_spec

SETTINGS = {
    **{
        "extends": "models/bow-lr",
        "data.type": "synthetic",
        "data.labels": 120,
        "data.train_notes": 150,
        "labels.count_on": "all",
    },
    **{
        "eval.bands": [0, 1, 6],
        "eval.levels": ["category"],
        "eval.all_scores": True,
        "eval.metrics": ["micro_f1", "micro_auc"],
    },
}


def test_each_part_and_each_label_matches(tmp_path):
    result = run_spec(tmp_path, SETTINGS)
    rows, table = (
        pd.read_json(Path(result["dir"], name, "test.jsonl"), lines=True, precise_float=True)
        for name in ("predictions", "labels")
    )
    table = table.set_index("label")
    scores = pd.DataFrame(list(rows.scores))[table.index]
    truth, decided = (
        pd.DataFrame([{label: label in own for label in table.index} for own in lists])
        for lists in (rows.labels, rows.predicted)
    )

    bands = {"0": (0, 0), "1-5": (1, 5), "6+": (6, 150)}
    parts = {
        name: [it.loc[:, table.train_count.between(*ends)] for it in (truth, decided, scores)]
        for name, ends in bands.items()
    }
    parts["category"] = [
        it.T.groupby(lambda label: label.split(".")[0]).max().T for it in (truth, decided, scores)
    ]
    for name, (true, predicted, scored) in parts.items():
        assert result["metrics"]["test"][f"micro_f1/{name}"] == pytest.approx(
            metrics.f1_score(true, predicted, average="micro")
        )
        assert result["metrics"]["test"][f"micro_auc/{name}"] == pytest.approx(
            metrics.roc_auc_score(true, scored, average="micro")
        )

    for label, row in table[table["count"] > 0].iterrows():
        assert row.f1 == pytest.approx(metrics.f1_score(truth[label], decided[label]))
        assert row.auroc == pytest.approx(metrics.roc_auc_score(truth[label], scores[label]))
        assert row.auprc == pytest.approx(metrics.average_precision_score(truth[label], scores[label]))
