"""MedWriter and its baselines in PyTorch, an example at a time, on texts of plain words."""

import json
import math
import tomllib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harness import weights

Words = tuple[str, ...]
END: Words = ()


def words(text: str) -> Words:
    return tuple(text.split())


class Generator:
    """Has the weights of a stored clinlab model."""

    def __init__(self, run: Path) -> None:
        self.spec = tomllib.loads((run / "spec.toml").read_text())
        tokens = json.loads((run / "model/vocabulary.json").read_text())["tokens"]
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.weights = {name: torch.tensor(array, requires_grad=True) for name, array in weights(run).items()}

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return inputs @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"][0]

    def norm(self, name: str, inputs: Tensor) -> Tensor:
        gain, bias = (self.weights[f"{name}.{part}"][0] for part in ("weight", "bias"))
        return functional.layer_norm(inputs, gain.shape, gain, bias)

    def embed(self, name: Words) -> Tensor:
        return self.weights["embedding.weight"][[self.ids.get(word, 1) for word in name] or [0]]

    def bigru(self, name: str, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each position's states, and the final ones."""
        parameters = {
            f"{kind}_{side}_l0{direction}": half
            for side, ours in [("ih", "input"), ("hh", "recurrent")]
            for kind in ("weight", "bias")
            for direction, half in zip(
                ["", "_reverse"], self.weights[f"{name}.0.{ours}.{kind}"].squeeze(0).chunk(2), strict=True
            )
        }
        gru = torch.nn.GRU(inputs.shape[1], parameters["weight_hh_l0"].shape[1], bidirectional=True).double()
        states, finals = torch.func.functional_call(gru, parameters, inputs)
        return states, finals.flatten()

    def sequence(self, name: str, names: list[Words], roles: list[int] | None = None) -> Any:
        """The states, the summary, and what can be copied with its vector."""
        rows = [self.embed(END)]
        for index, one in enumerate(names):
            role = self.weights[f"{name}.roles"][roles[index]] if roles else 0
            rows += [self.embed(one) + role, self.embed(END)]
        (states, summary), slots, start = self.bigru(name, torch.cat(rows)), list[tuple[Words, Tensor]](), 1
        for one in names:
            own = states[start : start + len(one)]
            slots += [((word,), state) for word, state in zip(one, own, strict=True)]
            slots += [(one, states[start - 1 : start + len(one) + 1].mean(0))] * (len(one) > 1)
            start += len(one) + 1
        return states, summary, slots

    def levi(self, triples: list[list[Words]]) -> Any:
        options, kinds = self.spec["encoder"]["graph"], self.weights["encoder.graph.kinds"]
        entities = list(dict.fromkeys(name for triple in triples for name in triple[::2]))
        named = [(0, name) for name in entities] + [(kind, it[1]) for it in triples for kind in (2, 3)]
        vectors = [
            kinds[kind] + self.bigru("encoder.graph.names", self.embed(name))[1] for kind, name in named
        ]
        states, attends = torch.stack([*vectors, kinds[1]]), torch.eye(len(named) + 1, dtype=torch.bool)
        attends[-1, : len(entities)] = attends[: len(entities), -1] = True
        for index, (subject, _, target) in enumerate(triples):
            first, second, relation = (
                entities.index(subject),
                entities.index(target),
                len(entities) + 2 * index,
            )
            attends[[first, relation, second, relation + 1], [relation, second, relation + 1, first]] = True
        if options["edges"] == "symmetric":
            attends = attends | attends.T
        for layer in (f"encoder.graph.{index}" for index in range(options["layers"])):
            heads = self.linear(f"{layer}.attention", states).unflatten(1, (3, options["heads"], -1))
            query, key, value = heads.permute(1, 2, 0, 3)
            found = functional.scaled_dot_product_attention(query, key, value, attends)
            states = self.norm(f"{layer}.attention.layer_norm", states + found.transpose(0, 1).flatten(1))
            changed = self.linear(f"{layer}.narrowing", self.linear(f"{layer}.widening", states).relu())
            states = self.norm(f"{layer}.layer_norm", states + changed)
        slots = [(name, states[row]) for row, (kind, name) in enumerate(named) if kind != 3]
        return states, states[-1], slots

    def encode(self, example: Any) -> list[Any]:
        keywords, graph = list(map(words, example["keywords"])), self.spec["encoder"].get("graph", {})
        triples = [list(map(words, triple)) for triple in example["triples"]]
        memories = [self.sequence("encoder.topic", keywords)]
        if graph.get("type") == "linearised":
            triples.sort(key=lambda triple: [*keywords, triple[0]].index(triple[0]))
            names = [name for triple in triples for name in triple]
            memories.append(self.sequence("encoder.graph", names, [0, 1, 2] * len(triples)))
        elif graph:
            memories.append(self.levi(triples))
        return memories

    def begin(self, memories: list[Any]) -> Tensor:
        """The decoder's state, followed by its contexts."""
        summary = torch.cat([summary for _, summary, _ in memories])
        return torch.cat([self.linear("decoder.first", summary).tanh(), torch.zeros_like(summary)])

    def step(self, memories: list[Any], before: Tensor, last: Words) -> tuple[Tensor, dict[Words, Tensor]]:
        """The next state, and the probability of all that can be written next."""
        own = {name.removeprefix("decoder."): weight for name, weight in self.weights.items()}
        hidden, scale = self.spec["decoder"]["hidden"], math.sqrt(self.spec["decoder"]["attention"])
        state = torch.gru_cell(
            torch.cat([self.embed(last).mean(0), before[hidden:]])[None],
            before[None, :hidden],
            torch.cat([own["input.weight"], own["feedback.weight"]], 1),
            own["recurrent.weight"],
            own["input.bias"][0],
            own["recurrent.bias"][0],
        )[0]
        contexts = []
        for index, (states, _, _) in enumerate(memories):
            scores = (states @ own[f"memory.{index}.key"].T) @ (own[f"memory.{index}.query"] @ state) / scale
            contexts.append(scores.softmax(0) @ states)
        after = torch.cat([state, *contexts])
        copying, query = self.linear("decoder.gate", after)[0].sigmoid(), self.linear("decoder.copy", after)
        written = (1 - copying) * self.linear(
            "decoder.tokens", self.linear("decoder.narrowing", after)
        ).softmax(0)
        chances = {(token,) if index else END: written[index] for token, index in self.ids.items()}
        slots = [
            (name, own[f"memory.{index}.copy"] @ it)
            for index, memory in enumerate(memories)
            for name, it in memory[2]
        ]
        copied = copying * (torch.stack([key for _, key in slots]) @ query / scale).softmax(0)
        for (name, _), chance in zip(slots, copied, strict=True):
            chances[name] = chances.get(name, 0) + chance
        return after, chances

    def loss(self, examples: list[Any]) -> Tensor:
        """For each token, with the end of a text counted as one."""
        terms, unknown = [], (list(self.ids)[1],)
        for example in examples:
            memories, rest, last = self.encode(example), words(example["text"]), END
            state = self.begin(memories)
            while True:
                state, chances = self.step(memories, state, last)
                last = max(
                    (name for name in chances if rest[: len(name)] == name), key=len
                ) or unknown * bool(rest)
                terms.append(-chances[last].log())
                if not rest:
                    break
                rest = rest[len(last) :]
        return torch.stack(terms).sum() / sum(len(words(example["text"])) + 1 for example in examples)

    @torch.no_grad()
    def search(self, example: Any, beam: int, penalty: float) -> str:
        """A beam of 1 takes the likeliest at each step."""
        memories, unknown = self.encode(example), (list(self.ids)[1],)
        live: list[Any] = [(0.0, [END], self.begin(memories))]
        ended: list[Any] = []
        for _ in range(self.spec["decode"]["max_tokens"]):
            options = []
            for score, names, state in live:
                after, chances = self.step(memories, state, names[-1])
                allowed = (name for name in chances if name != unknown and (name or len(names) > 1))
                options += [(score + float(chances[name].log()), [*names, name], after) for name in allowed]
            best = sorted(options, key=lambda option: -option[0])[: beam - len(ended)]
            live, ended = [it for it in best if it[1][-1]], ended + [it for it in best if not it[1][-1]]
        _, names, _ = max(ended, key=lambda it: it[0] / (len(it[1]) - 1) ** penalty)
        return " ".join(word for name in names for word in name)
