"""Times a training step of LAAT with 8,929 labels: with sampled negatives, and at the published size."""

from statistics import median

from harness import clinlab
from tables import as_mib, as_seconds, print_table

# The flags of `clinlab bench laat-full`, and the number of rounds.
CASES = [
    ([], 3),
    (["--set", "negatives.sampled=256"], 3),
    (["--batch-size", "8", "--tokens", "4000", "--steps", "1"], 1),
]


def main() -> None:
    rows = []
    for flags, rounds in CASES:
        found = [clinlab("bench", "laat-full", *flags)[0] for _ in range(rounds)]
        seconds, mib = (median(it[field] for it in found) for field in ("step_seconds", "peak_mib"))
        rows.append([f"`{' '.join(['clinlab bench laat-full', *flags])}`", as_seconds(seconds), as_mib(mib)])
    print_table(["Command", "A step", "Peak memory"], rows)


if __name__ == "__main__":
    main()
