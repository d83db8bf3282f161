"""Times a step of BERT's pretraining on one rank and on two, each of one thread."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import clinlab, write_spec
from tables import print_table, time_and_ratio

FEW_STEPS, MANY_STEPS = 1, 6
SIZES = {
    "small": {"encoder.hidden": 512, "encoder.layers": 4, "encoder.heads": 8},
    "base": {"encoder.hidden": 768, "encoder.layers": 12, "encoder.heads": 12},
}
SPEC = {
    "extends": "data/mtsamples",
    "labels.read_as": "multilabel",
    "task.type": "masked-lm",
    "task.length": 128,
    "task.holdout_share": 0.002,
    "split.valid_share": 0.001,
    "split.test_share": 0.001,
    "tokenizer.type": "pretrained",
    "tokenizer.path": "google-bert/bert-base-uncased",
    "encoder.type": "bert",
    "train.batch_size": 16,
    "train.accumulate": 2,
}


def run_seconds(spec: Path, ranks: int, steps: int) -> float:
    started = time.perf_counter()
    flags = [f"--ranks={ranks}", "--threads=1", f"--set=train.steps={steps}", "--force"]
    clinlab("run", spec, "--runs", spec.parent / "runs", *flags)
    return time.perf_counter() - started


def step_seconds(spec: Path, ranks: int) -> float:
    """The difference of two runs leaves out starting, evaluating and saving."""
    few, many = (run_seconds(spec, ranks, steps) for steps in (FEW_STEPS, MANY_STEPS))
    return (many - few) / (MANY_STEPS - FEW_STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        spec = write_spec(Path(folder), SPEC | SIZES[arguments.size])
        run_seconds(spec, 1, 0)
        rounds = [(step_seconds(spec, 1), step_seconds(spec, 2)) for _ in range(arguments.rounds)]
    one, two = map(median, zip(*rounds, strict=True))
    print_table(
        ["Model", "Two ranks", "One rank", "Ratio"], [[f"BERT-{arguments.size}", *time_and_ratio(two, one)]]
    )


if __name__ == "__main__":
    main()
