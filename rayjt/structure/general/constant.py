"""How one edge changes the normalising constant I_G(δ, I) of the G-Wishart prior."""

import math

import numpy as np

from rayjt.jit import helper, inlined
from rayjt.structure.bits import has_edge, lowest, popcount


@inlined
def closed_form(freedom: float) -> float:
    """ln I_G − ln I_(G+uv) if G + uv is decomposable, where `freedom` is δ plus the common neighbours of u and v."""
    return math.lgamma(freedom / 2) - math.lgamma((freedom + 1) / 2) - math.log(2 * math.sqrt(math.pi))


@helper
def log_constant_ratio(graph: np.ndarray, u: int, v: int, delta: float) -> float:
    """ln I_G − ln I_(G+uv), whether or not the graph has uv now. It is at most `closed_form(delta)`.

    The closed form counts the paths u-c-v. Here each chordless path u-a-b-v adds a fraction of one: about the squared
    correlation of a and b under the prior, which falls as other paths share them. Longer paths are ignored.
    """
    freedom = delta
    for w in range(graph.shape[1]):
        freedom += popcount(graph[u, w] & graph[v, w])
        near = _beside(graph, u, v, w)
        while near:
            freedom += _bridges(graph, u, v, 64 * w + lowest(near), delta)
            near &= near - 1
    return closed_form(freedom)


@inlined
def _beside(graph: np.ndarray, u: int, v: int, w: int) -> int:
    """Word w of the neighbours of u that are neither v nor next to it."""
    return graph[u, w] & ~graph[v, w] & ~(int(v >> 6 == w) << (v & 63))


@inlined
def _bridges(graph: np.ndarray, u: int, v: int, a: int, delta: float) -> float:
    total = 0.0
    for w in range(graph.shape[1]):
        far = graph[a, w] & _beside(graph, v, u, w)
        while far:
            b = 64 * w + lowest(far)
            far &= far - 1
            rivals = -2 * has_edge(graph, u, v)
            for x in range(graph.shape[1]):
                rivals += popcount(graph[a, x] & graph[v, x]) + popcount(graph[b, x] & graph[u, x])
            total += 1 / (delta - 0.4 + rivals)  # the 0.4 matches the exact constant of a 4-cycle
    return total
