"""The format of the UAI inference competitions. Variables and states are named "0", "1", ..."""

import math
import re
from collections.abc import Iterator

import numpy as np

from rayjt.formats.builder import MAX_AXES, unsupported
from rayjt.formats.numbers import Numbers, uncommented
from rayjt.formats.source import Malformed, decode, excerpt, line_at
from rayjt.formats.writing import rows_as_text, visible_factors, warn
from rayjt.model.network import InvalidModel, Model


def read(data: bytes) -> Model:
    text = uncommented(decode(data))
    header = re.match(r"\s*(\S*)", text)
    assert header
    kind = header[1].upper()
    if kind in ("ID", "LIMID"):
        raise unsupported("decision models", "This is an influence diagram", line_at(text, 0))
    if kind not in ("BAYES", "MARKOV"):
        raise Malformed(f"A UAI file starts with BAYES or MARKOV, not {excerpt(header[1])}.", line_at(text, 0))
    numbers = Numbers(text, header.end())
    sizes = numbers.integers(numbers.integer("the number of variables"), "the list of cardinalities")
    if 0 in sizes:
        raise numbers.error(f"Variable {sizes.index(0)} has no states.", 1 + sizes.index(0))
    scopes, places = [], {}
    for number in range(numbers.integer("the number of tables")):
        scopes.append(_scope(numbers, number, len(sizes)))
        if scopes[-1]:
            places[str(scopes[-1][-1])] = numbers.position - 1
    tables = [_table(numbers, number, [sizes[v] for v in scope]) for number, scope in enumerate(scopes)]
    numbers.finish("its last table")
    numbers.check_states(sum(sizes))
    names = list(map(str, range(len(sizes))))
    factors = (([names[v] for v in scope], table) for scope, table in zip(scopes, tables))
    try:
        return Model(dict(zip(names, sizes)), factors, directed=kind == "BAYES")
    except InvalidModel as error:
        raise numbers.error(str(error), places.get(error.variable, 0)) from None


def _scope(numbers: Numbers, number: int, variables: int) -> list[int]:
    what = f"the scope of table {number}"
    scope = numbers.integers(numbers.integer(what), what)
    if scope and max(scope) >= variables:
        raise numbers.error(f"Unknown variable {max(scope)} in {what}; the variables are 0 to {variables - 1}.")
    if len(set(scope)) < len(scope):
        raise numbers.error(f"Table {number} names a variable twice.")
    if len(scope) > MAX_AXES:
        raise numbers.error(f"Table {number} has {len(scope)} variables; the limit is {MAX_AXES}.")
    return scope


def _table(numbers: Numbers, number: int, shape: list[int]) -> np.ndarray:
    what = f"table {number}"
    count = numbers.integer(f"the size of {what}")
    if count != math.prod(shape):
        raise numbers.error(f"Table {number} declares {count:,} entries, but its variables need {math.prod(shape):,}.")
    return numbers.take(count, what).reshape(shape)


def write(model: Model) -> Iterator[str]:
    factors = visible_factors(model, "UAI")
    if any(list(labels) != list(map(str, range(len(labels)))) for labels in (model.states, *model.states.values())):
        warn("UAI holds no names: variables and states are numbered from 0, in order.")
    sizes = " ".join(str(len(states)) for states in model.states.values())
    yield f"{'BAYES' if model.directed else 'MARKOV'}\n{len(model.states)}\n{sizes}\n{len(factors)}\n"
    for variables, _ in factors:
        yield " ".join(map(str, [len(variables), *(model.index[variable] for variable in variables)])) + "\n"
    for _, table in factors:
        yield f"\n{table.size}\n"
        yield from (f" {row}\n" for row in rows_as_text(table, " "))
