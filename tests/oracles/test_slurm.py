"""Sweeps on a real Slurm, beside undisturbed local ones."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import guides
from cluster import CPUS, LARGEST_ARRAY, started, until
from harness import beside_program, clinlab, program
from ranks import rank_pids, result_files

PROGRAM = shutil.which(program())
ODD = """a "b" 'c' $(touch ran) `touch ran` %j \\ ;"""

TINY = """
extends = "models/caml"
data = { type = "files", train = "data/train.jsonl", valid = "data/valid.jsonl", test = "data/test.jsonl" }
embedding = { type = "random", dimensions = 16 }
encoder = { filters = 16, window = 3 }
optimizer.lr = 0.01
train = { epochs = 2, patience = 100000 }
"""

SWEEP = """
extends = "tiny.toml"
sweep.seeds = 2

[sweep.variants.long]
train.epochs = 150
seeds = 3

[sweep.variants.searched]
train.epochs = 4
embedding = { type = "pretrained", weights = { from = "tiny.toml" } }

[sweep.variants.searched.search]
trials = 6
random_trials = 3
prune = {}
space.optimizer.lr = { low = 1e-4, high = 0.1, log = true }

[sweep.variants.bow]
extends = "models/bow-lr"
resources = "small"
"""

SITE = """
[slurm]
partition = "preemptible"
time = "20:00"
memory = "500M"
idle_seconds = 2
setup = ['echo "set up in $PWD"']

[classes.cpu]
jobs = 3

