"""Calling a user's clique potential, which is plain Python, from compiled code."""

import ctypes
import math
from typing import Any

from rayjt.jit import on_load
from rayjt.structure.law import GraphLaw

_Signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_int64)


class Callback:
    """A C function that gives the potential of `size` variable numbers at an address. Keep it while it is in use.

    An exception cannot pass through compiled code: the function returns NaN, which refuses the move, until `check`.
    """

    def __init__(self, law: GraphLaw) -> None:
        self._law = law
        self._error: Exception | None = None
        self._function = _Signature(self._evaluate)
        self.address = (ctypes.cast(self._function, ctypes.c_void_p).value or 0) if law.potential else 0

    def check(self) -> None:
        """Raise what the potential raised, if anything."""
        if self._error:
            raise self._error

    def _evaluate(self, members: int, size: int) -> float:
        if not self._error:
            try:
                return self._law.log_potential((ctypes.c_int64 * size).from_address(members))
            except Exception as error:
                self._error = error
        return math.nan


def call_potential(address: int, members: int, size: int) -> float:
    """Call the `Callback` at `address`."""
    return _Signature(address)(members, size)


@on_load
def _lower_to_a_call() -> None:
    from llvmlite import ir
    from numba import float64, int64, uint64
    from numba.extending import lower_builtin, type_callable

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, members, size = arguments
        function = ir.FunctionType(ir.DoubleType(), [members.type, size.type])
        return builder.call(builder.inttoptr(address, function.as_pointer()), [members, size])

    type_callable(call_potential)(lambda context: lambda address, members, size: float64)
    lower_builtin(call_potential, int64, uint64, int64)(build)
