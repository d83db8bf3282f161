#!/usr/bin/env python3
"""Times PyTorch's training step on one of `clinlab bench`'s workloads, and prints JSON."""

import argparse
import json
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from torch_models import Classifier, Convolution, LabelAttention, Recurrence
from torch_writer import MedWriter

# Notes, tokens, labels and the vocabulary.
SHAPES = {
    "caml-full": (4, 2500, 8929, 50_000),
    "laat-50": (8, 1500, 50, 50_000),
    "laat-full": (2, 2000, 8929, 50_000),
    "bert-small": (8, 256, 1, 30_522),
    "medwriter": (8, 100, 0, 50_000),
}
Step = Callable[[Tensor], Tensor]


class Transformer(nn.Module):
    def __init__(self, vocabulary: int, labels: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(384, 12, 1536, 0.1, "gelu", batch_first=True)
        self.body = nn.Sequential(nn.Embedding(vocabulary, 384), nn.TransformerEncoder(layer, 6))
        self.output = nn.Linear(384, labels)

    def forward(self, ids: Tensor) -> Tensor:
        return torch.as_tensor(self.output(self.body(ids)[:, 0]))


def laat(vocabulary: int, labels: int, hidden: int) -> Classifier:
    head = LabelAttention(2 * hidden, [], labels, hidden)
    model = Classifier(vocabulary, 100, 0.3, Recurrence("bilstm", 100, hidden), head)
    model.embedding.requires_grad_(False)
    return model


def network(workload: str) -> nn.Module:
    _, _, labels, vocabulary = SHAPES[workload]
    if workload == "caml-full":
        return Classifier(
            vocabulary, 100, 0.2, Convolution(100, 50, 10, "half"), LabelAttention(50, [], labels)
        )
    if workload.startswith("laat"):
        return laat(vocabulary, labels, 256 if workload == "laat-50" else 512)
    return Transformer(vocabulary, labels) if workload == "bert-small" else MedWriter(vocabulary)


def classifier_step(model: nn.Module, trained: list[nn.Parameter]) -> Step:
    optimizer = torch.optim.AdamW(trained, fused=True)

    def step(ids: Tensor) -> Tensor:
        logits = model(ids)
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits, (torch.rand_like(logits) < 0.01).float()
        )
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step


def writer_step(model: nn.Module, trained: list[nn.Parameter]) -> Step:
    """SGD with clipping, by hand, since `clip_grad_norm_` refuses the table's sparse gradient."""

    def step(texts: Tensor) -> Tensor:
        loss: Tensor = model(texts)
        gradients = [it.coalesce() if it.is_sparse else it for it in torch.autograd.grad(loss, trained)]
        with torch.no_grad():
            norm = torch.stack([(it.values() if it.is_sparse else it).norm() for it in gradients]).norm()
            rate = -0.15 / norm.clamp(min=1)
            for weight, gradient in zip(trained, gradients, strict=True):
                if gradient.is_sparse:
                    weight.add_(gradient * rate)
                else:
                    weight.addcmul_(gradient, rate)
        return loss

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=SHAPES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    model, (batch, tokens, labels, vocabulary) = network(arguments.workload), SHAPES[arguments.workload]
    trained = [each for each in model.to(arguments.device).parameters() if each.requires_grad]
    step, seconds = (classifier_step if labels else writer_step)(model, trained), []
    ids = torch.randint(1, vocabulary, (batch, tokens), device=arguments.device)
    for _ in range(arguments.steps + 1):
        started = time.perf_counter()
        model.zero_grad()
        step(ids).item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - started)
    result = {
        "step_seconds": statistics.median(seconds[1:]),
        "peak_mib": int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024,
        "parameters": sum(each.numel() for each in trained),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
