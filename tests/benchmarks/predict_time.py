"""Times `predict` with LAAT at its published size, from the start of the process, and measures its memory."""

import random
import statistics
import tempfile
from pathlib import Path

from harness import program, run_spec, write_lines
from measure import timed
from tables import Row, as_mib, as_seconds, print_table

LABELS, WORDS, NOTES = 8929, 50_000, 500
SETTINGS = {
    "extends": "models/laat",
    "data.type": "files",
    "data.train": "train.jsonl",
    "data.valid": "valid.jsonl",
    "tokenizer.min_documents": 1,
    "embedding.type": "random",
    "train.steps": 0,
}


def untrained_model(folder: Path) -> str:
    """Its weights are random, which changes nothing about its speed."""
    notes = [
        {
            "text": " ".join(f"w{word}" for word in range(note, WORDS, NOTES)),
            "labels": [f"{label // 10:03}.{label % 10}" for label in range(note, LABELS, NOTES)],
        }
        for note in range(NOTES)
    ]
    write_lines(folder / "train.jsonl", notes)
    write_lines(folder / "valid.jsonl", [{"text": "w1 w2", "labels": ["000.1"]}])
    return str(run_spec(folder, SETTINGS)["dir"])


def predict(model: str, folder: Path, notes: int, words: int, rounds: int) -> Row:
    draw = random.Random(0)
    texts = [" ".join(f"w{draw.randrange(WORDS)}" for _ in range(words)) for _ in range(notes)]
    file = write_lines(folder / "notes.jsonl", [{"text": text} for text in texts])
    done = [timed(program(), "predict", model, file) for _ in range(rounds)]
    seconds = statistics.median(it.seconds for it in done)
    return [notes, f"{words:,}", as_seconds(seconds), as_mib(max(it.peak_mib for it in done))]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        model = untrained_model(Path(name))
        print_table(
            ["Notes", "Words in each", "Time", "Peak memory"],
            (predict(model, Path(name), *size) for size in [(1, 200, 5), (16, 1000, 1), (64, 1000, 1)]),
        )


if __name__ == "__main__":
    main()
