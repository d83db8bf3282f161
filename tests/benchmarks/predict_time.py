"""Times `predict` with LAAT at its published size, from the start of the process, and measures its memory."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import run_spec, write_lines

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


def predict(model: str, folder: Path, notes: int, words: int) -> tuple[float, int]:
    """The seconds and the MiB."""
    draw = random.Random(0)
    texts = [" ".join(f"w{draw.randrange(WORDS)}" for _ in range(words)) for _ in range(notes)]
    file = write_lines(folder / "notes.jsonl", [{"text": text} for text in texts])
    command = ["/usr/bin/time", "-f", "%M", os.environ.get("CLINLAB", "clinlab"), "predict", model, str(file)]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) // 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        model = untrained_model(Path(name))
        seconds = statistics.median(predict(model, Path(name), 1, 200)[0] for _ in range(5))
        print(f"1 note of 200 words: {seconds:.3f} s")
        for notes in (16, 64):
            seconds, mib = predict(model, Path(name), notes, 1000)
            print(f"{notes} notes of 1,000 words: {seconds:.1f} s, {mib} MiB")


if __name__ == "__main__":
    main()
