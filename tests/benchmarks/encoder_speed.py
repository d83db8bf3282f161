"""Times pretrained encoders against transformers and ONNX Runtime, in alternating rounds."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from encoder_parity import mtsamples, notes_file
from encoders import BERT, MINILM, MODERNBERT, load
from harness import clinlab, run_spec, write_lines
from tables import Row, as_mib, as_seconds, mean_and_sd, print_table, progress

THREADS = "--threads=2"
Figures = dict[str, Any]
Rounds = list[tuple[Figures, Figures]]


def peer(*arguments: object) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("encoder_peers.py")), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def with_seconds(work: Callable[..., Figures], *arguments: object) -> Figures:
    started = time.perf_counter()
    return {**work(*arguments), "seconds": time.perf_counter() - started}


def alternate(rounds: int, ours: Callable[[int], Figures], theirs: Callable[[int], Figures]) -> Rounds:
    return [(with_seconds(ours, number), with_seconds(theirs, number)) for number in range(rounds)]


def medians(rounds: Rounds, field: str, shown: Callable[[float], str] = as_seconds) -> list[str]:
    """Ours, theirs and their ratio."""
    own, other = (statistics.median(pair[side][field] for pair in rounds) for side in (0, 1))
    return [shown(own), shown(other), f"{own / other:.2f}"]


def step(arguments: argparse.Namespace, _: Path) -> list[Row]:
    """A training step of ModernBERT-base on 4,096 tokens, against transformers with SDPA"""
    name, revision = MODERNBERT.split("@")
    folder = snapshot_download(name, revision=revision, allow_patterns=["config.json", "model.safetensors"])
    flags = [f"--set=encoder.weights={json.dumps(folder)}", "--steps=1", THREADS]
    rounds = alternate(
        arguments.rounds,
        lambda _: clinlab("bench", "fine-tune", *flags)[0],
        lambda _: peer("step", folder, 4096),
    )
    beside = "transformers with SDPA"
    return [
        ["A training step of ModernBERT-base on 4,096 tokens", beside, *medians(rounds, "step_seconds")],
        ["The peak memory of that step", beside, *medians(rounds, "peak_mib", as_mib)],
    ]


def fine_tune(arguments: argparse.Namespace, folder: Path) -> list[Row]:
    """A whole fine-tune of MiniLM on MTSamples' Surgery label, against the Trainer"""
    spec = {
        "extends": ["models/fine-tune", "data/mtsamples"],
        "encoder.weights": MINILM,
        "task.type": "binary",
        "task.has_label": "Surgery",
        "tokenizer.max_tokens": arguments.tokens - 2,
        "train.epochs": arguments.epochs,
    }
    clinlab("data", "export", "data/mtsamples", "--output", folder / "data", "--runs", folder / "export")

    def ours(seed: int) -> Figures:
        # A folder of its own, so that no round finds the data or the tokens in a cache.
        (own := folder / str(seed)).mkdir()
        return dict(run_spec(own, {**spec, "seed": seed}, THREADS)["metrics"]["test"])

    def theirs(seed: int) -> Figures:
        return dict(
            peer("fine_tune", MINILM, folder / "data", "Surgery", arguments.tokens, arguments.epochs, seed)
        )

    rounds, beside = alternate(arguments.rounds, ours, theirs), "transformers' Trainer"
    return [
        ["A whole fine-tune of MiniLM on MTSamples' Surgery label", beside, *medians(rounds, "seconds")],
        [
            "Its test AUROC",
            beside,
            *(mean_and_sd([it[side]["auroc"] for it in rounds]) for side in (0, 1)),
            "",
        ],
    ]


def ragged_notes(count: int, longest: int) -> list[str]:
    """The starts of MTSamples reports, whose lengths in tokens are uniform from 16 to `longest`."""
    tokenizer, draw, notes = load(AutoTokenizer, BERT), random.Random(0), []
    for text in mtsamples(count):
        offsets = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        ).offset_mapping
        notes.append(text[: offsets[: draw.randint(16, longest) - 2][-1][1]])
    return notes


def predict(arguments: argparse.Namespace, folder: Path) -> list[Row]:
    """Predicting ragged notes with BERT-base, against ONNX Runtime in f32 at its fastest"""
    texts = ragged_notes(arguments.notes, arguments.longest)
    notes, sample = notes_file(folder / "notes.jsonl", texts), notes_file(folder / "sample.jsonl", texts[:96])
    few = str(
        write_lines(folder / "few.jsonl", [{"text": f"note {index}", "label": index} for index in (0, 1)])
    )
    data = {"data.type": "files", "data.train": few, "data.valid": few, "audit.leaks": "allow"}
    spec = {"extends": "models/fine-tune", "encoder.weights": BERT, "task.type": "binary", "train.steps": 0}
    run, exported = run_spec(folder, {**spec, **data})["dir"], folder / "exported"
    clinlab("export", run, "--output", exported)
    progress(
        f"fused operators: { {name: count for name, count in peer('to_onnx', exported).items() if count} }"
    )
    choices = [(exported / graph, size) for graph in ("model.onnx", "fused.onnx") for size in (1, 4)]
    seconds = {choice: peer("predict", choice[0], sample, choice[1])["compute_seconds"] for choice in choices}
    graph, size = min(choices, key=seconds.__getitem__)
    pairs = alternate(
        arguments.rounds,
        lambda _: {"scores": [row["score"] for row in clinlab("predict", run, notes, THREADS)]},
        lambda _: peer("predict", graph, notes, size),
    )
    difference = max(
        abs(own - other) for own, other in zip(*(side["scores"] for side in pairs[0]), strict=True)
    )
    if difference > 1e-4:
        raise RuntimeError(f"the two programs' scores differ by {difference:.1e}")
    work = (
        f"BERT-base predicting {len(texts):,} notes of 16 to {arguments.longest} tokens, as a whole process"
    )
    fused = "fused" if graph.stem == "fused" else "not fused"
    return [[work, f"ONNX Runtime in f32, {fused}, on sorted batches of {size}", *medians(pairs, "seconds")]]


def main() -> None:
    benchmarks = {it.__name__.replace("_", "-"): it for it in (step, fine_tune, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=list(benchmarks), help=", ".join(benchmarks))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=128, help="fine-tune: where both sides cut a report")
    parser.add_argument("--epochs", type=int, default=1, help="fine-tune")
    parser.add_argument("--notes", type=int, default=1000, help="predict")
    parser.add_argument("--longest", type=int, default=256, help="predict: the most tokens in a note")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            rows += benchmarks[name](arguments, Path(folder))
    print_table(["Work", "Beside", "clinlab", "The other", "Ratio"], rows)


if __name__ == "__main__":
    main()
