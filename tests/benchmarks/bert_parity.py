"""Compares token ids, hidden states and masked-LM logits with transformers', on MTSamples notes."""

import argparse
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

from harness import Settings, clinlab, run_spec, write_lines

TINY = "google/bert_uncased_L-2_H-128_A-2@30b0a37ccaaa32f332884b96992754e246e48c5f"
BASE = [
    "google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594",
    "FacebookAI/roberta-base@e2da8e2f811d1448a5b465c236feacd80ffbac7b",
]
WORDS = [3, 250, 17, 90, 41, 160, 8, 64]


def load(kind: Any, name: str, **options: object) -> Any:
    """From a folder, or from a name with its revision."""
    path, _, revision = name.partition("@")
    return kind.from_pretrained(path, revision=revision or None, **options)


def mtsamples(count: int) -> list[str]:
    table = pd.read_csv(Path(os.environ["CLINLAB_OPEN_DATA"], "mtsamples/mtsamples.csv.gz"))
    return list(table.transcription.dropna().drop_duplicates().sample(count, random_state=0))


def notes_file(path: Path, texts: list[str]) -> Path:
    return write_lines(
        path, [{"id": f"{path.stem}{index}", "text": text} for index, text in enumerate(texts)]
    )


def pretrain(folder: Path, settings: Settings, texts: list[str]) -> Path:
    """A masked-lm run, which takes no step unless `settings` say so."""
    folder.mkdir(exist_ok=True)
    files = {"train": texts[:-1], "valid": texts[-1:]}
    data = {f"data.{name}": str(notes_file(folder / f"{name}.jsonl", part)) for name, part in files.items()}
    usual = {"data.type": "files", "task.type": "masked-lm", "encoder.type": "bert", "train.steps": 0}
    return Path(run_spec(folder, {**usual, **data, **settings})["dir"])


@dataclass
class Agreement:
    equal_notes: int
    tokens: int
    states: float
    logits: float


def compare(run: Path, name: str, texts: list[str], folder: Path) -> Agreement:
    """The run against the model `name` in transformers, which pads a batch of very unequal notes."""
    tokenizer, model = load(AutoTokenizer, name), load(AutoModelForMaskedLM, name, dtype=torch.float32).eval()
    room = min(model.config.max_position_embeddings, 512) - 2
    equal_notes = tokens = 0
    for text, row in zip(
        texts, clinlab("predict", run, notes_file(folder / "whole.jsonl", texts)), strict=True
    ):
        ids = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        windows = [
            [tokenizer.cls_token_id, *ids[at : at + room], tokenizer.sep_token_id]
            for at in range(0, len(ids), room)
        ]
        equal_notes += row["ids"] == [token for window in windows for token in window]
        tokens += len(ids)

    cut = [text.split()[:count] for text, count in zip(texts, WORDS, strict=False)]
    masked = [
        " ".join(tokenizer.mask_token if at % 20 == 1 else word for at, word in enumerate(one)) for one in cut
    ]
    masked = [text for text in masked if len(tokenizer(text, verbose=False).input_ids) <= room]
    batch = tokenizer(masked, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = model(**batch, output_hidden_states=True)
    states = logits = 0.0
    for index, row in enumerate(
        clinlab("predict", run, notes_file(folder / "masked.jsonl", masked), "--all")
    ):
        theirs = expected.hidden_states[-1][index, batch.attention_mask[index] == 1]
        states = max(states, float((torch.tensor(row["states"]) - theirs).abs().max()))
        theirs = expected.logits[index, batch.input_ids[index] == tokenizer.mask_token_id]
        ours = torch.tensor([mask["logits"] for mask in row["masks"]])
        logits = max(logits, float((ours - theirs).abs().max()))
    return Agreement(equal_notes, tokens, states, logits)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*BASE, TINY])
    texts, failed = mtsamples(200), False
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            settings = {"encoder.type": load(AutoConfig, name).model_type, "encoder.weights": name}
            found = compare(pretrain(Path(folder), settings, texts[:3]), name, texts, Path(folder))
        print(
            f"{name}: {found.equal_notes} of {len(texts)} notes have the same ids ({found.tokens} tokens); "
            f"states differ by {found.states:.1e}, logits by {found.logits:.1e}",
            flush=True,
        )
        failed |= found.equal_notes < len(texts) or max(found.states, found.logits) > 1e-3
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
