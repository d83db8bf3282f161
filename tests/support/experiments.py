"""Runs the specs in experiments/, and reads their scores for a table."""

import argparse
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import clinlab
from tables import mean_and_sd, progress

EXPERIMENTS = Path(__file__).absolute().parents[2] / "experiments"


@dataclass
class Runner:
    # Every command gets them, so that a table can be tried on small models.
    flags: Sequence[str] = ()

    def run(self, spec: str | Path, *flags: object) -> list[Any]:
        """A line for each run, stages and trials included. Finished runs are reused."""
        command = ["run", EXPERIMENTS / spec, *flags, *self.flags]
        try:
            to_do = sum(line["action"] != "reuse" for line in clinlab(*command, "--dry-run"))
        except RuntimeError:
            # A dry run downloads no model, and cannot count its runs. Any other error happens again here.
            return clinlab(*command)
        progress(f"{spec}: runs to train: {to_do}")
        return clinlab(*command, f"--jobs={max(1, min(to_do, len(os.sched_getaffinity(0))))}")

    def results(self, spec: str | Path, *flags: object) -> list[Any]:
        return [line for line in self.run(spec, *flags) if line["role"] == "result"]

    def by_variant(self, spec: str, *flags: object) -> dict[str, list[Any]]:
        variants = defaultdict(list)
        for line in self.results(spec, *flags):
            variants[line["variant"]].append(line)
        return dict(variants)

    def report(self, spec: str, baseline: str) -> dict[str, dict[str, Any]]:
        """The test scores with their intervals and margins, by row and by metric."""
        self.run(spec)
        [report] = clinlab("report", EXPERIMENTS / spec, "--baseline", baseline, *self.flags)
        return {row["name"]: {score["metric"]: score for score in row["scores"]} for row in report["rows"]}


def seeds(count: int) -> list[str]:
    return [f"--seed={seed}" for seed in range(count)]


def scores(runs: Sequence[Any], *metrics: str, on: str = "test") -> list[str]:
    return [mean_and_sd([run["metrics"][on][metric] for run in runs]) for metric in metrics]


def baseline_scores(run: Any, *metrics: str) -> list[str]:
    """Of predicting from the labels' frequencies alone."""
    return [f"{run['baseline']['test'][metric]:.3f}" for metric in metrics]


def with_interval(estimate: Any, sign: str = "") -> str:
    """A score of a report, or its margin. A score that is not defined is blank."""
    if not estimate or estimate["mean"] is None:
        return ""
    interval = " [{:z.3f}, {:z.3f}]".format(*estimate["interval"]) if estimate["interval"] else ""
    return f"{estimate['mean']:{sign}z.3f}{interval}"


def print_chosen_table(description: str | None, tables: Sequence[Callable[[Runner], None]]) -> None:
    """The main function of a script that has several tables."""
    by_name: Mapping[str, Callable[[Runner], None]] = {it.__name__.replace("_", "-"): it for it in tables}
    parser = argparse.ArgumentParser(description=description, epilog="Other flags go to clinlab.")
    parser.add_argument("table", choices=by_name)
    arguments, flags = parser.parse_known_args()
    by_name[arguments.table](Runner(flags))
