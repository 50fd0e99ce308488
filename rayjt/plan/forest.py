"""A forest: what replaces a plan once a model has been reduced by its numbers. It serves those numbers alone."""

from typing import NamedTuple

import numpy as np

from rayjt.model.arrays import Arrays
from rayjt.plan import costs
from rayjt.plan.plan import Plan
from rayjt.plan.reduce.reduced_model import ReducedModel
from rayjt.plan.resources import Machines
from rayjt.plan.search.tree import Tree
from rayjt.plan.signed_slices import signed_bytes, signed_seconds


class Factorised(NamedTuple):
    """A model under some findings, as a core and conditionals; see `reduce.by_numbers`.

    The model's variables keep their numbers and all their states, and new variables follow them.
    """

    tables: Arrays
    log_constant: float
    #: The core's tables come first. Each later one is the conditional of its child here, parents before children.
    children: np.ndarray
    #: For each table, the model's table that it is an untouched copy of, or -1.
    sources: np.ndarray
    #: For each variable, the model's variable that it is or stands in for.
    origins: np.ndarray
    #: For each of the model's variables, the one that has just its possible states.
    narrowed: np.ndarray
    applied: dict[str, int]

    @property
    def core_count(self) -> int:
        return self.tables.factor_count - len(self.children)


class Excerpt(NamedTuple):
    """The core and some conditionals, as a model of their own."""

    tables: Arrays
    #: If any gates are in their signed form: the low part of every entry, and how many gates.
    low: np.ndarray | None
    signed_gates: int
    #: The factorised model's number for each variable, in rising order. Those of the signed forms are beyond its own.
    variables: np.ndarray

    def seconds(self, tree: Tree) -> float:
        return tree.seconds if self.low is None else costs.signed_seconds(tree.work.sum(), tree.stored, len(tree.work))


class Member(NamedTuple):
    """One tree of a forest."""

    excerpt: Excerpt
    plan: Plan
    #: Where its beliefs go among the query's.
    places: np.ndarray

    @property
    def is_signed(self) -> bool:
        return self.excerpt.low is not None

    @property
    def seconds(self) -> float:
        return signed_seconds(self.plan.subtrees[0]) if self.is_signed else self.plan.seconds

    @property
    def peak_bytes(self) -> float:
        return signed_bytes(self.plan.subtrees[0]) if self.is_signed else self.plan.peak_bytes


class Forest:
    """Each member gives some of the query's beliefs, and any of them the total. Impossible findings have none."""

    def __init__(
        self, reduced: ReducedModel, factorised: Factorised | None, members: list[Member], machines: Machines
    ) -> None:
        self.reduced, self.graph, self.machines = reduced, reduced.graph, machines
        self.factorised, self.members = factorised, members
        self.seconds = float(sum(member.seconds for member in members))
        self.is_signed = any(member.is_signed for member in members)

    @property
    def peak_bytes(self) -> float:
        return max((member.peak_bytes for member in self.members), default=0.0)

    def restore(self, picked: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Nothing is left to do: the conditionals have drawn the model's own states."""
        return picked
