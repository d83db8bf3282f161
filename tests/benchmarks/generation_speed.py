"""Times T5-small beside transformers at two threads: a training step, and a beam of 4 over 200 inputs.

Both get the same WebNLG texts, with one reference for each input. clinlab's step is from the time of a
whole run, less that of a run with no step, and its search includes loading the model. transformers
searches batches of like length.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers as hf

from encoder_decoders import T5, generate
from encoders import load
from experiments import Runner
from harness import clinlab, run_spec, write_lines
from tables import Row, print_table, time_and_ratio

THREADS, BATCH, BEAM, INPUTS = 2, 16, 4, 200
Rows = list[dict[str, Any]]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def linearized(row: dict[str, Any]) -> str:
    return "triples: " + "; ".join(sorted({" | ".join(triple) for triple in row["triples"]}))


def our_step(rows: Rows, folder: Path) -> float:
    write_lines(
        folder / "train.jsonl", [{"triples": it["triples"], "text": it["references"][0]} for it in rows]
    )
    write_lines(folder / "valid.jsonl", [{"triples": [["a", "is", "b"]], "text": "a is b."}])
    spec = {
        "extends": "models/t5",
        "data.type": "files",
        "data.train": "train.jsonl",
        "data.valid": "valid.jsonl",
        "train.batch_size": BATCH,
        "decode.max_tokens": 1,
    }
    steps, flags = len(rows) // BATCH, ["--force", f"--threads={THREADS}"]
    none, whole = (
        seconds(partial(run_spec, folder, {**spec, "train.steps": it}, *flags)) for it in (0, steps)
    )
    return (whole - none) / steps


def their_step(rows: Rows) -> float:
    model, tokenizer = load(hf.AutoModelForSeq2SeqLM, T5).train(), load(hf.AutoTokenizer, T5)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4, fused=True)

    def step(batch: Rows) -> None:
        inputs = tokenizer([linearized(it) for it in batch], padding=True, return_tensors="pt")
        labels = tokenizer([it["references"][0] for it in batch], padding=True, return_tensors="pt")
        model(**inputs, labels=labels.input_ids.masked_fill(labels.attention_mask == 0, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    step(rows[:2])
    return statistics.mean(seconds(partial(step, rows[at : at + BATCH])) for at in range(0, len(rows), BATCH))


def compare(name: str, rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> Row:
    pairs = [(ours(), theirs()) for _ in range(rounds)]
    own, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    return [name, *time_and_ratio(own, other)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10)
    arguments, flags = parser.parse_known_args()
    run = Path(Runner(flags).results("medwriter/webnlg.toml", "--variant=t5")[0]["dir"])
    torch.set_num_threads(THREADS)
    rows = [json.loads(line) for line in (run / "predictions/valid.jsonl").open()]
    random.Random(0).shuffle(rows)
    model, tokenizer = (load(it, str(run / "model")) for it in (hf.AutoModelForSeq2SeqLM, hf.AutoTokenizer))

    with tempfile.TemporaryDirectory() as name:
        folder, trained_on = Path(name), rows[: BATCH * arguments.steps]
        step = compare(
            f"A training step on {BATCH} inputs in random order",
            arguments.rounds,
            partial(our_step, trained_on, folder),
            partial(their_step, trained_on),
        )

        inputs = write_lines(folder / "inputs.jsonl", [{"triples": it["triples"]} for it in rows[:INPUTS]])
        ours = partial(clinlab, "predict", run, inputs, f"--set=decode.beam={BEAM}", f"--threads={THREADS}")
        texts = [linearized(it) for it in rows[:INPUTS]]
        theirs = partial(generate, model, tokenizer, texts, 16, num_beams=BEAM, early_stopping=True)
        title = f"A beam of {BEAM} over {INPUTS} inputs"
        beam = compare(title, arguments.rounds, partial(seconds, ours), partial(seconds, theirs))
    print_table(["", "clinlab", "transformers", "Ratio"], [step, beam])


if __name__ == "__main__":
    main()
