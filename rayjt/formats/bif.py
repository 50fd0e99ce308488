"""The Bayesian Interchange Format, in the dialects of bnlearn, JavaBayes, aGrUM and pgmpy.

One pass reduces every dialect to bare words between brackets, keeping the line breaks. The rest is `str.split`,
which is what makes a reader in Python fast.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from rayjt.formats.builder import NetworkBuilder, unsupported
from rayjt.formats.source import Malformed, decode, excerpt, line_at
from rayjt.model.network import Model

_WORD = r'[^\s{}()|,;"]+'
_BARE = re.compile(_WORD)
_DECORATION = re.compile(
    r"""//[^\n]*
      | /\*(?s:.*?)(?:\*/|\Z)
      | "(?P<quoted>(?:[^"\\\n]|\\.)*+)(?P<closed>")?
      | property(?<![^\s{;]property)[ \t]++(?![,|){}]) (?:"[^"\n]*"|\{[^{}\n]*\}|[^;}\n])*+ ;?""",
    re.VERBOSE,
)
_BLOCK = re.compile(
    rf"""\s*+(?:
        (?i:probability)\s*+\((?P<family>[^)]*+)\)\s*+\{{(?P<rows>[^}}]*+)\}}
      | (?i:variable)\s++(?P<variable>[^\s{{]++)\s*+\{{\s*+(?i:type\s++discrete)\s*+
            \[\s*+(?P<count>\d{{1,9}})\s*+\]\s*+\{{(?P<states>[^}}]*+)\}}[\s;]*+\}}
      | (?i:network)(?P<network>[^{{}}]*+)\{{[^{{}}]*+\}}
    );?""",
    re.VERBOSE,
)
_CONTINUOUS = re.compile(r"\s*variable\s+(\S+)\s*\{\s*type\s+continuous", re.IGNORECASE)


def read(data: bytes) -> Model:
    text = _undecorate(decode(data))
    network = NetworkBuilder(lambda offset: line_at(text, offset))
    families = []
    for block in _blocks(text):
        if block.lastgroup == "rows":
            families.append(block)
        elif block.lastgroup == "states":
            _add_variable(network, block)
        else:
            network.name = " ".join(_labels(block["network"]))
    for block in families:
        _add_table(network, block)
    return network.build()


def _undecorate(text: str) -> str:
    """Drop comments, properties and commas. A quoted label that is no bare word becomes `"` and its bytes in hex."""

    def plain(match: re.Match[str]) -> str:
        if match["quoted"] is None:
            return "\n" * match[0].count("\n") or " "
        if not match["closed"]:
            raise Malformed("A quotation is not closed. Is the file truncated?", line_at(text, match.start()))
        label = re.sub(r'\\(["\\])', r"\1", match["quoted"])
        return f" {label} " if _BARE.fullmatch(label) else f' "{label.encode(errors="surrogateescape").hex()} '

    decorated = "/" in text or '"' in text or "property" in text
    return (_DECORATION.sub(plain, text) if decorated else text).replace(",", " ")


def _labels(text: str) -> list[str]:
    words = text.split()
    if '"' not in text:
        return words
    return [bytes.fromhex(w[1:]).decode(errors="surrogateescape") if w[0] == '"' else w for w in words]


