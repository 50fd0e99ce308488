"""Bayesian networks to time, and cases for them that have non-zero probability."""

import graphlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

import rayjt
from benchmarks.record import CORPUS
from rayjt import Model

#: The corpus's networks of 30 or more variables.
NETWORKS = (
    *("alarm", "andes", "barley", "diabetes", "hailfinder", "hepar2", "link"),
    *("mildew", "munin1", "munin2", "munin4", "pathfinder", "pigs", "water"),
)
#: The arguments of `random_network` for shapes that the corpus lacks.
GENERATED = {
    "many states": {"variables": 40, "states": 24, "parents": 2, "reach": 3},
    "wide families": {"variables": 60, "states": 2, "parents": 11, "reach": 14},
    "many components": {"variables": 600, "states": 3, "parents": 2, "reach": 4, "component": 6},
}
SHARE_OBSERVED = 0.2
#: Which variables a run of cases observes.
SAME, LEAVES, NEW = "same 20% observed", "leaves observed", "new 20% observed"
SEED = 2027
#: Spare draws make up for those that repeat a case.
_DRAWS_A_CASE = 3

Case = dict[str, str]


def network(name: str) -> Model:
    if name in GENERATED:
        return random_network(**GENERATED[name])
    return rayjt.load(CORPUS / "networks" / f"{name}.bif.gz")


def calibrator(model: Model) -> rayjt.Calibrator:
    return rayjt.Calibrator(model, workers=1, ray="off")


def load_compiled_code(query: str = "calibrate") -> None:
    """Answer a query on models that no suite times, so that no timed call loads or compiles code."""
    for example in ("grid-18", "pedigree-30x4", "diagnosis-32"):
        with calibrator(rayjt.load(f"example:{example}")) as warming:
            getattr(warming, query)({})


def random_network(variables: int, states: int, parents: int, reach: int, component: int = 0) -> Model:
    """Each variable takes its parents from the `reach` before it, within runs of `component` variables."""
    random = np.random.default_rng([variables, states, parents])
    sizes = random.integers(max(2, states // 2), states + 1, variables).tolist()
    tables = {}
    for child in range(variables):
        candidates = range(max(child - reach, child - child % (component or variables)), child)
        family = random.permutation(candidates)[:parents].tolist()
        table = random.dirichlet(np.ones(sizes[child]), [sizes[parent] for parent in family])
        tables[f"v{child}"] = [f"v{parent}" for parent in family], table
    return Model.bayesian({name: [f"s{s}" for s in range(size)] for name, size in zip(tables, sizes)}, tables)


def forward_sample(model: Model, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Each variable's state numbers, drawn parents first."""
    tables = {factor.variables[-1]: factor.table for factor in model.factors}
    codes: dict[str, np.ndarray] = {}
    for child in graphlib.TopologicalSorter(model.parents).static_order():
        bounds = tables[child].cumsum(axis=-1)[tuple(codes[parent] for parent in model.parents[child])]
        codes[child] = (random.random((count, 1)) * bounds[..., -1:] >= bounds[..., :-1]).sum(axis=-1, dtype=np.int16)
    return codes


def random_subset(model: Model, random: np.random.Generator) -> list[str]:
    variables = list(model.states)
    chosen = random.permutation(len(variables))[: round(SHARE_OBSERVED * len(variables))]
    return [variables[number] for number in sorted(chosen)]


def leaves(model: Model) -> list[str]:
    parents = {parent for family in model.parents.values() for parent in family}
    return [variable for variable in model.states if variable not in parents]


def split_cases(model: Model, scenario: str, most: int) -> tuple[list[Case], list[Case]]:
    """Up to `most` cases for a warm-up, and as many to time. No case comes twice, and in `NEW` no observed set does.

    There are fewer where the network gives few distinct cases.
    """
    random, count = np.random.default_rng(SEED), 2 * most
    if scenario == NEW:
        observed = list(dict.fromkeys(tuple(random_subset(model, random)) for _ in range(count)))
    else:
        observed = [leaves(model) if scenario == LEAVES else random_subset(model, random)] * (_DRAWS_A_CASE * count)
    codes, states = forward_sample(model, len(observed), random), model.states
    drawn = (tuple((v, states[v][codes[v][row]]) for v in variables) for row, variables in enumerate(observed))
    distinct = [dict(findings) for findings in dict.fromkeys(drawn)][:count]
    return distinct[0::2], distinct[1::2]


def joint_questions(model: Model, cases: Sequence[Case], random: np.random.Generator) -> list[tuple[list[str], Case]]:
    """Three unobserved variables for each case."""
    return [(random.choice([v for v in model.states if v not in case], 3, False).tolist(), case) for case in cases]


def case_table(model: Model, rows: int, random: np.random.Generator, distinct: bool = True) -> pa.Table:
    """Rows of text, each with its own random 20% of the variables observed. Dropping repeats may leave fewer."""
    drawn = forward_sample(model, rows, random)
    codes = np.array([drawn[variable] for variable in model.states])
    is_empty = np.arange(len(codes)) >= round(SHARE_OBSERVED * len(codes))
    codes[random.permuted(np.tile(is_empty, (rows, 1)), axis=1).T] = -1
    if distinct:
        codes = codes[:, list({row.tobytes(): number for number, row in enumerate(codes.T)}.values())]
    columns = [pa.array(states).take(pa.array(c, mask=c < 0)) for states, c in zip(model.states.values(), codes)]
    return pa.table(columns, list(model.states))
