"""Dividing a tree among workers and within a memory budget: by slices, by subtrees, or by both.

Four kinds of division compete, and the quickest that fits wins:

1. *Around runs* of wide steps. That repeats nothing, but needs memory for wide messages.
2. *Nested*: a few slices, each divided around its own runs. That repeats a little, in a fraction of the memory.
3. *Uncut*, in slices. That suits a job whose work lies in one clique, and needs no messages at all.
4. *At narrow messages*, with slices in each subtree.

A nested division is annealed at once. The others are first tried with greedy slices, which is cheap, and the best of
each kind again with annealing. The contest ends early once a division is nearly as quick as the workers allow, or
trials have cost a good share of its time.
"""

import functools
import math

from rayjt.model.errors import TooLarge
from rayjt.plan import costs
from rayjt.plan.divide.candidates import longest_lifetime
from rayjt.plan.divide.cuttings import Cutting, NarrowCuts, around_runs
from rayjt.plan.divide.nesting import LEAST_SHARE, nested_trials
from rayjt.plan.divide.runs import LONG_RUNS, SHORT_RUNS, RunLimits
from rayjt.plan.divide.slice_costs import working_bytes
from rayjt.plan.divide.subtrees import centred, rooted_at_an_end, whole
from rayjt.plan.divide.trials import Candidate, Partition, Trial, by_merit, neighbours, try_out
from rayjt.plan.divide.workers import useful_nodes, useful_workers
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.resources import Effort, Machines
from rayjt.plan.search.search import BEYOND_HOPE, HOPEFUL_SECONDS, is_beyond_hope, needs_too_many_slices
from rayjt.plan.search.tree import Tree
from rayjt.report.text import format_need, format_size

#: A division is good enough within this ratio of a perfect split, or within these seconds.
_GOOD_ENOUGH, _WORTH_SEARCH = 1.1, 0.5
#: Greedy trials may take these shares of the best division's time: those around runs, and all of them.
_RUNS_SHARE, _TRIALS_SHARE = 0.25, 0.4
#: Slices of the uncut tree may beat good runs if some variable lives for the first share of its time. If none lives
#: for the second, they repeat so much that they are a last resort.
_LONG_LIFETIME, _SHORT_LIFETIME = 0.8, 0.1
#: A nested division seldom takes less than this many times what its blocks would with nothing repeated.
_NESTED_OVERHEAD = 1.5
#: A shorter job gains less from runs than it takes to plan them.
_WORTH_RUNS = 0.1
#: Blocks have at least this many entries, however many workers share them. Each trial has this many times more.
_LEAST_BLOCK, _LARGER_BLOCKS = 2**13, 4
#: More threads than this would queue for the Python between their blocks, so theirs are larger.
_MOST_THREADS = 8
#: Up to this many threads spend little on handing messages to each other.
_FEW_THREADS = 3
#: About what a whole run takes for each entry of its message.
_RUN_ENTRY_SECONDS = 20e-9
#: More cuts are given up after this many trials in a row that leave this share of the time.
_MOST_STALE, _STALE = 2, 0.95
#: Annealing seldom makes up for starting this far behind. A division that is the second factor from a perfect split
#: is poor enough to try all the same.
_LONG_SHOT, _POOR = 8, 3
#: A long model looks hopeless if its greedy slices are this many times over the time limit.
_FAR = 10
#: The effort after each slice, in the short trial of a job that looks hopeless.
_LIGHT_EFFORT = 0.03


def partition(hypergraph: Hypergraph, tree: Tree, machines: Machines, effort: Effort) -> Partition:
    """The quickest division found that fits. Raises `TooLarge` if none does."""
    uncut = whole(hypergraph, tree)
    if not needs_too_many_slices(tree, machines.memory * machines.node_count, effort.limit):
        best = _Contest(hypergraph, tree, useful_nodes(uncut, machines), effort).winner().result
        if best.schedule.peak_bytes <= machines.memory:
            return best
    raise TooLarge(
        f"Unsliced, the model needs {format_need(working_bytes(uncut))} of memory. No way was found to slice "
        f"it into the budget of {format_size(machines.memory)} within the time limit. Raise --memory or --effort."
    )


