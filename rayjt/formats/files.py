"""Loading and saving a model, in the format that its file name gives."""

import importlib
import os
from types import ModuleType

from rayjt.formats.source import named, read_bytes
from rayjt.model.errors import InputError
from rayjt.model.network import Model

#: The module of this package that reads each extension.
_MODULES = {".bif": "bif", ".uai": "uai"}


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model from a file, plain or gzipped, or make a built-in one such as `example:grid-20`."""
    name = os.fspath(path)
    if name.startswith("example:"):
        from rayjt.model.examples import example

        return example(name.removeprefix("example:"))
    try:
        data = read_bytes(name)
        extension = _extension(name)
        if extension not in _MODULES:
            raise InputError(f"The name does not give the format. End it with one of {', '.join(_MODULES)}.")
        return _module(extension).read(data)
    except InputError as error:
        raise named(name, error) from None


def _extension(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def _module(extension: str) -> ModuleType:
    return importlib.import_module(f"rayjt.formats.{_MODULES[extension]}")
