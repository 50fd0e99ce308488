"""A plan: a simplified network, its tree, its division among workers, and the programs that run it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rayjt.kernel.program import Program
from rayjt.plan.cliques import Cliques, cliques_of
from rayjt.plan.layout import Ties, lay_out
from rayjt.plan.network import Network
from rayjt.plan.regions import Region, join, whole
from rayjt.plan.schedule import Machines, Schedule, schedule
from rayjt.plan.simplify import Domain, Structure
from rayjt.plan.slicing import free_in
from rayjt.plan.steps import COMPLETE, FORWARD, Outputs, list_steps, marginals_of
from rayjt.plan.tree import NO_VARIABLES, Tree, tree_of

_NO_OUTPUTS = marginals_of(NO_VARIABLES, NO_VARIABLES, NO_VARIABLES)


class Scene(NamedTuple):
    """A network under some kind of evidence, before any tree is chosen."""

    network: Network
    domain: Domain
    #: The variables cut out because they are observed, and those that stay but may be masked by evidence.
    given: np.ndarray
    masked: np.ndarray
    structure: Structure
    outputs: Outputs


class Plan:
    """`searched` is the tree before any slicing. Without `regions` and their schedule, the plan is direct: one program
    that runs in the caller's thread."""

    def __init__(
        self,
        scene: Scene,
        searched: Tree,
        machines: Machines,
        regions: Sequence[Region] = (),
        placed: Schedule | None = None,
    ) -> None:
        self.scene, self.searched, self.machines = scene, searched, machines
        self.regions = regions or [whole(scene.structure, searched)]
        self.is_direct = placed is None
        self.seconds = searched.seconds if placed is None else placed.seconds
        self._placed = placed
        self._programs: dict[tuple[int, int, int], Program] = {}

    @cached_property
    def schedule(self) -> Schedule:
        return self._placed or schedule(self.regions, self.machines._replace(nodes=(0,)))

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray]:
        return join(self.regions, len(self.scene.structure.start) - 1)

    @cached_property
    def tree(self) -> Tree:
        """The whole tree, unsliced."""
        return self.searched if self.is_direct else tree_of(self.scene.structure, self._joined[0])

    @property
    def owners(self) -> np.ndarray:
        """The region of each node of `tree`."""
        return self._joined[1]

    @cached_property
    def cliques(self) -> Cliques:
        return cliques_of(self.tree)

    @property
    def multiply_adds(self) -> float:
        """Those of one collect pass, over every slice."""
        return float(sum(region.slices * region.tree.work.sum() for region in self.regions))

    def in_order(self, variables: np.ndarray) -> np.ndarray:
        """Variables in the order that every table's axes have."""
        return variables[np.argsort(self.tree.rank[variables])]

    def program(self, number: int, reach: int, methods: int) -> Program:
        """A region's program; see `steps` for `reach` and `layout` for `methods`."""
        key = number, reach, methods
        if key not in self._programs:
            self._programs[key] = self._build(number, reach, methods)
        return self._programs[key]

    def _build(self, number: int, reach: int, methods: int) -> Program:
        scene, region = self.scene, self.regions[number]
        given, masked, outputs = scene.given, scene.masked, _NO_OUTPUTS if reach == FORWARD else scene.outputs
        mask_leaves = scene.network.homes[masked]
        if region.sliced:
            given = given.copy()
            given[list(region.sliced)] = True
        if len(self.regions) > 1:
            leaf_of = np.full(len(scene.structure.start) - 1, -1)
            leaf_of[region.sources[region.sources >= 0]] = np.flatnonzero(region.sources >= 0)
            mask_leaves, outputs = leaf_of[mask_leaves], _own_outputs(outputs, leaf_of[outputs.leaf])
            masked, mask_leaves = masked[mask_leaves >= 0], mask_leaves[mask_leaves >= 0]
        is_top, sizes = number == len(self.regions) - 1, scene.domain.sizes
        listed = list_steps(
            region.tree, sizes, free_in(region), self.tree.rank, outputs, region.sources < 0, is_top, reach
        )
        ties = Ties(region.sources, masked, mask_leaves, outputs)
        return lay_out(listed, scene.network, scene.domain, given, ties, methods, reach == COMPLETE)


def _own_outputs(outputs: Outputs, leaves: np.ndarray) -> Outputs:
    own, lengths = leaves >= 0, np.diff(outputs.start)
    start = np.concatenate(([0], np.cumsum(lengths[own])))
    return Outputs(start, outputs.variables[np.repeat(own, lengths)], leaves[own], outputs.base[own])