class _Contest:
    def __init__(self, hypergraph: Hypergraph, tree: Tree, machines: Machines, effort: Effort) -> None:
        self.hypergraph, self.tree, self.machines, self.effort = hypergraph, tree, machines, effort
        self.uncut, self.ideal = Cutting([whole(hypergraph, tree)], tree.rank), tree.seconds / machines.workers
        self.lifetime, self.trials = longest_lifetime(self.uncut.subtrees[0]), list[Trial]()
        #: The modelled time of the greedy trials, from the first that has fitted on.
        self.spent = 0.0

    def winner(self) -> Trial:
        lifetime, is_far_off = self.lifetime, is_beyond_hope(self.tree, self.effort)
        # The likelier winner comes first, and leaves the other less time. Only threads share wide messages for nothing.
        runs = self._around_runs() if self.machines.transfers.is_in_process else None
        self._nest(self._light_effort if is_far_off else self.effort)
        runs = self._around_runs() if runs is None else runs
        if self._is_decided() and lifetime < _LONG_LIFETIME:
            return self.best
        choices = self._choices_of_workers()
        finalists = runs + self._uncut(choices, lifetime > _SHORT_LIFETIME)
        if not self._is_decided():
            # Runs beat any subtrees that last longer than their variables do, since slices of those repeat much.
            has_runs = any(trial.price < math.inf for trial in runs)
            finalists += self._at_narrow_messages(choices, 1 / lifetime if has_runs and lifetime else 2)
            if all(trial.price == math.inf for trial in finalists) and lifetime <= _SHORT_LIFETIME:
                finalists += self._uncut(choices, may_shrink=True)
            if not (is_far_off or self._slices_multiply()) or self._shows_promise():
                if is_far_off:
                    self._nest(self.effort)
                self._anneal(finalists)
        return self.best

    @property
    def best(self) -> Trial:
        return min(self.trials, key=by_merit)

    def _is_decided(self) -> bool:
        return bool(self.trials) and self.best.price <= max(_GOOD_ENOUGH * self.ideal, self.ideal + _WORTH_SEARCH)

    def _has_time(self, share: float) -> bool:
        return self.spent < share * max(self.best.price, _WORTH_SEARCH)

    def _try(self, candidate: Candidate) -> Trial:
        self.trials.append(trial := try_out(candidate, self.effort.without_annealing()))
        self.spent += trial.planning_seconds if self.best.price < math.inf else 0.0
        return trial

    def _with_best_workers(self, trial: Trial) -> Trial:
        """Move on to the same cutting on other workers, for as long as that helps."""
        while trial.result.schedule.seconds * self.machines.workers <= BEYOND_HOPE * self.effort.limit:
            better = next((new for new in map(self._try, neighbours(trial)) if new.improves_on(trial)), None)
            if better is None:
                break
            trial = better
        return trial

    def _choices_of_workers(self) -> list[Machines]:
        """All of them and, where memory is short, one on each node: with all its memory, that one may beat them."""
        machines = self.machines
        is_short = machines.workers_per_node > 1 and not self._fits_uncut(machines)
        return [machines, machines.with_at_most(1)] if is_short else [machines]

    def _fits_uncut(self, machines: Machines) -> bool:
        return self._uncut_bytes * machines.workers_per_node <= machines.memory

    @functools.cached_property
    def _uncut_bytes(self) -> float:
        return working_bytes(self.uncut.subtrees[0])

    def _uncut(self, choices: list[Machines], may_shrink: bool) -> list[Trial]:
        """Slices that were annealed for a nested division are a far better start than none."""
        cutting = self.uncut
        if nested := [trial for trial in self.trials if trial.result.subtrees[0].inner]:
            (subtree,) = min(nested, key=by_merit).result.subtrees
            cutting = cutting._replace(subtrees=[subtree._replace(inner=None)])
        possible = [machines for machines in choices if may_shrink or self._fits_uncut(machines)]
        return [self._try(Candidate(cutting, machines, machines.workers)) for machines in possible]

    def _around_runs(self) -> list[Trial]:
        """The best trial; or none if no table is wide or the job is brief."""
        machines, widest = self.machines, float(self.tree.entries.max())
        shares = min(useful_workers(_RUN_ENTRY_SECONDS * widest / 2, machines), machines.workers)
        threads = machines.workers if machines.transfers.is_in_process else 1
        block = max(min(costs.BLOCK_ENTRIES * max(threads / _MOST_THREADS, 1), widest / shares), _LEAST_BLOCK)
        if block >= widest or not _WORTH_RUNS <= self.tree.seconds <= BEYOND_HOPE * self.effort.limit:
            return []
        tree = centred(self.hypergraph, self.tree, bool(self.effort.factor))
        are_messages_dear = machines.workers > _FEW_THREADS or not machines.transfers.is_in_process
        trials = self._with_larger_blocks(tree, block, LONG_RUNS) if are_messages_dear else []
        if not trials or self._has_time(_TRIALS_SHARE):
            trials += self._with_larger_blocks(tree, block, SHORT_RUNS)
        if self.effort.factor and not tree.maximises[-1] and all(trial.price == math.inf for trial in trials):
            # The two sides of a centred tree run at once, and so hold twice the messages of a single chain.
            trials += self._with_larger_blocks(rooted_at_an_end(self.hypergraph, tree), block, SHORT_RUNS)
        return sorted(trials, key=by_merit)[:1]

    def _with_larger_blocks(self, tree: Tree, block: float, limits: RunLimits) -> list[Trial]:
        machines, widest, trials, before = self.machines, tree.entries.max(), list[Trial](), math.inf
        while block < widest and (not trials or self._has_time(_RUNS_SHARE)):
            last = math.inf
            for cutting in around_runs(self.hypergraph, tree, block, machines, limits):
                trials.append(
                    trial := self._with_best_workers(self._try(Candidate(cutting, machines, machines.workers)))
                )
                is_narrow = all(subtree.message_bytes <= costs.CACHE_BYTES for subtree in cutting.subtrees)
                if (is_narrow and trial.price < math.inf) or last < trial.price or not self._has_time(_RUNS_SHARE):
                    break
                last = trial.price
            price = min((trial.price for trial in trials), default=math.inf)
            if price > _STALE * before or price == math.inf:
                break
            block, before = _LARGER_BLOCKS * block, price
        return trials

    def _at_narrow_messages(self, choices: list[Machines], fewest: float) -> list[Trial]:
        """The best trial, with ever more cuts; or none if the tree cannot be cut."""

        def tried(cutting: Cutting) -> Trial:
            # Either subtrees run side by side, a worker each, or all the workers share each heavy one.
            every = (
                Candidate(cutting, machines, ways) for machines in choices for ways in sorted({1, machines.workers})
            )
            return min(map(self._try, every), key=by_merit)

        cuts = NarrowCuts(self.hypergraph, centred(self.hypergraph, self.tree, bool(self.effort.factor)), self.machines)
        trials, price, stale = list[Trial](), math.inf, 0
        for cutting in cuts.ever_more(fewest):
            trials.append(tried(cutting))
            before, price = price, min(price, trials[-1].price)
            stale = stale + 1 if _STALE * before < price < math.inf else 0
            if price < _GOOD_ENOUGH * self.ideal or stale == _MOST_STALE or not self._has_time(_TRIALS_SHARE):
                break
        if price == math.inf:
            trials += next(([trial] for trial in map(tried, cuts.ever_fewer()) if trial.price < math.inf), [])
        own = sorted(trials, key=by_merit)[:1]
        return [self._with_best_workers(trial) if trial.price <= _POOR * self.best.price else trial for trial in own]

    def _nest(self, effort: Effort) -> None:
        """Anneal for no longer than half the time that is left to gain."""
        price = min((trial.price for trial in self.trials), default=math.inf)
        gain = price - _NESTED_OVERHEAD * LEAST_SHARE * self.ideal
        if gain > _WORTH_SEARCH and self.lifetime > _SHORT_LIFETIME and self.tree.seconds >= _WORTH_RUNS:
            effort = effort._replace(longest=min(effort.longest, gain / 2))
            self.trials += nested_trials(self.uncut.subtrees[0], self.machines, effort, price)

    @property
    def _light_effort(self) -> Effort:
        return self.effort._replace(factor=_LIGHT_EFFORT * self.effort.factor, longest=HOPEFUL_SECONDS / _LIGHT_EFFORT)

    def _slices_multiply(self) -> bool:
        """Whether the trials look hopeless, as those of a long model may even if each of its tables fits."""
        least = min(trial.result.schedule.seconds * trial.candidate.machines.workers for trial in self.trials)
        return self.lifetime <= _SHORT_LIFETIME and least > _FAR * self.effort.limit

    def _shows_promise(self) -> bool:
        """Whether the best trial comes near the limit, at once or with a little annealing after each of its slices."""
        trial, limit = self.best, self.effort.limit / self.machines.workers
        if trial.price > limit and self.effort.factor:
            trial = try_out(trial.candidate, self._light_effort)
        return trial.price <= BEYOND_HOPE * limit

    def _anneal(self, finalists: list[Trial]) -> None:
        """Each for no longer than half the time that is left to gain."""
        greedy_best = self.best.price
        for trial in sorted(finalists, key=by_merit):
            candidate, price = trial.candidate, self.best.price
            gain = price - self.tree.seconds / candidate.machines.workers
            # Greedy slices say least about an uncut tree, where annealing can gain a thousandfold.
            is_last_hope = candidate.cutting is self.uncut and _POOR * self.ideal + _WORTH_SEARCH < price < math.inf
            if gain > 0 and (is_last_hope or trial.price <= _LONG_SHOT * greedy_best):
                self.trials.append(try_out(candidate, self.effort._replace(longest=min(self.effort.longest, gain / 2))))
        winner, machines = self.best.candidate, self.machines
        if self.best.price < greedy_best and winner.ways < machines.workers:
            # Its workers were chosen for its greedy slices, and the annealed ones may have room for all of them.
            annealed = winner.cutting._replace(subtrees=self.best.result.subtrees)
            self._with_best_workers(self._try(Candidate(annealed, machines, machines.workers)))
