"""One run over several ranks of a real MPI, beside the same run on one process."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import until
from harness import clinlab, program, write_spec
from ranks import rank_pids, result_files

DATA = {"data.type": "synthetic", "data.train_notes": 45, "data.valid_notes": 13, "data.test_notes": 13}
STEPS = {"train.epochs": 2, "train.batch_size": 2, "train.accumulate": 4}
WORDS = {"embedding.type": "random", "embedding.dimensions": 6, "embedding.trainable": True}
BERT = {"encoder.type": "bert", "encoder.hidden": 8, "encoder.layers": 1, "encoder.heads": 2}
CAML = {"extends": "models/caml", **WORDS, "encoder.filters": 5}
SPECS = {
    "sampled labels": {**CAML, "negatives.hard": 1, "negatives.sampled": 3, "train.clip_norm": 0.1},
    "refit": {"extends": "models/laat", **WORDS, "encoder.hidden": 5, "head.attention": 4, "refit": True},
    "batch norm": {"extends": "models/multirescnn", **WORDS, "encoder.filters": 4},
    "tied embeddings": {
        "task.type": "masked-lm",
        "task.length": 48,
        **BERT,
        "tokenizer.max_vocabulary": 200,
        "train.steps": 9,
    },
    "batches of tokens": {
        "extends": "models/fine-tune",
        "task.type": "multilabel",
        **BERT,
        "train.batch_tokens": 150,
    },
    "generation": {"extends": ["models/medwriter", "protocols/small-generator"], "decode.max_tokens": 8},
}
LONG = {**DATA, **STEPS, **CAML, "train.epochs": 60, "train.patience": 1000}


def run(folder, settings, ranks, runs):
    return clinlab("run", write_spec(folder, settings), "--ranks", ranks, "--runs", folder / runs)[-1]


def attempts(line):
    return json.loads(Path(line["dir"], "manifest.json").read_text())["attempts"]


@pytest.mark.parametrize("name", SPECS)
def test_any_number_of_ranks_gives_the_bits_of_one(tmp_path, name):
    alone, *others = (run(tmp_path, DATA | STEPS | SPECS[name], ranks, str(ranks)) for ranks in (1, 2, 3, 4))
    assert len(result_files(alone["dir"])) >= 5
    for ranks, line in enumerate(others, 2):
        assert line["id"] == alone["id"] and attempts(line)[0]["ranks"] == ranks
        assert result_files(line["dir"]) == result_files(alone["dir"])


def test_a_sweep_with_a_search_and_a_linear_model_ends_as_on_one_rank(tmp_path):
    sweep = {
        "sweep.variants.linear.extends": "models/bow-lr",
        "sweep.variants.searched.search.trials": 4,
        "sweep.variants.searched.search.prune.first_epoch": 1,
        "sweep.variants.searched.search.space.optimizer.lr.low": 1e-3,
        "sweep.variants.searched.search.space.optimizer.lr.high": 0.1,
    }
    spec = write_spec(tmp_path, DATA | STEPS | CAML | sweep | {"train.epochs": 4})
    alone, shared = (
        clinlab("run", spec, "--ranks", ranks, "--runs", tmp_path / str(ranks)) for ranks in (1, 2)
    )
    assert {line["status"] for line in alone} == {"finished", "pruned"}
    assert [(it["status"], result_files(it["dir"])) for it in shared] == [
        (it["status"], result_files(it["dir"])) for it in alone
    ]


@pytest.mark.parametrize("victim", [0, 2, "command"])
def test_a_lost_rank_stops_the_others_and_another_number_resumes(tmp_path, victim):
    expected = run(tmp_path, LONG, 1, "alone")
    command = [program(), "run", "spec.toml", "--ranks=3"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        until(lambda: any(tmp_path.glob("runs/spec/*/*/checkpoint/state.safetensors")))
        if victim == "command":
            os.killpg(process.pid, signal.SIGINT)
        else:
            os.kill(rank_pids(tmp_path)[victim], signal.SIGKILL)
        complaints = process.communicate()[1]
    assert process.returncode == 1 and "repeat the command" in complaints
    assert ("one of its ranks was lost" in complaints) == (victim != "command")
    until(lambda: not rank_pids(tmp_path))

    resumed = run(tmp_path, LONG, 2, "runs")
    assert [attempt["ranks"] for attempt in attempts(resumed)] == [3, 2]
    assert result_files(resumed["dir"]) == result_files(expected["dir"])


def test_a_rank_that_hangs_is_replaced_with_the_others(tmp_path):
    expected = run(tmp_path, LONG, 1, "alone")
    command = [program(), "run", "spec.toml", "--ranks=2", "--replace-after=2", "--json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        until(lambda: any(tmp_path.glob("runs/spec/*/*/checkpoint/state.safetensors")))
        os.kill(rank_pids(tmp_path)[1], signal.SIGSTOP)
        printed, complaints = process.communicate()
    assert process.returncode == 0 and b"is hung" in complaints, complaints
    assert result_files(json.loads(printed)["dir"]) == result_files(expected["dir"])
    until(lambda: not rank_pids(tmp_path))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CLINLAB_MPI_LIBRARY": "/nowhere/libmpi.so"}, "MPI's library cannot be loaded"),
        ({"CLINLAB_MPIEXEC": "sh -c 'echo no slots left; exit 1'"}, "no slots left"),
        ({"CLINLAB_MPIEXEC": """sh -c 'shift; exec "$@"'"""}, "does not belong to the launcher"),
    ],
)
def test_run_and_doctor_say_what_is_wrong_with_mpi(tmp_path, variables, cause):
    for arguments in [("run", write_spec(tmp_path, LONG)), ("doctor",)]:
        command = [program(), *arguments, "--ranks=2"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 2 and cause in done.stderr, done.stderr
