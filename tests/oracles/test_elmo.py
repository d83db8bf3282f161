"""ELMo against one made of PyTorch's convolutions and projected LSTMs."""

import json
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from harness import clinlab, pretraining_gradients, relative_error, run_spec, write_lines

TEXTS = ["a", "The wound, 2 cm long, is naïve to iodoform", "wound is clean and the wound is dry", "no fever"]
SIZES = {"filters": [3, 4, 5, 2, 6], "highways": 2, "hidden": 7, "projection": 4, "layers": 3, "dropout": 0}
WORD_END, START, END, FIRST_BYTE = 2, 3, 4, 5


def split(text):
    return re.findall(r"\w+|\S", text)


def spell(word):
    return [FIRST_BYTE + byte for byte in word.encode()]


class Elmo:
    def __init__(self, folder):
        self.weights = {
            name: it.double().requires_grad_() for name, it in load_file(folder / "elmo.safetensors").items()
        }

    def dense(self, name, values):
        return functional.linear(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"][0])

    def word(self, letters):
        vectors, features = self.weights["letters.table"][[WORD_END, *letters, WORD_END]].T, []
        for window, count in enumerate(SIZES["filters"], 1):
            weight, bias = (
                self.weights[f"letters.window.{window}.filters.{part}"] for part in ("weight", "bias")
            )
            filled = functional.pad(vectors, (0, max(0, window - vectors.shape[1])))
            features.append(
                functional.conv1d(filled, weight.view(count, window, -1).mT, bias[0]).relu().max(1).values
            )
        vector = torch.cat(features)
        for index in range(SIZES["highways"]):
            gate = self.dense(f"letters.highway.{index}.gate", vector).sigmoid()
            vector = (
                gate * self.dense(f"letters.highway.{index}.transform", vector).relu() + (1 - gate) * vector
            )
        return self.dense("letters.projection", vector)

    def direction(self, name, vectors):
        outputs = [vectors]
        for index in range(SIZES["layers"]):
            parts = {
                "weight_ih": "input.weight",
                "bias_ih": "input.bias",
                "weight_hh": "recurrent",
                "weight_hr": "projection",
            }
            weights = {
                f"{key}_l0": self.weights[f"lstm.{index}.{name}.{part}"].squeeze(0)
                for key, part in parts.items()
            }
            weights["bias_hh_l0"] = torch.zeros_like(weights["bias_ih_l0"])
            lstm = torch.nn.LSTM(SIZES["projection"], SIZES["hidden"], proj_size=SIZES["projection"]).double()
            output = torch.func.functional_call(lstm, weights, outputs[-1])[0]
            outputs.append(output + outputs[-1] if index else output)
        return torch.stack(outputs)

    def layers(self, text):
        vectors = torch.stack([self.word(letters) for letters in [[START], *map(spell, split(text)), [END]]])
        return self.direction("forward", vectors), self.direction("backward", vectors.flip(0)).flip(1)

    def logits(self, text):
        forward, backward = self.layers(text)
        return self.dense("words", torch.cat([forward[-1, :-1], backward[-1, 1:]]))


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elmo")
    notes = [{"id": index, "text": text, "label": index % 2} for index, text in enumerate(TEXTS)]
    other = write_lines(folder / "other.jsonl", [{"id": 9, "text": "other"}])
    data = {"data.type": "files", "data.train": str(write_lines(folder / "notes.jsonl", notes))}
    settings = {
        "task.type": "language-model",
        "task.max_vocabulary": 6,
        "encoder.type": "elmo",
        "optimizer.lr": 0.02,
    }
    sizes = {f"encoder.{key}": value for key, value in SIZES.items()}
    return Path(
        run_spec(folder, {**settings, **data, **sizes, "data.valid": str(other)})["dir"], "model"
    ), data


def test_perplexity_and_gradients_match(pretrained, tmp_path):
    folder, data = pretrained
    elmo, words = Elmo(folder), json.loads((folder / "pretraining.json").read_text())["words"]
    ids = [[words.index(word) if word in words else 0 for word in split(text)] for text in TEXTS]
    answers = [[*own, words.index("</S>"), words.index("<S>"), *own] for own in ids]
    losses = [
        functional.cross_entropy(elmo.logits(text), torch.tensor(own), reduction="none")
        for text, own in zip(TEXTS, answers, strict=True)
    ]
    found = [row["perplexity"] for row in clinlab("predict", folder, data["data.train"])]
    assert found == pytest.approx([float(loss.detach().mean().exp()) for loss in losses], rel=1e-4)

    torch.cat(losses).mean().backward()
    spelt = [[letter for word in split(text) for letter in [*spell(word), WORD_END]] for text in TEXTS]
    exercises = [{"tokens": tokens, "answers": own} for tokens, own in zip(spelt, answers, strict=True)]
    gradients = pretraining_gradients(
        tmp_path, {"type": "elmo", "weights": str(folder), "dropout": 0}, len(words), exercises
    )
    for name, gradient in load_file(gradients / "elmo.safetensors").items():
        assert relative_error(gradient.numpy(), elmo.weights[name].grad.numpy()) < 1e-4, name


def test_a_classifier_learns_the_mix_and_leaves_the_rest(pretrained, tmp_path):
    folder, data = pretrained
    settings = {
        "extends": "models/elmo",
        "encoder.weights": str(folder),
        "head.hidden_layers": [],
        "optimizer.lr": 0.1,
    }
    run = Path(
        run_spec(
            tmp_path,
            {
                **settings,
                **data,
                "data.valid": data["data.train"],
                "audit.leaks": "allow",
                "train.batch_size": 1,
            },
        )["dir"]
    )
    elmo, head = Elmo(run / "model"), load_file(run / "model/weights.safetensors")
    shares, scale = elmo.weights.pop("mix.shares")[0], elmo.weights.pop("mix.scale")[0]
    assert shares.std() > 0.01 and scale != 1
    assert all(torch.equal(value, Elmo(folder).weights[name]) for name, value in elmo.weights.items())
    for text, row in zip(TEXTS, clinlab("predict", run, data["data.train"]), strict=True):
        mixed = scale * torch.einsum("l,lwd->wd", shares.softmax(0), torch.cat(elmo.layers(text), 2)[:, 1:-1])
        logit = mixed.mean(0).float() @ head["head.output.weight"][0] + head["head.output.bias"][0]
        assert row["score"] == pytest.approx(float(logit.detach().sigmoid()), abs=1e-5)
