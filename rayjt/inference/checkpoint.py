"""A call's checkpoint: a file of what has been worked out so far, for one model under one set of findings."""

import contextlib
import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar

from rayjt.formats.atomic import AnyPath
from rayjt.formats.record_log import RecordLog
from rayjt.inference.pipeline import Pipeline
from rayjt.model.errors import InputError
from rayjt.model.network import Model
from rayjt.plan.journal import current_journal, digest
from rayjt.plan.query import Findings

Answer = TypeVar("Answer")
KIND, VERSION = "job checkpoint", 1


def model_digest(model: Model) -> str:
    *arrays, gates = model.arrays
    return digest(*arrays, sorted(gates.items()))  # type: ignore[attr-defined]


def evidence_digest(findings: Findings) -> str:
    return digest(findings.states, *(part for item in sorted(findings.weights.items()) for part in item))


def resumed(
    path: AnyPath, command: str, ask: Callable[..., Answer], pipeline: Pipeline, findings: Findings, *details: Any
) -> Answer:
    """`ask(pipeline, findings, *details)`, which goes on from the file and keeps it up to date.

    It gets a new pipeline on the same workers: plans that earlier calls have earned would lead this call another
    way than a new process would take.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be a file's path, not {path!r}.")
    problem = {"model": model_digest(pipeline.model), "evidence": evidence_digest(findings), "command": command}
    with contextlib.closing(RecordLog(path, KIND, VERSION, problem)) as journal:
        saved = journal.header if isinstance(journal.header, dict) else {}
        for name, wanted in problem.items():
            if saved.get(name) != wanted:
                raise InputError(
                    f"{path} is the checkpoint of another run: they differ in the {name}. "
                    "It is unchanged. Repeat that run's command, or name another checkpoint file."
                )
        if journal.names():
            logging.getLogger("rayjt").info("Resuming from %s.", path)
        before = current_journal.set(journal)
        try:
            return ask(Pipeline(pipeline.model, pipeline.options, pipeline.engine), findings, *details)
        finally:
            current_journal.reset(before)
