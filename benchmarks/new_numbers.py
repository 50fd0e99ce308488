"""What new numbers in the same tables cost, as a multiple of a warm `calibrate`, in CPU time on one core.

Each call has a new case, and either a new model, built beforehand, or one new table. The new tables keep their zeros.
The timed calls take only milliseconds in all, so each way's time is the median of five new calibrators'.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

from benchmarks import inputs
from benchmarks.measure import agreement, at_most, duration, one_core, time_each, warm
from benchmarks.record import Figure, aside
from rayjt import Model, Posterior

NETWORKS = ("alarm", "hepar2", "hailfinder", "andes", "pigs", "munin2")
REVISION = 2
TARGET = 3
_MOST_CASES, _ROUNDS = 50, 5

Tables = dict[str, np.ndarray]


def run() -> Iterator[Figure]:
    with one_core():
        inputs.load_compiled_code()
        for name in NETWORKS:
            yield from _compare(name, inputs.network(name))


def _compare(name: str, model: Model) -> Iterator[Figure]:
    random = np.random.default_rng(inputs.SEED)
    warm_up, later = inputs.split_cases(model, inputs.SAME, _MOST_CASES)
    cases = [*warm_up, *later]
    tables = {factor.variables[-1]: factor.table for factor in model.factors}
    models = [_rebuilt(model, {v: _perturbed(table, random) for v, table in tables.items()}) for _ in cases]
    edits = [{v: _perturbed(tables[v], random)} for v in random.choice(list(tables), len(cases)).tolist()]
    calls = {
        "calibrate": lambda base, n: base.calibrate(cases[n]),
        "with_model": lambda base, n: base.with_model(models[n]).calibrate(cases[n]),
        "with_tables": lambda base, n: base.with_tables(edits[n]).calibrate(cases[n]),
    }
    seconds, last, numbers = defaultdict(list), {}, range(len(cases))
    for way, call in list(calls.items()) * _ROUNDS:
        with inputs.calibrator(model) as base:
            warm(base.calibrate, warm_up)
            timing = time_each(partial(call, base), numbers[: len(warm_up)], numbers[len(warm_up) :])
        seconds[way].append(timing.seconds)
        last[way] = timing.answer[-1]
    plain, errors = median(seconds["calibrate"]), {}
    for way, last_model in (("with_model", models[-1]), ("with_tables", _rebuilt(model, tables | edits[-1]))):
        own = median(seconds[way])
        yield at_most(f"{way}, {name}", own / plain, TARGET, f"{duration(own)} against {duration(plain)}")
        with inputs.calibrator(last_model) as fresh:
            errors[way] = _difference(last[way], fresh.calibrate(cases[-1]))
    yield aside(agreement(f"Difference from a new calibrator's answers, {name}", errors))


def _perturbed(table: np.ndarray, random: np.random.Generator) -> np.ndarray:
    weights = table * random.uniform(0.5, 1.5, table.shape)
    return weights / weights.sum(axis=-1, keepdims=True)


def _rebuilt(model: Model, tables: Tables) -> Model:
    return Model.bayesian(model.states, {child: (model.parents[child], table) for child, table in tables.items()})


def _difference(found: Posterior, expected: Posterior) -> float:
    errors = [np.abs(found.marginals[v] - marginal).max() for v, marginal in expected.marginals.items()]
    return float(np.max([*errors, abs(found.log_evidence - expected.log_evidence)]))
