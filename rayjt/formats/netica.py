"""Netica's DNET-1 text format."""

import bisect
import itertools
import logging
import math
import re

import numpy as np

from rayjt.formats import braces
from rayjt.formats.builder import NetworkBuilder, unsupported
from rayjt.formats.quoting import QUOTATION, SLASH_COMMENT, labels, unquote
from rayjt.formats.source import Malformed, decode, excerpt, line_at
from rayjt.model.network import Model

_DECORATION = re.compile(rf"{SLASH_COMMENT}|{QUOTATION}")
_NODE_ATTRIBUTES = {"states", "parents", "probs", "functable"}
_INNERMOST = re.compile(r"\(([^()]*)\)")


def read(data: bytes) -> Model:
    text = unquote(decode(data), _DECORATION)
    network = NetworkBuilder(lambda offset: line_at(text, offset))
    nets = braces.parse(text).blocks
    if len(nets) != 1 or nets[0].header.lower().split()[:1] != ["bnet"]:
        raise Malformed("A Netica file holds one `bnet NAME { ... }` and nothing else.", line_at(text, 0))
    network.name = " ".join(labels(nets[0].header)[1:])
    nodes = {}
    for block in nets[0].blocks:
        keyword, *names = labels(block.header) or [""]
        is_node = keyword.lower() == "node"
        if _setting(block, "kind") == "CONSTANT" or not (is_node or block.values.keys() & _NODE_ATTRIBUTES):
            continue
        if not is_node or len(names) != 1:
            raise network.error(block.place, f"Expected `node NAME`, but found {excerpt(block.header)}.")
        _check_kind(network, names[0], block)
        network.add_variable(names[0], _states(network, names[0], block), block.place)
        nodes[names[0]] = block
    for child, block in nodes.items():
        _add_table(network, child, block)
    if found := [child for child, block in nodes.items() if "evidence" in block.values or "likelihood" in block.values]:
        logging.getLogger("rayjt").warning("The findings saved in the file are not applied: %s.", ", ".join(found[:8]))
    return network.build()


def _setting(node: braces.Block, name: str) -> str:
    return " ".join(node.words(name)).upper()


def _is_continuous(node: braces.Block) -> bool:
    return _setting(node, "discrete") == "FALSE"


def _check_kind(network: NetworkBuilder, name: str, node: braces.Block) -> None:
    kind = _setting(node, "kind") or "NATURE"
    if kind != "NATURE":
        refused = "decision models" if kind in ("DECISION", "UTILITY") else "such nodes"
        raise unsupported(refused, f"{name!r} is a {kind.lower()} node", network.line_of(node.place))
    if any(delay != "0" for delay in node.words("delays")):
        raise unsupported("dynamic models", f"{name!r} has a time delay", network.line_of(node.place))
    if _is_continuous(node) and not node.words("levels"):
        raise unsupported("continuous variables", f"{name!r} is not discretised", network.line_of(node.place))


def _states(network: NetworkBuilder, name: str, node: braces.Block) -> list[str]:
    """States go by their names, else their titles, else their levels, else their positions."""
    levels = node.words("levels")
    if _is_continuous(node):
        levels = [f"{low} to {high}" for low, high in itertools.pairwise(levels)]
    titles = node.words("statetitles")
    if states := node.words("states") or (all(titles) and titles) or levels:
        return states
    count = _setting(node, "numstates")
    if not re.fullmatch("[0-9]{1,9}", count):
        return []
    network.reserve(name, 32 * int(count), node.place)  # a label costs more than an entry
    return list(map(str, range(int(count))))


def _add_table(network: NetworkBuilder, child: str, node: braces.Block) -> None:
    parents = node.words("parents")
    if "probs" in node.values:
        table = _probabilities(network, child, parents, node.values["probs"])
    elif "functable" in node.values:
        place = node.values["functable"].place
        table = network.function_table(child, parents, _outcomes(network, child, node), place)
    else:
        cause = "only an equation. Use Netica's Equation to Table first" if "equation" in node.values else "no table"
        raise network.error(node.place, f"Node {child!r} has {cause}.")
    network.add_table(child, parents, table, node.place)


def _probabilities(network: NetworkBuilder, child: str, parents: list[str], probs: braces.Value) -> np.ndarray:
    words = probs.words()
    *outer, width = network.shape(child, parents, probs.place)
    rows = math.prod(outer)
    # Old files leave out each row's last number. Only rows in parentheses tell that from a table with rows missing.
    short = len(words) == rows * (width - 1)
    if not short or sum(len(row.split()) == width - 1 for row in _INNERMOST.findall(probs.text)) != rows:
        return network.table(child, parents, words, probs.place)
    given = network.numbers(child, words, len(words), probs.place).reshape(*outer, width - 1)
    with np.errstate(all="ignore"):
        return np.concatenate([given, np.fmax(1 - given.sum(axis=-1, keepdims=True), 0)], axis=-1)


def _outcomes(network: NetworkBuilder, child: str, node: braces.Block) -> list[str]:
    """The state for each entry of a function table, which is a state's name, `#position` or a value."""
    states, (_, place) = network.states[child], node.values["functable"]
    known = {f"#{position}": state for position, state in enumerate(states)} | {state: state for state in states}
    entries, levels = node.words("functable"), node.words("levels")
    values = sorted(set(entries) - set(known)) if levels else []
    bounds = network.numbers(child, levels, len(states) + _is_continuous(node), place).tolist() if values else []
    positions = {level: position for position, level in enumerate(bounds)}
    ascending = bounds == sorted(bounds)
    for word, value in zip(values, network.numbers(child, values, len(values), place).tolist()):
        if not _is_continuous(node):
            known[word] = states[positions[value]] if value in positions else word
        elif ascending and bounds[0] <= value <= bounds[-1]:
            known[word] = states[min(bisect.bisect_right(bounds, value), len(states)) - 1]
    return [known.get(entry, entry) for entry in entries]
