"""GeNIe's and SMILE's XDSL. Variables and states go by their `id`; display names are decoration."""

import json
from collections.abc import Iterator
from html import escape

import numpy as np

from rayjt.formats import markup, noisymax, writing
from rayjt.formats.builder import NetworkBuilder, unsupported
from rayjt.formats.source import Malformed
from rayjt.model.network import ROW_TOLERANCE, Model

#: A noisy-max node with a full table of at most this many entries is stored as that table.
MAX_FULL_NOISY_MAX = 1024

_UNSUPPORTED = {
    **dict.fromkeys(("decision", "utility", "mau"), "decision models"),
    "equation": "continuous variables and equations",
}
#: The property that keeps, as JSON, the labels for which identifiers had to stand in.
_TRUE_LABELS = "rayjt_labels"


def read(data: bytes) -> Model:
    root = markup.parse(data)
    if root.tag != "smile":
        raise Malformed(f"A GeNIe file starts with <smile>, not <{root.tag}>.", root.line)
    nodes = root.one("nodes").children
    if dynamic := root.all("dynamic") or [node for node in nodes if "dynamic" in node.attributes]:
        raise unsupported("dynamic models", "This network has time slices", dynamic[0].line)
    network = NetworkBuilder()
    network.name = root.attributes.get("id", "")
    names = {_id(node): _add_variable(network, node) for node in nodes}
    for node in nodes:
        child, parents = names[_id(node)], [names.get(parent, parent) for parent in node.words("parents")]
        if node.tag == "noisymax":
            _add_noisy_max(network, child, _noisy_max(network, child, parents, node), node.line)
            continue
        if node.tag == "cpt":
            listed = node.one("probabilities")
            table = network.table(child, parents, listed.text.split(), listed.line)
        else:
            listed, states = node.one("resultingstates"), dict(zip(map(_id, node.all("state")), network.states[child]))
            table = network.function_table(child, parents, [states.get(s, s) for s in listed.text.split()], listed.line)
        network.add_table(child, parents, table, node.line)
    return network.build()


def _id(element: markup.Element) -> str:
    if "id" not in element.attributes:
        raise Malformed(f"<{element.tag}> has no id.", element.line)
    return element.attributes["id"]


def _add_variable(network: NetworkBuilder, node: markup.Element) -> str:
    if node.tag not in ("cpt", "deterministic", "noisymax"):
        refused = _UNSUPPORTED.get(node.tag, f"{node.tag} nodes")
        raise unsupported(refused, f"{_id(node)!r} is a <{node.tag}> node", node.line)
    name, states = _id(node), list(map(_id, node.all("state")))
    for kept in node.all("property"):
        if kept.attributes.get("id") == _TRUE_LABELS:
            try:
                true_name, true_states = json.loads(kept.text)
                name, states = str(true_name.get(name, name)), [str(true_states.get(s, s)) for s in states]
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise Malformed(f"The property {_TRUE_LABELS} is damaged.", kept.line) from None
    network.add_variable(name, states, node.line)
    return name


def _noisy_max(network: NetworkBuilder, child: str, parents: list[str], node: markup.Element) -> noisymax.NoisyMax:
    """`strengths` orders each parent's states; `parameters` has a row for each in that order, then the leak."""
    if len(set(parents)) < len(parents):
        raise network.error(node.line, f"{child!r} names a parent twice.")
    sizes = [network.shape(child, [parent], node.line)[0] for parent in parents]
    width, listed = len(network.states[child]), node.one("parameters")
    rows = network.numbers(child, listed.text.split(), (sum(sizes) + 1) * width, listed.line).reshape(-1, width)
    if not (np.abs(rows - 0.5) <= 0.5 + ROW_TOLERANCE).all() or (rows < 0).any():
        raise network.error(listed.line, f"The parameters of {child!r} have a negative, NaN or too large entry.")
    sums = rows.sum(axis=1, keepdims=True)
    if (np.abs(sums - 1) > ROW_TOLERANCE + 1e-12).any():
        row = int(np.abs(sums - 1).argmax())
        raise network.error(listed.line, f"Row {row + 1} of the parameters of {child!r} sums to {sums[row, 0]:.6g}.")
    rows /= sums
    strengths = network.numbers(child, node.words("strengths"), sum(sizes), node.line)
    causes, start = [], 0
    for parent, size in zip(parents, sizes):
        order = strengths[start : start + size]
        if not np.array_equal(np.sort(order), np.arange(size)):
            raise network.error(node.line, f"The strengths of {child!r} must list each state of {parent!r} once.")
        causes.append(rows[start + order.argsort()])
        start += size
    return noisymax.NoisyMax(tuple(parents), causes, rows[-1])


