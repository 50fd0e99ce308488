"""A plan: a reduced model, its tree, its division among workers, and the programs that run it."""

from collections.abc import Sequence

import numpy as np

from rayjt.forking import lazy
from rayjt.kernel.program import Program
from rayjt.plan.costs import LEAST_WIDE
from rayjt.plan.divide.nesting import lone_worker
from rayjt.plan.divide.schedule import schedule
from rayjt.plan.divide.subtrees import Subtree, join, sent_bytes, whole
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.hypergraph import cut
from rayjt.plan.lower.inward import inward
from rayjt.plan.lower.lanes import put_lanes_last
from rayjt.plan.lower.layout import ONLY_INDEXED, Ties, lay_out
from rayjt.plan.lower.steps import COMPLETE, EVERY_LEAF, EVERY_MESSAGE, FORWARD, INWARD, list_steps
from rayjt.plan.lower.subtree_model import SubtreeModel, subtree_models, whole_model
from rayjt.plan.outputs import NO_OUTPUTS
from rayjt.plan.reduce.reduced_model import ReducedModel
from rayjt.plan.resources import Machines
from rayjt.plan.search.cliques import Cliques, cliques_of
from rayjt.plan.search.tree import Tree, tree_of


class Plan:
    """Plain data, with no probabilities in it: it can be pickled, and run on any numbers that fit its shapes.

    `searched` is the tree before any slicing. Without `subtrees` and their schedule, the plan is direct: one program
    that runs in the caller's thread.
    """

    def __init__(
        self,
        reduced: ReducedModel,
        searched: Tree,
        machines: Machines,
        subtrees: Sequence[Subtree] = (),
        placed: Schedule | None = None,
    ) -> None:
        self.reduced, self.graph, self.searched, self.machines = reduced, reduced.graph, searched, machines
        self.subtrees = list(subtrees) or [whole(reduced.hypergraph, searched)]
        self.is_direct = placed is None
        self.seconds = searched.seconds if placed is None else placed.seconds
        self.step_count = len(searched.work)
        self._placed = placed
        self._programs: dict[tuple[int, int, int], Program] = {}

    @lazy
    def schedule(self) -> Schedule:
        return self._placed or schedule(self.subtrees, self.machines._replace(nodes=(0,)))

    @lazy
    def tree(self) -> Tree:
        """The whole tree as it runs, unsliced."""
        return self.searched if self.is_direct else tree_of(self.reduced.hypergraph, self._joined[0])

    @property
    def owners(self) -> np.ndarray:
        """The subtree of each node of `tree`."""
        return self._joined[1]

    @lazy
    def cliques(self) -> Cliques:
        return cliques_of(self.tree)

    @lazy
    def multiply_adds(self) -> float:
        """Those of one collect pass, over every slice."""
        return sum(subtree.multiply_adds for subtree in self.subtrees)

    @lazy
    def subtree_models(self) -> list[SubtreeModel]:
        only, *others = self.subtrees
        # The whole model's outputs and masks name their leaves, so those must be in its own order.
        if not others and len(only.names) == len(self.reduced.given) and (only.sources[1:] > only.sources[:-1]).all():
            return [whole_model(self.reduced, only)]
        return subtree_models(self.reduced, self.subtrees, self.owners[: len(self.tree.merges) + 1])

    @lazy
    def inner(self) -> "Plan | None":
        """The plan of each slice, if the division is nested. To it, the sliced variables are like observed ones."""
        uncut, reduced = self.subtrees[0], self.reduced
        if uncut.inner is None:
            return None
        reduced = reduced._replace(given=reduced.given | ~uncut.free, hypergraph=cut(reduced.hypergraph, uncut.free))
        subtrees, placed, memory = uncut.inner
        return Plan(reduced, uncut.tree, lone_worker(memory), subtrees, placed)

    @lazy
    def sent_bytes(self) -> float:
        return sent_bytes(self.subtrees)

    @property
    def peak_bytes(self) -> float:
        return self.schedule.peak_bytes

    def restore(self, picked: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The model's own states for those that a run picked."""
        return self.reduced.restore(picked, states)

    def undivided(self) -> "Plan":
        """The same tree as one program."""
        return self if self.is_direct else Plan(self.reduced, self.tree, self.machines)

    def in_axis_order(self, variables: np.ndarray) -> list[int]:
        """Variables as the axes of a table have them in a program that keeps EVERY_MESSAGE."""
        return variables[np.argsort(self.tree.rank[variables])].tolist()  # type: ignore[no-any-return]

    def program(self, number: int, reach: int, methods: int, keep: bool = True) -> Program:
        """A subtree's program, in the numbers of its own model; see `steps` for `reach` and `layout` for `methods`."""
        program = self._programs.get((number, reach, methods))
        if program is None:
            program = self._lower(number, reach, methods)
            if keep:
                self._programs[number, reach, methods] = program
        return program

    @lazy
    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        return join(self.subtrees, len(self.reduced.hypergraph.start) - 1)

    def _lower(self, number: int, reach: int, methods: int) -> Program:
        model, subtree = self.subtree_models[number], self.subtrees[number]
        given, outputs = model.given, NO_OUTPUTS if reach in (FORWARD, EVERY_MESSAGE) else model.outputs
        if subtree.sliced:
            given = given.copy()
            given[list(subtree.sliced)] = True
        is_message = subtree.message_nodes()
        if reach == EVERY_MESSAGE:
            is_message[self.cliques.tops] = True
        elif reach == EVERY_LEAF:
            is_message[: len(subtree.sources)] = True
        rank, is_top = self.tree.rank[model.variables], number == len(self.subtrees) - 1
        listed = list_steps(subtree.tree, model.domain.sizes, rank, outputs, is_message, is_top, reach)
        if reach == INWARD:
            listed = inward(listed)
        if methods != ONLY_INDEXED and reach != EVERY_MESSAGE and subtree.tree.entries.max() >= LEAST_WIDE:
            put_lanes_last(subtree.tree, model.domain.sizes, listed.variables)
        ties = Ties(model.sources, model.scope_start, model.scopes, model.masked, model.mask_leaves, outputs)
        return lay_out(listed, model.domain, given, ties, methods, reach >= COMPLETE)
