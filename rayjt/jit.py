"""Numba on demand: the same functions run as plain Python or as cached machine code.

Importing Numba costs more than a small job does, so nothing here imports it before the first compiled call.
"""

import contextlib
import functools
import hashlib
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

#: While true, `entry` functions run as plain Python in this thread.
interpreting: ContextVar[bool] = ContextVar("interpreting", default=False)

# Interpreted code is some 300 times slower, and loading Numba takes most of a second.
_allowance = SimpleNamespace(jobs=1, seconds=1.5e-3)
_lock = threading.RLock()
_pending: list[Callable[[], object]] = []
_IMPORT = re.compile(r"from (rayjt[\w.]*) import (\([^)]*|.*)")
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

    Compiled code cannot call an entry: put what both need in a `helper`.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (function if interpreting.get() else _dispatcher(function))(*arguments)

    return cast(F, call)


def unchecked(entry_function: F, *arguments: Any) -> F:
    """An entry's machine code for arguments of just these types. Not checking them saves microseconds a call."""
    dispatcher = _dispatcher(entry_function.__wrapped__)  # type: ignore[attr-defined]
    return cast(F, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments))))


@contextlib.contextmanager
def small_job() -> Iterator[None]:
    """Interpret this job while that is quicker than loading Numba. A program's second job is taken to mean many."""
    allowed = not is_loaded() and _allowance.jobs > 0
    _allowance.jobs -= 1
    before = interpreting.set(allowed)
    try:
        yield
    finally:
        interpreting.reset(before)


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
def cache_root() -> Path:
    """The folder for compiled code: `RAYJT_CACHE`, else the user's cache, else a private temporary one."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("RAYJT_CACHE") or Path(user_cache, "rayjt"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        import atexit
        import shutil

        root = Path(tempfile.mkdtemp(prefix="rayjt-cache-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    with _lock:
        import numba

        _announce_compiling()
        while _pending:
            _pending.pop(0)()
        users_folder = numba.config.CACHE_DIR  # type: ignore[attr-defined]
        numba.config.CACHE_DIR = str(cache_root() / _source_digest(function.__module__))  # type: ignore[attr-defined]
        try:
            return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)  # type: ignore[call-overload]
        finally:
            numba.config.CACHE_DIR = users_folder  # type: ignore[attr-defined]


@functools.cache
def _source_digest(module: str) -> str:
    """Digest a module and the rayjt modules that it imports. Numba alone would miss an edit to a helper's file."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        path = Path(__file__).parents[1].joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_bytes()
            for package, names in _IMPORT.findall(sources[name].decode()):
                waiting += [package, *(f"{package}.{member}" for member in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@functools.cache
def _announce_compiling() -> None:
    from numba.core import event

    class FirstCompilation(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].py_func.__module__.startswith("rayjt."):
                self.said = True
                logging.getLogger("rayjt").info("Compiling for this machine; later runs reuse the result.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", FirstCompilation())
