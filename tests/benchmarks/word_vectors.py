"""Runs word2vec and fastText of experiments/mtsamples/similarity.toml, and gensim's on the same words."""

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

from harness import clinlab

SPEC = Path(__file__).parents[2] / "experiments/mtsamples/similarity.toml"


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
        seed=settings["seed"],
        workers=2,
    ).wv


def cosine(vectors: Any, pair: Any) -> float:
    first, second = (np.mean([vectors[word] for word in words(pair[key])], 0) for key in ("term1", "term2"))
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", default="runs")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        clinlab("data", "export", "data/mtsamples", "--output", folder, "--runs", arguments.runs)
        texts = [
            words(json.loads(line)["text"]) for line in Path(folder, "train.jsonl").read_bytes().splitlines()
        ]
    figures = defaultdict(list)
    for seed in range(arguments.seeds):
        flags = ["--variant=word2vec", "--variant=fasttext", f"--set=embedding.seed={seed}"]
        for result in clinlab("run", SPEC, "--runs", arguments.runs, *flags):
            vectors = train(tomllib.loads(Path(result["dir"], "spec.toml").read_text()), texts)
            for path in sorted(Path(result["dir"], "predictions").iterdir()):
                pairs = [pair for line in path.open() if (pair := json.loads(line))["score"] is not None]
                ours, theirs = [pair["score"] for pair in pairs], [cosine(vectors, pair) for pair in pairs]
                ratings = [pair["rating"] for pair in pairs]
                row = [
                    measure(scores, ratings)[0]
                    for measure in (pearsonr, spearmanr)
                    for scores in (ours, theirs)
                ]
                figures[result["variant"], path.stem, len(pairs)].append([*row, pearsonr(ours, theirs)[0]])
    print("vectors   set        pairs  Pearson        gensim's       Spearman       gensim's       cosines")
    for (variant, name, count), rows in figures.items():
        cells = [
            f"{mean:.3f} ± {spread:.3f}"
            for mean, spread in zip(np.mean(rows, 0), np.std(rows, 0, ddof=1), strict=True)
        ]
        print(f"{variant:9} {name:10} {count:5}  {'  '.join(cells)}")


if __name__ == "__main__":
    main()
