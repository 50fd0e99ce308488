"""The sampler over all graphs for Gaussian data: complete, with missing cells, or known only by its ranks."""

import copy
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from rayjt.model.errors import InputError
from rayjt.model.network import Model
from rayjt.structure.bits import generator, pack
from rayjt.structure.general.constraints import Rules, heaviest_forest, rules_of
from rayjt.structure.general.replicas import need_replicas, offer_trades, replica_betas, tempered
from rayjt.structure.general.wishart import Position, Target, visit_vertices
from rayjt.structure.latent.rounds import joined
from rayjt.structure.law import GraphLaw
from rayjt.structure.normal import Normal
from rayjt.structure.normal_data import NormalData, mean_parameters, new_row_law, with_drawn_mean
from rayjt.structure.sampler import ChainSettings, Parameters, State, Visits
from rayjt.structure.scales import describe_prior, first_scales

_ESTIMATED_CONSTANT = "The prior's normalising constant is an estimate where the graph is not decomposable."
_STRIDE_SECONDS = 0.004
#: A verdict takes eight strides, and a few variables need no more than `_FEWEST_SWEEPS` for it.
_MOST_SAMPLES = 128
#: Between draws of the hidden data. More would only repeat what that draw says.
_MOST_SWEEPS = 16
#: Only a long run is tuned, so one may end after this many sweeps, or draws of the hidden data, if its chains agree.
_FEWEST_SWEEPS = 1000
#: A chain that has run this long may get hot replicas, and then takes this many samples for each sweep of theirs.
_SECONDS_ALONE, _SAMPLES_A_TRADE = 0.8, 4
#: Little, since a result averages the means of hundreds of graphs.
_SECONDS_FOR_A_MEAN = 0.03


def visit_seconds(count: int) -> float:
    """Roughly what redrawing one of `count` vertices costs. It sets the length of a stride, and nothing else."""
    return (400 + 30 * count + 0.4 * count**2) * 1e-9


def position_at(graph: np.ndarray, precision: np.ndarray, rng: np.ndarray) -> Position:
    log_determinant = np.array([np.linalg.slogdet(precision)[1]])
    inverse = np.linalg.inv(precision)
    return Position(
        pack(graph), precision.copy(), (inverse + inverse.T) / 2, log_determinant, np.zeros(1, np.int64), rng
    )


def run(target: Target, position: Position, samples: int, visits: int) -> Visits:
    """Take samples `visits` vertices apart. Their log score is the leading term of the likelihood, (n / 2) ln |K|."""
    graphs, fits = np.empty((samples, *position.graph.shape), np.int64), np.empty(samples)
    visit_vertices(target, position, visits, graphs, fits)
    return Visits(graphs, fits * (target.freedom - target.delta) / 2)


def frozen_rules(count: int) -> Rules:
    """Rules under which no edge may change."""
    return Rules(np.zeros((1, 1)), pack(np.ones((count, count), bool)), count)


def generator_for(graph: np.ndarray) -> np.random.Generator:
    """A mean is the same at each call, and its Monte Carlo error is independent of other graphs'."""
    return np.random.default_rng(zlib.crc32(graph.tobytes()))


def refuse_model() -> InputError:
    return InputError("Only categorical data (the multinomial family) gives a model to calibrate.")


def _hold(state: State, rules: Rules, data: NormalData, settings: ChainSettings) -> tuple[Target, Position]:
    """Views of a state for compiled code."""
    delta, is_free = float(settings.delta), settings.scale is None
    target = Target(rules, delta, delta + data.rows - 1, data.scatter(state), state["scales"], is_free)
    return target, Position._make(state[name] for name in Position._fields)


class OnOneGraph:
    """The parameters given a graph, by a short chain that keeps to it and starts from one of the chains' states."""

    def __init__(self, data: NormalData, settings: ChainSettings) -> None:
        self._data, self._settings = data, settings

    def means(self, graph: np.ndarray, states: Sequence[State]) -> Parameters:
        sweep_seconds = self._data.redraw_seconds + len(graph) * visit_seconds(len(graph))
        count = int(np.clip(_SECONDS_FOR_A_MEAN / sweep_seconds, 32, 2000))
        return mean_parameters(self._data, self._sweeps(graph, states, generator_for(graph)), count)

    def draw(self, graph: np.ndarray, states: Sequence[State], rng: np.random.Generator) -> Parameters:
        return with_drawn_mean(mean_parameters(self._data, self._sweeps(graph, states, rng), 1), self._data, rng)

    def _sweeps(self, graph: np.ndarray, states: Sequence[State], rng: np.random.Generator) -> Iterator[State]:
        source = states[int(rng.integers(len(states)))]
        state = {name: copy.copy(value) for name, value in source.items()}
        state |= position_at(graph, state["precision"], rng.integers(2**63, size=1))._asdict()
        target, position = _hold(state, frozen_rules(len(graph)), self._data, self._settings)
        while True:
            run(target, position, 1, len(graph))
            self._data.redraw(state)
            yield state


