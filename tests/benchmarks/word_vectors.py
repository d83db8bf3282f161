"""Runs experiments/mtsamples/similarity.toml, and trains gensim's word2vec and fastText on the same words."""

import argparse
import json
import re
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import FastText, Word2Vec
from scipy.stats import pearsonr, spearmanr

from experiments import Runner, seeds
from harness import clinlab
from tables import print_table

SPEC = "mtsamples/similarity.toml"
SETS = {"mini-mayo": "MiniMayoSRS", "mayo": "MayoSRS"}


def words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.lower()) if re.search(r"[^\W\d_]", word)]


def train(spec: Any, texts: list[list[str]]) -> Any:
    settings = spec["embedding"]
    return (FastText if settings["type"] == "fasttext" else Word2Vec)(
        texts,
        vector_size=settings["dimensions"],
        sg=settings["algorithm"] == "skip-gram",
        epochs=settings["epochs"],
        min_count=spec["tokenizer"]["min_count"],
        seed=spec["seed"],
        workers=2,
    ).wv


def cosine(vectors: Any, pair: Any) -> float:
    first, second = (np.mean([vectors[word] for word in words(pair[key])], 0) for key in ("term1", "term2"))
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def correlations(run: Any, name: str, gensim_vectors: Any) -> tuple[str, list[float]]:
    """How many pairs of a set the run scores, and the Pearson and Spearman correlations of both programs."""
    every = list(map(json.loads, Path(run["dir"], f"predictions/{name}.jsonl").read_bytes().splitlines()))
    pairs = [pair for pair in every if pair["score"] is not None]
    ours, ratings = [pair["score"] for pair in pairs], [pair["rating"] for pair in pairs]
    theirs = gensim_vectors and [cosine(gensim_vectors, pair) for pair in pairs]
    found = [
        measure(scores, ratings)[0] if scores else np.nan
        for measure in (pearsonr, spearmanr)
        for scores in (ours, theirs)
    ]
    return f"{len(pairs)} of {len(every)}", [*found, pearsonr(ours, theirs)[0] if theirs else np.nan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="of word2vec and fastText")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        clinlab("data", "export", "data/mtsamples", "--output", folder)
        texts = [
            words(json.loads(line)["text"]) for line in Path(folder, "train.jsonl").read_bytes().splitlines()
        ]
    runner, figures = Runner(flags), defaultdict(list)
    runs = runner.results(SPEC, "--variant=word2vec", "--variant=fasttext", *seeds(arguments.seeds))
    for run in runs + runner.results(SPEC, "--variant=clinicalbert", "--variant=bert"):
        spec = tomllib.loads(Path(run["dir"], "spec.toml").read_text())
        gensim_vectors = train(spec, texts) if run in runs else None
        for name, title in SETS.items():
            scored, found = correlations(run, name, gensim_vectors)
            figures[f"`{run['variant']}`", title, scored].append(found)
    print_table(
        [
            "Vectors",
            "Set",
            "Pairs scored",
            "Pearson",
            "gensim's",
            "Spearman",
            "gensim's",
            "Our cosines and gensim's",
        ],
        (
            [*titles, *("" if np.isnan(it) else f"{it:.2f}" for it in np.mean(found, 0))]
            for titles, found in figures.items()
        ),
    )


if __name__ == "__main__":
    main()
