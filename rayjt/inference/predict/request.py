"""What the user asks of `predict`."""

from collections.abc import Iterable
from dataclasses import dataclass

from rayjt.model.errors import InputError


@dataclass(frozen=True)
class Request:
    """As the arguments of `Calibrator.predict`. With `validates`, there must be an outcome to compare with."""

    query: Iterable[str] | None = None
    keep: Iterable[str] = ()
    most_probable: bool = False
    unknown: str = "error"
    validates: bool = False

    def __post_init__(self) -> None:
        if self.unknown not in ("error", "unobserved"):
            raise InputError(f"unknown must be 'error' or 'unobserved', not {self.unknown!r}.")
