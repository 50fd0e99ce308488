"""A division as plain records, for a checkpoint or an `.rjt` file.

Compiled code checks no index, and a file may hold anything. So a record has only what was chosen: a subtree's leaves,
merges, sliced variables and shards, the order of its message's axes, and any inner division. All else is worked out
from the hypergraph.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rayjt import jit
from rayjt.model.errors import InputError
from rayjt.model.lists import starts_of
from rayjt.plan.divide.nesting import rescheduled
from rayjt.plan.divide.slicing import resliced
from rayjt.plan.divide.subtrees import InnerDivision, Subtree, whole
from rayjt.plan.hypergraph import NO_VARIABLES, Hypergraph, cut
from rayjt.plan.search.stored import is_permutation, is_tree
from rayjt.plan.search.tree import Tree, tree_of

#: Slices are numbered in 64 bits. No division has this many shards of one subtree, and listing more would take long.
_MOST_SLICES, _MOST_SHARDS = 2**62, 2**16


def subtree_records(subtrees: Sequence[Subtree]) -> list[dict[str, Any]]:
    return [
        {
            "sources": subtree.sources,
            "kept": subtree.kept,
            "merges": subtree.tree.merges,
            "sliced": list(subtree.sliced),
            "shards": subtree.shards,
            "inner": subtree.inner and _inner_record(subtree.inner),
        }
        for subtree in subtrees
    ]


def subtrees_from(records: Sequence[dict[str, Any]], hypergraph: Hypergraph) -> list[Subtree]:
    """Raises `InputError` unless the records are exactly a division of this hypergraph."""
    try:
        subtrees = _sliced(records, hypergraph)
        return [_nested(subtrees, inner)] if (inner := records[0].get("inner")) else subtrees
    except (LookupError, TypeError, ValueError):
        raise _damaged() from None


def checked_tree(hypergraph: Hypergraph, merges: np.ndarray, kept: np.ndarray = NO_VARIABLES) -> Tree:
    """`tree_of`, for merges from a file."""
    jit.expect(math.inf)
    _require(is_tree(merges, len(hypergraph.anchors)))
    return tree_of(hypergraph, merges, kept)


def _inner_record(inner: InnerDivision) -> dict[str, Any]:
    return {"subtrees": subtree_records(inner.subtrees), "memory": float(inner.memory)}


def _sliced(records: Sequence[dict[str, Any]], hypergraph: Hypergraph) -> list[Subtree]:
    return [_in_shards(*own) for own in zip(_unsliced(records, hypergraph), records)]


def _nested(subtrees: Sequence[Subtree], record: dict[str, Any]) -> Subtree:
    (uncut,), memory = subtrees, float(record["memory"])
    _require(np.array_equal(uncut.sources, np.arange(len(uncut.sources))) and 0 < memory < math.inf)
    return uncut._replace(inner=rescheduled(_sliced(record["subtrees"], cut(uncut.hypergraph, uncut.free)), memory))


def _unsliced(records: Sequence[dict[str, Any]], hypergraph: Hypergraph) -> list[Subtree]:
    sources, leaves = [_integers(record["sources"]) for record in records], len(hypergraph.anchors)
    # Each table and each message has one reader.
    _require(is_permutation(np.concatenate(sources) + len(records) - 1, leaves + len(records) - 1))
    if len(records) == 1 and np.array_equal(sources[0], np.arange(leaves)):
        return [whole(hypergraph, checked_tree(hypergraph, _integers(records[0]["merges"])))]
    subtrees: list[Subtree] = []
    # For each variable, how many of the tables and messages that are still unread have it.
    unread = np.bincount(hypergraph.variables, minlength=len(hypergraph.sizes))
    for own, record in zip(sources, records):
        # A message comes from an earlier subtree, and is never merely passed on.
        _require(own.min() >= -len(subtrees) and (len(own) > 1 or own[0] >= 0))
        names, part = _part(hypergraph, own.tolist(), subtrees)
        unread[names] -= np.bincount(part.variables)
        kept = _integers(record["kept"])
        _require(np.array_equal(np.sort(kept), np.flatnonzero(unread[names])))
        unread[names[kept]] += 1
        subtrees.append(Subtree(own, names, part, kept, checked_tree(part, _integers(record["merges"]), kept)))
    return subtrees


def _part(hypergraph: Hypergraph, sources: list[int], earlier: Sequence[Subtree]) -> tuple[np.ndarray, Hypergraph]:
    """The variables of some tables and messages, and their hypergraph, which numbers them for itself."""
    scopes, anchors = [], []
    for source in sources:
        if source >= 0:
            scopes.append(hypergraph.scope(source))
            anchors.append(hypergraph.anchors[source])
        else:
            child = earlier[~source]
            scopes.append(child.names[child.kept])
            anchors.append(child.tree.maximises[-1])
    names, variables = np.unique(np.concatenate(scopes), return_inverse=True)
    start = starts_of([len(scope) for scope in scopes])
    return names, Hypergraph(hypergraph.sizes[names], start, variables, np.array(anchors))


def _in_shards(subtree: Subtree, record: dict[str, Any]) -> Subtree:
    sliced, shards = tuple(record["sliced"]), record["shards"]
    _require(all(type(number) is int for number in (*sliced, shards)))
    _require(len(set(subtree.hypergraph.variables.tolist()).intersection(sliced)) == len(sliced))
    subtree = resliced(subtree, sliced) if sliced else subtree
    _require(0 < shards <= min(subtree.slices, _MOST_SHARDS) and subtree.slices <= _MOST_SLICES)
    return subtree._replace(shards=shards)


def _integers(stored: Any) -> np.ndarray:
    return np.asarray(stored).astype(np.int64, casting="safe")


def _require(is_sound: bool | np.bool_) -> None:
    if not is_sound:
        raise _damaged()


def _damaged() -> InputError:
    return InputError("The stored plan does not fit the model: the .rjt file or checkpoint that holds it is damaged.")
