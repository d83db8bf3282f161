"""How often a model's top attended word lies in what CodiEsp's coders marked, on its Spanish test set."""

import argparse
import os
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean

from experiments import Runner
from harness import clinlab
from tables import print_table

WORD = re.compile(r"\w*[^\W\d_]\w*")


def coders_evidence(path: Path) -> dict[tuple[str, str], set[int]]:
    """The characters that speak for each code of each case."""
    marked = defaultdict[tuple[str, str], set[int]](set)
    for line in path.read_text().splitlines():
        case, _, code, _, spans = line.split("\t")
        for span in spans.split(";"):
            marked[case, code.lower()].update(range(*map(int, span.split())))
    return marked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", default=["laat", "caml"], help="names in experiments/codiesp")
    arguments, flags = parser.parse_known_args()
    test = Path(os.environ.get("CLINLAB_DATA", "data"), "codiesp/final_dataset_v4_to_publish/test")
    marked = coders_evidence(test / "testX.tsv")
    rows = []
    for spec in arguments.specs:
        [run], rates = Runner(flags).results(f"codiesp/{spec}.toml", "--seed=0"), []
        for case in clinlab("explain", run["dir"], test / "text_files"):
            name = case["id"].removesuffix(".txt")
            text = (test / f"text_files/{name}.txt").read_bytes().decode()
            for label in (it for it in case["labels"] if it["predicted"] and (name, it["label"]) in marked):
                evidence, top = marked[name, label["label"]], label["evidence"][0]
                assert text[top["start"] : top["end"]] == top["text"]
                inside = [not evidence.isdisjoint(range(*it.span())) for it in WORD.finditer(text)]
                # A convolution attends to a window of words, which its middle one stands for.
                window = [
                    not evidence.isdisjoint(range(*it.span()))
                    for it in WORD.finditer(text, top["start"], top["end"])
                ]
                rates.append((window[len(window) // 2], mean(inside), any(window)))
        rows.append(
            [f"`{spec}`", len(rates), *(f"{mean(column):.3f}" for column in zip(*rates, strict=True))]
        )
    header = [
        "Model",
        "Codes",
        "The top word is in a span",
        "A random word is",
        "The top window touches a span",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
