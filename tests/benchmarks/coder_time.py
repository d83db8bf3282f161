"""The time and memory of `models/coder` as the notes grow, and of `models/phrases` at MIMIC-III's size."""

import argparse
import json
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments import EXPERIMENTS
from harness import clinlab, write_lines, write_spec
from linear_time import SPEC, run
from tables import Row, as_mib, as_seconds, print_table

CODIESP = EXPERIMENTS / "codiesp/coder.toml"


def mixed_notes(notes: list[Any], count: int) -> list[Any]:
    """Notes of the usual length, made of random sentences of `notes` with their spans and codes."""
    sentences, draw = [], random.Random(0)
    for note in notes:
        for found in re.finditer(r".+?(?:\.\s+|$)", note["text"], re.DOTALL):
            own = [it for it in note["spans"] if found.start() <= it["start"] and it["end"] <= found.end()]
            sentences.append(
                (
                    found[0],
                    [(it["start"] - found.start(), it["end"] - found.start(), it["label"]) for it in own],
                )
            )
    mixed = []
    for number in range(count):
        text, spans = "", []
        for sentence, own in draw.sample(sentences, len(sentences) // len(notes)):
            spans += [[start + len(text), end + len(text), label] for start, end, label in own]
            text += sentence + " "
        mixed.append({"id": number, "text": text, "spans": spans, "labels": sorted({it[2] for it in spans})})
    return mixed


def coder(folder: Path) -> Iterator[Row]:
    clinlab("data", "export", "data/codiesp", "--output", folder / "notes", "--runs", folder / "runs")
    notes = [json.loads(line) for line in (folder / "notes/train.jsonl").open()]
    titles = re.findall(r'"(\$\{CLINLAB_DATA.*)"', CODIESP.read_text())
    data = {"data.type": "files", "data.train": "train.jsonl", "data.valid": "notes/valid.jsonl"}
    spec = write_spec(
        folder, {"extends": "models/coder", **data, "labels.code_system": "icd10", "labels.titles": titles}
    )
    for own in [notes, *(mixed_notes(notes, times * len(notes)) for times in (3, 10))]:
        write_lines(folder / "train.jsonl", own)
        _run, seconds, peak = run(spec)
        title = f"CodiEsp's {len(own)}" if own is notes else f"{len(own):,} mixed"
        yield ["`coder`", title, as_seconds(seconds), as_mib(peak)]


def phrases(folder: Path, words: int) -> Row:
    spec = folder / "phrases.toml"
    text = SPEC.format(recipe="phrases", valid=1631, test=3372, words=words)
    spec.write_text(re.sub(r"tokenizer = .*", "", text))
    _, seconds, peak = run(spec, "labels.count_on=all", "learner.sources=['labels']")
    notes = f"47,000 invented ones of {words:,} words, with 8,929 labels"
    return ["`phrases`, from labels alone", notes, as_seconds(seconds), as_mib(peak)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=1500, help="the mean length of an invented note")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [*coder(Path(folder)), phrases(Path(folder), arguments.words)]
    print_table(["Recipe", "Training notes", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
