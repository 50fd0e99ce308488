"""rayjt's own format: any model, exactly, with the contraction order that a search found for it."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from rayjt.formats import store
from rayjt.model.errors import InputError
from rayjt.model.network import Model, StoredSearch

KIND = "model"
VERSION = 1


def write(model: Model) -> Iterator[bytes]:
    search = model.stored_search
    record = {
        "name": model.name,
        "directed": model.directed,
        "states": list(model.all_states.items()),
        "hidden": [variable for variable in model.variables if variable in model.hidden],
        "scope_start": model.arrays.scope_start,
        "scopes": model.arrays.scopes,
        "values": model.arrays.values,
        "search": search and {"merges": search.merges, "evidence": dict(search.evidence)},
    }
    yield store.pack(KIND, VERSION, record)


def read(data: bytes) -> Model:
    record = store.unpack(data, KIND, VERSION)
    try:
        return _model(record)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError("This model file is damaged: its parts do not fit together.") from None


def _model(record: dict[str, Any]) -> Model:
    """The model is checked as one from any other file is."""
    states = {variable: list(labels) for variable, labels in record["states"]}
    variables, values = dict(enumerate(states)), record["values"]
    scopes = [variables[number] for number in record["scopes"].tolist()]
    factors, used = [], 0
    for start, stop in pairwise(record["scope_start"].tolist()):
        shape = [len(states[variable]) for variable in scopes[start:stop]]
        size = math.prod(shape)
        factors.append((scopes[start:stop], values[used : used + size].reshape(shape)))
        used += size
    if used != len(values):
        raise ValueError("entries left over")
    model = Model(states, factors, directed=bool(record["directed"]), hidden=record["hidden"], name=str(record["name"]))
    if search := record["search"]:
        merges = search["merges"].astype(np.int64, casting="safe").reshape(-1, 2)
        model.stored_search = StoredSearch(merges, dict(search["evidence"]))
    return model
