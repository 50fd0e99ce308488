"""Sets of variables as rows of 64-bit words, and a random generator, for compiled code.

A graph is an int64 array shaped (variables, words), a row for each variable's neighbours. Words are signed because
Numba turns a mix of signed and unsigned integers into floats.
"""

from typing import Any

import numpy as np

from rayjt.jit import inlined, on_load


def pack(matrix: np.ndarray) -> np.ndarray:
    """Boolean rows, along the last axis, as bitsets."""
    count = matrix.shape[-1]
    packed = np.zeros((*matrix.shape[:-1], -(-count // 64) * 8), dtype=np.uint8)
    packed[..., : -(-count // 8)] = np.packbits(matrix, axis=-1, bitorder="little")
    return packed.view(np.int64)


def unpack(bitsets: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `pack`, for sets out of `count` things."""
    octets = np.ascontiguousarray(bitsets).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=count, bitorder="little").view(bool)


def generator(seed: np.random.SeedSequence) -> np.ndarray:
    """The state of a compiled random generator."""
    return seed.generate_state(1, np.uint64).view(np.int64)


def popcount(word: int) -> int:
    """The number of bits set."""
    return (int(word) % 2**64).bit_count()


def lowest(word: int) -> int:
    """The position of the lowest bit set, in a word that is not zero."""
    return (int(word) & -int(word)).bit_length() - 1


def fold(a: int, b: int) -> int:
    """The two halves of the unsigned 128-bit product, exclusive-ored: the mixing step of wyhash."""
    high, low = divmod((int(a) % 2**64) * (int(b) % 2**64), 2**64)
    return ((high ^ low) + 2**63) % 2**64 - 2**63


@on_load
def _lower_to_instructions() -> None:
    from llvmlite import ir
    from numba import int64
    from numba.extending import lower_builtin, type_callable

    def lower(function: Any, arity: int, build: Any) -> None:
        type_callable(function)(lambda context: (lambda a: int64) if arity == 1 else (lambda a, b: int64))
        lower_builtin(function, *[int64] * arity)(lambda context, builder, signature, words: build(builder, *words))

    def build_fold(builder: Any, a: Any, b: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), a.type)

    lower(popcount, 1, lambda builder, word: builder.ctpop(word))
    lower(lowest, 1, lambda builder, word: builder.cttz(word, ir.IntType(1)(1)))
    lower(fold, 2, build_fold)


@inlined
def has_edge(graph: np.ndarray, u: int, v: int) -> int:
    return (graph[u, v >> 6] >> (v & 63)) & 1


@inlined
def toggle_edge(graph: np.ndarray, u: int, v: int) -> None:
    graph[u, v >> 6] ^= 1 << (v & 63)
    graph[v, u >> 6] ^= 1 << (u & 63)


@inlined
def list_members(bitset: np.ndarray, members: np.ndarray) -> int:
    """Write a set's members in ascending order, and return their number."""
    count = 0
    for w in range(len(bitset)):
        word = bitset[w]
        while word:
            members[count] = 64 * w + lowest(word)
            count += 1
            word &= word - 1
    return count


@inlined
def random_word(rng: np.ndarray) -> int:
    """64 random bits (wyrand)."""
    rng[0] += 0x2D358DCCAA6C78A5
    return fold(rng[0], rng[0] ^ -0x7447B46C69D15337)


@inlined
def random_below(rng: np.ndarray, bound: int) -> int:
    """A whole number in [0, bound), for a bound under 2^31."""
    return ((random_word(rng) & 0xFFFFFFFF) * bound) >> 32


@inlined
def random_unit(rng: np.ndarray) -> float:
    """A number in (0, 1)."""
    return ((random_word(rng) & (2**52 - 1)) + 0.5) / 2**52
