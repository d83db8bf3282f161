import json
import os
import shutil
from pathlib import Path

import pytest

from harness import clinlab


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    clinlab("init", folder)
    return folder


@pytest.fixture(scope="session")
def open_data():
    """The folder that holds mimic-iii-demo, mimic-iv-demo, mtsamples and icd."""
    return Path(os.environ["CLINLAB_OPEN_DATA"]).resolve()


@pytest.fixture(scope="session")
def unpacked(open_data, tmp_path_factory):
    """The sets for generation, with any archives among them unpacked."""
    folder = tmp_path_factory.mktemp("data")
    for name in ("webnlg", "csl", "bc5cdr", "pubmedqa", "cmekg-sample"):
        shutil.copytree(open_data / name, folder / name)
        for archive in list((folder / name).glob("*.tar.*")):
            shutil.unpack_archive(archive, archive.parent, filter="data")
    return folder


@pytest.fixture
def export(tmp_path):
    """Gives the examples of a spec by their ids, each with its split."""

    def examples(spec, *settings):
        folder = tmp_path / f"export-{len(list(tmp_path.glob('export-*')))}"
        flags = [f"--set={setting}" for setting in settings]
        clinlab("data", "export", spec, "--output", folder, "--runs", tmp_path / "runs", *flags)
        files = sorted(folder.glob("*.jsonl"))
        rows = [{**json.loads(line), "split": file.stem} for file in files for line in file.open()]
        assert len({row["id"] for row in rows}) == len(rows)
        return {row.pop("id"): row for row in rows}

    return examples
