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

from torch_models import Classifier, Convolution, LabelAttention, Recurrence, length_mask
from torch_writer import MedWriter

# Notes, tokens, labels and the vocabulary.
SHAPES = {
    "caml-full": (4, 2500, 8929, 50_000),
    "laat-50": (8, 1500, 50, 50_000),
    "laat-full": (2, 2000, 8929, 50_000),
    "bert-small": (8, 256, 1, 30_522),
    "medwriter": (8, 100, 0, 50_000),
}
# The same, with notes of ragged lengths.
RAGGED_SHAPES = {
    "laat-long": (8, 4000, 8929, 50_000),
    "caml-long": (16, 2500, 8929, 50_000),
    "bert-base": (32, 510, 1, 30_522),
    "plm-icd": (8, 3070, 8929, 50_265),
    "medwriter-long": (32, 200, 0, 50_000),
}
WINDOW = 128
Step = Callable[[Callable[[], Tensor]], Tensor]


class Encoder(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, 12, 4 * width, 0.1, "gelu", batch_first=True)
        self.embedding, self.layers = nn.Embedding(vocabulary, width), nn.TransformerEncoder(layer, layers)

    def forward(self, ids: Tensor, is_real: Tensor | None) -> Tensor:
        padding = None if is_real is None else ~is_real
        return torch.as_tensor(self.layers(self.embedding(ids), src_key_padding_mask=padding))


class Transformer(nn.Module):
    def __init__(self, vocabulary: int, labels: int, width: int, layers: int) -> None:
        super().__init__()
        self.encoder, self.output = Encoder(vocabulary, width, layers), nn.Linear(width, labels)

    def forward(self, ids: Tensor, lengths: Tensor | None) -> Tensor:
        is_real = None if lengths is None else length_mask(lengths, ids.shape[1])
        return torch.as_tensor(self.output(self.encoder(ids, is_real)[:, 0]))


class PlmIcd(nn.Module):
    """Encodes only the windows that hold a token."""

    def __init__(self, vocabulary: int, labels: int) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(vocabulary, 768, 12), LabelAttention(768, [], labels, 768)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        ids = nn.functional.pad(ids, (0, -ids.shape[1] % WINDOW))
        is_real = length_mask(lengths, ids.shape[1]).view(-1, WINDOW)
        used = is_real[:, 0].nonzero().flatten()
        encoded = self.encoder(ids.view(-1, WINDOW)[used], is_real[used])
        states = encoded.new_zeros(len(is_real), WINDOW, 768).index_copy(0, used, encoded)
        return torch.as_tensor(self.head(states.view(len(ids), -1, 768), lengths))


def laat(vocabulary: int, labels: int, hidden: int) -> Classifier:
    head = LabelAttention(2 * hidden, [], labels, hidden)
    model = Classifier(vocabulary, 100, 0.3, Recurrence("bilstm", 100, hidden), head)
    model.embedding.requires_grad_(False)
    return model


def network(workload: str, labels: int, vocabulary: int) -> nn.Module:
    if workload.startswith("caml"):
        return Classifier(
            vocabulary, 100, 0.2, Convolution(100, 50, 10, "half"), LabelAttention(50, [], labels)
        )
    if workload.startswith("laat"):
        return laat(vocabulary, labels, 256 if workload == "laat-50" else 512)
    if workload.startswith("bert"):
        return Transformer(vocabulary, labels, *((384, 6) if workload == "bert-small" else (768, 12)))
    return PlmIcd(vocabulary, labels) if workload == "plm-icd" else MedWriter(vocabulary)


def classifier_step(trained: list[nn.Parameter]) -> Step:
    optimizer = torch.optim.AdamW(trained, fused=True)

    def step(forward: Callable[[], Tensor]) -> Tensor:
        logits = forward().float()
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits, (torch.rand_like(logits) < 0.01).float()
        )
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step


def writer_step(trained: list[nn.Parameter]) -> Step:
    """SGD with clipping, by hand, since `clip_grad_norm_` refuses the table's sparse gradient."""

    def step(forward: Callable[[], Tensor]) -> Tensor:
        loss = forward()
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
    parser.add_argument("workload", choices=SHAPES | RAGGED_SHAPES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--precision", choices=["f32", "tf32", "bf16"], default="f32")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--tokens", type=int)
    arguments = parser.parse_args()
    workload, device = arguments.workload, torch.device(arguments.device)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = arguments.precision != "f32"
    torch.backends.cudnn.benchmark = True

    batch, tokens, labels, vocabulary = (SHAPES | RAGGED_SHAPES)[workload]
    batch, tokens, is_ragged = (
        arguments.batch_size or batch,
        arguments.tokens or tokens,
        workload in RAGGED_SHAPES,
    )
    lengths = [tokens - is_ragged * note * (tokens - 1) // (2 * batch) for note in range(batch)]
    markers = 2 if workload in ("bert-base", "plm-icd") else 0
    ids = torch.randint(1, vocabulary, (batch, tokens + markers), device=device)
    layout = torch.tensor(lengths, device=device) + markers if is_ragged else None
    if layout is not None and not labels:
        layout = length_mask(layout + 1, tokens + 1).flatten().nonzero().flatten()
    model = network(workload, labels, vocabulary).to(device)

    def forward() -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=arguments.precision == "bf16"):
            return torch.as_tensor(model(ids, layout))

    trained = [each for each in model.parameters() if each.requires_grad]
    step, seconds = (classifier_step if labels else writer_step)(trained), []
    for _ in range(arguments.steps + 1):
        started = time.perf_counter()
        model.zero_grad()
        step(forward).item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - started)
    result = {
        "step_seconds": statistics.median(seconds[1:]),
        "peak_mib": int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024,
        "parameters": sum(each.numel() for each in trained),
        "lengths": lengths,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
