"""Score each distinct case once."""

from collections.abc import Callable

import numpy as np

#: What it costs to move one result from a distinct case to a row.
_SECONDS_TO_COPY = 1e-9


def score_distinct(
    score: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, seconds_per_row: float, results: int
) -> np.ndarray:
    """`score(codes)`, where a case is a column. A few repeats are scored again, if that is faster than copying."""
    repeats = group_repeats(codes, codes.shape[1] * results * _SECONDS_TO_COPY / max(seconds_per_row, 1e-12))
    if repeats is None:
        return score(codes)
    first, group = repeats
    return score(codes.take(first, axis=1)).take(group, axis=1)


def group_repeats(codes: np.ndarray, too_few: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each distinct case first comes, and which of them each case is. None if repeats are `too_few` or fewer."""
    digests = _digests(codes)
    ordered = np.sort(digests)
    if np.count_nonzero(ordered[1:] == ordered[:-1]) <= too_few:
        return None
    _, first, group = np.unique(digests, return_index=True, return_inverse=True)
    is_exact = np.array_equal(codes.take(first[group], axis=1), codes)  # Unless two cases share a digest.
    return (first, group) if is_exact else None


def _digests(codes: np.ndarray) -> np.ndarray:
    weights = np.random.default_rng(0).integers(1 << 63, size=len(codes))
    return np.einsum("v,vc->c", weights, codes)
