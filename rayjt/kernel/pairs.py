"""Numbers as pairs of floats, high and low, which hold about 106 bits on every platform (Dekker 1971)."""

from fractions import Fraction
from typing import Any

from rayjt.jit import inlined, on_load

#: No operation here errs by more than this times the sizes of its operands.
PAIR_ROUNDING = 2.0**-102


def fused(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once. In compiled code they may be three vectors."""
    return float(Fraction(a) * Fraction(b) + Fraction(c))


@on_load
def _lower_fused() -> None:
    from llvmlite import ir
    from numba.core import cgutils
    from numba.extending import intrinsic, overload

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Where the processor has no such instruction, LLVM calls the C library's, which is as exact.
        kind = values[0].type
        name = f"llvm.fma.v{kind.count}f64" if isinstance(kind, ir.VectorType) else "llvm.fma.f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name), values
        )

    @intrinsic
    def fma(_, a, b, c):  # type: ignore[no-untyped-def]
        return a(a, b, c), generate

    options: Any = {"_nrt": False, "forceinline": True}
    overload(fused, jit_options=options)(lambda a, b, c: lambda a, b, c: fma(a, b, c))  # type: ignore[call-arg]


@inlined
def exact_sum(a: float, b: float) -> tuple[float, float]:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@inlined
def add(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    high, low = exact_sum(a, b)
    return exact_sum(high, low + (a_low + b_low))


@inlined
def multiply(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """The low part may be a little over half a unit of the high one's last place."""
    high = fused(a, b, a - a)  # A plain product of vectors could be fused into a later sum, and so not be rounded.
    return high, fused(a, b_low, fused(a_low, b, fused(a, b, 0.0 - high)))


@inlined
def divide(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    quotient = a / b
    return exact_sum(quotient, (fused(-quotient, b, a) + a_low - quotient * b_low) / b)
