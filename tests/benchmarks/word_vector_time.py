"""Times word2vec and fastText beside gensim at two threads, on sentences of MTSamples."""

import argparse
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

from gensim.models import FastText, Word2Vec

import archive
from harness import run_spec, write_lines
from tables import print_table, time_and_ratio
from word_vectors import words

MODELS = ["word2vec/cbow", "word2vec/skip-gram", "fasttext/skip-gram"]


def our_seconds(folder: Path, kind: str, algorithm: str) -> float:
    """The whole command, which also reads, audits and tokenizes the notes."""
    settings = {
        "task.type": "similarity",
        "data.type": "files",
        "data.path": "notes.jsonl",
        "split.valid_share": 0.001,
        "split.test_share": 0.001,
        "eval.sets.pairs.path": "pairs.csv",
        "tokenizer.min_count": 2,
        "embedding.type": kind,
        "embedding.algorithm": algorithm,
    }
    shutil.rmtree(folder / "runs", ignore_errors=True)
    started = time.perf_counter()
    run_spec(folder, settings)
    return time.perf_counter() - started


def gensim_seconds(texts: list[list[str]], kind: str, algorithm: str) -> float:
    started = time.perf_counter()
    (FastText if kind == "fasttext" else Word2Vec)(texts, sg=algorithm == "skip-gram", min_count=2, workers=2)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, nargs="+", default=[1_200, 12_000])
    parser.add_argument("--models", choices=MODELS, nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    for count in arguments.notes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            notes = list(islice(archive.notes(folder, 20), count))
            write_lines(folder / "notes.jsonl", notes)
            (folder / "pairs.csv").write_text("term1,term2,rating\nleft,right,3\npain,fever,2\nskin,he,1\n")
            texts = [words(str(note["text"])) for note in notes]
            for model in arguments.models:
                names = model.split("/")
                rounds = [
                    (our_seconds(folder, *names), gensim_seconds(texts, *names))
                    for _ in range(arguments.rounds)
                ]
                ours, theirs = map(median, zip(*rounds, strict=True))
                rows.append([", ".join(names), f"{sum(map(len, texts)):,}", *time_and_ratio(ours, theirs)])
    print_table(["Model", "Words", "clinlab", "gensim", "Ratio"], rows)


if __name__ == "__main__":
    main()