class GWishartSampler:
    """See `Sampler`. A state is a `Position`, the prior's `scales`, the hidden data, and any hot `replicas`.

    A round is some sweeps of the graph and a draw of the hidden data, which takes about twice as long as they do.
    """

    exact = False
    ranks_graphs = False

    def __init__(self, data: NormalData, law: GraphLaw, settings: ChainSettings) -> None:
        self._data, self._law, self._settings, self._rules = data, law, settings, rules_of(law)
        self._on_one_graph = OnOneGraph(data, settings)
        count = len(law.variables)
        if data.redraw_seconds:
            self._visits = count
            self._samples = int(np.clip(data.redraw_seconds / (count * visit_seconds(count)) / 2, 1, _MOST_SWEEPS))
        else:
            stride = max(1, int(_STRIDE_SECONDS / visit_seconds(count)))
            self._visits = min(count, stride)
            self._samples = min(stride // self._visits, _MOST_SAMPLES)
        round_seconds = data.redraw_seconds + self._samples * self._visits * visit_seconds(count)
        self._rounds = max(1, int(_STRIDE_SECONDS / (round_seconds + 2e-5))) if data.redraw_seconds else 1
        self.stride_seconds = self._rounds * round_seconds
        sweeps = self._rounds if data.redraw_seconds else self._samples * self._visits / count
        self.settling_strides = _FEWEST_SWEEPS / sweeps
        self.description = (
            f"{data.description} under the G-Wishart law, {describe_prior(settings)}. {_ESTIMATED_CONSTANT}"
        )

    def start(self, seed: np.random.SeedSequence) -> State:
        """A random forest, and independent variables."""
        count = len(self._law.variables)
        weights = np.random.default_rng(seed).random((count, count)) - (1 - 2 / count)
        position = position_at(heaviest_forest(self._law, weights), np.eye(count), generator(seed))
        return {**position._asdict(), "scales": first_scales(self._settings, count), **self._data.first_state(seed)}

    def advance(self, state: State) -> Visits:
        target, position = _hold(state, self._rules, self._data, self._settings)
        samples = state.get("samples", self._samples)  # A chain from an earlier version keeps its own stride.
        if "replicas" in state:
            return self._advance_ladder(state, target, position, samples)
        return joined([self._round(state, target, position, samples) for _ in range(self._rounds)])

    def advance_briefly(self, state: State, samples: int) -> Visits:
        return self._round(state, *_hold(state, self._rules, self._data, self._settings), min(samples, self._samples))

    def _round(self, state: State, target: Target, position: Position, samples: int) -> Visits:
        visits = run(target, position, samples, self._visits)
        self._data.redraw(state)
        return visits

    def _advance_ladder(self, state: State, target: Target, position: Position, samples: int) -> Visits:
        replicas, visits, rng = state["replicas"], [], np.random.default_rng(state["rng"].view(np.uint64))
        held = [(tempered(target, each), Position._make(map(each.get, Position._fields))) for each in replicas]
        for number, first in enumerate(range(0, samples, _SAMPLES_A_TRADE)):
            for hot_target, hot_position in held:
                run(hot_target, hot_position, 1, self._visits)
            offer_trades(target, [state, *replicas], number % 2, rng)
            visits.append(run(target, position, min(_SAMPLES_A_TRADE, samples - first), self._visits))
        return joined(visits)

    def adapt(self, state: State, strides: int) -> None:
        is_long = strides * self.stride_seconds >= _SECONDS_ALONE
        if is_long and not self._data.redraw_seconds and "replicas" not in state and need_replicas(state):
            # They start apart: copies of the chain would all be in its mode.
            seed, betas = np.random.SeedSequence(state["rng"].view(np.uint64).tolist()), replica_betas(state)
            state["replicas"] = [self.start(own) | {"beta": beta} for own, beta in zip(seed.spawn(len(betas)), betas)]

    def parameter_means(self, graph: np.ndarray, states: Sequence[State]) -> Parameters:
        return self._on_one_graph.means(graph, states)

    def draw_parameters(self, graph: np.ndarray, states: Sequence[State], rng: np.random.Generator) -> Parameters:
        return self._on_one_graph.draw(graph, states, rng)

    def draw_normal(self, state: State, rng: np.random.Generator) -> Normal:
        return new_row_law(self._data, state, state["precision"])

    def to_model(self, graph: np.ndarray, states: Sequence[State]) -> Model:
        raise refuse_model()
