"""Spans against seqeval, the tagger against transformers, and BC5CDR as published."""

import itertools
import random
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from encoders import gradient_error, load, save_random_model
from harness import clinlab, run_spec, write_lines, write_spec

LABELS = ["Disease", "Drug", "Test"]
WORDS = ["gout", "nephropathy", "of", "the", "hydrochlorothiazide", "pain", "mild"]


def random_tags(draw, prefixes, count):
    return [draw.choice(["O", f"{draw.choice(prefixes)}-{draw.choice(LABELS)}"]) for _ in range(count)]


def spans_of(words, tags):
    starts = [0, *itertools.accumulate(len(word) + 1 for word in words)]
    return [
        {"start": starts[first], "end": starts[last + 1] - 1, "label": label}
        for label, first, last in get_entities(tags)
    ]


@pytest.mark.parametrize(("prefixes", "gap"), [("I", " "), ("BI", "\t"), ("BIES", " NN ")])
def test_any_conll_tags_give_seqevals_entities(export, tmp_path, prefixes, gap):
    draw = random.Random(0)
    sentences = [([f"é{number}😀"] * 12, random_tags(draw, prefixes, 12)) for number in range(60)]
    lines = ["".join(f"{word}{gap}{tag}\r\n" for word, tag in zip(*it, strict=True)) for it in sentences]
    (tmp_path / "all.conll").write_text("\r\n".join(lines), newline="")
    spec = write_spec(tmp_path, {"task.type": "spans", "data.type": "conll", "data.path": "all.conll"})
    found = export(spec)
    for number, sentence in enumerate(sentences, 1):
        assert found[str(number)].get("spans", []) == spans_of(*sentence)


def test_metrics_equal_seqevals_by_label_too(tmp_path):
    draw = random.Random(1)
    truth = [random_tags(draw, "BI", 9) for _ in range(80)]
    noise = [random_tags(draw, "BI", 9) for _ in truth]
    predicted = [
        [draw.choice([own, own, other]) for own, other in zip(*pair, strict=True)]
        for pair in zip(truth, noise, strict=True)
    ]
    rows = [
        {"spans": spans_of(["word"] * 9, found), "true_spans": spans_of(["word"] * 9, true)}
        for found, true in zip(predicted, truth, strict=True)
    ]
    metrics = "--metrics=span_f1,span_precision,span_recall"
    [ours] = clinlab("score", write_lines(tmp_path / "spans.jsonl", rows), metrics)
    theirs = classification_report(truth, predicted, output_dict=True)
    for suffix, key in [("", "micro avg"), *((f"/{label}", label) for label in LABELS)]:
        for name, theirs_name in [("f1", "f1-score"), ("precision", "precision"), ("recall", "recall")]:
            assert ours[f"span_{name}{suffix}"] == pytest.approx(theirs[key][theirs_name], abs=1e-12)


def test_bc5cdr_has_its_published_mentions(export, unpacked, monkeypatch):
    monkeypatch.setenv("CLINLAB_DATA", str(unpacked))
    test = [row for row in export("data/bc5cdr", "task.type=spans").values() if row["split"] == "test"]
    labels = Counter(span["label"] for row in test for span in row["spans"])
    assert labels == {"Chemical": 5385, "Disease": 4424}


def tagged_notes():
    draw = random.Random(2)
    notes = [([draw.choice(WORDS) for _ in range(count)], ["O"] * count) for count in (1, 3, 4, 2, 4, 3)]
    for number, (words, tags) in enumerate(notes):
        label, first = LABELS[number % 2], number % len(words)
        tags[first : first + 2] = [f"B-{label}", f"I-{label}"][: len(words) - first]
    return notes


