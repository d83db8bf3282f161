"""Times a whole run of `experiments/codiesp/laat.toml`, word vectors included, and the same in PyTorch."""

import argparse
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from gensim.models import Word2Vec
from torch import Tensor, nn

from experiments import EXPERIMENTS
from harness import clinlab
from tables import mean_and_sd, print_table, time_and_ratio
from torch_step import laat

SPEC = EXPERIMENTS / "codiesp/laat.toml"
ROOT = Path(os.environ.get("CLINLAB_DATA", "data"), "codiesp/final_dataset_v4_to_publish")
WORD = re.compile(r"\w*[^\W\d_]\w*")
THRESHOLDS = torch.linspace(0, 1, 100)[:, None, None]
Case = tuple[list[str], set[str]]


def read(split: str) -> list[Case]:
    files = sorted((ROOT / split / "text_files").iterdir())
    cases = {file.stem: (WORD.findall(file.read_text().lower()), set[str]()) for file in files}
    for table in (ROOT / split).glob("*D.tsv"):
        for name, code in map(str.split, table.read_text().splitlines()):
            cases[name][1].add(code)
    return list(cases.values())


def micro_f1s(scores: Tensor, truth: Tensor) -> Tensor:
    """One for each threshold."""
    chosen = scores > THRESHOLDS
    return 2 * (chosen * truth).sum((1, 2)) / (chosen.sum((1, 2)) + truth.sum())


def peer(seed: int) -> float:
    torch.manual_seed(seed)
    splits = [read(split) for split in ("train", "dev", "test")]
    counts = Counter(sorted(code for _, codes in splits[0] for code in codes))
    labels = [code for code, _ in counts.most_common(50)]
    splits = [[case for case in cases if not case[1].isdisjoint(labels)] for cases in splits]
    corpus = [words for words, _ in splits[0] + read("background")]
    vectors = Word2Vec(corpus, vector_size=100, min_count=3, epochs=20, seed=seed).wv
    notes = [
        [torch.tensor([vectors.get_index(it, -1) + 2 for it in words]) for words, _ in cases]
        for cases in splits
    ]
    truth = [torch.tensor([[it in codes for it in labels] for _, codes in cases]).float() for cases in splits]
    model = laat(len(vectors) + 2, len(labels), 128)
    model.embedding.weight[1:] = torch.cat([0.1 * torch.randn(1, 100), torch.tensor(vectors.vectors)])
    optimizer = torch.optim.Adam([it for it in model.parameters() if it.requires_grad], 3e-3, fused=True)

    def logits(batch: list[Tensor]) -> Tensor:
        """The LSTM reads the padding too, which is PyTorch's fast way on a CPU."""
        states, _ = model.encoder(
            model.dropout(model.embedding(nn.utils.rnn.pad_sequence(batch, True))), None
        )
        return torch.as_tensor(model.head(states, torch.tensor([len(note) for note in batch])))

    @torch.no_grad()
    def judge(split: int) -> Tensor:
        model.eval()
        return micro_f1s(torch.cat([logits([note]) for note in notes[split]]).sigmoid(), truth[split])

    best, kept = torch.zeros(1), model.state_dict()
    for _ in range(30):
        model.train()
        for rows in torch.randperm(len(notes[0])).split(8):
            optimizer.zero_grad()
            found = logits([notes[0][row] for row in rows])
            torch.autograd.backward(nn.functional.binary_cross_entropy_with_logits(found, truth[0][rows]))
            optimizer.step()
        if (valid := judge(1)).max() > best.max():
            best, kept = valid, {name: value.clone() for name, value in model.state_dict().items()}
    model.load_state_dict(kept)
    return float(judge(2)[best.argmax()])


def own(seed: int, runs: Path) -> float:
    [run] = clinlab("run", SPEC, "--seed", seed, "--runs", runs / f"round-{seed}")
    return float(run["metrics"]["test"]["micro_f1"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_flush_denormal(True)
    seconds: dict[str, list[float]] = {"clinlab": [], "PyTorch": []}
    scores: dict[str, list[float]] = {"clinlab": [], "PyTorch": []}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.rounds):
            for name, times in seconds.items():
                started = time.perf_counter()
                scores[name].append(peer(seed) if name == "PyTorch" else own(seed, Path(folder)))
                times.append(time.perf_counter() - started)
    print_table(
        ["", *seconds, "Ratio"],
        [
            ["Time", *time_and_ratio(*map(statistics.median, seconds.values()))],
            ["Test micro-F1", *map(mean_and_sd, scores.values()), ""],
        ],
    )


if __name__ == "__main__":
    main()
