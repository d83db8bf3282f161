"""Outputs, gradients and optimiser steps against PyTorch."""

import math

import pytest
import torch

from harness import MODELS, Probe, ragged_notes, relative_error, weights
from twin import Twin

IN_THREE_BATCHES = {"train.batch_size": 3, "train.accumulate": 3}
CASES = [
    *[(recipe, {}) for recipe in MODELS],
    ("laat", {"encoder.layers": 2, "head.hidden_layers": [8, 5]}),
    ("joint-laat", {"head.hidden_layers": [8], "loss.combine": "sum"}),
    ("caml", {"head.type": "joint-laat", "head.attention": 6, "encoder.window": 3}),
    ("caml", {"encoder.padding": "same", "loss.positive_weight": 3.0}),
    ("caml", IN_THREE_BATCHES),
    ("caml", {"loss.type": "focal", "loss.alpha": 0.25}),
    ("caml", {"loss.type": "asymmetric", "loss.gamma_positive": 1.0, "loss.margin": 0.5}),
    ("joint-laat", {"loss.asymmetric.gamma_negative": 2.0}),
    ("laat", {"head.project": False}),
    ("laat", {"learner.unmasked_padding": "states", "learner.pad_in_evaluation": True}),
    ("caml", {"learner.unmasked_padding": "tokens", "learner.pad_in_evaluation": True}),
    ("bigru", {"learner.unmasked_padding": "tokens", "learner.pad_in_evaluation": True}),
    ("bigru", {"encoder.type": "gru", "encoder.layers": 2}),
    ("bigru", {"head.pooling": "mean", "task.type": "binary"}),
    ("bigru", {"task.type": "multiclass", "loss.label_smoothing": 0.1}),
    ("cnn", {"task.type": "multiclass", "loss.type": "focal", "loss.gamma": 0.5}),
    ("cnn", {"task.type": "multiclass", "loss.class_weights.B20": 5.0, "loss.label_smoothing": 0.1}),
    ("cnn", {"task.type": "multiclass", "loss.type": "focal", "loss.class_weights": "balanced"}),
    ("cnn", {"task.type": "multiclass", "loss.class_weights": "balanced", **IN_THREE_BATCHES}),
    ("caml", {"loss.class_weights": "balanced"}),
    ("caml", {"loss.type": "focal", "loss.positive_weight": 2.0, "loss.class_weights.B20": 3.0}),
    ("caml", {"loss.type": "asymmetric", "loss.positive_weight": 4.0}),
    ("joint-laat", {"loss.asymmetric.margin": 0.1, "loss.positive_weight": 2, "loss.class_weights.B20": 3}),
]


@pytest.mark.parametrize(("recipe", "settings"), CASES, ids=str)
def test_outputs_and_gradients_match(tmp_path, recipe, settings):
    notes = ragged_notes(settings.get("task.type", "multilabel"))
    probe = Probe(tmp_path, recipe, notes, settings)
    run = probe.untrained()
    twin = Twin(run)

    logits = twin.logits(notes).detach()
    found = torch.from_numpy(probe.scores(run))
    found, logits = (found.log(), logits.log_softmax(1)) if twin.exclusive else (found.logit(), logits)
    assert relative_error(found.numpy(), logits.numpy()) < 1e-4

    twin.loss(notes).backward()
    expected = twin.flat(lambda parameter: parameter.grad)
    for name, gradient in probe.gradients().items():
        assert relative_error(gradient.ravel(), expected[name]) < 1e-4, name


STEPS = 10
OPTIMIZERS = {
    "adamw": (torch.optim.AdamW, {"lr": 0.01, "weight_decay": 0.3}),
    "adam": (torch.optim.Adam, {"lr": 0.01, "weight_decay": 0.3}),
    "sgd": (torch.optim.SGD, {"lr": 0.5, "weight_decay": 0.01, "momentum": 0.8}),
}
SCHEDULES = {
    "constant": lambda step: min(step / 3, 1),
    "linear": lambda step: min(step / 3, (STEPS - step) / (STEPS - 3)),
    "cosine": lambda step: step / 3 if step < 3 else (1 + math.cos(math.pi * (step - 3) / (STEPS - 3))) / 2,
}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_clipped_and_scheduled_steps_match(tmp_path, name, schedule):
    group_lr = {"embedding": 0.002, "head": 0.05} if schedule == "cosine" else {}
    # Every step sees the same note, so the order of the epoch does not matter.
    note = ragged_notes()[2]
    probe = Probe(tmp_path, "bigru", [{**note, "id": index} for index in range(STEPS)], {})
    twin = Twin(probe.untrained())
    before = {key: values.copy() for key, values in twin.flat(lambda parameter: parameter).items()}

    kind, options = OPTIMIZERS[name]
    groups = [
        {"params": getattr(twin.model, part).parameters(), "lr": group_lr.get(part, options["lr"])}
        for part in ("embedding", "encoder", "head")
    ]
    optimizer = kind(groups, **options)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, SCHEDULES[schedule])
    for _ in range(STEPS):
        optimizer.zero_grad()
        twin.loss([note]).backward()
        assert torch.nn.utils.clip_grad_norm_(twin.model.parameters(), 0.1) > 0.1
        optimizer.step()
        rates.step()

    settings = {f"optimizer.{key}": value for key, value in {"type": name, **options}.items()}
    settings |= {f"optimizer.group_lr.{part}": lr for part, lr in group_lr.items()}
    settings |= {"schedule.type": schedule, "schedule.warmup_steps": 3}
    found = weights(probe.train({**settings, "train.batch_size": 1, "train.clip_norm": 0.1}))
    for key, expected in twin.flat(lambda parameter: parameter).items():
        assert relative_error(found[key].ravel() - before[key], expected - before[key]) < 1e-3, key
