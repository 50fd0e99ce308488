"""Making a forest: reduce a model by its numbers, and choose its gates' form and how many trees to use.

One tree for every marginal must hold every conditional, and can be far wider than the core. The beliefs are then
halved, neighbours together, for as long as two trees are cheaper than one. Choices are judged by a greedy order or a
brief search, and only the trees that are chosen get a whole one.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rayjt import jit
from rayjt.forking import lazy
from rayjt.model.arrays import Arrays
from rayjt.model.errors import TooLarge
from rayjt.model.lists import take_lists
from rayjt.plan import costs
from rayjt.plan.divide.subtrees import rooted_at, whole
from rayjt.plan.excerpts import Excerpts
from rayjt.plan.forest import Excerpt, Factorised, Forest, Member
from rayjt.plan.making import make_plan
from rayjt.plan.outputs import Outputs
from rayjt.plan.plan import Plan
from rayjt.plan.reduce.by_numbers.factorise import REDUCTIONS, factorise
from rayjt.plan.reduce.by_numbers.noisy_max import Gates, find_gates
from rayjt.plan.reduce.by_numbers.signed_form import SignedForms
from rayjt.plan.reduce.factor_graph import factor_graph
from rayjt.plan.reduce.query_graph import QueryGraph
from rayjt.plan.reduce.reduced_model import ReducedModel, for_values
from rayjt.plan.reduce.states import Domain
from rayjt.plan.resources import Resources
from rayjt.plan.search.search import Search
from rayjt.plan.search.stored import is_tree
from rayjt.plan.signed_slices import slice_signed

#: Brief searches are noisy, and a plain plan can be reused. So a forest must promise to be this many times quicker.
_GAIN = 2
#: For the same reasons, several trees must beat one by this much, and one with sums must beat one without.
_GAIN_OF_SEVERAL, _GAIN_OF_SUMS = 8, 4
#: Reductions that apply fewer times than this share of the axes are left to show their worth by that larger gain.
_NOTABLE = 0.02
#: A tree that costs no more than this many times the core's is not worth halving.
_NEAR_THE_CORE = 4
#: Halving may cost this share of the one tree's time, which is a larger share once that has been annealed.
_HALVING_SHARE = 1 / 30
#: Annealing can make up for this much, so a greedy tree is not ruled out for less.
_ANNEALING_GAIN = 1000
#: It never makes up for this much.
_BEYOND_ANNEALING = 1e9
#: The one tree and the core's get a brief search: for this share of the plain plan's time, and at most this many times
#: as long as their planning takes without it.
_BRIEF_SHARE, _BRIEF_PLANS = 1 / 50, 20
#: A signed tree that is worth a search runs in vectors, and mostly forward: in about this share of its modelled time.
_SIGNED_RUNS = 1 / 16
#: Which reductions apply, in the order of `REDUCTIONS`.
ALLOWED = np.ones(len(REDUCTIONS), bool)
_BARREN, _SUMS = "barren variables", "variables summed out"
_NONE = np.empty(0, np.int64)


class _Sketch(NamedTuple):
    """Some outputs, what they need, and the time of its greedy tree with that of planning it."""

    outputs: np.ndarray
    excerpt: Excerpt
    seconds: float
    merges: list[np.ndarray]


def make_forest(
    reduced: ReducedModel,
    tables: Arrays,
    outputs: Outputs,
    resources: Resources,
    plain_seconds: float,
    may_cancel: bool,
    stored: Sequence[np.ndarray] = (),
) -> Forest | None:
    """A forest for these outputs, or None if it would not clearly beat a plain plan's `plain_seconds`.

    `tables` are those of the reduced model's graph. `may_cancel` allows signed forms. `stored` has the merges of each
    member from an earlier search, which is then not done again.
    """
    jit.expect(math.inf)
    bound = min(plain_seconds / _GAIN, _ANNEALING_GAIN * resources.effort.limit)
    factorised = factorise(tables, reduced.domain, np.zeros(tables.factor_count, bool), ALLOWED)
    if factorised is None:
        return Forest(reduced, None, [], resources.machines)
    best: tuple[_Grouping, list[_Sketch]] | None = None
    for excerpts, penalty in _forms(factorised, tables, reduced.domain, len(outputs.leaf) > 0, may_cancel):
        form = _Grouping(excerpts, outputs, resources, _BRIEF_SHARE * min(plain_seconds, _GAIN * bound))
        sketches = form.grouped(bound / penalty)
        if sketches and _seconds(sketches) < bound / penalty:
            best, bound = (form, sketches), _seconds(sketches)
            if form.is_cheap(bound):
                break
    if best is None:
        return None
    form, sketches = best
    try:
        members = form.members(sketches, stored if len(stored) == len(sketches) else (), plain_seconds)
    except TooLarge:
        if form.excerpts.forms is None:
            raise
        unsigned = make_forest(reduced, tables, outputs, resources, plain_seconds, may_cancel=False)
        if unsigned is None and plain_seconds > _ANNEALING_GAIN * resources.effort.limit:
            raise
        return unsigned
    if not members:
        return Forest(reduced, None, [], resources.machines)
    forest = Forest(reduced, form.excerpts.factorised, members, resources.machines)
    resources.check_time(forest.seconds, max(costs.ENTRY_BYTES * member.plan.searched.stored for member in members))
    return forest


def _forms(
    factorised: Factorised, tables: Arrays, domain: Domain, has_outputs: bool, may_cancel: bool
) -> Iterator[tuple[Excerpts, float]]:
    """The forms of a model that are worth a try, each with the factor by which it must beat the best so far."""
    has_sums = has_outputs and factorised.applied[_SUMS] > 0
    if has_sums and _narrowings(factorised) > _NOTABLE * len(tables.scopes):
        # A summed variable's conditional repeats work and binds the search, so one tree is better off without them.
        others = ALLOWED & [name != _SUMS for name in REDUCTIONS]
        unsummed = factorise(tables, domain, np.zeros(tables.factor_count, bool), others)
        if unsummed and _narrowings(unsummed) - unsummed.applied[_BARREN] > _NOTABLE * len(tables.scopes):
            yield Excerpts(unsummed), 1
    if _narrowings(factorised) > 0:
        yield Excerpts(factorised), _GAIN_OF_SUMS if has_sums else 1
    if may_cancel:
        gates = find_gates(tables)
        frozen = _is_undecided(gates, tables, domain)
        around_gates = factorise(tables, domain, frozen, ALLOWED) if frozen.any() else None
        signed = around_gates and Excerpts(around_gates, SignedForms(tables, domain, gates, around_gates))
        if signed and signed.has_signed_gates():
            yield signed, 1


def _narrowings(factorised: Factorised) -> int:
    """How often a reduction has done what the plain tree cannot. Sums alone are what that does too."""
    return sum(count for name, count in factorised.applied.items() if name != _SUMS)


def _is_undecided(gates: Gates, tables: Arrays, domain: Domain) -> np.ndarray:
    """Whether each table is a gate whose child may be above its mildest level. If it cannot be, it is a plain
    product."""
    children = tables.scopes[gates.child]
    mildest = np.where(gates.order[gates.child] > 0, 0, tables.cardinalities[children] - 1)
    return (gates.child >= 0) & ((domain.sizes[children] > 1) | (domain.states[domain.start[children]] != mildest))  # type: ignore[no-any-return]


def _seconds(sketches: Sequence[_Sketch]) -> float:
    return sum(sketch.seconds for sketch in sketches)


class _Grouping:
    """Shares a query's outputs out among trees, for one form of the gates."""

    def __init__(self, excerpts: Excerpts, outputs: Outputs, resources: Resources, brief: float) -> None:
        self.excerpts, self._outputs, self._resources = excerpts, outputs, resources
        self._lengths = np.diff(outputs.start)
        #: The modelled time of the sketches so far, and of the latest.
        self._spent = self._planning = 0.0
        self._brief = brief
        self.core = self._sketch(_NONE, brief)

    @lazy
    def _whole(self) -> _Sketch:
        return self._sketch(np.arange(len(self._lengths)), self._brief) if len(self._lengths) else self.core

    def is_cheap(self, seconds: float) -> bool:
        """Whether that is hardly longer than planning one tree takes, so that no other form is worth a try."""
        return seconds < _NEAR_THE_CORE * self._planning

    def grouped(self, bound: float) -> list[_Sketch]:
        """One sketch or several, or none if even the core cannot beat `bound`."""
        if self.core.seconds >= bound:
            return []
        several_bound = min(bound, self._whole.seconds / _GAIN_OF_SEVERAL)
        if not self._may_halve(several_bound):
            return [self._whole]
        near = np.append(self.excerpts.neighbourhoods()[self._outputs.variables], -1)[self._outputs.start[:-1]]
        is_free = (self._lengths == 0) | ((self._lengths == 1) & (near < 0))
        dear = np.flatnonzero(~is_free)
        dear = dear[np.argsort(near[dear], kind="stable")]
        sketches = self._halved(dear, near[dear], several_bound) if len(dear) > 1 else None
        if sketches is None:
            return [self._whole]
        first, *others = sketches
        return [first._replace(outputs=np.concatenate((first.outputs, np.flatnonzero(is_free)))), *others]

    def members(self, sketches: Sequence[_Sketch], stored: Sequence[np.ndarray], most: float) -> list[Member]:
        """Search for each sketch's tree. There are none if the findings are impossible.

        Raises `TooLarge` if one does not fit in memory, or if signed ones would take over `most` seconds to do so.
        """
        members, base = [], self._outputs.base
        for number, (outputs, excerpt, seconds, merges) in enumerate(sketches):
            reduced = self._reduced(excerpt, outputs)
            if reduced is None:
                return []
            known = [m for m in stored[number : number + 1] if is_tree(m, reduced.graph.factors.factor_count)]
            # The trees share the longest search between them, and the time.
            share, effort = seconds / _seconds(sketches), self._resources.effort
            effort, machines = effort._replace(longest=share * effort.longest), self._resources.machines
            runs = 0 if known else 1 if excerpt.low is None else _SIGNED_RUNS
            begun = Search(reduced.hypergraph, known or merges, effort, runs)
            if excerpt.low is None:
                plan = make_plan(reduced, begun.improving(), self._resources._replace(effort=effort))
            else:
                # A signed tree goes back only as far as its outputs need.
                tree = rooted_at(reduced.hypergraph, begun.finish(), int(reduced.graph.outputs.leaf[:1].sum()))
                limit = share * min(most, effort.limit / machines.workers)
                sliced = slice_signed(whole(reduced.hypergraph, tree), machines.memory, limit)
                plan = Plan(reduced, tree, machines, [sliced])
            members.append(Member(excerpt, plan, take_lists(base, np.arange(base[-1]), outputs)[1]))
        return members

    def _may_halve(self, bound: float) -> bool:
        """Whether two trees could beat `bound`, and looking for them is still cheap beside the one tree."""
        return 2 * self.core.seconds < bound and self._spent < _HALVING_SHARE * self._whole.seconds

    def _halved(self, outputs: np.ndarray, near: np.ndarray, bound: float) -> list[_Sketch] | None:
        """Sketches for the two halves, which together beat `bound`, or None."""
        changes = np.flatnonzero(np.diff(near)) + 1
        middle = changes[len(changes) // 2] if len(changes) else len(outputs) // 2
        sketches: list[_Sketch] = []
        for half, others in ((slice(middle), 1), (slice(middle, None), 0)):
            left = bound - _seconds(sketches) - others * self.core.seconds
            one = self._sketch(outputs[half])
            several = None
            if len(outputs[half]) > 1 and _NEAR_THE_CORE * self.core.seconds < one.seconds > self._planning:
                is_promising = self._may_halve(left)
                several = self._halved(outputs[half], near[half], min(left, one.seconds)) if is_promising else None
            sketches += several or [one]
            if _seconds(sketches) + others * self.core.seconds >= bound:
                return None
        return sketches

    def _sketch(self, outputs: np.ndarray, brief: float = 0.0) -> _Sketch:
        excerpt = self.excerpts.needed_by(take_lists(self._outputs.start, self._outputs.variables, outputs)[1])
        tables, effort = excerpt.tables, self._resources.effort
        self._planning = costs.MEMBER_SECONDS + costs.making_seconds(len(tables.scopes), len(tables.values))
        self._spent += self._planning
        # One variable alone adds no table, so it makes no difference to the tree.
        reduced = self._reduced(excerpt, outputs[self._lengths[outputs] > 1])
        if reduced is None:
            return _Sketch(outputs, excerpt, self._planning, [])
        begun = Search(reduced.hypergraph, [], effort, most=min(brief, _BRIEF_PLANS * self._planning))
        if begun.first is None:
            return _Sketch(outputs, excerpt, math.inf, [])
        tree = begun.finish() if brief and begun.first.seconds < _BEYOND_ANNEALING * effort.limit else begun.first
        return _Sketch(outputs, excerpt, self._planning + excerpt.seconds(tree), [tree.merges] if brief else [])

    def _reduced(self, excerpt: Excerpt, outputs: np.ndarray) -> ReducedModel | None:
        start, wanted = take_lists(self._outputs.start, self._outputs.variables, outputs)
        own, count = np.searchsorted(excerpt.variables, wanted).tolist(), len(excerpt.variables)
        scopes = [own[first:last] for first, last in pairwise(start.tolist())]
        return for_values(QueryGraph(factor_graph(excerpt.tables), count, scopes=scopes), np.full(count, -1))
