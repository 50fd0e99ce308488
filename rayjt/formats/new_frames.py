"""A result as a data frame, of whichever library the user works with."""

import importlib
from collections.abc import Mapping
from typing import Any

from rayjt.model.errors import InputError

#: Each library's function from a dict of columns to a frame.
_CONSTRUCTORS = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


def new_frame(columns: Mapping[str, Any], library: str) -> Any:
    if library not in _CONSTRUCTORS:
        raise InputError(f"A data frame's library is one of {', '.join(map(repr, _CONSTRUCTORS))}, not {library!r}.")
    try:
        module = importlib.import_module(library)
    except ImportError:
        raise InputError(f"This data frame needs {library}: install it, or ask for library='pyarrow'.") from None
    return getattr(module, _CONSTRUCTORS[library])(dict(columns))
