"""Finds the ranks of a command, and what a run's result is made of."""

from contextlib import suppress
from pathlib import Path


def rank_pids(folder: Path) -> dict[int, int]:
    """By rank, the processes that work in `folder`."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            variables = dict(
                it.partition(b"=")[::2] for it in (process / "environ").read_bytes().split(b"\0")
            )
            rank = variables.get(b"PMI_RANK", variables.get(b"OMPI_COMM_WORLD_RANK"))
            if rank is not None and (process / "cwd").resolve() == folder.resolve():
                found[int(rank)] = int(process.name)
    return found


def result_files(run: str) -> dict[str, bytes]:
    """The weights, the losses, the metrics and the predictions."""
    patterns = ["model/*.safetensors", "history.json", "metrics.json", "predictions/*"]
    return {str(file.relative_to(run)): file.read_bytes() for it in patterns for file in Path(run).glob(it)}