def _add_noisy_max(network: NetworkBuilder, child: str, node: noisymax.NoisyMax, line: int) -> None:
    network.reserve(child, sum(cause.size for cause in node.causes) * len(node.leak), line)
    if not node.parents or (len(node.parents) < 32 and node.entries() <= MAX_FULL_NOISY_MAX):
        network.add_table(child, node.parents, node.full_table(), line)
        return
    chain = [network.add_hidden(f"{child} (noisy-max {k})", network.states[child]) for k in range(len(node.parents))]
    network.add_table(chain[0], [], node.leak, line)
    for so_far, result, parent, cause in zip(chain, [*chain[1:], child], node.parents, node.causes):
        network.add_table(result, [so_far, parent], noisymax.link(cause), line)


def write(model: Model) -> Iterator[str]:
    writing.check_conditional(model, "GeNIe .xdsl")
    writing.check_one_line(model, "GeNIe .xdsl")
    gates = writing.noisy_max_nodes(model, "GeNIe .xdsl")
    tables = {factor.variables[-1]: factor.table for factor in model.factors}
    parents = {child: gates[child].parents if child in gates else model.parents[child] for child in model.states}
    ids = writing.identifiers(model.states)
    state_ids = {variable: writing.identifiers(states) for variable, states in model.states.items()}
    writing.note_identifiers("GeNIe", [ids, *state_ids.values()])
    title = writing.identifier(model.name or "network")
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="{title}" numsamples="10000">\n  <nodes>\n'
    order = _parents_first(parents)
    for child in order:
        tag = "noisymax" if child in gates else "cpt"
        lines = [f'<state id="{state}" />' for state in state_ids[child].values()]
        if parents[child]:
            lines.append(f"<parents>{' '.join(ids[parent] for parent in parents[child])}</parents>")
        lines += _parameters(gates[child]) if child in gates else [_listed("probabilities", tables[child])]
        kept = [{new: old for old, new in n.items() if new != old} for n in ({child: ids[child]}, state_ids[child])]
        if any(kept):
            lines.append(f'<property id="{_TRUE_LABELS}">{escape(json.dumps(kept), quote=False)}</property>')
        yield "\n      ".join([f'    <{tag} id="{ids[child]}">', *lines]) + f"\n    </{tag}>\n"
    yield f'  </nodes>\n  <extensions>\n    <genie version="1.0" app="rayjt" name="{title}">\n'
    for position, child in enumerate(order):
        left, top = 20 + 140 * (position % 10), 20 + 90 * (position // 10)
        look = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'
        box = f"<position>{left} {top} {left + 100} {top + 50}</position>"
        yield f'      <node id="{ids[child]}"><name>{escape(child)}</name>{look}{box}</node>\n'
    yield "    </genie>\n  </extensions>\n</smile>\n"


def _listed(tag: str, numbers: np.ndarray) -> str:
    return f"<{tag}>{' '.join(writing.rows_as_text(numbers, ' '))}</{tag}>"


def _parameters(node: noisymax.NoisyMax) -> list[str]:
    orders = [cause[:, -1].argsort(kind="stable") for cause in node.causes]  # the inactive state comes last
    rows = [cause[order] for cause, order in zip(node.causes, orders)]
    return [_listed("strengths", np.concatenate(orders)), _listed("parameters", np.vstack([*rows, node.leak]))]


def _parents_first(parents: dict[str, tuple[str, ...]]) -> list[str]:
    """The model's own order, but for parents, which SMILE needs before their children."""
    placed: dict[str, None] = {}
    waiting = list(parents)[::-1]
    while waiting:
        if missing := [parent for parent in parents[waiting[-1]] if parent not in placed]:
            waiting += missing[::-1]
        else:
            placed[waiting.pop()] = None
    return list(placed)
