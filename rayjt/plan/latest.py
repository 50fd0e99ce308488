"""Small caches that threads share without a lock."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def with_latest(kept: dict[Key, Value], key: Key, value: Value, room: int) -> dict[Key, Value]:
    """A copy with this item, less the oldest beyond `room`. Other threads may go on reading the original.

    >>> with_latest({"a": 1, "b": 2}, "c", 3, room=2), with_latest({"a": 1, "b": 2}, "b", 2, room=2)
    ({'b': 2, 'c': 3}, {'a': 1, 'b': 2})
    """
    grown = kept | {key: value}
    return grown if len(grown) <= room else dict(list(grown.items())[-room:])
