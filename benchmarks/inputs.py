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

Case = dict[str, str]


def network(name: str) -> Model:
    if name in GENERATED:
        return random_network(**GENERATED[name])
    return rayjt.load(CORPUS / "networks" / f"{name}.bif.gz")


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


def forward_sample(model: Model, count: int, random: np.random.Generator) -> np.ndarray:
    """State numbers shaped (variables, count), drawn parents first."""
    tables = {factor.variables[-1]: factor.table for factor in model.factors}
    codes = np.empty((len(model.variables), count), np.int16)
    for child in graphlib.TopologicalSorter(model.parents).static_order():
        bounds = tables[child].cumsum(axis=-1)[tuple(codes[model.index[parent]] for parent in model.parents[child])]
        codes[model.index[child]] = (random.random((count, 1)) * bounds[..., -1:] >= bounds[..., :-1]).sum(axis=-1)
    return codes


def random_subset(model: Model, random: np.random.Generator) -> list[str]:
    chosen = random.permutation(len(model.variables))[: round(SHARE_OBSERVED * len(model.variables))]
    return [model.variables[number] for number in sorted(chosen)]


def leaves(model: Model) -> list[str]:
    parents = {parent for family in model.parents.values() for parent in family}
    return [variable for variable in model.variables if variable not in parents]


def cases(model: Model, observed: Sequence[Sequence[str]], random: np.random.Generator) -> list[Case]:
    """A case for each list of observed variables."""
    draws, states = forward_sample(model, len(observed), random).T.tolist(), model.states
    return [{v: states[v][draw[model.index[v]]] for v in variables} for variables, draw in zip(observed, draws)]


def case_table(model: Model, rows: int, random: np.random.Generator, distinct: bool = True) -> pa.Table:
    """Rows of text, each with its own random 20% of the variables observed. Dropping repeats may leave fewer."""
    codes = forward_sample(model, rows, random)
    is_empty = np.arange(len(codes)) >= round(SHARE_OBSERVED * len(codes))
    codes[random.permuted(np.tile(is_empty, (rows, 1)), axis=1).T] = -1
    if distinct:
        codes = codes[:, list({row.tobytes(): number for number, row in enumerate(codes.T)}.values())]
    columns = [pa.array(states).take(pa.array(c, mask=c < 0)) for states, c in zip(model.states.values(), codes)]
    return pa.table(columns, list(model.states))
