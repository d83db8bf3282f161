"""Drives the clinlab program from Python, on invented notes."""

import json
import os
import random
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Arrays = dict[str, NDArray[np.float64]]
Settings = Mapping[str, object]

CODES = ["A01.0", "A01.1", "B20", "C34.1", "C34.9"]
LENGTHS = [1, 2, 23, 7, 40, 11, 3]

# Small, and with no dropout, so that two programs can be compared.
COMMON: Settings = {"embedding.type": "random", "embedding.dimensions": 10, "embedding.trainable": True}
MODELS: dict[str, Settings] = {
    "cnn": {"encoder.filters": 9},
    "bigru": {"encoder.hidden": 7},
    "bilstm": {"encoder.hidden": 7, "encoder.dropout": 0, "head.dropout": 0},
    "caml": {"encoder.filters": 9},
    "laat": {"encoder.hidden": 19, "head.attention": 6},
    "joint-laat": {"encoder.hidden": 7, "head.attention": 6, "head.summary": 4},
}
CODERS: dict[str, Settings] = {
    "dr-caml": {"encoder.filters": 9, "head.title_weight": 0.5},
    "multirescnn": {"encoder.windows": [3, 9], "encoder.filters": 7, "encoder.dropout": 0},
    "leam": {"head.window": 5, "head.hidden_layers": [8], "head.dropout": 0, "head.label_weight": 0.3},
    "ha-gru": {
        "tokenizer.min_count": 1,
        "encoder.hidden": 7,
        "encoder.attention": 5,
        "encoder.dropout": 0,
        "head.attention": 6,
        "head.dropout": 0,
    },
    "c-memnn": {"unset": "train.clip_norm", "head.hops": 3, "head.attention": 6, "head.dropout": 0},
    "c-lstm-att": {"encoder.hidden": 7, "encoder.dropout": 0},
    "msatt-kg": {"encoder.layers": 3, "encoder.filters": 9, "encoder.hidden_layers": [8]},
}


def program() -> str:
    return os.environ.get("CLINLAB", "clinlab")


def clinlab(*arguments: object) -> list[Any]:
    """The JSON lines that a command prints."""
    command = [program(), *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} gave {done.returncode}:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_spec(folder: Path, settings: Settings) -> Path:
    """A spec of these dotted keys."""
    spec = folder / "spec.toml"
    spec.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return spec


def run_spec(folder: Path, settings: Settings, *flags: object) -> Any:
    """Runs a spec of these dotted keys in `folder`, and gives its line of results."""
    return clinlab("run", write_spec(folder, settings), "--runs", folder / "runs", *flags)[-1]


def beside_program(name: str) -> Path:
    return Path(shutil.which(program()) or "").absolute().with_name(name)


def example(name: str) -> Path:
    """One of the crates' example programs, which `cargo test` builds beside $CLINLAB."""
    return beside_program("examples") / name


def pretraining_gradients(folder: Path, encoder: Settings, answers: int, samples: list[Any]) -> Path:
    """A model's folder that holds, in place of each weight, its gradient on these samples."""
    (folder / "step.toml").write_text(
        "".join(f"encoder.{key} = {json.dumps(it)}\n" for key, it in encoder.items())
    )
    (folder / "step.json").write_text(json.dumps({"answers": answers, "samples": samples}))
    subprocess.run([example("pretraining_step"), folder, folder / "gradients"], check=True)
    return folder / "gradients"


