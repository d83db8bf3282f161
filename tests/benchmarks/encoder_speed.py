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

THREADS = "--threads=2"
Figures = dict[str, Any]


def peer(*arguments: object) -> Any:
    command = [sys.executable, str(Path(__file__).with_name("encoder_peers.py")), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def timed(work: Callable[..., Figures], *arguments: object) -> Figures:
    started = time.perf_counter()
    return {**work(*arguments), "seconds": time.perf_counter() - started}


def alternate(
    rounds: int, ours: Callable[[int], Figures], theirs: Callable[[int], Figures], fields: list[str]
) -> Any:
    """Prints the medians of `fields`, and gives each round's pair of figures."""
    pairs = [(timed(ours, number), timed(theirs, number)) for number in range(rounds)]
    for field in fields:
        own, other = ([pair[side][field] for pair in pairs] for side in (0, 1))
        medians = [statistics.median(values) for values in (own, other)]
        each = "; ".join(" ".join(f"{value:.4g}" for value in values) for values in (own, other))
        ratio = medians[0] / medians[1]
        print(f"  {field}: {medians[0]:.4g} against {medians[1]:.4g}, ratio {ratio:.2f} ({each})", flush=True)
    return pairs


def step(arguments: argparse.Namespace, _: Path) -> None:
    """A training step of ModernBERT-base on 4,096 tokens, against transformers with SDPA"""
    name, revision = MODERNBERT.split("@")
    folder = snapshot_download(name, revision=revision, allow_patterns=["config.json", "model.safetensors"])
    flags = [f"--set=encoder.weights={json.dumps(folder)}", "--steps=1", THREADS]
    alternate(
        arguments.rounds,
        lambda _: clinlab("bench", "fine-tune", *flags)[0],
        lambda _: peer("step", folder, 4096),
        ["step_seconds", "peak_mib"],
    )


def fine_tune(arguments: argparse.Namespace, folder: Path) -> None:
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

    alternate(arguments.rounds, ours, theirs, ["seconds", "auroc"])


def ragged_notes(count: int, longest: int) -> list[str]:
    """The starts of MTSamples reports, whose lengths in tokens are uniform from 16 to `longest`."""
    tokenizer, draw, notes = load(AutoTokenizer, BERT), random.Random(0), []
    for text in mtsamples(count):
        offsets = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        ).offset_mapping
        notes.append(text[: offsets[: draw.randint(16, longest) - 2][-1][1]])
    return notes


def predict(arguments: argparse.Namespace, folder: Path) -> None:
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
    print(
        f"  fused operators: { {name: count for name, count in peer('to_onnx', exported).items() if count} }"
    )
    choices = [(exported / graph, size) for graph in ("model.onnx", "fused.onnx") for size in (1, 4)]
    seconds = {choice: peer("predict", choice[0], sample, choice[1])["compute_seconds"] for choice in choices}
    graph, size = min(choices, key=seconds.__getitem__)
    print(f"  ONNX Runtime takes {graph.name} in batches of {size}")
    pairs = alternate(
        arguments.rounds,
        lambda _: {"scores": [row["score"] for row in clinlab("predict", run, notes, THREADS)]},
        lambda _: peer("predict", graph, notes, size),
        ["seconds"],
    )
    difference = max(
        abs(own - other) for own, other in zip(*(side["scores"] for side in pairs[0]), strict=True)
    )
    print(f"  the scores differ by {difference:.1e} at most")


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
    for name in arguments.benchmarks:
        print(f"{benchmarks[name].__doc__}:", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](arguments, Path(folder))


if __name__ == "__main__":
    main()
