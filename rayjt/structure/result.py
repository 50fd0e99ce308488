"""The posterior over graphs, as the chains estimated it."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rayjt.model.errors import InputError
from rayjt.model.network import Model
from rayjt.structure.chains import Chain
from rayjt.structure.diagnostics import FEWEST_CHAINS, diagnose
from rayjt.structure.law import Edges, edge_matrix
from rayjt.structure.sampler import Parameters, Sampler
from rayjt.structure.tally import merged, pairs_of

if TYPE_CHECKING:
    import networkx as nx

_TOP_GRAPHS = 10
_DRAWS_A_CHAIN = 512
_TELLING_SHARE = 0.01


class Run(NamedTuple):
    """What was learned from, and how the run went."""

    variables: tuple[str, ...]
    family: str
    graphs: str
    rows: int
    error_bound: float
    seconds: float
    engine: str
    workers: int
    restarts: int


class GraphPosterior:
    """The result of `rayjt.learn`. Look at `converged` first: if it is false, nothing here is an answer.

    Matrices follow the order of `variables`. Where a method takes a `graph`, it is a networkx graph or pairs of names.
    """

    def __init__(self, sampler: Sampler, chains: list[Chain], run: Run) -> None:
        self.variables, self.family, self.exact = run.variables, run.family, sampler.exact
        self._sampler, self._run, self._seed = sampler, run, chains[0].seed
        self._states = [chain.state for chain in chains]
        self._chains = [merged(chain.batches, _DRAWS_A_CHAIN) for chain in chains]
        self._total = merged(self._chains)
        self._diagnostics = diagnose([chain.batches for chain in chains])
        doubts = self._diagnostics.doubts(run.error_bound)
        if len(chains) < FEWEST_CHAINS:
            doubts.append(f"it takes {FEWEST_CHAINS} chains to judge, and this run had {len(chains)}")
        self.converged = not doubts
        #: One sentence on `converged`.
        self.verdict = (
            f"Not converged: {'; '.join(doubts)}."
            if doubts
            else f"Converged: {len(chains)} chains agree, and no edge's standard error is over {run.error_bound:g}."
        )
        self.edge_probability = self._matrix(self._diagnostics.pairs, self._diagnostics.edges.mean)
        #: The Monte Carlo standard error of each edge's probability.
        self.edge_error = self._matrix(self._diagnostics.pairs, self._diagnostics.edges.error)

    @property
    def chain_edge_probability(self) -> np.ndarray:
        """`edge_probability` by each chain alone, shaped (chains, variables, variables)."""
        return np.array([self._matrix(chain.pairs, chain.pair_counts / chain.samples) for chain in self._chains])

    @cached_property
    def size_distribution(self) -> np.ndarray:
        """The probability of 0, 1, 2, ... edges, up to the complete graph."""
        counts, count = self._total.size_counts, len(self.variables)
        return np.pad(counts, (0, count * (count - 1) // 2 + 1 - len(counts))) / self._total.samples

    @cached_property
    def graph(self) -> "nx.Graph":
        """The most probable graph visited. Each edge has its `probability`."""
        return self._networkx(self._mode)

    @cached_property
    def median_graph(self) -> "nx.Graph":
        """The edges with probability over one half. It need not be decomposable."""
        return self._networkx(self._median)

    @property
    def top_graphs(self) -> list[dict[str, Any]]:
        """The most visited graphs, each with its "edges" and its share of the visits as "probability"."""
        return [
            {"edges": self._edges(pairs_of(graph)), "probability": visits / self._total.samples}
            for graph, visits, _ in self._total.top[:_TOP_GRAPHS]
        ]

    @property
    def diagnostics(self) -> dict[str, Any]:
        found, run = self._diagnostics, self._run
        estimates = {"log_score": found.log_score, "size": found.size, "edges": found.edges}
        samples = self._total.samples
        return {
            "chains": found.chains,
            "samples": samples,
            "seed": self._seed,
            **{name: getattr(run, name) for name in ("seconds", "engine", "workers", "restarts", "error_bound")},
            "max_edge_error": found.max_edge_error,
            "max_chain_gap": float(found.edges.gap.max(initial=0.0)),
            "edges_in_dispute": found.edges_in_dispute,
            "r_hat": {name: float(e.r_hat.max(initial=1.0)) for name, e in estimates.items()},
            "effective_samples": {
                name: float(e.effective_samples.min(initial=samples)) for name, e in estimates.items()
            },
            "traces": self._traces(),
        }

    def parameter_means(self, graph: "nx.Graph | Edges | None" = None, graphs: int = 200) -> Parameters:
        """Posterior means on one graph, or by default averaged over up to `graphs` sampled graphs.

        A clique's table is averaged over the graphs that have that clique.
        """
        if graph is not None:
            return self._sampler.parameter_means(self._adjacency(graph), self._states)
        drawn = [draw[1] for chain in self._chains for draw in chain.draws]
        sums: Parameters = {}
        weights: Counter[Any] = Counter()
        for pairs, repeats in Counter(drawn[:: -(-len(drawn) // max(1, graphs))]).items():
            for name, mean in self._sampler.parameter_means(self._matrix(pairs_of(pairs), True), self._states).items():
                sums[name] = sums.get(name, 0) + repeats * mean
                weights[name] += repeats
        return {name: total / weights[name] for name, total in sums.items()}

    def draw_parameters(
        self, n: int, graph: "nx.Graph | Edges | None" = None, seed: int | None = None
    ) -> list[Parameters]:
        """Posterior draws on one graph, or by default each on a sampled graph of its own."""
        rng = np.random.default_rng(seed)
        given = None if graph is None else self._adjacency(graph)
        drawn = [pairs_of(draw[1]) for chain in self._chains for draw in chain.draws]
        graphs = (self._matrix(drawn[i], True) if given is None else given for i in rng.integers(len(drawn), size=n))
        return [self._sampler.draw_parameters(each, self._states, rng) for each in graphs]

    def to_model(self, graph: "nx.Graph | Edges | None" = None) -> Model:
        """For categorical data, the fitted model on the most probable graph, or on the one given."""
        adjacency = self._matrix(self._mode, True) if graph is None else self._adjacency(graph)
        model = self._sampler.to_model(adjacency, self._states)
        model.name = "learned" if self.converged else "not_converged"
        return model

    def to_arviz(self, edges: int = 1000) -> Any:
        """Thinned draws of "log_score", "size", and the indicator "edge" for the `edges` least certain edges."""
        from rayjt.report.extras import require

        require("arviz")
        import arviz

        found = self._diagnostics
        pairs = np.sort(found.pairs[np.argsort(np.abs(found.edges.mean - 0.5), kind="stable")[:edges]])
        joined = [[np.isin(pairs, pairs_of(draw[1])) for draw in chain.draws] for chain in self._chains]
        posterior = {name: np.array(trace) for name, trace in self._traces().items()}
        posterior["edge"] = np.array(joined, dtype=np.int8)
        names = [" -- ".join(edge) for edge in self._edges(pairs)]
        layout: dict[str, Any] = {"coords": {"pair": names}, "dims": {"edge": ["pair"]}}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=posterior, **layout)
        return arviz.from_dict({"posterior": posterior}, **layout)

    def summary(self) -> dict[str, Any]:
        """Everything but the parameters, as plain values and NumPy arrays."""
        return {
            "variables": list(self.variables),
            "converged": self.converged,
            "verdict": self.verdict,
            "family": self.family,
            "graphs": self._run.graphs,
            "rows": self._run.rows,
            "exact": self.exact,
            "scoring": self._sampler.description,
            "edge_probability": self.edge_probability,
            "edge_error": self.edge_error,
            "size_distribution": self.size_distribution,
            "graph": self._edges(self._mode),
            "median_graph": self._edges(self._median),
            "top_graphs": self.top_graphs,
            "diagnostics": self.diagnostics,
        }

    def plot(self) -> Any:
        """A matplotlib figure of the edges, the graph, the sizes and the traces."""
        from rayjt.report.figures import learning_figure

        return learning_figure(self.summary())

    def _repr_html_(self) -> str:
        from rayjt.report.notebook import learning_html

        return learning_html(self.summary())

    def __repr__(self) -> str:
        return f"<Posterior over {self._run.graphs} graphs of {len(self.variables)} variables. {self.verdict}>"

    @cached_property
    def _mode(self) -> np.ndarray:
        if self._sampler.ranks_graphs:
            return pairs_of(self._total.best[1])
        most_visited, visits, _ = self._total.top[0]
        if visits >= _TELLING_SHARE * self._total.samples:
            return pairs_of(most_visited)
        # Neither scores nor visits rank the graphs, so take the one expected to have the fewest wrong edges.
        drawn = (pairs_of(draw[1]) for chain in self._chains for draw in chain.draws)
        return max(drawn, key=lambda pairs: (self.edge_probability.ravel()[pairs] - 0.5).sum())

    @property
    def _median(self) -> np.ndarray:
        return self._diagnostics.pairs[self._diagnostics.edges.mean > 0.5]

    def _traces(self) -> dict[str, list[list[float]]]:
        return {
            "log_score": [[draw[2] for draw in chain.draws] for chain in self._chains],
            "size": [[len(pairs_of(draw[1])) for draw in chain.draws] for chain in self._chains],
        }

    def _matrix(self, pairs: np.ndarray, values: np.ndarray | bool) -> np.ndarray:
        matrix = np.zeros((len(self.variables),) * 2, np.asarray(values).dtype)
        u, v = np.divmod(pairs, len(self.variables))
        matrix[u, v] = matrix[v, u] = values
        return matrix

    def _edges(self, pairs: np.ndarray) -> list[list[str]]:
        return [[self.variables[end] for end in divmod(pair, len(self.variables))] for pair in pairs.tolist()]

    def _networkx(self, pairs: np.ndarray) -> "nx.Graph":
        import networkx as nx

        graph = nx.Graph(converged=self.converged)
        graph.add_nodes_from(self.variables)
        for (u, v), pair in zip(self._edges(pairs), pairs):
            graph.add_edge(u, v, probability=float(self.edge_probability.flat[pair]))
        return graph

    def _adjacency(self, graph: "nx.Graph | Edges") -> np.ndarray:
        import networkx as nx

        from rayjt.graph import is_chordal

        adjacency = edge_matrix(self.variables, getattr(graph, "edges", graph))
        if self._run.graphs == "decomposable" and not is_chordal(nx.from_numpy_array(adjacency)):
            raise InputError("This graph is not decomposable. Add chords with rayjt.graph.triangulate.")
        return adjacency
