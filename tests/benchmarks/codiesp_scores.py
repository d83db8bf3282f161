"""Trains the specs in experiments/codiesp, and prints one table of their scores."""

import json
from pathlib import Path
from typing import Any

from experiments import Runner, baseline_scores, print_chosen_table, scores, seeds, with_interval
from tables import Row, mean_and_sd, print_table

CODER_METRICS = {
    "map@1000": "MAP",
    "micro_f1": "Micro-F1",
    "evidence_f1": "Evidence F1",
    "recall/0": "Recall of unseen codes",
}
METRICS = {"micro_f1": "Micro-F1", "map": "MAP", "micro_auc": "Micro-AUC"}


def shared_task(runner: Runner) -> None:
    sources = {
        "tfidf-lr": "Train's labels",
        "phrases-labels": "Train's labels",
        "coder-labels": "Train's labels",
        "phrases": "Train's and dev's labels and spans, and code titles",
        "coder": "Train's and dev's labels and spans, and code titles",
    }
    report = runner.report("codiesp/coder.toml", baseline="phrases")
    print_table(
        ["Variant", "Learns from", *CODER_METRICS.values()],
        (
            [f"`{name}`", source, *(with_interval(report[name].get(metric)) for metric in CODER_METRICS)]
            for name, source in sources.items()
        ),
    )


def ablation(runner: Runner) -> None:
    report = runner.report("codiesp/coder-ablation.toml", baseline="all")
    everything = report.pop("all")
    rows = [["`all`", *(with_interval(everything[metric]) for metric in CODER_METRICS)]]
    for name, row in report.items():
        rows.append([f"`{name}`", *(with_interval(row[it]["margin"], sign="+") for it in CODER_METRICS)])
    print_table(["Variant", *CODER_METRICS.values()], rows)


def top_50(runner: Runner) -> None:
    counts = {"bow-lr": 1, "cnn": 1, "bigru": 1, "bilstm": 1, "caml": 5, "laat": 5, "joint-laat": 1}
    runs = {name: runner.results(f"codiesp/{name}.toml", *seeds(count)) for name, count in counts.items()}
    print_table(
        ["Spec", "Seeds", *METRICS.values()],
        [
            ["Label frequency", "", *baseline_scores(runs["bow-lr"][0], *METRICS)],
            *([f"`{name}`", len(own), *scores(own, *METRICS)] for name, own in runs.items()),
        ],
    )


def every_coder(runner: Runner) -> None:
    def language(run: Any) -> str:
        return "English" if 'language = "en"' in Path(run["dir"], "spec.toml").read_text() else "Spanish"

    variants = runner.by_variant("codiesp/models.toml")
    rows = [[f"`{name}`", language(runs[0]), *scores(runs, *METRICS)] for name, runs in variants.items()]
    print_table(["Variant", "Text", *METRICS.values()], sorted(rows, key=lambda row: row[1] == "English"))


def rare_codes(runner: Runner) -> None:
    metrics = {
        "micro_f1": "Micro-F1",
        "micro_f1/1-2": "Of codes with 1 or 2 training cases",
        "micro_f1/3-5": "3 to 5",
        "micro_f1/6-20": "6 to 20",
        "micro_f1/21+": "21 or more",
        "micro_f1/category": "Of categories",
        "macro_f1": "Macro-F1",
        "map": "MAP",
    }
    spec = "codiesp/rare-codes.toml"
    report, run = runner.report(spec, baseline="laat"), runner.results(spec)[0]
    print_table(
        ["", "Label frequency", "`laat`", "`joint-laat`", "Its margin, with a 95% interval"],
        (
            [
                title,
                *baseline_scores(run, metric),
                *(mean_and_sd(report[name][metric]["values"]) for name in ("laat", "joint-laat")),
                with_interval(report["joint-laat"][metric]["margin"], sign="+"),
            ]
            for metric, title in metrics.items()
        ),
    )


