"""LAAT's baselines against PyTorch, and PLM-ICD against transformers."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

from coders import PARENTS, Coder
from harness import CODES, Probe, clinlab, ragged_notes, relative_error, run_spec, weights, write_lines

TITLES = {
    code: " ".join(f"w{(7 * index + word) % 30}" for word in range(2 + index % 3))
    for index, code in enumerate(PARENTS)
}
KNOWLEDGE = {"A01.0": "w3 w9 w27 w4 w4", "B20": "w11"}
CASES = [
    *[
        (recipe, {})
        for recipe in ["dr-caml", "multirescnn", "leam", "ha-gru", "c-memnn", "c-lstm-att", "msatt-kg"]
    ],
    ("dr-caml", {"head.combine": "mean"}),
    ("leam", {"head.mix_labels": True}),
    ("c-lstm-att", {"head.selection": "hard"}),
]


def probe_on_sentences(folder, recipe, settings):
    notes = ragged_notes()
    for note in notes:
        words = note["text"].split()
        note["text"] = "".join(" ".join(words[at : at + 4]) + ".\n" for at in range(0, len(words), 4))
    for name, texts in [("titles", TITLES), ("knowledge", KNOWLEDGE)]:
        (folder / f"{name}.txt").write_text("".join(f"{code}\t{text}\n" for code, text in texts.items()))
    # No note has the last label.
    labels = {
        "only": [*CODES, "C99"],
        "titles": [f"{folder}/titles.txt"],
        "knowledge": f"{folder}/knowledge.txt",
    }
    return Probe(
        folder, recipe, notes, {**{f"labels.{key}": value for key, value in labels.items()}, **settings}
    )


@pytest.mark.parametrize(("recipe", "settings"), CASES, ids=str)
def test_outputs_gradients_and_statistics_match(tmp_path, recipe, settings):
    probe = probe_on_sentences(tmp_path, recipe, settings)
    run = probe.untrained()
    twin = Coder(run, TITLES, KNOWLEDGE)
    assert (
        relative_error(
            torch.from_numpy(probe.scores(run)).logit().numpy(), twin.logits(probe.notes).detach().numpy()
        )
        < 1e-4
    )

    twin.loss(probe.notes).backward()
    # A larger step would overflow MSATT-KG's stack of ReLU layers.
    for name, gradient in probe.gradients(2.0 ** (10 if recipe == "msatt-kg" else 20)).items():
        found, expected = (
            (weights(run)[name], twin.statistics[name])
            if "running" in name
            else (gradient, twin.weights[name].grad)
        )
        # A new C-LSTM-Att's items are nearly alike, so its titles' gradients are small differences.
        assert relative_error(found, expected.numpy()) < (1e-3 if recipe == "c-lstm-att" else 1e-4), name


@pytest.mark.parametrize(("recipe", "name"), [("leam", "head.labels"), ("msatt-kg", "head.nodes")])
def test_a_label_starts_as_the_mean_of_its_title(tmp_path, recipe, name):
    twin = Coder(probe_on_sentences(tmp_path, recipe, {}).untrained(), TITLES, KNOWLEDGE)
    for found, title in zip(twin.weights[name], TITLES.values(), strict=False):
        torch.testing.assert_close(
            found,
            twin.weights["embedding.weight"][torch.tensor(twin.tokenize(title)).flatten()].mean(0),
            atol=1e-6,
            rtol=0,
        )


def label_attention(head, states):
    if "head.projection" in head:
        vectors = (head["head.queries"] @ (states @ head["head.projection"].T).tanh().T).softmax(1) @ states
    else:
        values = states @ head["head.values.weight"].T + head["head.values.bias"]
        vectors = torch.nn.functional.scaled_dot_product_attention(
            head["head.queries"], states @ head["head.keys"].T, values, scale=1
        )
        vectors = torch.nn.functional.layer_norm(
            vectors, [states.shape[1]], head["head.layer_norm.weight"][0], head["head.layer_norm.bias"][0]
        )
    return (vectors * head["head.output.weight"]).sum(1) + head["head.output.bias"][0]


@pytest.mark.parametrize("head", ["laat", "cross-attention"])
def test_plm_icd_matches_transformers(tmp_path, head):
    notes, rate, window = ragged_notes(), 2.0**20, 8
    settings = {
        **{
            "extends": "models/plm-icd",
            "unset": ["encoder.weights", "schedule"],
            "head.type": head,
            "tokenizer.max_vocabulary": 280,
        },
        **{
            "data.type": "files",
            "data.train": "notes.jsonl",
            "data.valid": "notes.jsonl",
            "audit.leaks": "allow",
            "optimizer.type": "sgd",
        },
        **{
            "encoder.hidden": 16,
            "encoder.layers": 2,
            "encoder.heads": 2,
            "encoder.length": window,
            "encoder.dropout": 0,
        },
        "train.epochs": 1,
    }
    write_lines(tmp_path / "notes.jsonl", notes)
    runs = [Path(run_spec(tmp_path, {**settings, "optimizer.lr": lr})["dir"]) for lr in (1e-30, rate)]
    before, after = (
        load_file(run / "model/model.safetensors") | load_file(run / "model/weights.safetensors")
        for run in runs
    )
    encoder, tokenizer = (
        AutoModel.from_pretrained(runs[0] / "model").double(),
        AutoTokenizer.from_pretrained(runs[0] / "model"),
    )
    own = {
        name: tensor.double().requires_grad_() for name, tensor in before.items() if name.startswith("head.")
    }

    def read(note):
        chunks = tokenizer(note["text"], return_tensors="pt").input_ids.split(window, 1)
        return torch.cat([encoder(chunk).last_hidden_state[0] for chunk in chunks])

    logits = torch.stack([label_attention(own, read(note)) for note in notes])
    scores = [
        [row["scores"][code] for code in CODES]
        for row in clinlab("predict", runs[0], tmp_path / "notes.jsonl", "--all")
    ]
    assert (
        relative_error(torch.tensor(scores, dtype=torch.double).logit().numpy(), logits.detach().numpy())
        < 1e-4
    )

    truth = torch.tensor([[code in note["labels"] for code in CODES] for note in notes]).double()
    torch.nn.functional.binary_cross_entropy_with_logits(logits, truth).backward()
    # A softmax ignores the keys' bias, and nothing reads the pooler.
    for name in (name for name in before if "key.bias" not in name and "pooler" not in name):
        expected = own[name] if name in own else encoder.get_parameter(name.removeprefix("roberta."))
        assert (
            relative_error(
                ((before[name].double() - after[name].double()) / rate).numpy(), expected.grad.numpy()
            )
            < 1e-4
        ), name
