"""Times the training step of clinlab and of PyTorch in alternating rounds, and prints the medians."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness import clinlab
from tables import Row, as_mib, as_seconds, print_table, time_and_ratio
from torch_step import SHAPES
from torch_writer import KEYWORD_TOKENS, NAMES, VERTICES

WORKLOADS = list(SHAPES)


def multiplications(workload: str) -> int:
    """Those in the matrix products of a step: a forward pass, and a product for each gradient needed."""
    batch, tokens, labels, vocabulary = SHAPES[workload]
    if workload == "caml-full":
        return 3 * batch * tokens * 50 * (10 * 100 + 2 * labels)
    if workload == "bert-small":
        return 3 * batch * tokens * 6 * 384 * (12 * 384 + 2 * tokens)
    if workload == "medwriter":
        encoders = VERTICES * (6 * 11 + 3) + KEYWORD_TOKENS * (4.5 + 3) + 2 * NAMES * 4.5
        return int(3 * batch * 512 * ((tokens + 1) * (vocabulary + 18 * 512) + 512 * encoders))
    hidden = 256 if workload == "laat-50" else 512
    # LAAT's word vectors are frozen.
    return batch * tokens * hidden * (2 * 8 * 100 + 3 * (8 * hidden + 2 * hidden + 3 * labels))


def product_rate(device: str) -> float:
    """The most multiplications a second that PyTorch, or on the CPU NumPy, reaches in a large product."""
    size, seconds = 3072, []
    square = torch.rand(size, size, device=device)
    operands: list[Any] = [square, np.asarray(square)] if device == "cpu" else [square]
    for operand in operands:
        for _ in range(4):
            started = time.perf_counter()
            float((operand @ operand)[0, 0])
            seconds.append(time.perf_counter() - started)
    return size**3 / min(seconds)


def peer(workload: str, *flags: str) -> Any:
    """In a process of its own, so that its peak memory is its own."""
    command = [sys.executable, str(Path(__file__).with_name("torch_step.py")), workload, *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"PyTorch failed on {workload}:\n{done.stderr}")
    return json.loads(done.stdout)


def median(rounds: list[Any], field: str) -> float:
    return float(statistics.median(each[field] for each in rounds))


def compare(workloads: list[str], device: str, steps: int, rounds: int) -> None:
    rate, flags = product_rate(device), (f"--device={device}", f"--steps={steps}")

    def row(workload: str) -> Row:
        ours, theirs = [], []
        for _ in range(rounds):
            ours += clinlab("bench", workload, *flags)
            theirs.append(peer(workload, *flags))
        if abs(ours[0]["parameters"] / theirs[0]["parameters"] - 1) > 0.01:
            raise RuntimeError(f"the two models differ: {ours[0]} and {theirs[0]}")
        own, other = median(ours, "step_seconds"), median(theirs, "step_seconds")
        return [
            f"`{workload}`",
            ", ".join(f"{size:,}" for size in SHAPES[workload][:3])
            if workload != "medwriter"
            else "The paper's sizes",
            *time_and_ratio(own, other),
            as_seconds(multiplications(workload) / rate),
            *(as_mib(median(side, "peak_mib")) for side in (ours, theirs)),
        ]

    times = [
        "clinlab",
        f"PyTorch {torch.__version__.split('+')[0]}",
        "Ratio",
        f"Matmuls at {2e-9 * rate:.0f} GFLOP/s",
    ]
    print_table(
        ["Workload", "Notes, tokens, labels", *times, "clinlab's peak memory", "PyTorch's"],
        map(row, workloads),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    compare(arguments.workloads, arguments.device, arguments.steps, arguments.rounds)
