"""A hospital's archive of any size, made of MTSamples' sentences in a random order."""

import json
import random
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness import clinlab

NOTES_OF_A_PATIENT = 20


@cache
def mtsamples_texts(folder: Path) -> list[str]:
    clinlab("data", "export", "data/mtsamples", "--output", folder / "mtsamples", "--runs", folder / "runs")
    return [json.loads(line)["text"] for line in (folder / "mtsamples/train.jsonl").read_bytes().splitlines()]


def notes(folder: Path, sentences_in_a_note: int) -> Iterator[dict[str, object]]:
    """Endless notes. Each sentence is followed by a number that seldom recurs, as dates and results do."""
    sentences = sorted(
        {it for text in mtsamples_texts(folder) for it in re.split(r"(?<=\.)[ ,]+", text) if len(it) < 400}
    )
    draw = random.Random(0)
    for number in range(1 << 62):
        chosen = draw.choices(sentences, k=sentences_in_a_note)
        text = " ".join(f"{sentence} {draw.getrandbits(24)}" for sentence in chosen)
        yield {
            "id": f"n{number}",
            "patient": f"p{draw.randrange(1 + number // NOTES_OF_A_PATIENT * 2)}",
            "text": text,
        }
