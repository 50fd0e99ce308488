"""Naming the extra that provides a missing library."""

import importlib.util

_EXTRAS = {"matplotlib": "plot", "arviz": "arviz", "aiohttp": "jobs"}


def require(library: str) -> None:
    """Fail now, by the extra's name, if an optional library is missing. It is not imported."""
    if importlib.util.find_spec(library) is None:
        raise ModuleNotFoundError(install_advice(library), name=library)


def explain_missing(error: ModuleNotFoundError) -> str:
    library = (error.name or "").partition(".")[0]
    return install_advice(library) if library in _EXTRAS else str(error)


def install_advice(library: str) -> str:
    extra = _EXTRAS[library]
    return f"This needs {library}, which comes with the {extra!r} extra. In a clone of rayjt: pip install '.[{extra}]'"
