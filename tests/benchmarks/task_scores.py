"""Trains the specs for MTSamples, invented readmissions, WebNLG and PubMedQA, and prints one table."""

import os
import tempfile
from pathlib import Path

from experiments import Runner, baseline_scores, print_chosen_table, scores
from harness import clinlab
from tables import Row, print_table


def mtsamples(runner: Runner) -> None:
    metrics = {"micro_f1": "Micro-F1", "map": "MAP", "micro_auc": "Micro-AUC"}
    runs = {
        name: runner.results(f"mtsamples/{name}.toml") for name in ("coder", "tfidf-lr", "bow-lr", "caml")
    }
    print_table(
        ["Spec", *metrics.values()],
        [
            ["Label frequency", *baseline_scores(runs["bow-lr"][0], *metrics)],
            *([f"`{name}`", *scores(own, *metrics)] for name, own in runs.items()),
        ],
    )


def surgery(runner: Runner) -> None:
    runs = runner.run("mtsamples/surgery.toml")
    [pretraining] = [run for run in runs if "mlm_accuracy" in run["metrics"]["test"]]
    accuracies = {"mlm_accuracy": "Masked-LM accuracy", "nsp_accuracy": "Next-sentence accuracy"}
    print_table(
        ["On the test reports", "Before pretraining", "After"],
        ([title, *scores([pretraining], f"{metric}_before", metric)] for metric, title in accuracies.items()),
    )
    metrics = {"auroc": "Test AUROC", "auprc": "AUPRC", "rp80": "RP80", "brier": "Brier score", "ece": "ECE"}
    print_table(
        ["Variant", *metrics.values()],
        ([f"`{run['variant']}`", *scores([run], *metrics)] for run in runs if run["role"] == "result"),
    )


def readmission(runner: Runner) -> None:
    tables = Path("simulated").absolute()
    if not tables.exists():
        clinlab("data", "synth", "mimic3", "--output", tables, "--stays", 6000)
    os.environ["CLINLAB_DATA"] = str(tables)
    discharge, early = (
        runner.by_variant(f"clinicalbert/small/{name}.toml", "--set=split.fold=0")
        for name in ("discharge", "early")
    )

    def row(name: str) -> Row:
        windows = sorted(early[name], key=lambda run: run["point"]["data.test_window"])
        return [f"`{name}`", *(scores([run], "auroc")[0] for run in discharge[name] + windows)]

    print_table(["Variant", "Discharge summaries", "24-48 hours", "48-72 hours"], map(row, discharge))


def webnlg(runner: Runner) -> None:
    metrics = {
        "webnlg_bleu": "BLEU",
        "chrf++": "chrF++",
        "rouge_l": "ROUGE-L",
        "entity_coverage": "Entity coverage",
    }
    # T5 takes longer than the others together, and so gets every core.
    small = [f"--variant={name}" for name in ("seq2seq", "graphseq", "medwriter")]
    variants = runner.by_variant("medwriter/webnlg.toml", *small)
    variants |= runner.by_variant("medwriter/webnlg.toml", "--variant=t5")
    print_table(
        ["Model", *(column for title in metrics.values() for column in (f"{title}, seen", "Unseen"))],
        (
            [
                f"`{name}`",
                *(scores(runs, metric, on=on)[0] for metric in metrics for on in ("test", "unseen")),
            ]
            for name, runs in variants.items()
        ),
    )


def conclusions(runner: Runner) -> None:
    metrics = {"rouge_1": "ROUGE-1", "rouge_2": "ROUGE-2", "rouge_l": "ROUGE-L"}
    variants = runner.by_variant("pubmedqa/conclusions.toml")
    print_table(
        ["Variant", *metrics.values()],
        ([f"`{name}`", *scores(runs, *metrics)] for name, runs in variants.items()),
    )


def linking(_: Runner) -> None:
    data = Path(os.environ.get("CLINLAB_DATA", "data"))

    def row(title: str, kind: str, documents: str, graph: str, threshold: float) -> Row:
        with tempfile.TemporaryDirectory() as output:
            flags = ["--documents", kind, "--graph", data / graph, "--threshold", threshold, "-o", output]
            [found] = clinlab("data", "link", data / documents, *flags)
        counts = [found["links"][key] for key in ("graph_triples", "keywords", "exact", "fuzzy")]
        counts.append(sum(found["examples"].values()) - found["graphs"]["without_triples"])
        return [title, *(f"{count:,}" for count in counts)]

    print_table(
        [
            "1,000 abstracts",
            "Graph's triples",
            "Keywords",
            "Linked exactly",
            "Fuzzily",
            "Abstracts with a triple",
        ],
        [
            row("PubMedQA to BC5CDR", "pubmedqa", "pubmedqa/ori_pqal.json.gz", "bc5cdr", 0.9),
            row(
                "CSL to CMeKG's sample",
                "csl",
                "csl/benchmark/kg/dev.tsv",
                "cmekg-sample/train_example.json",
                0.7,
            ),
        ],
    )


if __name__ == "__main__":
    print_chosen_table(__doc__, [mtsamples, surgery, readmission, webnlg, conclusions, linking])
