"""A run, killed and resumed, and a sweep, as the real TensorBoard server shows it."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
import torch

from cluster import until
from harness import clinlab, program

EPOCHS, STEPS_PER_EPOCH = 14, 125
PLATEAU = {"factor": 0.5, "patience": 1, "min_lr": 0.002}


@pytest.fixture(scope="module")
def result(project, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    flags = [f"--set=schedule.{key}={value}" for key, value in PLATEAU.items()]
    flags += [f"--set=train.epochs={EPOCHS}", f"--set=train.patience={EPOCHS}"]
    command = ["run", project / "experiments/quickstart.toml", "--runs", runs, *flags]
    with subprocess.Popen([program(), *command], stderr=subprocess.PIPE) as first:
        next(line for line in first.stderr if line.startswith(b"epoch 2"))
        [events] = runs.rglob("events.*")
        size = events.stat().st_size
        while events.stat().st_size == size:
            time.sleep(0.001)
        first.kill()
    [result] = clinlab(*command)
    assert len(list(runs.rglob("events.*"))) == 2
    return result


@contextmanager
def served(logdir, run, last_tag, fast="true"):
    """Gives a way to ask a server on `logdir`, once it has read `run`, for which RUN stands in a route."""
    flags = ["--logdir", logdir, "--host=127.0.0.1", "--port=0", f"--load_fast={fast}"]
    command = [sys.executable, "-m", "tensorboard.main", *flags, "--samples_per_plugin=scalars=100000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        address = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+/", line)))

        def ask(route, body=None):
            data = json.dumps(body).encode() if body else None
            route = route.replace("RUN", run)
            asked = Request(f"{address}data/plugin/{route}", data, {"Content-Type": "text/plain"})
            with build_opener(ProxyHandler({})).open(asked) as reply:
                return json.load(reply)

        try:
            until(lambda: last_tag[1] in ask(f"{last_tag[0]}/tags").get(run, {}))
            yield ask
        finally:
            server.kill()


@pytest.fixture(scope="module", params=["true", "false"], ids=["fast loader", "python loader"])
def ask(request, result):
    folder = Path(result["dir"])
    with served(folder.parent, folder.name, ("pr_curves", "final/test/pr"), request.param) as ask:
        yield ask


def scalars(ask, tag):
    return [(step, value) for _, step, value in ask(f"scalars/scalars?run=RUN&tag={tag}")]


def test_every_step_is_shown_once(ask, result):
    assert [step for step, _ in scalars(ask, "train/loss")] == list(range(1, EPOCHS * STEPS_PER_EPOCH + 1))
    [(_, final)] = scalars(ask, "final/test/micro_f1")
    assert final == pytest.approx(result["metrics"]["test"]["micro_f1"])


def test_the_plateau_schedule_is_pytorchs(ask):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1e-2)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", **PLATEAU)
    rates = [rate for _, rate in scalars(ask, "train/lr")[::STEPS_PER_EPOCH]]
    for rate, (_, score) in zip(rates, scalars(ask, "valid/micro_f1"), strict=True):
        assert rate == pytest.approx(optimizer.param_groups[0]["lr"])
        schedule.step(score)
    assert len(set(rates)) > 1


def test_histograms_curves_and_text(ask, result):
    histograms = ask("histograms/histograms?run=RUN&tag=weights/head.queries")
    assert len(histograms) == EPOCHS
    assert sum(count for _, _, count in histograms[-1][2]) == 40 * 32

    [[curve]] = ask("pr_curves/pr_curves?run=RUN&tag=final/test/pr").values()
    threshold = json.loads(Path(result["dir"], "model/labels.json").read_text())["threshold"]
    precision, recall = (curve[side][round(threshold * 99)] for side in ("precision", "recall"))
    f1 = 2 * precision * recall / (precision + recall)
    assert f1 == pytest.approx(result["metrics"]["test"]["micro_f1"])

    [text] = ask("text/text?run=RUN&tag=spec")
    assert "hidden = 32" in text["text"]


def test_hparams(ask):
    query = {"experimentName": "", "allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 10}
    [group] = ask("hparams/session_groups", query)["sessionGroups"]
    assert group["hparams"]["encoder.hidden"] == 32
    assert group["hparams"]["head.type"] == "laat"
    assert "final/test/micro_f1" in [metric["name"]["tag"] for metric in group["metricValues"]]


def test_a_sweep_has_readable_names_hparams_and_mean_curves(project, tmp_path):
    settings = ["sweep.seeds=3", "sweep.variants.laat.grid.optimizer.lr=[0.01, 0.03]", "train.epochs=3"]
    flags = [f"--set={setting}" for setting in [*settings, "data.train_notes=100"]]
    lines = clinlab("run", project / "experiments/quickstart.toml", "--runs", tmp_path, *flags)
    group = "quickstart/laat,lr=0.03"
    seeds = [f"{group}/{line['seed']}-{line['id']}" for line in lines[3:]]
    query = {"experimentName": "", "allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 20}
    with served(tmp_path, f"{group}/mean", ("scalars", "final/valid/micro_f1")) as ask:
        until(lambda: len(ask("hparams/session_groups", query)["sessionGroups"]) == 8)
        for tag in ["valid/micro_f1", "train/epoch_loss", "final/test/map"]:
            curves = [[row[1:] for row in ask(f"scalars/scalars?run={run}&tag={tag}")] for run in seeds]
            np.testing.assert_allclose(scalars(ask, tag), np.mean(curves, axis=0), rtol=1e-6)
        rows = {row["name"]: row for row in ask("hparams/session_groups", query)["sessionGroups"]}
    for name, differs in [(seeds[2], {"seed": 2}), (f"{group}/mean", {"mean_of": 3})]:
        assert rows[name]["hparams"].items() >= {"variant": "laat", "optimizer.lr": 0.03, **differs}.items()
        assert "final/test/micro_f1" in [metric["name"]["tag"] for metric in rows[name]["metricValues"]]
