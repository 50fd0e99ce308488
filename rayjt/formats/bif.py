"""The Bayesian Interchange Format, in the dialects of bnlearn, JavaBayes, aGrUM and pgmpy.

One pass reduces every dialect to bare words between brackets, keeping the line breaks. The rest is `str.split`,
which is what makes a reader in Python fast.
"""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from rayjt.formats.builder import NetworkBuilder, child_last, unsupported
from rayjt.formats.quoting import QUOTATION, SLASH_COMMENT, labels, quote, unquote
from rayjt.formats.source import Malformed, decode, excerpt, line_at
from rayjt.formats.writing import conditional, identifier, rows_as_text
from rayjt.model.network import Model

_PROPERTY = r"""(?i:property)(?<![^\s{;].{8})[ \t]++(?![,|){}])(?:"[^"\n]*"|\{[^{}\n]*\}|[^;}\n])*+;?"""
_DECORATION = re.compile(rf"(?=[/\"pP])(?:{SLASH_COMMENT}|{QUOTATION}|{_PROPERTY})")
_NEEDS_QUOTES = re.compile(r'[\s{}()|,;"]|/[/*]|^property$|^$', re.IGNORECASE)
_BLOCK = re.compile(
    r"""\s*+(?:
        (?i:probability)\s*+\((?P<family>[^)]*+)\)\s*+\{(?P<rows>[^}]*+)\}
      | (?i:variable)\s++(?P<variable>[^\s{]++)\s*+\{\s*+(?i:type\s++discrete)\s*+
            \[\s*+(?P<count>\d{1,9})\s*+\]\s*+\{(?P<states>[^}]*+)\}[\s;]*+\}
      | (?i:network)(?P<network>[^{}]*+)\{[^{}]*+\}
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
            network.name = " ".join(labels(block["network"]))
    for block in families:
        _add_table(network, block)
    return network.build()


def _undecorate(text: str) -> str:
    """Drop comments, properties, quotes and commas. Most files have only commas, and skip the slower search."""
    decorated = "/" in text or '"' in text or "roperty" in text or "PROPERTY" in text
    return unquote(text, _DECORATION) if decorated else text.replace(",", " ")


def _blocks(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while block := _BLOCK.match(text, position):
        yield block
        position = block.end()
    rest = text[position:].strip()
    if not rest:
        return
    if continuous := _CONTINUOUS.match(rest):
        raise unsupported("continuous variables", f"{labels(continuous[1])[0]!r}", line_at(text, position))
    if rest.count("{") > rest.count("}") or "{" not in rest:
        cause = f"The block {excerpt(rest)} is not complete. Is the file truncated?"
    else:
        cause = f"Expected a well-formed network, variable or probability block, but found {excerpt(rest)}."
    raise Malformed(cause, line_at(text, position))


def _add_variable(network: NetworkBuilder, block: re.Match[str]) -> None:
    variable, *states = labels(f"{block['variable']} {block['states']}")
    if len(states) != int(block["count"]):
        cause = f"Variable {variable!r} declares {block['count']} states but lists {len(states)}."
        raise network.error(block.start("states"), f"{cause} A label with a space in it needs double quotes.")
    network.add_variable(variable, states, block.start())


def _add_table(network: NetworkBuilder, block: re.Match[str]) -> None:
    place = block.start()
    before, bar, after = block["family"].partition("|")
    names = labels(before)
    if not names or (bar and len(names) > 1):
        raise network.error(place, f"Expected ( child | parents ), but found {excerpt(block['family'])}.")
    child, *parents = names + labels(after)
    shape = network.shape(child, parents, place)
    table = _complete_rows(block["rows"], [network.states[parent] for parent in parents], shape)
    if table is None:
        table = _any_statements(network, child, parents, block["rows"], block.start("rows"))
    network.add_table(child, parents, table, place)


def _complete_rows(body: str, parent_states: list[Sequence[str]], shape: list[int]) -> np.ndarray | None:
    """The fast way through the usual body, which lists each row once and nothing else; None for any other."""
    statements = body.split(";")
    if statements.pop().strip() or len(statements) != math.prod(shape[:-1]):
        return None
    try:
        if not parent_states:
            keyword, *words = statements[0].split()
            return np.array(words, np.float64) if keyword == "table" and len(words) == shape[0] else None
        given = {}
        for statement in statements:
            named, _, numbers = statement.rpartition(")")
            given[tuple(named.replace("(", "( ", 1).split())] = numbers
        rows = [given[row].split() for row in itertools.product("(", *parent_states)]
        return np.array(rows, np.float64).reshape(shape)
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
            named, _, numbers = statement[1:].rpartition(")")
            row = _row(network, parents, numbering, labels(named), place)
            if row in rows:
                raise network.error(place, f"The table of {child!r} has the row ({', '.join(labels(named))}) twice.")
            rows[row] = network.numbers(child, numbers.split(), shape[-1], place)
            continue
        first, *words = statement.split()
        keyword = first.lower()
        if keyword not in ("table", "default") or keyword in whole:
            cause = f"Expected a row, or one `table` or `default`, for {child!r}, but found {excerpt(statement)}."
            raise network.error(place, cause)
        whole[keyword] = network.numbers(child, words, math.prod(shape) if keyword == "table" else shape[-1], place)
    base = child_last(whole["table"], shape) if "table" in whole else whole.get("default")
    return _fill(network, child, parents, base, rows, start)


def _statements(body: str, start: int) -> Iterator[tuple[str, int]]:
    for statement in body.split(";"):
        if statement.strip():
            yield statement.strip(), start
        start += len(statement) + 1


def _row(
    network: NetworkBuilder, parents: list[str], numbering: list[dict[str, int]], named: list[str], place: int
) -> tuple[int | None, ...]:
    """The state of each parent that a row names, and None for `*`."""
    if len(named) != len(parents):
        raise network.error(place, f"The row names {len(named)} states, but there are {len(parents)} parents.")
    return tuple(
        None if label == "*" and label not in numbers else network.state_number(parent, numbers, label, place)
        for parent, numbers, label in zip(parents, numbering, named)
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
        states = ", ".join(f"{parent}={network.states[parent][state]}" for parent, state in zip(parents, row))
        return network.error(place, f"The table of {child!r} is missing the row ({states}).")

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


def write(model: Model) -> Iterator[str]:
    tables = conditional(model, "BIF")
    states = {variable: list(map(_word, given)) for variable, given in model.states.items()}
    yield f"network {identifier(model.name or 'unknown')} {{\n}}\n"
    for variable, words in states.items():
        yield f"variable {_word(variable)} {{\n  type discrete [ {len(words)} ] {{ {', '.join(words)} }};\n}}\n"
    for child, (parents, table) in tables.items():
        given = f" | {', '.join(map(_word, parents))}" if parents else ""
        yield f"probability ( {_word(child)}{given} ) {{\n"
        for row, numbers in zip(itertools.product(*(states[p] for p in parents)), rows_as_text(table, ", ")):
            yield f"  ({', '.join(row)}) {numbers};\n" if parents else f"  table {numbers};\n"
        yield "}\n"


def _word(label: str) -> str:
    return quote(label) if _NEEDS_QUOTES.search(label) else label