def write_lines(path: Path, rows: Sequence[object]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def ragged_notes(task: str = "multilabel") -> list[dict[str, Any]]:
    """Notes of very different lengths, some shorter than a filter."""
    draw = random.Random(0)
    notes = []
    for index, length in enumerate(LENGTHS):
        labels = {"binary": [str(index % 2)], "multiclass": [CODES[index % 5]]}
        notes.append(
            {
                "id": index,
                "text": " ".join(f"w{draw.randrange(30)}" for _ in range(length)),
                "labels": labels.get(task, [CODES[index % 5], *draw.sample(CODES, index % 3)]),
            }
        )
    return notes


def weights(run: Path) -> Arrays:
    stored = load_file(run / "model/weights.safetensors")
    return {name: array.astype(np.float64) for name, array in stored.items()}


def relative_error(found: NDArray[np.float64], expected: NDArray[np.float64]) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


@dataclass
class Probe:
    """Trains a recipe for one epoch on `notes`, to read its weights and gradients."""

    folder: Path
    recipe: str
    notes: list[dict[str, Any]]
    settings: Settings

    def train(self, settings: Settings) -> Path:
        self.folder.mkdir(exist_ok=True)
        write_lines(self.folder / "notes.jsonl", self.notes)
        spec = self.folder / "spec.toml"
        data = "type = 'files', train = 'notes.jsonl', valid = 'notes.jsonl'"
        spec.write_text(f"extends = 'models/{self.recipe}'\ndata = {{ {data} }}\naudit.leaks = 'allow'\n")
        usual = {
            **({} if self.recipe == "c-lstm-att" else {"tokenizer.min_documents": 1}),
            "embedding.dropout": 0,
            "train.epochs": 1,
            "train.batch_size": len(self.notes),
            "schedule.type": "constant",
        }
        chosen = {**COMMON, **usual, **(MODELS | CODERS)[self.recipe], **self.settings, **settings}
        flags = [f"--set={key}={json.dumps(value)}" for key, value in chosen.items()]
        [result] = clinlab("run", spec, "--runs", self.folder / "runs", *flags)
        return Path(result["dir"])

    def untrained(self) -> Path:
        """A run whose one step is too small to change a weight."""
        return self.train({"optimizer.type": "sgd", "optimizer.lr": 1e-30})

    def gradients(self, rate: float = 2.0**20) -> Arrays:
        """Read from one SGD step, so large that the first weights' rounding is lost in it."""
        before = weights(self.untrained())
        after = weights(self.train({"optimizer.type": "sgd", "optimizer.lr": rate}))
        return {name: (before[name] - after[name]) / rate for name in before}

    def scores(self, run: Path) -> NDArray[np.float64]:
        """Probabilities for the notes, with the labels in order."""
        rows = clinlab("predict", run, self.folder / "notes.jsonl", "--all")
        by_label = [row.get("scores") or {"": row["score"]} for row in rows]
        return np.array([[scores[label] for label in sorted(scores)] for scores in by_label])


GENERATORS: dict[str, Settings] = {
    "seq2seq": {},
    "graphseq": {},
    "medwriter": {
        "encoder.graph.layers": 2,
        "encoder.graph.heads": 2,
        "encoder.graph.feed_forward": 9,
        "encoder.graph.dropout": 0,
    },
}


def ragged_graphs() -> list[dict[str, Any]]:
    """Graphs of up to six triples, with names of several words, and words that occur only once."""
    draw, examples = random.Random(0), []
    for size in range(7):
        names = [f"e{size % 2} e{size % 3}x", f"rare{size}", f"e0 new{size} e1", "e0", f"e{size % 3}y"]
        relations = ["treats", "is part of", "causes"]
        pairs = draw.sample([(a, b) for a in names for b in names if a != b], size)
        triples = [[subject, draw.choice(relations), target] for subject, target in pairs]
        told = [name for triple in triples[:3] for name in triple]
        text = " ".join(["so", names[size % 3], *told, f"once{size}", "ends"])
        examples.append({"keywords": names[: 1 + size % 3], "triples": triples, "text": text})
    return examples


def train_generator(folder: Path, recipe: str, settings: Settings) -> Any:
    """One step on all of `ragged_graphs`, unless `settings` say otherwise."""
    write_lines(folder / "graphs.jsonl", ragged_graphs())
    usual = {
        "extends": f"models/{recipe}",
        "unset": "train.clip_norm",
        "data.type": "files",
        "data.train": "graphs.jsonl",
        "data.valid": "graphs.jsonl",
        "audit.leaks": "allow",
        "embedding.dimensions": 10,
        "embedding.dropout": 0,
        "encoder.topic.hidden": 6,
        "decoder.hidden": 19,
        "decoder.attention": 7,
        "decoder.dropout": 0,
        "train.steps": 1,
        "decode.max_tokens": 50,
    }
    return run_spec(folder, {**usual, **GENERATORS[recipe], **settings}, "--force")


def generator_gradients(folder: Path, recipe: str, settings: Settings) -> Arrays:
    """Read from one large SGD step."""
    rate = 2.0**12
    runs = (train_generator(folder, recipe, {**settings, "optimizer.lr": lr}) for lr in (1e-30, rate))
    before, after = (weights(Path(run["dir"])) for run in runs)
    return {name: (before[name] - after[name]) / rate for name in before}
