"""Fresh data from known decomposable graphs, and how well a learned graph matches one."""

from typing import NamedTuple

import numpy as np

from benchmarks.record import CORPUS


class Simulated(NamedTuple):
    """A row for each case, and the true graph as a boolean matrix."""

    rows: np.ndarray
    truth: np.ndarray


def from_corpus(name: str) -> Simulated:
    paths = (CORPUS / "structure" / "simulated" / f"{name}_{part}.csv.gz" for part in ("data", "truth"))
    rows, truth = (np.loadtxt(path, delimiter=",", skiprows=1) for path in paths)
    return Simulated(rows, truth > 0)


def gaussian(variables: int, rows: int, seed: int) -> Simulated:
    """Each variable is a noisy sum of its parents, with weights of 0.4 to 0.8 and either sign."""
    rng = np.random.default_rng(seed)
    families = _random_families(variables, rng)
    values = rng.standard_normal((variables, rows))
    for child, parents in families.items():
        weights = rng.uniform(0.4, 0.8, len(parents)) * rng.choice([-1, 1], len(parents))
        values[child] += weights @ values[parents]
        values[child] /= values[child].std()
    return Simulated(values.T.copy(), _graph_of(families))


def categorical(variables: int, rows: int, seed: int, levels: int = 3) -> Simulated:
    """Each variable has a random table given its parents."""
    rng = np.random.default_rng(seed)
    families = _random_families(variables, rng)
    codes = np.zeros((variables, rows), np.int64)
    for child, parents in families.items():
        table = rng.dirichlet(np.full(levels, 2.0), levels ** len(parents)).cumsum(axis=1)
        chances = table[levels ** np.arange(len(parents)) @ codes[parents], :-1]
        codes[child] = (rng.random((rows, 1)) > chances).sum(axis=1)
    return Simulated(codes.T.copy(), _graph_of(families))


def f1(edge_probability: np.ndarray, truth: np.ndarray) -> float:
    """Of the edges with probability over one half."""
    found = edge_probability > 0.5
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def _random_families(variables: int, rng: np.random.Generator) -> dict[int, list[int]]:
    """Parents before children. A variable's one to three parents come from one earlier family, so are complete."""
    order = rng.permutation(variables).tolist()
    families: dict[int, list[int]] = {order[0]: []}
    for position, child in enumerate(order[1:], 1):
        anchor = order[rng.integers(position)]
        families[child] = [anchor, *rng.permutation(families[anchor])[: rng.integers(3)].tolist()]
    return families


def _graph_of(families: dict[int, list[int]]) -> np.ndarray:
    graph = np.zeros((len(families), len(families)), bool)
    for child, parents in families.items():
        graph[child, parents] = graph[parents, child] = True
    return graph