[classes.small]
time = "10:00"
jobs = 1
"""


@pytest.fixture(scope="module")
def cluster():
    with started() as cluster:
        yield cluster


@pytest.fixture
def folder(tmp_path, cluster):
    # A backslash changes how Slurm reads a log's path, and the test of odd names adds one.
    folder = tmp_path / ODD.replace("\\", "")
    clinlab("init", folder)
    for name, text in {"tiny.toml": TINY, "sweep.toml": SWEEP, "site.toml": SITE}.items():
        (folder / name).write_text(text)
    yield folder
    cluster.ask("scancel", "--me")
    until(lambda: not cluster.jobs())
    assert not list(tmp_path.rglob("ran"))


@pytest.fixture
def ask(cluster, folder):
    def ask(*arguments, program=PROGRAM):
        printed = cluster.ask(program, *arguments, "--json", cwd=folder)
        return [json.loads(line) for line in printed.splitlines()]

    return ask


def results(lines):
    def files(line):
        found = [
            Path(line["dir"], name) for name in ["metrics.json", "history.json", "model/weights.safetensors"]
        ]
        return [file.read_bytes() for file in found if file.exists()]

    return [(line["id"], line["variant"], line["point"], line["status"], files(line)) for line in lines]


def job_logs(folder):
    return "".join(log.read_text() for log in folder.glob("runs/*/.sweeps/*/logs/job-*.log"))


def test_requeued_and_preempted_jobs_end_as_an_undisturbed_run(cluster, folder, ask):
    expected = results(ask("run", "sweep.toml", "--runs", "local", "--jobs", 2))
    copy = shutil.copy(PROGRAM, folder / "program")
    [submitted] = ask("run", "sweep.toml", "--launcher", "slurm", program=copy)
    # Three jobs of one class need two arrays, and the other class a third.
    assert LARGEST_ARRAY == 2 and len(submitted["jobs"]) == 3 and len(cluster.jobs()) == 4
    assert ask("run", "sweep.toml", "--launcher", "slurm")[0]["jobs"] == []
    # The jobs need none of these any more.
    kept = {name: (folder / name).read_text() for name in ["tiny.toml", "sweep.toml", "site.toml"]}
    for name in [*kept, "program"]:
        (folder / name).write_text("broken")

    runs, workers = {}, {}

    # Each long run is held once it has a checkpoint, so that it cannot finish before Slurm acts.
    def hold_long_runs():
        for run in ask("status", "sweep.toml")[0]["running"]:
            if "/long/" in run["dir"] and Path(run["dir"], "checkpoint/state.safetensors").exists():
                os.kill(run["pid"], signal.SIGSTOP)
                runs[run["job"]], workers[run["job"]] = run["dir"], run["pid"]
        return len(runs) == 3

    def attempts(run):
        return json.loads(Path(run, "manifest.json").read_text())["attempts"]

    until(hold_long_runs)
    # The last task of an array has the array's own id, with which it would requeue its sibling too.
    warned, sibling = f"{submitted['jobs'][0]}_1", f"{submitted['jobs'][0]}_0"
    cluster.ask("scancel", "--batch", "--signal=USR1", warned)
    os.kill(workers[warned], signal.SIGCONT)
    until(lambda: warned in cluster.jobs("--states=PENDING"))
    assert "the time limit is near" in job_logs(folder) and sibling in cluster.jobs("--states=RUNNING")
    cluster.ask("scontrol", "requeue", sibling)

    urgent = ["--partition=urgent", f"--cpus-per-task={CPUS}", "--output=/dev/null", "--wait", "--wrap=true"]
    cluster.ask("sbatch", *urgent)
    assert "DUE TO PREEMPTION" in job_logs(folder)
    until(lambda: not cluster.jobs())

    # Each first attempt had the time to save its work, and a second one went on from there.
    assert all(len(attempts(run)) > 1 and attempts(run)[0]["seconds"] for run in runs.values())
    assert f"set up in {folder}" in job_logs(folder)
    for name, text in kept.items():
        (folder / name).write_text(text)
    [status] = ask("status", "sweep.toml")
    assert [submission["state"] for submission in status["submissions"]] == ["done"]
    lines = ask("run", "sweep.toml", "--launcher", "slurm")
    assert {line["status"] for line in lines} == {"finished", "pruned"} and not cluster.jobs()
    assert results(lines) == expected
    assert [item["kind"] for item in ask("clean")].count("frozen") == 2


def test_odd_names_paths_and_values_reach_a_job_unchanged(cluster, folder, ask):
    notes = [json.loads(line) for line in (folder / "data/valid.jsonl").open()]
    rows = [{**note, "labels": ODD if len(note["labels"]) > 2 else "no"} for note in notes]
    (folder / f"{ODD}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    odd, path = json.dumps(ODD), json.dumps(f"{ODD}.jsonl".replace("$", "$$"))
    data = f"data = {{ type = 'files', train = {path}, valid = {path} }}\naudit.leaks = 'allow'"
    variant = f"[sweep.variants.{odd}]\nresources = {odd}\ntask.type = 'binary'"
    (folder / f"{ODD}.toml").write_text(f"extends = 'models/bow-lr'\n{data}\n{variant}")
    (folder / "site.toml").write_text(f"[classes.{odd}]\noptions = [{json.dumps('--comment=' + ODD)}]")
    command = ["run", f"{ODD}.toml", "--runs", ODD, "--launcher", "slurm", f"--set={ODD}:task.positive={ODD}"]

    [job] = ask(*command)[0]["jobs"]
    until(lambda: not cluster.jobs())
    assert cluster.ask("squeue", "--noheader", "--states=all", f"--job={job}", "--format=%k") == f"{ODD}\n"
    [line] = ask(*command)
    assert (line["variant"], line["status"]) == (ODD, "finished")
    assert Path(line["dir"]).is_relative_to(folder / ODD / ODD)
    assert json.loads(Path(line["dir"], "model/labels.json").read_text())["labels"] == [ODD]


def test_cancel_ends_the_jobs_of_every_submission(cluster, folder, ask):
    for epochs in [100_000, 99_999]:
        (folder / "sweep.toml").write_text(f"extends = 'tiny.toml'\ntrain.epochs = {epochs}\nsweep.seeds = 3")
        ask("run", "sweep.toml", "--launcher", "slurm")
    until(lambda: len(list(folder.glob("runs/sweep/*/*/checkpoint"))) == CPUS)
    [status] = ask("status", "sweep.toml")
    assert (status["counts"]["running"], status["counts"]["pending"]) == (CPUS, 6 - CPUS)
    assert ask("clean") == []

    assert ask("cancel", "sweep.toml")[0]["cancelled_jobs"] == 6
    until(lambda: not cluster.jobs())
    [status] = ask("status", "sweep.toml")
    assert [submission["state"] for submission in status["submissions"]] == ["cancelled"] * 2
    assert status["counts"]["running"] == 0 and status["counts"]["interrupted"] >= CPUS


def test_only_what_can_use_a_gpu_asks_for_one(cluster, folder):
    (folder / "site.toml").write_text("slurm.account = 'lab'\nclasses.gpu = { gpu = 'a100', cpus = 4 }")
    flags = ["run", "sweep.toml", "--launcher=slurm", "--set=bow:unset=sweep.resources"]
    *_, cpu, gpu = cluster.ask(PROGRAM, *flags, "--dry-run", cwd=folder).splitlines()
    assert "2 of class cpu: --account=lab --cpus-per-task=1" in cpu
    assert "of class gpu: --account=lab --gres=gpu:a100:1 --cpus-per-task=4" in gpu
    assert "no CUDA support" in cluster.run(PROGRAM, *flags, cwd=folder).stderr
    assert "the class `small`" in cluster.run(PROGRAM, *flags[:-1], cwd=folder).stderr

    (folder / "site.toml").write_text("slurm.partition = 'nowhere'")
    refused = cluster.run(PROGRAM, *flags, cwd=folder)
    assert refused.returncode == 1 and "partition" in refused.stderr and not cluster.jobs()


def test_a_full_disk_pauses_the_sweep_and_fails_no_run(folder, ask):
    (folder / "sweep.toml").write_text("extends = 'tiny.toml'\ntrain.epochs = 20\nsweep.seeds = 4")
    (folder / "small").mkdir()
    script = """
        mount -t tmpfs -o size=1500k none small
        "$0" run sweep.toml --runs small --jobs 2 2>first.log; echo $? >first.status
        "$0" status sweep.toml --runs small --json >status.json
        cp -a small moved
    """
    subprocess.run(["unshare", "--mount", "sh", "-c", script, PROGRAM], cwd=folder, check=True)
    said = (folder / "first.log").read_text()
    assert "the sweep is paused" in said and "No space left" in said and "failed" not in said
    assert (folder / "first.status").read_text() == "1\n"
    assert json.loads((folder / "status.json").read_text())["counts"]["failed"] == 0

    assert list(folder.glob("moved/sweep/*/*/checkpoint/*"))
    resumed = ask("run", "sweep.toml", "--runs", "moved")
    assert "resuming after step" in "".join(
        log.read_text() for log in folder.glob("moved/sweep/.sweeps/*/logs/*")
    )
    assert results(resumed) == results(ask("run", "sweep.toml"))


def test_the_guide_works_word_for_word(cluster, tmp_path):
    assert "Margins over cnn" in cluster.ask(*guides.command("cluster.md"), cwd=tmp_path)


def test_a_plug_in_runs_its_own_components_in_its_jobs(cluster, tmp_path):
    sweep = Path(__file__).parents[2] / "examples/plugin/sweep.toml"
    (tmp_path / "site.toml").write_text(SITE)
    command = [beside_program("my-lab"), "run", sweep, "--launcher=slurm", "--json"]
    assert json.loads(cluster.ask(*command, cwd=tmp_path))["jobs"]
    until(lambda: not cluster.jobs())
    runs = [json.loads(line) for line in cluster.ask(*command, cwd=tmp_path).splitlines()]
    assert len(runs) == 2 and all(run["metrics"]["test"]["hamming_loss"] < 0.5 for run in runs)


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_give_the_weights_of_one_even_after_one_is_killed(cluster, folder, ask, ranks):
    flags = ["tiny.toml", "--set=train.epochs=40", "--set=train.batch_size=2", "--set=train.accumulate=4"]
    [expected] = ask("run", *flags, "--runs", "local")
    ask("run", *flags, "--launcher", "slurm", "--ranks", ranks)
    until(lambda: any(folder.glob("runs/tiny/*/*/checkpoint/state.safetensors")))
    assert cluster.ask("squeue", "--noheader", "--Format=NumTasks").split() == [str(ranks)]
    os.kill(rank_pids(folder)[ranks - 1], signal.SIGKILL)
    until(lambda: not cluster.jobs())

    [line] = ask("run", *flags, "--launcher", "slurm", "--ranks", ranks)
    assert line["reused"] and result_files(line["dir"]) == result_files(expected["dir"])
    attempts = json.loads(Path(line["dir"], "manifest.json").read_text())["attempts"]
    assert [attempt["ranks"] for attempt in attempts] == [ranks, ranks]
