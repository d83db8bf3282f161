"""Times `data link` on invented abstracts and an invented graph, in English and in Chinese letters."""

import argparse
import itertools
import json
import random
import tempfile
from pathlib import Path

from harness import program
from measure import timed
from tables import Row, as_mib, as_seconds, print_table

SYLLABLES = [
    first + second for first in "bcdfghlmnprstvz" for second in ["a", "e", "i", "o", "u", "in", "ol"]
]
SCRIPTS = {"English": (SYLLABLES, 3, 7), "Chinese": ([chr(0x4E00 + index) for index in range(3000)], 2, 7)}


def invent(folder: Path, script: str, documents: int, triples: int) -> None:
    """Half the keywords are an entity's name, a quarter differ in one piece, and the rest are new."""
    (pieces, fewest, most), draw = SCRIPTS[script], random.Random(0)
    zipf = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(pieces))))

    def some(count: int) -> list[str]:
        return draw.choices(pieces, cum_weights=zipf, k=count)

    def keyword(name: list[str]) -> str:
        return "".join(draw.choice([name, name, name[:-1] + some(1), some(len(name))]))

    names = [some(draw.randint(fewest, most)) for _ in range(triples // 5)]
    edges = [draw.sample(names, 2) for _ in range(triples)]
    with (folder / "triples.tsv").open("w") as file:
        file.writelines(f"{''.join(a)}\trelation {draw.randrange(30)}\t{''.join(b)}\n" for a, b in edges)
    with (folder / "abstracts.jsonl").open("w") as file:
        for _ in range(documents):
            keywords = [keyword(name) for edge in draw.sample(edges, 3) for name in edge]
            print(json.dumps({"keywords": keywords, "text": "".join(keywords + some(300))}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=50_000)
    parser.add_argument("--triples", type=int, default=1_000_000)
    arguments = parser.parse_args()

    def row(script: str) -> Row:
        with tempfile.TemporaryDirectory() as name:
            invent(folder := Path(name), script, arguments.documents, arguments.triples)
            flags = ["--graph", folder / "triples.tsv", "--output", folder / "out", "--runs", folder / "runs"]
            done = timed(
                program(), "data", "link", folder / "abstracts.jsonl", *flags, "--threshold=0.7", "--json"
            )
        links = json.loads(done.stdout)["links"]
        counts = [f"{links[key]:,}" for key in ("keywords", "exact", "fuzzy")]
        return [script, *counts, as_seconds(done.seconds), as_mib(done.peak_mib)]

    print_table(
        ["Letters", "Keywords", "Linked exactly", "Fuzzily", "Time", "Peak memory"], map(row, SCRIPTS)
    )


if __name__ == "__main__":
    main()
