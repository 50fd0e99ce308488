"""Numba on demand: the same functions run as plain Python or as cached machine code.

Importing Numba costs more than a small job does, so nothing here imports it before the first compiled call.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from rayjt.jit.cache import cache_root as cache_root
from rayjt.jit.clock import off_the_clock
from rayjt.jit.clock import work_clock as work_clock
from rayjt.jit.safety import first_cause, loading, signals_held

F = TypeVar("F", bound=Callable[..., Any])

#: While true, `entry` functions run as plain Python in this thread.
interpreting: ContextVar[bool] = ContextVar("interpreting", default=False)

# Interpreted code is some 300 times slower, and loading Numba takes most of a second.
_allowance = SimpleNamespace(jobs=1, seconds=1.5e-3)
_pending: list[Callable[[], object]] = []
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def on_load(register: F) -> F:
    """Call `register` once, before the next compiled call: the place for Numba overloads and intrinsics."""
    _pending.append(register)
    return register


def helper(function: F) -> F:
    """Let compiled code call `function`. It cannot allocate arrays, and so pays for no reference counting."""
    return _make_callable(function, _nrt=False)


def inlined(function: F) -> F:
    """A `helper` that is merged into its callers, for the innermost loops."""
    return _make_callable(function, _nrt=False, forceinline=True)


def allocating(function: F) -> F:
    """A `helper` that may allocate and return arrays."""
    return _make_callable(function, _nrt=True)


def _make_callable(function: F, **options: bool) -> F:
    def register() -> None:
        from numba.extending import register_jitable

        register_jitable(**_OPTIONS, **options)(function)

    on_load(register)
    return function


def entry(function: F) -> F:
    """Compile `function` on its first call from Python. It releases the GIL, and its machine code is cached.

    Compiled code cannot call an entry: put what both need in a `helper`. An entry must not return a named tuple:
    Numba would crash if Ctrl-C had been pressed during the call.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return (function if interpreting.get() else _dispatcher(function))(*arguments)
        except SystemError as error:
            raise first_cause(error) from None

    return cast(F, call)


def unchecked(entry_function: F, *arguments: Any) -> F:
    """An entry's machine code for arguments of just these types. Not checking them saves microseconds a call."""
    dispatcher = _dispatcher(entry_function.__wrapped__)  # type: ignore[attr-defined]
    return cast(F, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments))))


@contextlib.contextmanager
def interpreted_if(is_small: bool) -> Iterator[None]:
    """Interpret a small piece of work, unless Numba has been loaded anyway."""
    before = interpreting.set(is_small and not is_loaded())
    try:
        yield
    finally:
        interpreting.reset(before)


def small_job() -> contextlib.AbstractContextManager[None]:
    """Interpret this job while that is quicker than loading Numba. A program's second job is taken to mean many."""
    _allowance.jobs -= 1
    return interpreted_if(_allowance.jobs >= 0)


def expect(seconds: float) -> None:
    """Announce work that takes this long when compiled. Interpreting stops once too much has been announced."""
    if interpreting.get():
        _allowance.seconds -= seconds
        interpreting.set(_allowance.seconds > 0)


def expect_few_jobs() -> None:
    """For a process that will soon end: let all its jobs be interpreted, as long as they are small together."""
    _allowance.jobs = sys.maxsize


def is_loaded() -> bool:
    """Whether this process has already paid for importing Numba."""
    return "numba" in sys.modules


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    with off_the_clock(), loading, signals_held():
        from rayjt.jit.compiler import make_dispatcher

        while _pending:
            _pending.pop(0)()
        return make_dispatcher(function, nogil=True, **_OPTIONS)
