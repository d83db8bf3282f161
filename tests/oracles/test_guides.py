"""The guides, word for word. test_slurm.py runs the one that needs a cluster."""

import subprocess
import sys
from pathlib import Path

import pytest

import guides
from harness import program, run_spec


@pytest.mark.parametrize(
    ("guide", "phrases"),
    [
        ("own-notes.md", ["Margins over tfidf-lr", '"predicted"']),
        ("tagging.md", ["span_f1", '"label":"Drug"']),
        ("checking.md", ["identical", "label set"]),
    ],
)
def test_a_guide_works_in_an_empty_folder(guide, phrases, tmp_path, monkeypatch):
    monkeypatch.delenv("CLINLAB_DATA", raising=False)
    done = subprocess.run(guides.command(guide), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(phrase in done.stdout for phrase in phrases), done.stdout


def test_the_python_that_keeps_a_model_open_works(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/predicting.md").read_text()
    client = page.split("```python\n")[1].split("```")[0]
    run = run_spec(tmp_path, {"extends": "models/bow-lr", "data.type": "synthetic"})["dir"]
    monkeypatch.setenv("PATH", str(Path(program()).parent), prepend=":")
    done = subprocess.run([sys.executable, "-c", client, run], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert [line[0] for line in done.stdout.splitlines()] == ["[", "["]
