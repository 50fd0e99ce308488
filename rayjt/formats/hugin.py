"""Hugin's NET language, which SamIam, bnlearn and aGrUM write too."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from rayjt.formats import braces
from rayjt.formats.builder import NetworkBuilder, unsupported
from rayjt.formats.quoting import QUOTATION, labels, quote, unquote
from rayjt.formats.source import decode, excerpt, line_at
from rayjt.formats.writing import conditional, identifier, identifiers, note_identifiers, rows_as_text
from rayjt.model.network import Model

_DECORATION = re.compile(rf"%[^\n]*|{QUOTATION}")
_FAMILY = re.compile(r"\s*potential\s*\(([^|()]*+)\|?([^|()]*+)\)\s*", re.IGNORECASE)
_UNSUPPORTED = {
    "continuous": "continuous variables",
    "function": "function nodes",
    "decision": "decision models",
    "utility": "decision models",
    "temporal": "dynamic models",
    "instance": "object-oriented models",
}
_KEYWORDS = {"net", "class", "node", "discrete", "potential", "data", "states", *_UNSUPPORTED}
#: The attribute that keeps a variable's name where Hugin needs an identifier in its place.
_TRUE_NAME = "rayjt_name"


def read(data: bytes) -> Model:
    text = unquote(decode(data), _DECORATION)
    network = NetworkBuilder(lambda offset: line_at(text, offset))
    domain = braces.parse(text)
    classes = [block for block in domain.blocks if block.header.lower().split()[:1] == ["class"]]
    if classes and len(domain.blocks) > 1:
        raise unsupported("object-oriented models", "The file has several classes", line_at(text, classes[-1].place))
    names: dict[str, str] = {}
    potentials = []
    for block in (classes[0] if classes else domain).blocks:
        *kinds, node = labels(block.header) or [""]
        kinds = [kind.lower() for kind in kinds]
        if family := _FAMILY.fullmatch(block.header):
            potentials.append((block, labels(family[1]), labels(family[2])))
        elif refused := next((kind for kind in kinds if kind in _UNSUPPORTED), None):
            what = f"{' '.join(labels(block.header))!r}"
            raise unsupported(_UNSUPPORTED[refused], what, line_at(text, block.place))
        elif kinds in (["node"], ["discrete", "node"]):
            names[node] = _true_name(node, block)
            network.add_variable(names[node], _states(block), block.place)
        elif not kinds and node.lower() == "net":
            network.name = " ".join(block.words("name"))
        else:
            raise network.error(block.place, f"Expected net, node or potential, but found {excerpt(block.header)}.")
    for block, children, parents in potentials:
        _add_potential(network, block, [names.get(n, n) for n in children], [names.get(n, n) for n in parents])
    return network.build()


def _true_name(node: str, block: braces.Block) -> str:
    """The name kept by `write`, unless the node has been renamed since."""
    return next((name for name in block.words(_TRUE_NAME) if node.startswith(identifier(name))), node)


def _states(node: braces.Block) -> list[str]:
    """Numbered and interval nodes may leave their labels empty."""
    states, values = node.words("states"), node.words("state_values")
    if any(states) or (len(states) == 1 and not values):
        return states
    if node.words("subtype") == ["interval"]:
        values = [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    return values if values and len(states) in (0, len(values)) else list(map(str, range(len(states))))


def _add_potential(network: NetworkBuilder, block: braces.Block, children: list[str], parents: list[str]) -> None:
    if len(children) != 1:
        raise network.error(block.place, f"A potential must be for one variable, but this is for {len(children)}.")
    if "data" not in block.values:
        cause = "only an expression. Save it from Hugin with its table" if "model_data" in block.values else "no data"
        raise network.error(block.place, f"The potential of {children[0]!r} has {cause}.")
    table = network.table(children[0], parents, block.words("data"), block.values["data"].place)
    if (table >= 0).all():  # rows may be counts; anything wrong is left for the model to name
        with np.errstate(over="ignore"):
            sums = table.sum(axis=-1, keepdims=True)
        np.divide(table, sums, out=table, where=(sums > 0) & (sums < np.inf) & (np.abs(sums - 1) > 1e-15))
    network.add_table(children[0], parents, table, block.place)


def write(model: Model) -> Iterator[str]:
    tables = conditional(model, "Hugin .net")
    nodes = identifiers(model.states, reserved=_KEYWORDS)
    note_identifiers("Hugin", [nodes])
    yield "net\n{\n}\n"
    for variable, states in model.states.items():
        yield f"\nnode {nodes[variable]}\n{{\n  states = ({' '.join(map(quote, states))});\n"
        if nodes[variable] != variable:
            yield f"  label = {quote(variable)};\n  {_TRUE_NAME} = {quote(variable)};\n"
        yield "}\n"
    for child, (parents, table) in tables.items():
        given = "".join(f" {nodes[parent]}" for parent in parents)
        yield f"\npotential ({nodes[child]}{' |' if parents else ''}{given})\n{{\n  data ="
        yield from _nested_rows(table)
        yield ";\n}\n"


def _nested_rows(table: np.ndarray) -> Iterator[str]:
    """One row a line, inside one pair of parentheses for each parent."""
    spans = np.cumprod(table.shape[-2::-1], dtype=np.int64).tolist()
    for number, row in enumerate(rows_as_text(table, " ")):
        opened, closed = (sum(boundary % span == 0 for span in spans) for boundary in (number, number + 1))
        yield f"\n    {'(' * opened:>{len(spans)}}({row}){')' * closed}"
