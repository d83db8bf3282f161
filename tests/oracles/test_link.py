"""`data link` on real keywords and graphs, with its distances against SciPy's linear programming."""

import json
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from harness import clinlab

CASES = {
    "pubmedqa": ("pubmedqa/ori_pqal.json.gz", "bc5cdr", 0.7),
    "csl": ("csl/benchmark/kg/dev.tsv", "cmekg-sample/train_example.json", 0.5),
}


def distance(vectors, first, second):
    names = ["".join(unicodedata.normalize("NFKC", name).lower().split()) for name in (first, second)]
    ours, theirs = ({letter: count / len(name) for letter, count in Counter(name).items()} for name in names)

    def cost(a, b):
        return np.linalg.norm(vectors[a] - vectors[b]) if {a, b} <= vectors.keys() else 2**0.5 * (a != b)

    sums = np.vstack(
        [np.kron(np.eye(len(ours)), np.ones(len(theirs))), np.tile(np.eye(len(theirs)), len(ours))]
    )
    return linprog(
        [cost(a, b) for a in ours for b in theirs], A_eq=sums, b_eq=[*ours.values(), *theirs.values()]
    ).fun


@pytest.mark.parametrize("form", CASES)
def test_distances_are_exact_and_each_link_is_in_the_data(tmp_path, unpacked, form):
    (documents, graph, threshold), folder = CASES[form], tmp_path / "linked"
    flags = ["--documents", form, "--threshold", threshold, "--output", folder, "--runs", tmp_path / "runs"]
    [report] = clinlab("data", "link", unpacked / documents, "--graph", unpacked / graph, *flags)
    assert sum(report["examples"].values()) == 1000

    lines = [line.split(" ") for line in (folder / "characters.vec").read_text().split("\n")[1:-1]]
    vectors = {letter: np.array(numbers, dtype=float) for letter, *numbers in lines}
    links = pd.read_csv(folder / "fuzzy-links.csv", keep_default_na=False)
    assert len(links) > 100
    assert links.score.min() > threshold
    for link in links.iloc[:: len(links) // 100].itertuples():
        assert 1 / link.score - 1 == pytest.approx(distance(vectors, link.keyword, link.entity), abs=1e-6)

    rows = [json.loads(line) for file in folder.glob("*.jsonl") for line in file.open()]
    fuzzy = [triple for row in rows for triple in row["triples"] if triple[1] == "fuzzy match"]
    assert len(fuzzy) == links.uses.sum() == report["links"]["fuzzy"]
