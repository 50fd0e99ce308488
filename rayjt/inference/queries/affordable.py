"""For a query that has another way to its answer: giving up on a tree before the search for it has cost much."""

import contextlib
from collections.abc import Iterator

from rayjt.model.errors import TooLarge
from rayjt.plan.hypergraph import Hypergraph
from rayjt.plan.search.search import veto
from rayjt.plan.search.tree import Tree


class DearTree(TooLarge):
    """`tree` is None if even a greedy order was hopeless."""

    def __init__(self, tree: Tree | None) -> None:
        self.tree = tree


@contextlib.contextmanager
def no_tree_over(seconds: float) -> Iterator[None]:
    """Within this block, planning raises `DearTree` if its first, greedy tree would run for longer."""

    def judge(_: Hypergraph, tree: Tree | None) -> None:
        if tree is None or tree.seconds > seconds:
            raise DearTree(tree)

    before = veto.set(judge)
    try:
        yield
    finally:
        veto.reset(before)
