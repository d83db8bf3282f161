"""Times a report on 140 runs of MIMIC-III-full's size, in four groups. All rows but one are copies."""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path

from harness import clinlab, program, write_lines
from measure import timed
from tables import as_mib, as_seconds, print_table

LABELS, LABELS_PER_NOTE = 8929, 18
SPEC = """
extends = "models/svm"
data = { type = "files", train = "train.jsonl", valid = "valid.jsonl", test = "test.jsonl" }
labels.count_on = "all"
learner.iterations = 2
eval.by = ["insurance"]
eval.metrics = [
  "macro_auc", "micro_auc", "macro_f1", "macro_f1_caml", "micro_f1", "p@8", "p@15", "r_precision", "map",
]

[sweep]
seeds = 10
grid."learner.c" = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
"""


def write_notes(folder: Path) -> None:
    draw, shares = random.Random(0), [1 / rank for rank in range(1, LABELS + 1)]
    for split, count in [("train", 3000), ("valid", 1631), ("test", 3372)]:
        notes = []
        for index in range(count):
            labels = draw.choices(range(LABELS), shares, k=LABELS_PER_NOTE)
            text = " ".join(f"w{label}" for label in labels[6:] + draw.choices(range(LABELS), shares, k=6))
            labels += range(index, LABELS, count) if split == "train" else []
            patient = f"{split}{index * 4 // 5}"
            notes.append(
                {
                    "id": f"{split}{index}",
                    "patient": patient,
                    "text": text,
                    "insurance": "ABCD"[index * 4 // 5 % 4],
                    "labels": [f"c{it}" for it in labels],
                }
            )
        write_lines(folder / f"{split}.jsonl", notes)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_notes(folder)
        (folder / "spec.toml").write_text(SPEC)
        where = [str(folder / "spec.toml"), "--runs", str(folder / "runs")]
        by_seed = {line["seed"]: line["dir"] for line in clinlab("run", *where, "--set=learner.c=1")}
        for line in clinlab("run", *where, "--dry-run"):
            if line["action"] != "reuse":
                shutil.copytree(by_seed[line["seed"]], line["dir"], copy_function=os.link)
                path = Path(line["dir"]) / "manifest.json"
                manifest = json.loads(path.read_text()) | {"id": line["id"]}
                # The file is a link to the original's.
                path.unlink()
                path.write_text(json.dumps(manifest))
        done = {
            command: timed(program(), command, *where, "--baseline=c=1", f"--output={folder / command}.json")
            for command in ("report", "pack")
        }
        rows = json.loads((folder / "report.json").read_text())["rows"]
    runs = sum(row["finished"] for row in rows)
    tested = sum(bool(it["interval"] and it["margin"]) for it in rows[-1]["scores"])
    print_table(
        ["Command", "Runs", "Metrics with intervals and paired tests", "Time", "Peak memory"],
        (
            [f"`{name}`", runs, tested, as_seconds(it.seconds), as_mib(it.peak_mib)]
            for name, it in done.items()
        ),
    )


if __name__ == "__main__":
    main()
