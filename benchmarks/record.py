"""Figures, their targets, and the files that keep the latest run of each suite."""

import json
import os
import platform
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

CORPUS = Path(os.environ.get("RAYJT_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
RESULTS = Path(__file__).parent / "results"


@dataclass
class Figure:
    """One measurement. `detail` gives the raw times; `met` is None where there is no target."""

    what: str
    value: str
    target: str = ""
    met: bool | None = None
    detail: str = ""


def keep(suite: str, figures: Iterable[Figure]) -> list[Figure]:
    """Print each figure as it arrives, and replace the suite's stored results."""
    kept = []
    for figure in figures:
        verdict = {True: "met", False: "MISSED", None: ""}[figure.met]
        print(f"{figure.what}: {figure.value}  {figure.target} {verdict}  {figure.detail}", flush=True)
        kept.append(figure)
    RESULTS.mkdir(exist_ok=True)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    record = {"machine": machine, "figures": [asdict(figure) for figure in kept]}
    (RESULTS / f"{suite}.json").write_text(json.dumps(record, indent=1) + "\n")
    return kept
