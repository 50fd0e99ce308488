"""What the user asks of `predict`."""

from collections.abc import Iterable
from typing import NamedTuple


class Request(NamedTuple):
    """As the arguments of `Calibrator.predict`. With `validates`, there must be an outcome to compare with."""

    query: Iterable[str] | None = None
    keep: Iterable[str] = ()
    most_probable: bool = False
    unknown: str = "error"
    validates: bool = False
