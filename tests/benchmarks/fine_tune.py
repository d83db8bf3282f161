"""Runs the BERT variants of experiments/mtsamples/surgery.toml, and does the same in transformers."""

import argparse
import json
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoTokenizer, BertForSequenceClassification, get_linear_schedule_with_warmup

from encoders import load
from experiments import Runner, scores, seeds
from harness import clinlab
from tables import mean_and_sd, print_table

# Each chunk with the number of its note, and each note's label.
Split = tuple[list[tuple[int, str]], list[int]]


def read(path: Path, spec: Any) -> Split:
    notes, size = [json.loads(line) for line in path.open()], spec["chunks"]["words"]
    words = enumerate(note["text"].split() for note in notes)
    chunks = [
        (index, " ".join(one[at : at + size])) for index, one in words for at in range(0, len(one), size)
    ]
    return chunks, [int(spec["task"]["has_label"] in note["labels"]) for note in notes]


def fine_tune(spec: Any, splits: dict[str, Split]) -> float:
    """The test AUROC at the epoch with the best one on the validation split."""
    torch.manual_seed(spec["seed"])
    weights, train, adam = spec["encoder"]["weights"], spec["train"], spec["optimizer"]
    name = weights if isinstance(weights, str) else str(Path(weights["from"]).with_name("model"))
    tokenizer, model = load(AutoTokenizer, name), load(BertForSequenceClassification, name, num_labels=1)

    def logits(chunks: list[tuple[int, str]]) -> Any:
        texts, longest = [text for _, text in chunks], spec["tokenizer"]["max_tokens"] + 2
        return model(
            **tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
        ).logits[:, 0]

    @torch.no_grad()
    def auroc(chunks: list[tuple[int, str]], labels: list[int]) -> float:
        scores = torch.cat([logits(chunks[at : at + 16]) for at in range(0, len(chunks), 16)]).sigmoid()
        notes = scores.split(torch.tensor([note for note, _ in chunks]).bincount().tolist())
        return float(
            roc_auc_score(labels, [float((own.max() + own.sum() / 2) / (1 + len(own) / 2)) for own in notes])
        )

    groups = [
        {"params": [it for it in model.parameters() if it.dim() == rank], "weight_decay": decay}
        for rank, decay in [(1, 0), (2, adam["weight_decay"])]
    ]
    optimizer, (chunks, labels) = torch.optim.AdamW(groups, adam["lr"], eps=adam["epsilon"]), splits["train"]
    steps = train["epochs"] * -(-len(chunks) // train["batch_size"])
    schedule = get_linear_schedule_with_warmup(optimizer, spec["schedule"]["warmup_share"] * steps, steps)
    results = []
    for _ in range(train["epochs"]):
        model.train()
        for batch in torch.randperm(len(chunks)).split(train["batch_size"]):
            chosen = [chunks[index] for index in batch]
            truth = torch.tensor([float(labels[note]) for note, _ in chosen])
            torch.nn.functional.binary_cross_entropy_with_logits(logits(chosen), truth).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), train["clip_norm"])
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        model.eval()
        results.append((auroc(*splits["valid"]), auroc(*splits["test"])))
    return max(results, key=lambda result: result[0])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--variants", nargs="+", default=["clinicalbert", "bert"])
    arguments, flags = parser.parse_known_args()
    chosen = [f"--variant={name}" for name in arguments.variants]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        clinlab("data", "export", "data/mtsamples", "--output", folder)
        for name, runs in (
            Runner(flags).by_variant("mtsamples/surgery.toml", *chosen, *seeds(arguments.seeds)).items()
        ):
            specs = [tomllib.loads(Path(run["dir"], "spec.toml").read_text()) for run in runs]
            splits = {it: read(Path(folder, f"{it}.jsonl"), specs[0]) for it in ("train", "valid", "test")}
            theirs = mean_and_sd([fine_tune(spec, splits) for spec in specs])
            rows.append([f"`{name}`", *scores(runs, "auroc"), theirs])
    print_table(["Variant", "Our test AUROC", "transformers'"], rows)


if __name__ == "__main__":
    main()
