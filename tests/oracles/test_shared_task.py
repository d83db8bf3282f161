"""`map@K` against the library of CodiEsp's scorer, and tf-idf against scikit-learn."""

import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from trectools import TrecEval, TrecQrel, TrecRun

from harness import clinlab, run_spec


@pytest.mark.parametrize("depth", [5, 1000])
def test_map_at_k_equals_trectools(tmp_path, depth):
    draw, codes = random.Random(0), [f"a{number}.9" for number in range(1200)]
    truth = {f"case{number}": draw.sample(codes[:40] + codes[-3:], 1 + number % 9) for number in range(30)}
    # Some lists are short and some are longer than the depth, and two cases are not submitted.
    ranked = {
        case: [*draw.sample(codes[:40], 40), *codes[40:]][: draw.choice([1, 7, 30, 1200])]
        for case in list(truth)[2:]
    }
    for name, lists in [("truth", truth), ("ranked", ranked)]:
        pairs = [(case, code, rank) for case, own in lists.items() for rank, code in enumerate(own, 1)]
        (tmp_path / f"{name}.tsv").write_text("".join(f"{case}\t{code}\n" for case, code, _ in pairs))
        form = "{} 0 {} 1\n" if name == "truth" else "{} Q0 {} {} 10.0 run\n"
        (tmp_path / f"{name}.trec").write_text("".join(form.format(*pair) for pair in pairs))
    run = TrecRun(str(tmp_path / "ranked.trec"))
    run.run_data = run.run_data.sort_values(["query", "rank"])
    theirs = TrecEval(run, TrecQrel(str(tmp_path / "truth.trec"))).get_map(depth, trec_eval=False)
    flags = ["--truth", tmp_path / "truth.tsv", "--missing=exclude", f"--metrics=map@{depth}"]
    assert clinlab("score", tmp_path / "ranked.tsv", *flags)[0][f"map@{depth}"] == pytest.approx(theirs)


def ngrams(text):
    words = re.findall(r"[^\W_]+", text.lower())
    pairs = [" ".join(words[at : at + 2]) for at in range(len(words) - 1)]
    marked = [f"<{word}>" for word in words]
    pieces = [f"#{it[at : at + n]}" for it in marked for n in (3, 4, 5) for at in range(len(it) - n + 1)]
    return words + pairs + pieces


def test_tfidf_lr_has_scikit_learns_probabilities(project, tmp_path):
    paths = {name: project / f"data/{name}.jsonl" for name in ("train", "valid", "test")}
    train, test = (pd.read_json(paths[name], lines=True) for name in ("train", "test"))
    features, labels = TfidfVectorizer(analyzer=ngrams, min_df=2, sublinear_tf=True), MultiLabelBinarizer()
    model = OneVsRestClassifier(LogisticRegression(C=10, tol=1e-10, max_iter=10_000))
    model.fit(features.fit_transform(train.text), labels.fit_transform(train.labels))

    data = {"data.type": "files", **{f"data.{name}": str(path) for name, path in paths.items()}}
    spec = {"extends": "models/tfidf-lr", "learner.c": 10, "learner.tolerance": 1e-7, **data}
    predictions = pd.read_json(Path(run_spec(tmp_path, spec)["dir"], "predictions/test.jsonl"), lines=True)
    found = pd.DataFrame(list(predictions.scores))[labels.classes_]
    np.testing.assert_allclose(found, model.predict_proba(features.transform(test.text)), atol=2e-3)
