"""LAAT's baselines in PyTorch, a note at a time, with the weights of a stored clinlab model."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from harness import weights

# A note's lines, each as its words, each as its tokens.
Text = list[list[list[int]]]
PARENTS = {
    **{"A01.0": "A01", "A01.1": "A01", "B20": "A00-B99", "C34.1": "C34", "C34.9": "C34", "C99": "C00-D49"},
    **{"A00-B99": "", "A01": "A00-B99", "C00-D49": "", "C34": "C00-D49"},
}


def flat(text: Text) -> list[int]:
    return [token for line in text for word in line for token in word]


class Coder:
    def __init__(self, run: Path, titles: dict[str, str], knowledge: dict[str, str]) -> None:
        self.run, self.spec = run, tomllib.loads((run / "spec.toml").read_text())
        self.labels = json.loads((run / "model/labels.json").read_text())
        self.weights = {name: torch.tensor(array, requires_grad=True) for name, array in weights(run).items()}
        self.titles = [self.tokenize(titles[label]) for label in self.labels["labels"]]
        self.knowledge = [
            self.tokenize(knowledge.get(label, titles[label])) for label in self.labels["labels"]
        ]
        self.training, self.statistics = False, dict[str, Tensor]()

    def tokenize(self, text: str) -> Text:
        def spell(word: str) -> list[int]:
            return [
                token
                for part in re.findall(r"\w+|\S", word)
                for token in [*(5 + it for it in part.encode()), 2]
            ]

        if self.spec["tokenizer"]["type"] == "spelling":
            return [[spell(word) for word in line.split()] for line in text.splitlines()]
        tokenizer = Tokenizer.from_file(str(self.run / "model/tokenizer.json"))
        return [[[token] for token in tokenizer.encode(line).ids] for line in text.splitlines()]

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"][0])

    def convolve(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        weight = weight.unflatten(1, (-1, inputs.shape[1])).transpose(1, 2)
        return functional.conv1d(
            inputs.T, weight, None if bias is None else bias[0], padding=weight.shape[2] // 2
        ).T

    def normed(self, name: str, batch: list[Tensor]) -> list[Tensor]:
        """A convolution of each note, and a batch norm over them all."""
        values, name = (
            torch.cat([self.convolve(f"{name}.filters", one) for one in batch]),
            f"{name}.batch_norm",
        )
        gain, bias, mean, variance = (
            self.weights[f"{name}.{it}"][0] for it in ("weight", "bias", "running_mean", "running_var")
        )
        if self.training:
            mean = self.statistics[f"{name}.running_mean"] = torch.zeros_like(mean)
            variance = self.statistics[f"{name}.running_var"] = torch.ones_like(variance)
        values = functional.batch_norm(values, mean.detach(), variance.detach(), gain, bias, self.training)
        return list(torch.split(values, [len(one) for one in batch]))

    def recur(self, kind: Any, name: str, inputs: Tensor, directions: list[str]) -> Tensor:
        parameters = {
            f"{part}_{side}_l0{direction}": share
            for side, ours in [("ih", "input"), ("hh", "recurrent")]
            for part in ("weight", "bias")
            for direction, share in zip(
                directions,
                self.weights[f"{name}.0.{ours}.{part}"].squeeze(0).chunk(len(directions)),
                strict=True,
            )
        }
        layer = kind(
            inputs.shape[1], parameters["weight_hh_l0"].shape[1], bidirectional=len(directions) == 2
        ).double()
        states: Tensor = torch.func.functional_call(layer, parameters, inputs)[0]
        return states

    def own_tables(self, name: str, texts: list[Text]) -> tuple[Tensor, list[Text]]:
        """A table that has rows only for the tokens of `texts`, and those as its rows."""
        used = sorted({token for text in texts for token in flat(text)})
        return self.weights[name], [
            [[[used.index(it) for it in word] for word in line] for line in text] for text in texts
        ]

    def encode(self, name: str, table: Tensor, texts: list[Text]) -> list[Tensor]:
        options, batch = self.spec["encoder"], [table[flat(text)] for text in texts]
        match options["type"]:
            case "cnn":
                return [self.convolve(f"{name}.filters", one).tanh() for one in batch]
            case "residual-cnn":
                branches = [
                    self.residual(f"{name}.{index}", batch) for index in range(len(options["windows"]))
                ]
                return [torch.cat(parts, 1) for parts in zip(*branches, strict=True)]
            case "dense-cnn":
                return self.dense(name, batch)
            case "hierarchical-gru":
                return [self.sentences(name, table, text) for text in texts]
            case "character-lstm":
                return [torch.stack([self.item(name, table, line) for line in text]) for text in texts]
        return batch

    def residual(self, name: str, batch: list[Tensor]) -> list[Tensor]:
        base = [self.convolve(f"{name}.base", one).tanh() for one in batch]
        main = self.normed(f"{name}.second", [one.tanh() for one in self.normed(f"{name}.first", base)])
        return [(a + b).tanh() for a, b in zip(main, self.normed(f"{name}.shortcut", base), strict=True)]

    def dense(self, name: str, batch: list[Tensor]) -> list[Tensor]:
        scales: list[list[Tensor]] = [[] for _ in batch]
        for index in range(self.spec["encoder"]["layers"]):
            for own, output in zip(scales, self.normed(f"{name}.{index}", batch), strict=True):
                own.append(output.relu())
            batch = [torch.cat(own, 1) for own in scales]
        stacks = [torch.stack(own, 1) for own in scales]
        shares = [
            self.linear(f"{name}.scales", self.linear(f"{name}.hidden.0", it.sum(2)).relu()).softmax(1)
            for it in stacks
        ]
        return [torch.einsum("tk,tkf->tf", *pair) for pair in zip(shares, stacks, strict=True)]

    def sentences(self, name: str, table: Tensor, text: Text) -> Tensor:
        vectors = []
        for line in text:
            words = self.recur(torch.nn.GRU, f"{name}.words", table[flat([line])], ["", "_reverse"])
            scores = (words @ self.weights[f"{name}.projection"].T).tanh() @ self.weights[f"{name}.query"][0]
            vectors.append(scores.softmax(0) @ words)
        return self.recur(torch.nn.GRU, f"{name}.sentences", torch.stack(vectors), ["", "_reverse"])

    def item(self, name: str, table: Tensor, line: list[list[int]]) -> Tensor:
        words = [self.recur(torch.nn.LSTM, f"{name}.letters", table[word], [""])[-1] for word in line]
        return self.recur(torch.nn.LSTM, f"{name}.words", torch.stack(words), [""])[-1]

    def per_label(self, vectors: Tensor) -> Tensor:
        return (vectors * self.weights["head.output.weight"]).sum(1) + self.weights["head.output.bias"][0]

    def head(self, states: Tensor) -> Tensor:
        own = {name.removeprefix("head."): weight for name, weight in self.weights.items()}
        match self.spec["head"]["type"]:
            case "caml":
                return self.per_label((own["queries"] @ states.T).softmax(1) @ states)
            case "dr-caml":
                vectors = (own["queries"] @ states.T).softmax(1) @ states
                keep = torch.tensor(self.labels["counts"]).bool() | self.training
                return self.per_label(vectors).where(keep, (vectors * self.described()).sum(1))
            case "additive":
                keys = (own["projections"].unflatten(1, (-1, states.shape[1])) @ states.T).tanh()
                return self.per_label(torch.einsum("la,lat->lt", own["queries"], keys).softmax(1) @ states)
            case "title-match":
                titles = self.encode("head.titles", *self.own_tables("head.titles.embedding", self.titles))
                matches = torch.stack([title.mean(0) for title in titles]) @ states.T
                return (
                    self.per_label(matches.softmax(1) @ states) if "output.weight" in own else matches.amax(1)
                )
            case "code-graph":
                return self.per_label((self.graph() @ states.T).softmax(1) @ states)
            case "leam":
                return self.leam(states)
        return self.memory(states.mean(0))

    def described(self) -> Tensor:
        table, titles = self.own_tables("head.titles.embedding", self.titles)
        pooled = [self.convolve("head.titles.filters", table[flat(title)]).tanh().amax(0) for title in titles]
        return self.linear("head.titles.linear", torch.stack(pooled))

    def graph(self) -> Tensor:
        up = torch.tensor([[parent == other for other in PARENTS] for parent in PARENTS.values()]).double()
        down, nodes = up.T / up.sum(0).clamp(min=1)[:, None], self.weights["head.nodes"]
        for index in range(self.spec["head"]["layers"]):
            nodes = self.linear(f"head.graph.{index}", torch.cat([nodes, up @ nodes, down @ nodes], 1)).relu()
        return nodes[: len(self.titles)]

    def classify(self, vectors: Tensor) -> Tensor:
        return self.linear("head.output", self.linear("head.hidden.0", vectors).relu())

    def leam(self, words: Tensor) -> Tensor:
        cosines = functional.cosine_similarity(words[:, None], self.weights["head.labels"], 2)
        if self.spec["head"]["mix_labels"]:
            phrases = self.convolve("head.phrases", cosines)
        else:
            apart = functional.conv1d(
                cosines.T[:, None], self.weights["head.phrases.weight"][None], padding="same"
            )
            phrases = apart[:, 0].T + self.weights["head.phrases.bias"]
        return self.classify(phrases.relu().amax(1).softmax(0) @ words)

    def memory(self, state: Tensor) -> Tensor:
        slots = [self.own_tables("head.keys", self.knowledge), self.own_tables("head.values", self.titles)]
        keys, values = (torch.stack([table[flat(text)].mean(0) for text in texts]) for table, texts in slots)
        condensed = state
        for hop in (f"head.{index}" for index in range(self.spec["head"]["hops"])):
            hidden = self.linear(
                f"{hop}.hidden", torch.cat([state.expand_as(keys), keys, state * keys], 1)
            ).tanh()
            gates = (hidden @ self.weights[f"{hop}.gate.weight"] + self.weights[f"{hop}.gate.bias"]).sigmoid()
            state = state + gates[:, 0] @ values
            condensed = torch.cat([state, self.linear(f"{hop}.condense", condensed)])
        return self.linear("head.output", condensed)

    def logits(self, notes: list[Any]) -> Tensor:
        texts = [self.tokenize(note["text"]) for note in notes]
        return torch.stack(
            [self.head(states) for states in self.encode("encoder", self.weights["embedding.weight"], texts)]
        )

    def loss(self, notes: list[Any]) -> Tensor:
        self.training, options = True, self.spec["head"]
        truth = torch.tensor(
            [[label in note["labels"] for label in self.labels["labels"]] for note in notes]
        ).double()
        loss = functional.binary_cross_entropy_with_logits(self.logits(notes), truth)
        if options["type"] == "dr-caml":
            distances = truth @ (self.weights["head.output.weight"] - self.described()).square().mean(1)
            loss = (
                loss
                + options["title_weight"]
                * (distances / (truth.sum(1) if options["combine"] == "mean" else 1)).mean()
            )
        if options["type"] == "leam":
            own = functional.cross_entropy(
                self.classify(self.weights["head.labels"]), torch.arange(len(self.titles))
            )
            loss = loss + options["label_weight"] * own
        return loss
