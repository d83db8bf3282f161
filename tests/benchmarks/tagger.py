"""`models/tagger` on BC5CDR, against transformers' Trainer with the same weights and settings."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from seqeval.metrics.sequence_labeling import get_entities

from encoders import MINILM, load
from harness import clinlab, run_spec
from tables import as_seconds, mean_and_sd, print_table

TAGS = ["O", "B-Chemical", "I-Chemical", "B-Disease", "I-Disease"]
IGNORED = -100
Note = dict[str, Any]


def segments(note: Note, tokenizer: Any) -> Iterator[Note]:
    """Runs of at most 512 tokens, with a tag on each word's first token, and the words' offsets."""
    options = {"max_length": 512, "return_overflowing_tokens": True, "return_offsets_mapping": True}
    for part in tokenizer(note["text"], truncation=True, **options).encodings:
        labels, words = [], []
        for token, word in enumerate(part.word_ids):
            if word is None or part.word_ids[token - 1] == word:
                labels.append(IGNORED)
                continue
            start, end = part.word_to_chars(word)
            span = next((it for it in note["spans"] if it["start"] < end and start < it["end"]), None)
            tag = f"{'B' if start <= span['start'] else 'I'}-{span['label']}" if span else "O"
            labels.append(TAGS.index(tag))
            words.append((start, end))
        yield {"input_ids": part.ids, "labels": labels, "words": words, "note": note}


def f1_by_label(parts: list[Note], logits: Any) -> dict[str, float]:
    """Each word takes its best tag, seqeval reads the entities, and those must have the true offsets."""
    found, truth = set(), set()
    for part, rows in zip(parts, logits, strict=True):
        note, words = part["note"], part["words"]
        tags = [TAGS[rows[token].argmax()] for token, tag in enumerate(part["labels"]) if tag != IGNORED]
        found |= {(kind, note["id"], words[a][0], words[b][1]) for kind, a, b in get_entities(tags)}
        truth |= {(it["label"], note["id"], it["start"], it["end"]) for it in note["spans"]}
    scores = {}
    for name, kinds in {
        "": ["Chemical", "Disease"],
        "/Chemical": ["Chemical"],
        "/Disease": ["Disease"],
    }.items():
        own, true = ({span for span in spans if span[0] in kinds} for spans in (found, truth))
        scores[f"span_f1{name}"] = 2 * len(own & true) / (len(own) + len(true))
    return scores


def in_transformers(weights: str, folder: Path, arguments: argparse.Namespace, seed: int | None) -> Any:
    """The test scores of `weights` after training with `seed`, or as they are if there is none."""
    hf.set_seed(seed or 0)
    tokenizer = load(hf.AutoTokenizer, weights)
    model = load(hf.AutoModelForTokenClassification, weights, num_labels=len(TAGS))
    parts = {
        split: [
            it for line in (folder / f"{split}.jsonl").open() for it in segments(json.loads(line), tokenizer)
        ]
        for split in ("train", "valid", "test")
    }
    inputs: Any = {
        split: [{key: it[key] for key in ("input_ids", "labels")} for it in own]
        for split, own in parts.items()
    }
    groups = [
        {
            "params": [it],
            "lr": 1e-3 if name.startswith("classifier") else arguments.lr,
            "weight_decay": 0.01 * (it.dim() == 2),
        }
        for name, it in model.named_parameters()
    ]
    settings = hf.TrainingArguments(
        str(folder / "trainer"),
        num_train_epochs=arguments.epochs,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        warmup_steps=0.1,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        load_best_model_at_end=True,
        metric_for_best_model="span_f1",
        seed=seed or 0,
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = hf.Trainer(
        model,
        settings,
        data_collator=hf.DataCollatorForTokenClassification(tokenizer),
        train_dataset=inputs["train"],
        eval_dataset=inputs["valid"],
        compute_metrics=lambda found: f1_by_label(parts["valid"], found.predictions),
        optimizers=(torch.optim.AdamW(groups, fused=True), None),
    )
    trainer.remove_callback(hf.PrinterCallback)
    if seed is not None:
        trainer.train()
    trainer.compute_metrics = None
    return f1_by_label(parts["test"], np.asarray(trainer.predict(inputs["test"]).predictions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default=MINILM)
    parser.add_argument("--lr", type=float, default=1e-4)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(2)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    spec = {
        "extends": ["models/tagger", "data/bc5cdr"],
        "encoder.weights": arguments.weights,
        "optimizer.lr": arguments.lr,
        "train.epochs": arguments.epochs,
    }
    ours, decoded, peer = (
        "Our model, with the best valid sequence of tags",
        "Our model, in transformers, with each word's best tag",
        "transformers, with each word's best tag",
    )
    scores: dict[str, list[Any]] = {ours: [], decoded: [], peer: []}
    seconds: dict[str, list[float]] = {ours: [], peer: []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = ["--set=task.type=spans", "--output", folder / "notes", "--runs", folder / "runs"]
        clinlab("data", "export", "data/bc5cdr", *flags)
        for seed in range(arguments.seeds):
            started = time.perf_counter()
            run = run_spec(folder, {**spec, "seed": seed}, "--threads=2")
            between = time.perf_counter()
            theirs = in_transformers(arguments.weights, folder / "notes", arguments, seed)
            seconds[ours].append(between - started)
            seconds[peer].append(time.perf_counter() - between)
            exported = in_transformers(f"{run['dir']}/model", folder / "notes", arguments, None)
            for own, found in zip(scores.values(), [run["metrics"]["test"], exported, theirs], strict=True):
                own.append(found)
    print_table(
        ["", "All", "Chemicals", "Diseases", "A run"],
        (
            [
                name,
                *(mean_and_sd([run[metric] for run in runs]) for metric in scores[peer][0]),
                as_seconds(statistics.median(seconds[name])) if name in seconds else "",
            ]
            for name, runs in scores.items()
        ),
    )


if __name__ == "__main__":
    main()
