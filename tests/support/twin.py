"""A stored clinlab model, rebuilt in PyTorch with the same weights."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from harness import Arrays, weights
from torch_models import Classifier, Convolution, JointAttention, LabelAttention, Levels, Pooled, Recurrence


def binary_loss(options: Any, logits: Tensor, truth: Tensor, class_weights: Tensor | float = 1.0) -> Tensor:
    weight = torch.as_tensor(options["positive_weight"] * class_weights)
    options = options.get("asymmetric", options)
    if "margin" not in options:
        return functional.binary_cross_entropy_with_logits(logits, truth, pos_weight=weight)
    chance = logits.sigmoid()
    lowered = (chance - options["margin"]).relu()
    positive = weight * (1 - chance).pow(options["gamma_positive"]) * chance.log()
    return -torch.where(
        truth.bool(), positive, lowered.pow(options["gamma_negative"]) * (1 - lowered).log()
    ).mean()


class Twin:
    def __init__(self, run: Path) -> None:
        self.spec = tomllib.loads((run / "spec.toml").read_text())
        self.labels = ["value"]
        if self.spec["task"]["type"] != "regression":
            self.labels = json.loads((run / "model/labels.json").read_text())["labels"]
        self.parents = sorted({label[:3] for label in self.labels})
        self.levels = Levels(len(self.parents), self.spec["head"].get("summary", 0))
        self.tokenizer = Tokenizer.from_file(str(run / "model/tokenizer.json"))
        stored = weights(run)
        tokens, width = stored["embedding.weight"].shape
        encoder = self.encoder(width)
        self.model = Classifier(tokens, width, 0, encoder, self.head(encoder.width)).double()
        self.names = list(stored)
        with torch.no_grad():
            for name, array in stored.items():
                parts = self.parts(name, lambda parameter: parameter)
                values = torch.from_numpy(array).flatten().chunk(len(parts))
                for part, value in zip(parts, values, strict=True):
                    part.copy_(value.reshape(part.shape))
        if sum(array.size for array in stored.values()) != sum(p.numel() for p in self.model.parameters()):
            raise ValueError("the two models differ in size")

    def encoder(self, width: int) -> Convolution | Recurrence:
        options = self.spec["encoder"]
        if options["type"] == "cnn":
            return Convolution(width, options["filters"], options["window"], options["padding"])
        return Recurrence(options["type"], width, options["hidden"], options["layers"])

    def head(self, width: int) -> nn.Module:
        options = self.spec["head"]
        sizes = (width, options.get("hidden_layers", []), len(self.labels))
        if options["type"] == "pooled":
            return Pooled(*sizes, "forwards" if self.spec["encoder"]["type"] == "gru" else options["pooling"])
        if options["type"] == "joint-laat":
            return JointAttention(*sizes, options["attention"], self.levels)
        head = LabelAttention(*sizes, options["attention"] if options.get("project") else 0)
        head.squashes = options.get("project") is False
        return head

    def parts(self, name: str, read: Callable[[Any], Tensor]) -> list[Tensor]:
        """Views of PyTorch's tensors which, laid end to end, make clinlab's matrix `name`."""
        if match := re.fullmatch(r"encoder\.(\d+)\.(input|recurrent)\.(\w+)", name):
            layer, side, kind = match.groups()
            stem = f"encoder.layers.{kind}_{'ih' if side == 'input' else 'hh'}_l{layer}"
            suffixes = [""] if self.spec["encoder"]["type"] == "gru" else ["", "_reverse"]
            return [read(self.model.get_parameter(stem + suffix)) for suffix in suffixes]
        tensor = read(self.model.get_parameter(name))
        return [tensor.transpose(1, 2) if tensor.dim() == 3 else tensor]

    def flat(self, read: Callable[[Any], Tensor]) -> Arrays:
        joined = {name: torch.cat([part.flatten() for part in self.parts(name, read)]) for name in self.names}
        return {name: tensor.detach().numpy() for name, tensor in joined.items()}

    def logits(self, notes: list[dict[str, Any]]) -> Tensor:
        ids = [torch.tensor(self.tokenizer.encode(note["text"]).ids) for note in notes]
        lengths = torch.tensor([len(note) for note in ids])
        vectors, padding = (
            self.model.embedding(nn.utils.rnn.pad_sequence(ids, batch_first=True)),
            self.spec["learner"].get("unmasked_padding"),
        )
        states, kept = self.model.encoder(
            vectors, torch.full_like(lengths, vectors.shape[1]) if padding == "tokens" else lengths
        )
        logits: Tensor = self.model.head(states, None if padding == "states" else kept)
        return logits

    @property
    def exclusive(self) -> bool:
        return bool(self.spec["task"]["type"] == "multiclass")

    def class_weights(self, truth: Tensor) -> Tensor:
        given = self.spec["loss"].get("class_weights", {})
        if given != "balanced":
            return torch.tensor([given.get(label, 1.0) for label in self.labels]).double()
        return 1 / truth.sum(0) if self.exclusive else (1 - truth).sum(0) / truth.sum(0)

    def loss(self, notes: list[dict[str, Any]]) -> Tensor:
        logits, options = self.logits(notes), self.spec["loss"]
        truth = torch.tensor([[label in note["labels"] for label in self.labels] for note in notes]).double()
        weight = self.class_weights(truth)
        if options["type"] == "cross-entropy":
            return functional.cross_entropy(
                logits, truth.argmax(1), weight, label_smoothing=options["label_smoothing"]
            )
        if options["type"] == "focal":
            binary = functional.binary_cross_entropy_with_logits
            terms = (functional.cross_entropy if self.exclusive else binary)(logits, truth, reduction="none")
            scale = (
                truth * options["alpha"] + (1 - truth) * (1 - options["alpha"]) if "alpha" in options else 1
            )
            if self.exclusive:
                scale = scale * (truth @ weight) / (truth @ weight).mean()
            else:
                scale = scale * (truth * weight * options["positive_weight"] + 1 - truth)
            focal: Tensor = (scale * (1 - torch.exp(-terms)) ** options["gamma"] * terms).mean()
            return focal
        lower = binary_loss(options, logits, truth, weight)
        if options["type"] != "joint":
            return lower
        above = [
            [parent in {label[:3] for label in note["labels"]} for parent in self.parents] for note in notes
        ]
        upper = binary_loss(options, self.levels.logits, torch.tensor(above).double())
        if options["combine"] == "sum":
            return upper + lower
        return (len(self.parents) * upper + len(self.labels) * lower) / (len(self.parents) + len(self.labels))
