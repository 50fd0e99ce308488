"""The search for a cheap tree: greedy starts, then annealing for a share of the time that the best tree would take."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from rayjt import jit
from rayjt.plan import costs
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.resources import LONGEST_SEARCH, Effort, in_sequence
from rayjt.plan.search.anneal import anneal, sweep_seconds
from rayjt.plan.search.greedy import HOPELESS_BITS, greedy_order, hopeless
from rayjt.plan.search.saved_rounds import saved_round
from rayjt.plan.search.stopping import stopped_on_exit
from rayjt.plan.search.tree import Tree, merges_by_order, sums_before_maximising, tree_of

#: A tree's time falls about as this power of its search, so their sum is least when the search takes this share of it.
_SEARCH_SHARE = 0.4
#: A longer tree runs in blocks, in about half its modelled time, and on several cores. It gets this share.
_LONG_SECONDS, _LONG_SHARE = 0.7, 0.28
#: A greedy restart gains less than annealing does in the same time, unless the tree is far too dear. So restarts take
#: at most this share of the geometric mean of one and of the whole search.
_RESTARTS, _RESTART_SHARE = 12, 0.12
#: Each restart but one jitters the fills, by up to e^±0.4.
_JITTER = 0.4
#: That one keeps to an advancing front. If that is hopeless too, no other will do better.
_SWEEPING_RESTART = 1
#: A sweep is one move for each step. The first round has this many, and no round has fewer than the second.
_FIRST_SWEEPS, _FEWEST_SWEEPS = 120.0, 10
#: Several chains of this many sweeps beat one longer one. Their number does not depend on the workers, so that those
#: do not change the tree.
_CHAINS, _CHAIN_SWEEPS = 4, 1000
#: A shorter round gains less from other cores than it costs to reach them.
_PARALLEL_SECONDS = 1.0
#: Each unit of effort above 1 buys at least this many sweeps, however cheap the job.
_SWEEPS_AN_EFFORT = 2500
#: A plan for reuse always anneals this much, so that loading the annealer does not hold up some later call.
_REUSE_SWEEPS = 20
#: A round is stale if it leaves this share of the time. That counts only once the search has cost the second share.
_STALE, _NOTICEABLE = 0.98, 1 / 50
#: A job that would still be this many times over the time limit after a search of this length is given up.
BEYOND_HOPE, HOPEFUL_SECONDS = 2, 1.5
#: Slicing tables into n times less memory multiplies the work by about this power of n, on grids.
_SLICING_EXPONENT = 0.4
_PROGRESS_SECONDS = 0.5
#: A veto sees no tree that has a clique of over 2 to this power entries, since finishing such an order is slow.
_VETO_BITS = 52

#: While set, it is shown the first tree of each search for a single run, or None, and may raise to end that search.
veto: ContextVar[Callable[[Hypergraph, Tree | None], None] | None] = ContextVar("veto", default=None)


def is_beyond_hope(tree: Tree, effort: Effort) -> bool:
    """A guess at whether a tree, once sliced to fit the memory, is far over the time limit."""
    must_slice = costs.ENTRY_BYTES * tree.entries.max() > effort.memory
    excess = costs.ENTRY_BYTES * tree.stored / effort.memory if must_slice else 1.0
    is_slow = tree.seconds * excess**_SLICING_EXPONENT > BEYOND_HOPE * effort.limit
    return bool(is_slow) or needs_too_many_slices(tree, effort.memory, effort.limit)


def needs_too_many_slices(tree: Tree, memory: float, limit: float) -> bool:
    """Whether the mere number of slices that a tree needs is over the time limit, as in a long and wide model.

    No cut can pass through a table that exceeds the memory. So a stretch of them is sliced as one, and those of them
    that share no variable multiply its slices.
    """
    excess, parents = costs.ENTRY_BYTES * tree.entries / memory, tree.parents()
    tops: dict[int, int] = {}
    slices: dict[int, float] = {}
    claimed_by = np.full(len(tree.rank), -1)
    for node in np.flatnonzero(excess > 1)[::-1].tolist():
        top = tops[node] = tops.get(parents[node], node)
        if (claimed_by[tree.scope(node)] != top).all():
            claimed_by[tree.scope(node)], slices[top] = top, slices.get(top, 1.0) * excess[node]
            if slices[top] * costs.SLICE_SECONDS > limit:
                return True
    return False


def deserved_seconds(tree: Tree, effort: Effort, runs: float = 1.0) -> float:
    """The search that a tree deserves: a share of what its runs take, less the fixed cost of their steps."""
    fixed = 2 * costs.PASSES * costs.STEP_SECONDS * len(tree.merges)
    share = _SEARCH_SHARE if tree.seconds < _LONG_SECONDS else _LONG_SHARE
    return effort.factor * min(share * runs * (tree.seconds - fixed), effort.longest)


def search(
    hypergraph: Hypergraph,
    known: Sequence[np.ndarray],
    effort: Effort,
    runs: float = 1.0,
    most: float = np.inf,
    seed: int = 0,
) -> Tree:
    """The best tree found, for a plan that will run `runs` times, in at most `most` seconds at effort 1.

    `known` holds merges from earlier searches. Raises `TooLarge` if even the greedy orders are hopeless.
    """
    return Search(hypergraph, known, effort, runs, most).finish(seed)


class Search:
    """`search` in two parts, for a caller that may drop it after seeing the `first` tree, which is None if hopeless."""

    def __init__(
        self,
        hypergraph: Hypergraph,
        known: Sequence[np.ndarray],
        effort: Effort,
        runs: float = 1.0,
        most: float = np.inf,
    ) -> None:
        self.hypergraph, self.effort, self.runs, self.most = hypergraph, effort, runs, most
        self.maximised = hypergraph.maximised()
        #: Modelled seconds: of the search so far, and of one greedy order.
        self.spent = self.greedy_seconds = 0.0
        trees = (tree_of(hypergraph, merges) for merges in known)
        self.known = [tree for tree in trees if sums_before_maximising(tree, self.maximised)]
        judge = veto.get() if runs <= 1 else None
        self.first = _cheapest([*self.known, self._greedy_tree(most_bits=_VETO_BITS if judge else HOPELESS_BITS)])
        if judge:
            judge(hypergraph, self.first)

    def finish(self, seed: int = 0) -> Tree:
        return deque(self.improving(seed), maxlen=1)[0]

    def improving(self, seed: int = 0) -> Iterator[Tree]:
        """The best tree so far: after the greedy restarts, and then after each round of annealing."""
        yield (best := self.start())
        yield from self.anneal(best, seed)

    def budget(self, tree: Tree) -> float:
        """The length of the whole search, which shrinks as the tree gets cheaper."""
        factor, earned = self.effort.factor, deserved_seconds(tree, self.effort, self.runs)
        if self.runs and factor > 1:
            earned = max(earned, min((factor - 1) * _SWEEPS_AN_EFFORT * sweep_seconds(tree), factor * LONGEST_SEARCH))
        earned = min(earned, factor * self.most)
        if earned > factor * HOPEFUL_SECONDS and is_beyond_hope(tree, self.effort):
            earned = factor * HOPEFUL_SECONDS
        if self.runs > 1 and factor:
            return max(earned, _REUSE_SWEEPS * sweep_seconds(tree) + 2 * self.greedy_seconds)
        return earned

    def start(self) -> Tree:
        """The cheapest of the known trees and of some greedy ones."""
        best = self.first
        pairs = len(best.variables) ** 2 / len(best.first) if best else 0
        self.greedy_seconds = costs.greedy_seconds(len(self.hypergraph.variables), pairs)
        jit.expect(np.inf if best is None else best.seconds + self.budget(best))
        # Restarts are wasted where an annealed tree is the better start already.
        restarts = 0 if any(best is tree for tree in self.known) else _RESTARTS
        for restart in range(0 if best else _SWEEPING_RESTART, restarts):
            if best is None and restart > _SWEEPING_RESTART:
                break
            most = _RESTART_SHARE * math.sqrt(max(self.budget(best), 0) * self.greedy_seconds) if best else math.inf
            if self.spent + self.greedy_seconds > most:
                break
            best = _cheapest([best, self._restart(restart)])
            self.spent += self.greedy_seconds
        if best is None:
            raise hopeless()
        return best

    def anneal(self, best: Tree, seed: int) -> Iterator[Tree]:
        """Rounds of growing length, until the budget is spent or they stop finding anything."""
        effort, sweeps, stale_rounds = self.effort, _FIRST_SWEEPS, 0
        while stale_rounds <= effort.factor:
            left, sweep = self.budget(best) - self.spent, sweep_seconds(best)
            if left <= _FEWEST_SWEEPS * sweep + self.greedy_seconds:
                break
            if effort.progress and left > _PROGRESS_SECONDS:
                effort.progress("search", self.spent, self.spent + left)
            seconds, before = left if left < 2 * sweeps * sweep else sweeps * sweep, best.seconds
            chains = _CHAINS if seconds > _CHAINS * _CHAIN_SWEEPS * sweep else 1
            run = functools.partial(self._round, best, seconds, chains, seed)
            best = saved_round(run, self.hypergraph, best, seconds, seed)
            is_stale = chains > 1 and best.seconds > _STALE * before and self.spent > _NOTICEABLE * best.seconds
            stale_rounds = stale_rounds + 1 if is_stale else 0
            self.spent, sweeps, seed = self.spent + seconds, 2 * sweeps, seed + 1
            yield best

    def _round(self, start: Tree, seconds: float, chains: int, seed: int) -> Tree:
        parallel_map = self.effort.parallel_map if seconds > _PARALLEL_SECONDS else in_sequence
        shared, seeds = (self.hypergraph, start, seconds / chains), range(seed * _CHAINS, seed * _CHAINS + chains)
        with stopped_on_exit():
            return min([start, *parallel_map(_chain, shared, seeds, seconds)], key=_seconds)

    def _restart(self, restart: int) -> Tree | None:
        if restart == _SWEEPING_RESTART:
            return self._greedy_tree(sweep=True)
        noise = np.random.default_rng(restart).uniform(-_JITTER, _JITTER, len(self.hypergraph.sizes))
        return self._greedy_tree(np.exp(noise))

    def _greedy_tree(
        self, jitter: np.ndarray | None = None, sweep: bool = False, most_bits: int = HOPELESS_BITS
    ) -> Tree | None:
        hypergraph = self.hypergraph
        order = greedy_order(hypergraph, self.maximised, jitter, sweep, most_bits)
        return None if order is None else tree_of(hypergraph, merges_by_order(hypergraph, order, len(hypergraph.start)))


def _seconds(tree: Tree) -> float:
    return tree.seconds


def _cheapest(trees: Iterable[Tree | None]) -> Tree | None:
    return min((tree for tree in trees if tree is not None), key=_seconds, default=None)


def _chain(shared: tuple[Hypergraph, Tree, float], seed: int) -> Tree:
    return anneal(*shared, seed)
