"""Compares token ids, hidden states, logits and gradients with transformers', on MTSamples reports."""

import argparse
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import load_file
from transformers import AutoModelForMaskedLM, AutoTokenizer

from encoders import (
    BERT,
    DISTILBERT,
    MODERNBERT,
    ROBERTA,
    XLM_ROBERTA,
    gradient_distance,
    gradient_error,
    load,
    save_random_model,
)
from harness import Settings, clinlab, pretraining_gradients, run_spec, write_lines
from tables import print_table

PRETRAINED = [BERT, ROBERTA, XLM_ROBERTA, DISTILBERT, MODERNBERT]
RANDOM = ["longformer", "megatron-bert"]
WORDS = [3, 250, 17, 90, 41, 160, 8, 64]
# A larger difference gives exit status 1.
LIMIT = 1e-4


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
    """Each difference is the largest, relative to the largest value."""

    states: float
    logits: float
    gradients: float
    # Of all gradients together, by their norm.
    gradient_norm: float


def count_equal_ids(run: Path, name: str, texts: list[str], folder: Path) -> int:
    """How many of `texts` the run reads as the tokenizer of the model `name` does."""
    tokenizer, equal = load(AutoTokenizer, name), 0
    room = load(AutoTokenizer, str(run / "model")).model_max_length - 2
    for text, row in zip(
        texts, clinlab("predict", run, notes_file(folder / "whole.jsonl", texts)), strict=True
    ):
        ids = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        windows = [
            [tokenizer.cls_token_id, *ids[at : at + room], tokenizer.sep_token_id]
            for at in range(0, len(ids), room)
        ]
        equal += row["ids"] == [token for window in windows for token in window]
    return equal


def ragged_texts(name: str, texts: list[str]) -> list[str]:
    """Up to eight texts of very different lengths, in which every twentieth word is masked."""
    tokenizer = load(AutoTokenizer, name)
    cut = [text.split()[:count] for text, count in zip(texts, WORDS, strict=False)]
    masked = [
        " ".join(tokenizer.mask_token if at % 20 == 1 else word for at, word in enumerate(one)) for one in cut
    ]
    return [text for text in masked if len(tokenizer(text, verbose=False).input_ids) <= 512]


def long_text(name: str, texts: list[str], tokens: int) -> str:
    """One text of exactly so many tokens with its special tokens, of which some are masked."""
    tokenizer, words = load(AutoTokenizer, name), " ".join(texts).split()[:tokens]
    text = " ".join(tokenizer.mask_token if at % 200 == 1 else word for at, word in enumerate(words))
    return text[: tokenizer(text, return_offsets_mapping=True, verbose=False).offset_mapping[tokens - 2][1]]


def relative(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found - expected.detach()).abs().max() / expected.detach().abs().max())


def compare(run: Path, name: str, masked: list[str], folder: Path, dtype: Any = torch.float32) -> Agreement:
    """The run against the model `name` in transformers, which pads the `masked` texts into one batch."""
    tokenizer, model = load(AutoTokenizer, name), load(AutoModelForMaskedLM, name, dtype=dtype).eval()
    batch = tokenizer(masked, padding=True, return_tensors="pt")
    is_real, is_asked = batch.attention_mask == 1, batch.input_ids == tokenizer.mask_token_id
    answers = torch.randint(1000, 2000, is_asked.shape, generator=torch.Generator().manual_seed(0))

    rows = clinlab("predict", run, notes_file(folder / "masked.jsonl", masked), "--all")
    samples = [
        {
            "tokens": batch.input_ids[row, is_real[row]].tolist(),
            "positions": is_asked[row].nonzero().flatten().tolist(),
            "answers": answers[row, is_asked[row]].tolist(),
        }
        for row in range(len(masked))
    ]
    encoder = {"type": "transformer", "weights": str(run / "model"), "dropout": 0}
    gradients = pretraining_gradients(folder, encoder, model.config.vocab_size, samples) / "model.safetensors"

    last_states = []
    model.base_model.register_forward_hook(lambda _, __, output: last_states.append(output[0]))
    logits = model(input_ids=batch.input_ids, attention_mask=batch.attention_mask).logits[is_asked]
    torch.nn.functional.cross_entropy(logits, answers[is_asked]).backward()
    # A tied parameter has several names, and is saved under one of them.
    found, named = load_file(gradients), model.named_parameters(remove_duplicate=False)
    expected = {key: it.grad for key, it in named if it.grad is not None and key in found}
    assert len(expected) == sum(it.grad is not None for it in model.parameters())
    return Agreement(
        states=relative(torch.cat([torch.tensor(row["states"]) for row in rows]), last_states[0][is_real]),
        logits=relative(torch.tensor([mask["logits"] for row in rows for mask in row["masks"]]), logits),
        gradients=gradient_error(found, expected),
        gradient_norm=gradient_distance(found, expected),
    )


@torch.no_grad()
def rounding_error(name: str, masked: list[str]) -> float:
    """How far transformers' own last hidden states in f32 are from its states in f64."""
    batch = load(AutoTokenizer, name)(masked, padding=True, return_tensors="pt")
    encoder = load(AutoModelForMaskedLM, name).eval().base_model
    single, double = (
        encoder.to(dtype)(input_ids=batch.input_ids, attention_mask=batch.attention_mask)[0]
        for dtype in (torch.float32, torch.float64)
    )
    return relative(single[batch.attention_mask == 1], double[batch.attention_mask == 1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*PRETRAINED, *RANDOM])
    parser.add_argument(
        "--tokens", type=int, help="compare on one text of this length, and not on a ragged batch"
    )
    parser.add_argument("--double", action="store_true", help="transformers computes in f64")
    arguments, texts, failed, rows = parser.parse_args(), mtsamples(200), False, []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            name = save_random_model(model, folder / "random") if model in RANDOM else model
            run = pretrain(folder, {"encoder.type": "transformer", "encoder.weights": name}, texts[:3])
            equal = count_equal_ids(run, name, texts, folder)
            masked = (
                [long_text(name, texts, arguments.tokens)] if arguments.tokens else ragged_texts(name, texts)
            )
            found = compare(run, name, masked, folder, torch.float64 if arguments.double else torch.float32)
            rounding = rounding_error(name, masked)
        title = f"A small random `{model}`" if model in RANDOM else f"`{model.split('@')[0]}`"
        differences = [found.states, found.logits, found.gradient_norm, found.gradients, rounding]
        rows.append(
            [title, f"{equal} of {len(texts)}", *(f"{it:.1e}".replace("e-0", "e-") for it in differences)]
        )
        failed |= equal < len(texts) or max(found.logits, found.gradient_norm) > LIMIT
        # Both programs round, and their errors can add up.
        failed |= found.states > max(LIMIT, 2 * rounding)
    header = ["Model", "Reports with the same token ids", "Last hidden states", "Logits"]
    print_table([*header, "Gradients, in norm", "In the worst tensor", "transformers' own rounding"], rows)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
