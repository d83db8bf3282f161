"""examples/plugin, which `tests/build-plugin` builds, through the whole command line."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import hamming_loss

from harness import beside_program, clinlab

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
PLUGIN = beside_program("my-lab")
ADDED = [
    "encoder/gated-cnn",
    "head/shared-attention",
    "loss/squared-hinge",
    "metric/hamming_loss",
    "tokenizer/stems",
]


@pytest.fixture(autouse=True)
def stock(monkeypatch, tmp_path):
    """Makes the plug-in the program, and gives the usual one."""
    monkeypatch.chdir(tmp_path)
    for name in ("sweep.toml", "severity.toml", "dictations.txt"):
        shutil.copy(EXAMPLE / name, tmp_path)
    monkeypatch.setenv("CLINLAB", str(PLUGIN))
    return PLUGIN.with_name("clinlab")


def test_its_options_are_checked_described_and_in_the_schema():
    assert clinlab("check", "sweep.toml")[0]["ok"]
    with pytest.raises(RuntimeError, match="did you mean `letters`"):
        clinlab("run", "sweep.toml", "--set=tokenizer.leters=3")
    [stems] = clinlab("describe", "tokenizer", "stems")
    assert "crude stemmer" in stems["help"]
    assert [(it["name"], it["default"]) for it in stems["options"][:2]] == [
        ("letters", 6),
        ("lowercase", False),
    ]
    for command in ("schema", "reference"):
        text = subprocess.check_output([PLUGIN, command], text=True)
        assert all(name.split("/")[1] in text for name in ADDED)
    assert subprocess.check_output([PLUGIN, "--version"], text=True).startswith("my-lab 0.1.0, on clinlab ")


def test_it_sweeps_explains_and_verifies(stock):
    runs = clinlab("run", "sweep.toml", "--jobs=2")
    assert [run["status"] for run in runs] == ["finished"] * 2
    best = max(runs, key=lambda run: run["metrics"]["valid"]["micro_f1"])
    assert best["metrics"]["test"]["micro_f1"] > best["baseline"]["test"]["micro_f1"] + 0.1
    rows = [json.loads(line) for line in Path(best["dir"], "predictions/test.jsonl").read_text().splitlines()]
    truth, decided = (
        np.array([[label in row[field] for label in sorted(row["scores"])] for row in rows])
        for field in ("labels", "predicted")
    )
    assert best["metrics"]["test"]["hamming_loss"] == pytest.approx(hamming_loss(truth, decided))

    Path("note.txt").write_text("Incomprehensibly")
    [case] = clinlab("explain", best["dir"], "note.txt", "--top=1")
    assert case["labels"][0]["evidence"][0]["text"] == "Incomp"

    [pack] = clinlab("pack", "sweep.toml")
    assert pack["plugins"] == ADDED and pack["builds"][0].endswith("in my-lab 0.1.0")
    assert clinlab("verify", "sweep.pack.json")[0]["verdict"] == "identical"
    refused = subprocess.run([stock, "verify", "sweep.pack.json"], capture_output=True, text=True)
    assert refused.returncode == 2 and "needs the plug-in encoder/gated-cnn" in refused.stderr
    assert "hamming_loss" in subprocess.check_output([stock, "report", "sweep.pack.json"], text=True)


def test_an_edited_plugin_reuses_no_result(monkeypatch, tmp_path):
    before = clinlab("run", "sweep.toml", "--set=train.epochs=1")
    edited = shutil.copy(PLUGIN, tmp_path / "my-lab")
    with edited.open("ab") as program:
        program.write(b"edited")
    monkeypatch.setenv("CLINLAB", str(edited))
    planned = clinlab("run", "sweep.toml", "--set=train.epochs=1", "--dry-run")
    assert {run["action"] for run in planned} == {"train"}
    kept = clinlab("run", "sweep.toml", "--set=train.epochs=1", "--reuse-earlier")
    assert [(run["id"], run["reused"]) for run in kept] == [(run["id"], True) for run in before]


def test_its_task_trains_on_its_source_and_predicts():
    [run] = clinlab("run", "severity.toml")
    assert run["metrics"]["test"]["level_error"] < 0.3
    Path("note.txt").write_text("Day 2 with asthma: needs ventilation, bed-bound.")
    assert clinlab("predict", run["dir"], "note.txt")[0]["level"] == "severe"
    [table] = clinlab("report", "severity.toml")
    assert table["rows"][0]["scores"][0]["interval"] is not None


def test_its_task_runs_on_a_built_in_source_and_refuses_what_it_would_ignore():
    Path("notes.csv").write_text("text,label\n" + "".join(f"note {i},{'ab'[i % 2]}\n" for i in range(40)))
    files = ["run", "severity.toml", "--set=data.type=files", "--set=data.path=notes.csv"]
    with pytest.raises(RuntimeError, match=r"notes.csv, line \d+: the label is no level"):
        clinlab(*files)
    assert clinlab(*files, "--set=task.levels=['a', 'b']", "--set=train.epochs=1")[0]["status"] == "finished"
    with pytest.raises(RuntimeError, match="the `ordinal` task has metrics of its own"):
        clinlab("run", "severity.toml", "--set=eval.metrics=['accuracy']")


def test_its_optimizer_moves_every_weight_by_the_learning_rate():
    def weights(steps):
        [run] = clinlab("run", "severity.toml", f"--set=train.steps={steps}")
        return load_file(Path(run["dir"], "model/weights.safetensors"))["head.output.bias"]

    assert np.abs(weights(1) - weights(0)) == pytest.approx(0.003, rel=1e-3)
