"""The posterior of a categorical model's parameters on any graph."""

from typing import NamedTuple

import numpy as np

from rayjt.jit import entry
from rayjt.model.errors import TooLarge
from rayjt.model.network import Model
from rayjt.structure.bits import pack, unpack
from rayjt.structure.decomposable.parameters import LARGEST_TABLE, HyperDirichlet
from rayjt.structure.general.buckets import buckets_of, terms_of
from rayjt.structure.general.fitting import cliques_of, fit, links_of
from rayjt.structure.general.margins import Memory, Sample, cells_of, sample_of, thread_memory
from rayjt.structure.sampler import Parameters


class Potentials(NamedTuple):
    """Clique c is the bitset `cliques[c]`, and its table is `values[start[c]:start[c + 1]]`."""

    cliques: np.ndarray
    start: np.ndarray
    values: np.ndarray


def fitted_potentials(sample: Sample, graph: np.ndarray, tolerance: float) -> Potentials:
    """The posterior mode on a graph in bitsets: the uniform distribution times these potentials."""
    potentials = _fit_graph(sample, thread_memory(), graph, pack(np.ones(len(graph), bool)), tolerance, LARGEST_TABLE)
    if len(potentials.cliques) == 0:
        raise TooLarge(f"Fitting this graph needs tables of over {LARGEST_TABLE:,} entries. Choose a sparser one.")
    return potentials


@entry
def _fit_graph(
    sample: Sample, memory: Memory, graph: np.ndarray, everything: np.ndarray, tolerance: float, most_cells: int
) -> Potentials:
    buckets, cells = buckets_of(graph, everything, sample.levels), 0.0
    for bucket in range(len(graph)):
        cells += cells_of(sample.levels, buckets.scopes[bucket])
    if cells > most_cells:
        return Potentials(graph[:0], everything, np.zeros(0))
    cliques = cliques_of(sample, memory, graph, buckets, terms_of(graph, buckets))
    fit(buckets.parents, links_of(sample.levels, buckets), cliques, tolerance)
    sets, start = np.zeros((len(cliques), len(everything)), np.int64), np.zeros(len(cliques) + 1, np.int64)
    for c in range(len(cliques)):
        start[c + 1] = start[c] + len(cliques[c].potential)
        for w in range(len(everything)):
            sets[c, w] = cliques[c].variables[w]
    values = np.zeros(start[-1])
    for c in range(len(cliques)):
        for cell in range(len(cliques[c].potential)):
            values[start[c] + cell] = cliques[c].potential[cell]
    return Potentials(sets, start, values)


class Loglinear(NamedTuple):
    """The same methods as `HyperDirichlet`, and the same answers on a decomposable graph."""

    saturated: HyperDirichlet

    def means(self, graph: np.ndarray) -> Parameters:
        """Each maximal clique's expected table, which is exact under the Diaconis-Ylvisaker prior."""
        return self._onto_cliques(graph, self.saturated.means(_triangulated(graph)))

    def draw(self, graph: np.ndarray, rng: np.random.Generator) -> Parameters:
        """The cliques' tables in a draw on a triangulation, whose spread is the posterior's when rows are many."""
        return self._onto_cliques(graph, self.saturated.draw(_triangulated(graph), rng))

    def model(self, graph: np.ndarray) -> Model:
        """The normalised Markov network whose cliques have their expected tables; a Bayesian one if there is one."""
        if (_triangulated(graph) == graph).all():
            return self.saturated.model(graph)
        alpha, codes, variables, labels = self.saturated
        levels = np.array([len(states) for states in labels], np.int64)
        potentials = fitted_potentials(sample_of(codes, levels, alpha), pack(graph), 1e-10)
        factors, uniform = [], levels.astype(float)
        for clique, table in zip(
            unpack(potentials.cliques, len(graph)), np.split(potentials.values, potentials.start[1:-1])
        ):
            names = [variables[member] for member in np.flatnonzero(clique)]
            factors.append((names, table.reshape(levels[clique]) / uniform[clique].prod()))
            uniform[clique] = 1
        return Model.markov(dict(zip(variables, labels)), factors)

    def _onto_cliques(self, graph: np.ndarray, tables: Parameters) -> Parameters:
        import networkx

        from rayjt.graph import maximal_cliques

        margins: Parameters = {}
        for clique in maximal_cliques(networkx.from_numpy_array(graph, edge_attr=None)):
            names = tuple(name for number, name in enumerate(self.saturated.variables) if number in clique)
            scope = next(scope for scope in tables if set(names) <= set(scope))
            margins[names] = tables[scope].sum(axis=tuple(axis for axis, name in enumerate(scope) if name not in names))
        return margins


def _triangulated(graph: np.ndarray) -> np.ndarray:
    import networkx

    from rayjt.graph import triangulate

    return networkx.to_numpy_array(triangulate(networkx.from_numpy_array(graph, edge_attr=None)), dtype=bool)
