"""The samplers and the pruner, beside Optuna's."""

import json
from pathlib import Path
from statistics import median

import optuna
import pytest
from scipy.stats import mannwhitneyu

from harness import clinlab
from samplers import FUNCTIONS, optunas, ours


@pytest.mark.parametrize("name", FUNCTIONS)
def test_tpe_beats_random_search_and_is_no_worse_than_optunas(name):
    tpe = ours(*FUNCTIONS[name])
    assert mannwhitneyu(tpe, ours(*FUNCTIONS[name], type="random"), alternative="less").pvalue < 0.01
    theirs = optunas(*FUNCTIONS[name])
    assert mannwhitneyu(tpe, theirs, alternative="greater").pvalue > 0.01
    # Twenty seeds could hide a large gap from that test.
    assert median(tpe) < 1.5 * median(theirs)


def test_trials_are_pruned_as_optuna_prunes_them_one_by_one(project, tmp_path):
    spec = tmp_path / "search.toml"
    spec.write_text(f"""
        extends = {json.dumps(str(project / "experiments/quickstart.toml"))}
        data.train_notes = 100
        train.epochs = 9
        [sweep.search]
        type = "random"
        trials = 24
        prune = {{ first_epoch = 1, reduction = 2 }}
        space.optimizer.lr = {{ low = 1e-3, high = 0.3, log = true }}
    """)
    lines = clinlab("run", spec, "--runs", tmp_path / "runs", "--jobs", 3)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for line in sorted(lines, key=lambda line: line["trial"]):
        merits, trial, verdicts = (
            json.loads(Path(line["dir"], "manifest.json").read_text())["merits"],
            study.ask(),
            [],
        )
        for epoch in range(1, len(merits) + 1):
            trial.report(max(merits[:epoch]), epoch)
            verdicts.append(trial.should_prune())
        study.tell(trial, max(merits))
        assert verdicts == [False] * (len(merits) - 1) + [line["status"] == "pruned"]
    assert 10 < sum(line["status"] == "pruned" for line in lines) < 24
