"""Shows how much of a CodiEsp coder's score comes from its word vectors: their seed, and whose they are."""

import argparse
from pathlib import Path

from gensim.models import Word2Vec

from experiments import EXPERIMENTS, Runner, scores, seeds
from laat_time import read
from tables import print_table


def write_gensim_vectors(path: Path, seed: int) -> None:
    """As laat_time.py trains them."""
    texts = [words for words, _ in read("train") + read("background")]
    Word2Vec(texts, vector_size=100, min_count=3, epochs=20, seed=seed).wv.save_word2vec_format(path)


def with_gensim_vectors(model: str, count: int) -> Path:
    """A spec with a variant for each seed, which reads that seed's vectors from a file."""
    folder = Path("runs/gensim-vectors").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    spec = f'extends = "{EXPERIMENTS}/codiesp/{model}.toml"\n'
    for seed in range(count):
        if not (path := folder / f"{seed}.txt").exists():
            write_gensim_vectors(path.with_suffix(".part"), seed)
            path.with_suffix(".part").rename(path)
        spec += f"[sweep.variants.gensim-{seed}]\nseed = {seed}\n"
        spec += f'embedding = {{ type = "file", path = "{path}" }}\n'
    (path := folder / f"{model}-gensim.toml").write_text(spec)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments, flags = parser.parse_known_args()
    runner, chosen, models = Runner(flags), seeds(arguments.seeds), ["caml", "laat"]
    own = [runner.results(f"codiesp/{model}.toml", *chosen) for model in models]
    gensim = [runner.results(with_gensim_vectors(model, arguments.seeds)) for model in models]
    shared = runner.results("codiesp/caml.toml", *chosen, "--set=embedding.seed=0")
    print_table(
        ["Word vectors", "`caml`", "`laat`"],
        [
            [
                "Ours, trained anew for each seed (the default)",
                *(scores(runs, "micro_f1")[0] for runs in own),
            ],
            ["gensim's, trained anew for each seed", *(scores(runs, "micro_f1")[0] for runs in gensim)],
            [
                "Ours, with all seeds sharing the vectors of seed 0",
                *scores(shared, "micro_f1"),
                "Not measured",
            ],
        ],
    )


if __name__ == "__main__":
    main()
