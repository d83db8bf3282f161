"""MedWriter, GraphSeq and Seq2Seq against PyTorch."""

from pathlib import Path

import pytest

from harness import GENERATORS, clinlab, generator_gradients, ragged_graphs, relative_error, train_generator
from torch_medwriter import Generator

CASES = [*[(recipe, {}) for recipe in GENERATORS], ("medwriter", {"encoder.graph.edges": "symmetric"})]


@pytest.mark.parametrize(("recipe", "settings"), CASES, ids=str)
def test_loss_and_gradients_match(tmp_path, recipe, settings):
    run = train_generator(tmp_path, recipe, {**settings, "optimizer.lr": 1e-30})
    twin = Generator(Path(run["dir"]))
    loss = twin.loss(ragged_graphs())
    assert run["metrics"]["valid"]["loss"] == pytest.approx(loss.item(), rel=1e-5)
    loss.backward()
    for name, gradient in generator_gradients(tmp_path, recipe, settings).items():
        assert relative_error(gradient, twin.weights[name].grad.numpy()) < 1e-4, name


def test_batched_searches_find_what_plain_ones_do(tmp_path):
    # Half trained, so that the searches disagree with one another.
    run = train_generator(
        tmp_path, "medwriter", {"optimizer.type": "adam", "optimizer.lr": 0.01, "train.steps": 60}
    )
    twin, found = Generator(Path(run["dir"])), set()
    for beam, penalty in [(1, 1), (4, 0), (4, 2)]:
        flags = [f"--set=decode.beam={beam}", f"--set=decode.length_penalty={penalty}"]
        texts = [
            row["prediction"] for row in clinlab("predict", run["dir"], tmp_path / "graphs.jsonl", *flags)
        ]
        assert texts == [twin.search(example, beam, penalty) for example in ragged_graphs()]
        found.add(tuple(texts))
    assert len(found) == 3
