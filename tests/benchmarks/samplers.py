"""Compares clinlab's samplers with Optuna's TPE on standard test functions, over 20 seeds."""

import json
import math
import statistics
import subprocess
from collections.abc import Callable, Sequence

import optuna

from harness import example
from tables import Row, print_table

SEEDS, TRIALS = range(20), 100

# A listed key has this many values. Any other runs from 0 to 1.
Space = Sequence[int | None]
Function = Callable[[Sequence[float]], float]


def branin(unit: Sequence[float]) -> float:
    x, y = unit[0] * 15 - 5, unit[1] * 15
    valley = y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10 - 0.397887


def hartmann(unit: Sequence[float]) -> float:
    wells = [
        (1.0, (3.0, 10, 30), (0.3689, 0.1170, 0.2673)),
        (1.2, (0.1, 10, 35), (0.4699, 0.4387, 0.7470)),
        (3.0, (3.0, 10, 30), (0.1091, 0.8732, 0.5547)),
        (3.2, (0.1, 10, 35), (0.0381, 0.5743, 0.8828)),
    ]
    return 3.86278 - sum(
        depth * math.exp(-sum(a * (x - p) ** 2 for a, x, p in zip(widths, unit, centre, strict=True)))
        for depth, widths, centre in wells
    )


def rosenbrock(unit: Sequence[float]) -> float:
    x = [value * 15 - 5 for value in unit]
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def styblinski_tang(unit: Sequence[float]) -> float:
    return sum((x**4 - 16 * x**2 + 5 * x) / 2 + 39.16617 for x in (value * 10 - 5 for value in unit))


def sphere(unit: Sequence[float]) -> float:
    return sum((value * 10 - 3) ** 2 for value in unit)


def sphere_with_choices(values: Sequence[float]) -> float:
    return sphere(values[:3]) + sum((choice * 2 + 1) % 5 for choice in values[3:])


# Each has a minimum of 0.
FUNCTIONS: dict[str, tuple[Function, Space]] = {
    "Branin": (branin, [None] * 2),
    "Hartmann": (hartmann, [None] * 3),
    "Rosenbrock": (rosenbrock, [None] * 4),
    "Styblinski-Tang": (styblinski_tang, [None] * 5),
    "Sphere": (sphere, [None] * 6),
    "Sphere with choices": (sphere_with_choices, [None] * 3 + [5] * 2),
}


def ours(function: Function, space: Space, **search: object) -> list[float]:
    """The least value that each seed finds. `cargo build --release --examples` builds the program."""
    program = example("minimise")
    domains = [
        {"choices": list(range(count))} if count else {"real": {"low": 0, "high": 1}} for count in space
    ]
    axes = [{"key": str(key), "domain": domain} for key, domain in enumerate(domains)]
    least = []
    for seed in SEEDS:
        sampler, values = json.dumps({"search": {**search, "seed": seed}, "space": axes}), []
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [str(program), sampler, str(TRIALS)], stdin=pipe, stdout=pipe, text=True
        ) as child:
            for line in child.stdout or []:
                values.append(function(list(json.loads(line).values())))
                print(values[-1], file=child.stdin, flush=True)
        least.append(min(values))
    return least


def optunas(function: Function, space: Space) -> list[float]:
    def objective(trial: optuna.Trial) -> float:
        def suggest(key: str, count: int | None) -> float:
            return trial.suggest_categorical(key, range(count)) if count else trial.suggest_float(key, 0, 1)

        return function([suggest(str(key), count) for key, count in enumerate(space)])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    studies = [optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)) for seed in SEEDS]
    for study in studies:
        study.optimize(objective, n_trials=TRIALS)
    return [study.best_value for study in studies]


def row(name: str) -> Row:
    function, space = FUNCTIONS[name]
    searches: list[dict[str, object]] = [{"type": "random"}, {}, {"parallel": 1}, {"parallel": 8}]
    found = [*(ours(function, space, **search) for search in searches), optunas(function, space)]
    return [name, len(space), *(f"{float(f'{statistics.median(least):.3g}'):,g}" for least in found)]


if __name__ == "__main__":
    samplers = ["Random", "TPE", "TPE, `parallel = 1`", "TPE, `parallel = 8`", "Optuna's TPE"]
    print_table(["Function", "Keys", *samplers], map(row, FUNCTIONS))
