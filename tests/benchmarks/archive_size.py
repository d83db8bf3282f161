"""Measures pretraining, evaluation and `predict` on a whole archive, and on a tenth of one."""

import argparse
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import archive
from harness import program, run_spec, write_lines, write_spec
from measure import Measured, measure
from tables import as_mib, as_seconds, print_table

TOKENIZER = "google-bert/bert-base-uncased"
LABELS = 8929

DATASETS = f"""
import sys
from datasets import load_dataset
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("{TOKENIZER}")
notes = load_dataset("json", data_files=sys.argv[1], cache_dir=sys.argv[2], split="train")
flags = dict(add_special_tokens=False, return_attention_mask=False, return_token_type_ids=False)
tokenize = lambda rows: tokenizer(rows["text"], **flags)
notes.map(tokenize, batched=True, remove_columns=notes.column_names, num_proc=2)
"""


# A benchmark's figures at one size, by their titles.
Column = dict[str, str]


def time_and_memory(found: Measured) -> str:
    return f"{as_seconds(found.seconds)}, {as_mib(found.private_mib)}"


def until(found: Measured) -> str:
    if found.seconds_until is None:
        raise RuntimeError("the command ended before the awaited event was seen")
    return as_seconds(found.seconds_until)


def pretraining(folder: Path, scale: float, arguments: argparse.Namespace) -> Column:
    with (folder / "notes.jsonl").open("w") as file:
        written = count = 0
        for note in archive.notes(folder, 20):
            if written >= 5e9 * scale:
                break
            if arguments.no_patients:
                del note["patient"]
            written, count = written + file.write(json.dumps(note) + "\n"), count + 1
    settings: dict[str, dict[str, object]] = {
        "task": {"type": "masked-lm", "holdout_share": 1e-4},
        "data": {"type": "files", "path": "notes.jsonl"},
        "split": {"valid_share": 1e-4, "test_share": 1e-4},
        "tokenizer": {"type": "pretrained", "path": TOKENIZER},
        "encoder": {"type": "bert", "hidden": 64, "layers": 2, "heads": 2},
        "train": {"steps": 20, "batch_size": 16},
    }
    spec = write_spec(
        folder, {f"{table}.{key}": it for table in settings for key, it in settings[table].items()}
    )

    def run(*flags: object) -> Measured:
        # With these flags, a checkpoint is saved as each step begins.
        command = [program(), "run", spec, "--runs", folder / "runs", "--checkpoint-every", 0, *flags]
        return measure(command, folder / "out", lambda: any(folder.glob("runs/spec/default/*/checkpoint/*")))

    cold, warm, new_seed = run(), run("--set", "optimizer.lr=1e-4"), run("--seed", 1)
    peer = "Not measured"
    if scale <= arguments.peer_up_to:
        shutil.rmtree(folder / "runs")
        command = [sys.executable, "-c", DATASETS, folder / "notes.jsonl", folder / "datasets"]
        peer = time_and_memory(measure(command, folder / "out"))
    return {
        "Notes for pretraining": f"{count:,}, or {written / 1e9:.1f} GB",
        "Time to the first step, with an empty cache": until(cold),
        "With a warm cache, as on resuming or with other settings": until(warm),
        "With a warm cache and a new seed, for which the next-sentence pairs are sampled again": until(
            new_seed
        ),
        "The whole command, of 20 steps, with a warm cache": as_seconds(warm.seconds),
        "Peak private memory, with an empty cache": as_mib(cold.private_mib),
        "Hugging Face `datasets` reads and tokenizes the file, on two processes": peer,
    }


def untrained_coder(folder: Path) -> str:
    """A small CAML with random weights, so that scoring takes little of the time."""
    rows = [
        {**note, "labels": [f"c{label}" for label in range(number, LABELS, 500)]}
        for number, note in enumerate(islice(archive.notes(folder, 3), 600))
    ]
    for row in rows:
        del row["patient"]
    write_lines(folder / "train.jsonl", rows[:500])
    write_lines(folder / "valid.jsonl", rows[500:])
    settings = {
        "extends": "models/caml",
        "data.type": "files",
        "data.train": "train.jsonl",
        "data.valid": "valid.jsonl",
        "embedding.type": "random",
        "embedding.dimensions": 16,
        "encoder.filters": 16,
        "eval.threshold": 0.9,
        "train.steps": 0,
    }
    return str(run_spec(folder, settings)["dir"])


def evaluation(folder: Path, scale: float, _: argparse.Namespace) -> Column:
    count, draw, model = round(100_000 * scale), random.Random(0), untrained_coder(folder)
    notes = islice(archive.notes(folder, 3), 600, 600 + count)
    labelled = [
        {**note, "labels": [f"c{int(LABELS * draw.random() ** 3)}" for _ in range(16)]} for note in notes
    ]
    file = write_lines(folder / "notes.jsonl", labelled)
    found = measure([program(), "evaluate", model, file], folder / "out")
    return {
        f"Notes for `evaluate`, with {LABELS:,} labels": f"{count:,}",
        "`evaluate` with the default metrics, and its peak private memory": time_and_memory(found),
    }


def predict(folder: Path, scale: float, _: argparse.Namespace) -> Column:
    count = round(1_000_000 * scale)
    settings = {"extends": ["data/mtsamples", "models/bow-lr"]}
    model, output = run_spec(folder, settings)["dir"], folder / "out"
    with (folder / "notes.jsonl").open("w") as file:
        file.writelines(json.dumps(note) + "\n" for note in islice(archive.notes(folder, 20), count))
    found = measure(
        [program(), "predict", model, folder / "notes.jsonl"], output, lambda: output.stat().st_size
    )
    with output.open("rb") as lines:
        if sum(1 for _ in lines) != count:
            raise RuntimeError("some notes have no prediction")
    return {
        "Notes for `predict`": f"{count:,}",
        "`predict` with `bow-lr`, and its peak private memory": time_and_memory(found),
        "The time until it prints its first line": until(found),
    }


BENCHMARKS: dict[str, Callable[[Path, float, argparse.Namespace], Column]] = {
    "pretraining": pretraining,
    "evaluation": evaluation,
    "predict": predict,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument(
        "--peer-up-to", type=float, default=0.1, help="the largest scale at which datasets is run"
    )
    parser.add_argument("--no-patients", action="store_true", help="pretrain on notes that name no patient")
    arguments = parser.parse_args()

    def column(scale: float) -> Column:
        figures: Column = {}
        for name in arguments.only:
            with tempfile.TemporaryDirectory() as folder:
                figures |= BENCHMARKS[name](Path(folder), scale, arguments)
        return figures

    columns = [column(scale) for scale in arguments.scales]
    print_table(
        ["", *(f"At {scale:.0%} of the size" for scale in arguments.scales)],
        ([title, *(it[title] for it in columns)] for title in columns[0]),
    )


if __name__ == "__main__":
    main()
