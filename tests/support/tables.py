"""Prints a benchmark's figures as Markdown, which benchmarks/results.py puts on the results page."""

import sys
from collections.abc import Iterable, Sequence
from statistics import mean, stdev

Row = Sequence[object]


def print_table(header: Row, rows: Iterable[Row]) -> None:
    """Prints each row as it comes, since one may take minutes."""

    def line(cells: Row) -> str:
        return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)

    print(line(header), "|" + "---|" * len(header), sep="\n", flush=True)
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"{row} does not fit the header {header}")
        print(line(row), flush=True)
    print()


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def mean_and_sd(values: Sequence[float]) -> str:
    """A score over seeds. One seed has no standard deviation."""
    return f"{mean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def as_seconds(seconds: float) -> str:
    return f"{seconds:,.{0 if seconds >= 100 else 1 if seconds >= 10 else 2}f} s"


def as_mib(mib: float) -> str:
    return f"{mib:,.0f} MiB"


def time_and_ratio(ours: float, theirs: float) -> list[str]:
    return [as_seconds(ours), as_seconds(theirs), f"{ours / theirs:.2f}"]
