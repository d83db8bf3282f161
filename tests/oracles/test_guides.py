"""The guides, word for word. test_slurm.py runs the one that needs a cluster."""

import subprocess

import pytest

import guides


@pytest.mark.parametrize(
    ("guide", "phrases"),
    [("own-notes.md", ["Margins over tfidf-lr", '"predicted"']), ("checking.md", ["identical", "label set"])],
)
def test_a_guide_works_in_an_empty_folder(guide, phrases, tmp_path, monkeypatch):
    monkeypatch.delenv("CLINLAB_DATA", raising=False)
    done = subprocess.run(guides.command(guide), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(phrase in done.stdout for phrase in phrases), done.stdout