def sampled_negatives(runner: Runner) -> None:
    variants = runner.by_variant("codiesp/rare-codes.toml", "--variant=laat", "--variant=laat-sampled")
    titles = {"laat": "All labels", "laat-sampled": "The true ones, 128 hard and 256 sampled"}
    print_table(
        ["Training on", "Micro-F1", "Macro-F1", "MAP"],
        ([title, *scores(variants[name], "micro_f1", "macro_f1", "map")] for name, title in titles.items()),
    )


def guidance(runner: Runner) -> None:
    variants = runner.by_variant("codiesp/guidance.toml")
    variants["laat"] = runner.results("codiesp/laat.toml", *seeds(3))
    comparisons = [
        ("caml", "Spanish", "attention_supervision = 1.0", "caml", "caml-spans"),
        ("laat", "Spanish", "attention_supervision = 1.0", "laat", "laat-spans"),
        ("caml", "English", "title_queries = true", "caml-english", "caml-english-titles"),
    ]
    print_table(
        ["Model", "Text", "Option", "Without it", "With it"],
        (
            [f"`{model}`", text, f"`{option}`", *(scores(variants[name], "micro_f1")[0] for name in names)]
            for model, text, option, *names in comparisons
        ),
    )


def tuned(runner: Runner) -> None:
    def row(title: str, runs: list[Any]) -> Row:
        return [title, *scores(runs, "micro_f1", on="valid"), *scores(runs, "micro_f1")]

    grid = runner.results("codiesp/best-grid.toml")
    titles = [", ".join(f"`{key} = {json.dumps(it)}`" for key, it in run["point"].items()) for run in grid]
    print_table(
        ["Settings", "Validation micro-F1", "Test micro-F1"],
        [
            *(row(title, [run]) for title, run in zip(titles, grid, strict=True)),
            row("`best.toml`, over three seeds", runner.results("codiesp/best.toml")),
        ],
    )


def pruning(runner: Runner) -> None:
    def valid_f1(run: Any) -> float:
        return float(run["metrics"]["valid"]["micro_f1"])

    def epochs_of(run: Any) -> int:
        return len(json.loads(Path(run["dir"], "history.json").read_text())["epochs"])

    def search(order: int) -> tuple[int, Any]:
        """The epochs that a search needs, and its winner. It may reuse what another order has trained."""
        trials = runner.run("codiesp/caml-search.toml", f"--set=sweep.search.seed={order}")
        [winner] = [trial for trial in trials if trial["role"] == "result"]
        points = [trial["point"] for trial in sorted(trials, key=lambda trial: trial["trial"])]
        files = Path(winner["dir"]).parents[1].glob("default/search-*.json")
        records = (json.loads(file.read_text())["trials"] for file in files)
        record = next(it for it in records if [trial["point"] for trial in it] == points)
        return sum(trial["epoch"] or epochs_of(winner) for trial in record), winner

    grid = sorted(runner.results("codiesp/caml-grid.toml"), key=valid_f1, reverse=True)
    all_epochs = sum(map(epochs_of, grid))

    def row(title: str, epochs: int, run: Any) -> Row:
        rank = 1 + [it["point"] for it in grid].index(run["point"])
        found = [*scores([run], "micro_f1", on="valid"), *scores([run], "micro_f1")]
        return [title, f"{epochs} ({epochs / all_epochs:.0%})", rank, *found]

    searches = [search(order) for order in range(5)]
    print_table(
        ["", "Epochs", "The winner's rank in the grid", "Its validation micro-F1", "Its test micro-F1"],
        [
            row("The whole grid", all_epochs, grid[0]),
            *(row(f"With pruning, in order {order}", *found) for order, found in enumerate(searches)),
        ],
    )


if __name__ == "__main__":
    tables = [
        shared_task,
        ablation,
        top_50,
        every_coder,
        rare_codes,
        sampled_negatives,
        guidance,
        tuned,
        pruning,
    ]
    print_chosen_table(__doc__, tables)
