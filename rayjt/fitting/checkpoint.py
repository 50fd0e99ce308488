"""A fit's runs, saved between iterations with a record of the problem that they belong to."""

import hashlib
import logging
import os
import time
from typing import Any

from rayjt.fitting.parameters import Parameters
from rayjt.fitting.runs import Run
from rayjt.formats.atomic import AnyPath, check_output
from rayjt.formats.store import read_record, write_record
from rayjt.model.errors import InputError

KIND, VERSION = "fit checkpoint", 1
#: Saves are at least this far apart, and take at most one part in this many of the time.
_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE = 2.0, 20


class FitCheckpoint:
    """A file of runs, which need not exist yet. Without a path, nothing is kept."""

    def __init__(self, path: AnyPath | None, inputs: list[AnyPath]) -> None:
        self._path, self._next_save = path, 0.0
        self._problem: dict[str, Any] = {}
        self._runs: list[Run] = []
        if path is None:
            return
        check_output(path, inputs)
        if os.path.exists(path) and os.path.getsize(path):
            record = read_record(path, KIND, VERSION)
            try:
                self._problem = dict(record["problem"])
                self._runs = [run._replace(history=tuple(run.history)) for run in map(Run._make, record["runs"])]
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path}: This checkpoint file is damaged.") from None

    def resume(self, problem: dict[str, Any]) -> list[Run]:
        """The saved runs, if there are any. Those of another `problem` are refused."""
        for name, wanted in problem.items() if self._runs else ():
            if self._problem.get(name) != wanted:
                raise InputError(
                    f"{self._path} is the checkpoint of another fit: they differ in the {name}. "
                    "It is unchanged. Repeat that fit's command, or name another checkpoint file."
                )
        if self._runs:
            logging.getLogger("rayjt").info("Resuming from %s.", self._path)
        self._problem = problem
        return self._runs

    def save_if_due(self, runs: list[Run]) -> None:
        if time.monotonic() >= self._next_save:
            self.save(runs)

    def save(self, runs: list[Run]) -> None:
        if self._path is not None:
            started = time.monotonic()
            write_record(self._path, KIND, VERSION, {"problem": self._problem, "runs": runs})
            self._next_save = started + max(_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (time.monotonic() - started))


def model_digest(parameters: Parameters) -> bytes:
    model = parameters.model
    digest = hashlib.sha256(repr((dict(model.states), model.directed, sorted(model.arrays.gates.items()))).encode())
    for array in (model.arrays.scope_start, model.arrays.scopes, parameters.parts.values):
        digest.update(array.tobytes())
    return digest.digest()
