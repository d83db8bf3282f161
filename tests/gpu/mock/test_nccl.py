"""Ranks on GPUs sum their gradients with NCCL. MPI is real, and NCCL and the GPUs are mocks."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness import write_spec

# The embedding's gradient is sparse, and the last step has fewer batches than ranks.
SPEC = {
    "extends": "models/cnn",
    "data.type": "synthetic",
    "data.train_notes": 14,
    "data.valid_notes": 6,
    "data.test_notes": 6,
    "embedding.type": "random",
    "embedding.dimensions": 4,
    "encoder.filters": 4,
    "optimizer.type": "sgd",
    "optimizer.lr": 0.5,
    "train.epochs": 2,
    "train.batch_size": 2,
    "train.accumulate": 3,
}


def test_two_gpus_give_the_weights_of_one_to_within_rounding(executing, command, tmp_path):
    write_spec(tmp_path, SPEC)
    weights = []
    for ranks in (1, 2):
        flags = ["--device=cuda", f"--ranks={ranks}", f"--runs={ranks}", "--json"]
        done = command("run", "spec.toml", *flags, MOCK_DEVICES=2)
        assert done.returncode == 0, done.stderr
        weights.append(load_file(Path(json.loads(done.stdout)["dir"], "model/weights.safetensors")))
    assert weights[0].keys() == weights[1].keys()
    for name in weights[0]:
        np.testing.assert_allclose(weights[1][name], weights[0][name], rtol=1e-4, atol=1e-6)


def test_doctor_sums_across_the_gpus(executing, command):
    done = command("doctor", "--device=cuda", "--ranks=2", MOCK_DEVICES=2)
    assert done.returncode == 0 and "2.27.3" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MOCK_DEVICES": 1}, "rank 1: cannot compute on cuda:1"),
        ({"MOCK_DEVICES": 2, "MOCK_NCCL_FAILS": 1}, "NCCL gave status 2"),
    ],
)
def test_a_rank_that_cannot_start_stops_them_all(executing, command, tmp_path, variables, cause):
    write_spec(tmp_path, SPEC)
    done = command("run", "spec.toml", "--device=cuda", "--ranks=2", **variables)
    assert done.returncode != 0 and cause in done.stderr, done.stderr
    assert not list(tmp_path.glob("runs/spec/*/*/model"))


def test_doctor_says_how_to_get_nccl(counting, command):
    done = command("doctor", "--device=cuda")
    assert done.returncode == 0 and "pip install nvidia-nccl" in done.stdout, done.stderr
