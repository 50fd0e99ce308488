"""The Gaussian copula: the Gaussian family's samplers, taking turns with the latent data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from rayjt.jit import entry, helper
from rayjt.model.network import Model
from rayjt.structure.bits import list_members, pack
from rayjt.structure.dataset import Dataset
from rayjt.structure.decomposable.chordal import take_most_joined
from rayjt.structure.decomposable.scores import gaussian_scores
from rayjt.structure.general import gaussian
from rayjt.structure.general.constraints import rules_of
from rayjt.structure.general.wishart import Position, Target
from rayjt.structure.latent.ranks import first_latent, ranks_of, redraw_latent
from rayjt.structure.latent.rounds import GUIDE_EFFORT, ChordalChain, first_chordal_state, joined, sweep_steps
from rayjt.structure.law import GraphLaw
from rayjt.structure.sampler import Parameters, Settings, State, Visits
from rayjt.structure.variates import random_chi_square, random_normal

_STRIDE_SECONDS = 0.01


class _Copula(ABC):
    """See `Sampler`. A state has the `latent` columns, standardised, and their `scatter` matrix.

    A round is some sweeps of the graph and one of the latent data, which take about as long as each other.
    """

    ranks_graphs = False

    def __init__(self, data: Dataset, law: GraphLaw, settings: Settings, sweep_seconds: float) -> None:
        self._law, self._settings, self._delta = law, settings, float(settings.delta)
        self._ranks, self._rows = ranks_of(data.values), data.rows
        self._latent_seconds = 1e-5 + data.values.size * (20 + len(data.variables) / 8) * 1e-9
        self._sweeps = int(np.clip(self._latent_seconds / sweep_seconds / 2, 1, 64))
        self._rounds = max(1, int(_STRIDE_SECONDS / (self._latent_seconds + self._sweeps * sweep_seconds + 5e-5)))

    def start(self, seed: np.random.SeedSequence) -> State:
        latent = first_latent(self._ranks, np.random.default_rng([1, *seed.generate_state(4)]))
        return {**self._first_state(seed), "latent": latent, "scatter": np.einsum("ur,vr->uv", latent, latent)}

    @abstractmethod
    def _first_state(self, seed: np.random.SeedSequence) -> State: ...

    def parameter_means(self, graph: np.ndarray, states: Sequence[State]) -> Parameters:
        count = gaussian.sweeps_for_a_mean(self._latent_seconds + len(graph) * gaussian.visit_seconds(len(graph)))
        return gaussian.average(
            self._sweeps_on(graph, states, gaussian.generator_for(graph)), count, np.ones(len(graph))
        )

    def draw_parameters(self, graph: np.ndarray, states: Sequence[State], rng: np.random.Generator) -> Parameters:
        return gaussian.average(self._sweeps_on(graph, states, rng), 1, np.ones(len(graph)))

    def to_model(self, graph: np.ndarray, states: Sequence[State]) -> Model:
        raise gaussian.refuse_model()

    def _sweeps_on(self, graph: np.ndarray, states: Sequence[State], rng: np.random.Generator) -> Iterator[Position]:
        state = states[int(rng.integers(len(states)))]
        latent, scatter = state["latent"].copy(), state["scatter"].copy()
        for position in gaussian.sweeps_on(graph, self._delta, self._rows, scatter, state["precision"], rng):
            self._redraw(position, latent, scatter)
            yield position

    def _redraw(self, position: Position, latent: np.ndarray, scatter: np.ndarray) -> None:
        spreads = redraw_latent(self._ranks, self._delta, position.precision, latent, scatter, position.rng)
        units = spreads * spreads[:, None]
        np.multiply(position.precision, units, out=position.precision)
        np.divide(position.covariance, units, out=position.covariance)
        position.log_determinant[0] += 2 * np.log(spreads).sum()


class AnyGraphCopula(_Copula):
    exact = False

    def __init__(self, data: Dataset, law: GraphLaw, settings: Settings) -> None:
        count = len(data.variables)
        super().__init__(data, law, settings, count * gaussian.visit_seconds(count))
        self._rules = rules_of(law)
        self.description = (
            f"The rank likelihood under the G-Wishart law, with delta = {self._delta:g}. {gaussian.ESTIMATED_CONSTANT}"
        )

    def _first_state(self, seed: np.random.SeedSequence) -> State:
        return gaussian.first_position(self._law, seed)._asdict()

    def advance(self, state: State) -> Visits:
        position = Position._make(state[name] for name in Position._fields)
        target = Target(self._rules, self._delta, self._delta + self._rows - 1, state["scatter"])
        visits = []
        for _ in range(self._rounds):
            visits.append(gaussian.run(target, position, self._sweeps, len(position.graph)))
            self._redraw(position, state["latent"], state["scatter"])
        return joined(visits)

    def adapt(self, state: State, strides: int) -> None:
        """Gibbs sampling has nothing to tune."""


class DecomposableCopula(_Copula):
    """The graph moves with the precision matrix integrated out, and that is then drawn afresh."""

    exact = True

    def __init__(self, data: Dataset, law: GraphLaw, settings: Settings) -> None:
        super().__init__(data, law, settings, (1 + GUIDE_EFFORT) * sweep_steps(law) * 4e-8)
        self._scores = gaussian_scores(np.eye(len(data.variables)), data.rows - 1, self._delta, law)
        self.description = f"The rank likelihood under the hyper inverse Wishart law, with delta = {self._delta:g}."

    def _first_state(self, seed: np.random.SeedSequence) -> State:
        return {**first_chordal_state(self._law, seed), "precision": np.eye(len(self._law.variables))}

    def advance(self, state: State) -> Visits:
        chain, visits = self._chain(state), []
        precision, scatter, rng = state["precision"], state["scatter"], state["rng"]
        everything = pack(np.ones(len(scatter), bool))
        chain.begin_stride()
        for _ in range(self._rounds):
            visits.append(chain.run(self._sweeps))
            draw_precision(chain.graph, everything, scatter, self._scores.freedom, precision, rng)
            redraw_latent(self._ranks, self._delta, precision, state["latent"], scatter, rng)
        return joined(visits)

    def adapt(self, state: State, strides: int) -> None:
        self._chain(state).adapt()

    def _chain(self, state: State) -> ChordalChain:
        if state["guide"] is None:
            state["frozen"] = state["scatter"].copy()
        live, frozen = (self._scores._replace(scatter=state[name]) for name in ("scatter", "frozen"))
        return ChordalChain(state, self._law, self._settings, live, frozen)


@entry
def draw_precision(
    graph: np.ndarray,
    everything: np.ndarray,
    scatter: np.ndarray,
    freedom: float,
    precision: np.ndarray,
    rng: np.ndarray,
) -> None:
    """An exact draw on a chordal graph: K is the sum of w wᵀ over each vertex's regression w on its parents."""
    count, words = graph.shape
    sets, family, space = np.zeros((3, words), np.int64), np.zeros(count, np.int64), np.empty((count + 1, count))
    for w in range(words):
        sets[0, w] = everything[w]
    for u in range(count):
        for v in range(count):
            precision[u, v] = 0.0
    for _ in range(count):
        child = take_most_joined(graph, sets[0], sets[1], sets[2])
        size = list_members(sets[2], family) + 1
        family[size - 1] = child
        _draw_regression(scatter, family[:size], freedom, space, space[count], rng)
        for i in range(size):
            for j in range(size):
                precision[family[i], family[j]] += space[count, i] * space[count, j]


@helper
def _draw_regression(
    scatter: np.ndarray, family: np.ndarray, freedom: float, lower: np.ndarray, weights: np.ndarray, rng: np.ndarray
) -> None:
    """Solve Lᵀ w = a row of Bartlett's decomposition, where L Lᵀ is I + scatter on the family."""
    last = len(family) - 1
    for i in range(last + 1):
        for j in range(i + 1):
            rest = scatter[family[i], family[j]] + (i == j)
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
    for i in range(last, -1, -1):
        rest = math.sqrt(random_chi_square(rng, freedom + last)) if i == last else random_normal(rng)
        for k in range(i + 1, last + 1):
            rest -= lower[k, i] * weights[k]
        weights[i] = rest / lower[i, i]