def _blocks(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while block := _BLOCK.match(text, position):
        yield block
        position = block.end()
    rest = text[position:].strip()
    if not rest:
        return
    if continuous := _CONTINUOUS.match(rest):
        raise unsupported("continuous variables", f"{_labels(continuous[1])[0]!r}", line_at(text, position))
    if rest.count("{") > rest.count("}") or "{" not in rest:
        cause = f"The block {excerpt(rest)} is not complete. Is the file truncated?"
    else:
        cause = f"Expected a well-formed network, variable or probability block, but found {excerpt(rest)}."
    raise Malformed(cause, line_at(text, position))


def _add_variable(network: NetworkBuilder, block: re.Match[str]) -> None:
    (variable,), states = _labels(block["variable"]), _labels(block["states"])
    if len(states) != int(block["count"]):
        # Some tools write labels with spaces in them and no quotes.
        cause = f"Variable {variable!r} declares {block['count']} states but lists {len(states)}."
        raise network.error(block.start("states"), f"{cause} A label with a space in it needs double quotes.")
    network.add_variable(variable, states, block.start())


def _add_table(network: NetworkBuilder, block: re.Match[str]) -> None:
    place = block.start()
    before, bar, after = block["family"].partition("|")
    names = _labels(before)
    if not names or (bar and len(names) > 1):
        raise network.error(place, f"Expected ( child | parents ), but found {excerpt(block['family'])}.")
    child, *parents = names + _labels(after)
    shape = network.shape(child, parents, place)
    table = _complete_rows(block["rows"], [network.states[parent] for parent in parents], shape)
    if table is None:
        table = _any_statements(network, child, parents, block["rows"], block.start("rows"))
    network.add_table(child, parents, table, place)


def _complete_rows(body: str, parent_states: list[Sequence[str]], shape: list[int]) -> np.ndarray | None:
    """The fast way through the usual body, which lists each row once and nothing else; None for any other."""
    *statements, rest = body.split(";")
    if len(statements) != math.prod(shape[:-1]) or rest.strip():
        return None
    try:
        if not parent_states:
            keyword, *words = statements[0].split()
            return np.array(list(map(float, words))) if keyword == "table" and len(words) == shape[0] else None
        given = {}
        for statement in statements:
            labels, _, numbers = statement.partition(")")
            given[tuple(labels.replace("(", " ( ").split())] = numbers
        rows = [given[labels].split() for labels in itertools.product("(", *parent_states)]
        if set(map(len, rows)) != {shape[-1]}:
            return None
        values = map(float, itertools.chain.from_iterable(rows))
        return np.fromiter(values, np.float64, len(rows) * shape[-1]).reshape(shape)
    except (KeyError, ValueError):
        return None


def _any_statements(network: NetworkBuilder, child: str, parents: list[str], body: str, start: int) -> np.ndarray:
    """A table from `table`, `default` and labelled rows. A labelled row wins, then one with `*`, then `table`."""
    shape = network.shape(child, parents, start)
    numbering = [{state: number for number, state in enumerate(network.states[p])} for p in parents]
    whole: dict[str, np.ndarray] = {}
    rows: dict[tuple[int | None, ...], np.ndarray] = {}
    for statement, place in _statements(body, start):
        if statement.startswith("("):
            labels, _, numbers = statement[1:].partition(")")
            row = _row(network, parents, numbering, _labels(labels), place)
            if row in rows:
                raise network.error(place, f"The table of {child!r} has the row ({', '.join(_labels(labels))}) twice.")
            rows[row] = network.numbers(child, numbers.split(), shape[-1], place)
            continue
        first, *words = statement.split()
        keyword = first.lower()
        if keyword not in ("table", "default") or keyword in whole:
            cause = f"Expected a row, or one `table` or `default`, for {child!r}, but found {excerpt(statement)}."
            raise network.error(place, cause)
        whole[keyword] = network.numbers(child, words, math.prod(shape) if keyword == "table" else shape[-1], place)
    if "table" in whole:
        base = np.moveaxis(whole["table"].reshape(shape[-1], *shape[:-1]), 0, -1)
    else:
        base = whole.get("default")
    return _fill(network, child, parents, base, rows, start)


def _statements(body: str, start: int) -> Iterator[tuple[str, int]]:
    for statement in body.split(";"):
        if statement.strip():
            yield statement.strip(), start
        start += len(statement) + 1


def _row(
    network: NetworkBuilder, parents: list[str], numbering: list[dict[str, int]], labels: list[str], place: int
) -> tuple[int | None, ...]:
    """The state of each parent that a row names, and None for `*`."""
    if len(labels) != len(parents):
        raise network.error(place, f"The row names {len(labels)} states, but there are {len(parents)} parents.")
    return tuple(
        None if label == "*" and label not in numbers else network.state_number(parent, numbers, label, place)
        for parent, numbers, label in zip(parents, numbering, labels)
    )


def _fill(
    network: NetworkBuilder,
    child: str,
    parents: list[str],
    base: np.ndarray | None,
    rows: dict[tuple[int | None, ...], np.ndarray],
    place: int,
) -> np.ndarray:
    shape = network.shape(child, parents, place)

    def missing(row: Sequence[int]) -> Malformed:
        labels = ", ".join(f"{parent}={network.states[parent][state]}" for parent, state in zip(parents, row))
        return network.error(place, f"The table of {child!r} is missing the row ({labels}).")

    patterns = [row for row in rows if None in row]
    if base is None and not patterns and len(rows) < math.prod(shape[:-1]):
        raise missing(next(row for row in itertools.product(*map(range, shape[:-1])) if row not in rows))
    implied = sum(math.prod(n for n, state in zip(shape, (*row, None)) if state is None) for row in patterns)
    listed = len(rows) * shape[-1] + (0 if base is None else base.size)
    network.reserve(child, max(implied, math.prod(shape) - listed, 0), place)
    table = np.full(shape, 0.0 if base is None else base)
    filled = np.full(shape[:-1], base is not None)
    for row in sorted(rows, key=lambda row: None not in row):
        index = tuple(slice(None) if state is None else state for state in row)
        table[index], filled[index] = rows[row], True
    if not filled.all():
        raise missing([int(state) for state in np.unravel_index(filled.argmin(), filled.shape)])
    return table
