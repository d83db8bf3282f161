"""Every kernel compiles and assembles, and a step keeps to its budget."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_cases import CASES, RECIPES
from harness import clinlab

pytestmark = pytest.mark.usefixtures("counting")

CPU_RECIPES = {"bow-lr", "tfidf-lr", "features-lr", "ridge", "svm", "hierarchical-svm", "phrases", "coder"}


def reads(log):
    """What the driver counted up to each read, after the two known answers."""
    return [json.loads(line) for line in log.read_text().splitlines()][2:]


def test_the_cases_cover_every_neural_recipe():
    recipes = {path.stem for path in Path(__file__).parents[3].glob("registry/models/*.toml")}
    assert set(RECIPES) == recipes - CPU_RECIPES


@pytest.mark.parametrize("capability", ["80", "90"])
@pytest.mark.parametrize("name", CASES)
def test_each_case_trains_and_predicts_on_machine_code_for_the_card(tmp_path, monkeypatch, name, capability):
    monkeypatch.setenv("MOCK_SM", capability)
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))
    CASES[name].measure(tmp_path, "cuda")
    assert sum(read["modules"] for read in reads(tmp_path / "log")) > 10


@pytest.mark.parametrize(
    ("workload", "budget"),
    [
        ("bert-small", 500),
        ("medwriter", 4000),
        ("caml-full", 150),
        ("caml-long", 200),
        ("laat-long", 8300),
        ("bert-base", 900),
        ("plm-icd", 1000),
        ("medwriter-long", 4000),
    ],
)
def test_a_step_keeps_to_its_launches_reads_once_and_reuses_its_kernels(
    tmp_path, monkeypatch, workload, budget
):
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))
    [result] = clinlab("bench", workload, "--device=cuda", "--steps=2", "--profile")
    _warm_up, *steps = reads(tmp_path / "log")
    launches = sum(kernel["launches"] for kernel in result["kernels"])
    print(f"{workload}: {launches} launches, {result['peak_device_mib']} MiB")
    assert [step["launches"] for step in steps] == [launches] * 3
    # burn computes in place if a buffer has no other owner, and its device thread can briefly be one. So a
    # step may meet a kernel's other form. A kernel with a step's values in its code compiles in every step.
    assert sum(step["modules"] > 0 for step in steps) <= 1
    assert launches <= budget


def test_a_search_reads_a_few_tokens_and_not_the_vocabulary(tmp_path, monkeypatch):
    words = " ".join(f"word{number}" for number in range(400))
    examples = [{"keywords": ["a"], "triples": [], "text": words}] * 2

    run = replace(RECIPES["seq2seq"], examples=examples).train(tmp_path, {"train.steps": 0}, "cpu")
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))
    (tmp_path / "prompt.jsonl").write_text('{"keywords": ["a"]}')
    clinlab("predict", run, tmp_path / "prompt.jsonl", "--device=cuda")
    assert 0 < max(read["read_bytes"] for read in reads(tmp_path / "log")) < 400


def test_processes_share_the_cache_and_repair_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINLAB_KERNEL_CACHE", str(tmp_path))

    def bench(_=None):
        clinlab("bench", "caml-full", "--device=cuda", "--tokens=20", "--steps=1")
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("*.cubin")}

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(bench, range(3)))
    files = bench()
    assert len(files) > 20 and set(tmp_path.iterdir()) == set(files)
    assert all(bench() == files for _ in range(5))

    damaged = next(iter(files))
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:100])
    assert [file for file, changed in bench().items() if changed != files[file]] == [damaged]
    assert damaged.read_bytes() == whole
