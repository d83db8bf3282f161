"""Shows how much of a CodiEsp coder's score comes from its word vectors: their seed, and whose they are."""

import argparse
from pathlib import Path
from statistics import mean, stdev

from gensim.models import Word2Vec

from harness import clinlab
from laat_time import read

SPECS = Path(__file__).parents[2] / "experiments/codiesp"


def write_gensim_vectors(path: Path, seed: int) -> None:
    """As laat_time.py trains them."""
    texts = [words for words, _ in read("train") + read("background")]
    Word2Vec(texts, vector_size=100, min_count=3, epochs=20, seed=seed).wv.save_word2vec_format(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["laat", "caml"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=Path, default="runs")
    parser.add_argument(
        "--vectors", nargs="+", choices=["own", "shared", "gensim"], default=["own", "gensim"]
    )
    arguments = parser.parse_args()
    runs, seeds = arguments.runs.resolve(), range(arguments.seeds)
    runs.mkdir(exist_ok=True)
    for vectors in arguments.vectors:
        spec = f'extends = "{SPECS / arguments.model}.toml"\n'
        for seed in seeds:
            spec += f"[sweep.variants.{vectors}-{seed}]\nseed = {seed}\n"
            if vectors == "shared":
                spec += "embedding.seed = 0\n"
            if vectors == "gensim":
                if not (path := runs / f"gensim-{seed}.txt").exists():
                    write_gensim_vectors(path, seed)
                spec += f'embedding.type = "file"\nembedding.path = "{path}"\n'
        (path := runs / f"{arguments.model}.toml").write_text(spec)
        lines = clinlab("run", path, "--runs", runs, "--jobs=2")
        for split in ("valid", "test"):
            scores = [line["metrics"][split]["micro_f1"] for line in lines]
            each = " ".join(f"{score:.3f}" for score in scores)
            print(
                f"{vectors} vectors, {split}: {mean(scores):.3f} ± {stdev(scores):.3f} ({each})", flush=True
            )


if __name__ == "__main__":
    main()