def train_tagger(folder, weights, settings):
    rows = [{"text": " ".join(words), "spans": spans_of(words, tags)} for words, tags in tagged_notes()]
    path = str(write_lines(folder / "notes.jsonl", rows))
    spec = {
        "extends": "models/tagger",
        "unset": ["train.clip_norm", "schedule", "optimizer"],
        "encoder.weights": weights,
        "encoder.dropout": 0,
        "head.dropout": 0,
        "optimizer.type": "sgd",
        "train.epochs": 1,
        "train.batch_size": len(rows),
        "data.type": "files",
        "data.train": path,
        "data.valid": path,
        "audit.leaks": "allow",
        **settings,
    }
    return Path(run_spec(folder, spec)["dir"])


def word_logits(model, tokenizer, words):
    """The logits of each word's first token."""
    encoded = tokenizer(" ".join(words), return_tensors="pt", return_token_type_ids=False)
    starts = [0, *itertools.accumulate(len(word) + 1 for word in words[:-1])]
    return model(**encoded).logits[0, [encoded.char_to_token(start) for start in starts]]


def step_gradients(tmp_path, weights, settings, file="model.safetensors"):
    """The untrained run, and its gradients as read from one large SGD step."""
    rate = 2.0**12
    runs = [train_tagger(tmp_path, weights, {**settings, "optimizer.lr": lr}) for lr in (1e-30, rate)]
    before, after = (load_file(run / "model" / file) for run in runs)
    return runs[0], {name: (before[name] - after[name]) / rate for name in before}


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_an_exported_tagger_has_our_gradients_in_transformers(tmp_path, family):
    run, found = step_gradients(tmp_path, save_random_model(family, tmp_path / "weights"), {})
    [exported] = clinlab("export", run, "--output", tmp_path / "exported")
    assert exported["class"] == "AutoModelForTokenClassification"
    folder = str(tmp_path / "exported")
    model, report = load(hf.AutoModelForTokenClassification, folder, output_loading_info=True)
    assert not report["missing_keys"]
    tokenizer, notes = load(hf.AutoTokenizer, folder), tagged_notes()
    logits = torch.cat([word_logits(model.eval(), tokenizer, words) for words, _ in notes])
    targets = torch.tensor([model.config.label2id[tag] for _, tags in notes for tag in tags])
    torch.nn.functional.cross_entropy(logits, targets).backward()
    expected = {name: it.grad for name, it in model.named_parameters() if it.grad is not None}
    assert gradient_error({name: found[name] for name in expected}, expected) < 1e-3


def test_the_crf_has_the_gradients_of_a_sum_over_every_valid_sequence(tmp_path):
    weights = save_random_model("bert", tmp_path / "weights")
    run, found = step_gradients(tmp_path, weights, {"head.type": "crf"}, "weights.safetensors")
    head = {name: it.requires_grad_() for name, it in load_file(run / "model/weights.safetensors").items()}
    model, tokenizer = (
        load(hf.AutoModelForTokenClassification, weights, num_labels=5),
        load(hf.AutoTokenizer, weights),
    )
    model.classifier = torch.nn.Identity()
    names, notes, loss = ["O", "B-Disease", "I-Disease", "B-Drug", "I-Drug"], tagged_notes(), 0

    def score(emissions, tags):
        steps = [head["head.transitions"][pair] for pair in itertools.pairwise(tags)]
        return emissions[range(len(tags)), list(tags)].sum() + sum(steps)

    def is_valid(tags):
        return all(
            not names[b].startswith("I") or names[a][1:] == names[b][1:] for a, b in itertools.pairwise(tags)
        )

    for words, tags in notes:
        emissions = (
            word_logits(model.eval(), tokenizer, words) @ head["head.output.weight"].T
            + head["head.output.bias"]
        )
        every = filter(is_valid, itertools.product(range(5), repeat=len(words)))
        loss += torch.stack([score(emissions, it) for it in every]).logsumexp(0)
        loss -= score(emissions, [names.index(tag) for tag in tags])
    (loss / sum(len(words) for words, _ in notes)).backward()
    assert gradient_error(found, {name: it.grad for name, it in head.items()}) < 1e-3
