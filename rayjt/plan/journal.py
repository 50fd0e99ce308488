"""Where a call with a checkpoint keeps what it has worked out.

The same call always takes the same way. So a resumed one simply starts again, and each long stage first looks for its
own record, which is named by a digest of all that it depends on. A record that is not found costs time, never truth.
"""

import hashlib
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np


class Journal(Protocol):
    """Plain records by name, which may hold arrays."""

    def names(self, prefix: str = "") -> list[str]: ...

    def get(self, name: str) -> Any:
        """The record of that name, or None."""

    def put(self, name: str, record: Any) -> None: ...

    def discard(self, names: Iterable[str]) -> None: ...

    def sync(self) -> None:
        """Return once all that was put would outlive the machine."""


#: The journal of the call that this thread is in, if it has a checkpoint.
current_journal: ContextVar[Journal | None] = ContextVar("current_journal", default=None)


def digest(*parts: Any) -> str:
    """A name for some arrays, or for what NumPy can make arrays of. The width of their integers does not count."""
    hashed = hashlib.sha256()
    for array in map(np.asarray, parts):
        hashed.update(f"{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array, {"f": "<f8", "U": "S"}.get(array.dtype.kind, "<i8")).tobytes())
    return hashed.hexdigest()[:32]
