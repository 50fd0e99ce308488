"""docs/performance.md, made from the suites' docstrings and their stored results."""

import ast
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.record import RESULTS, Figure

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"

_OPENING = """# Performance

This page is written by `python -m benchmarks [SUITE...]`, run from a checkout with the `bench` extra installed and
the corpus at `RAYJT_CORPUS`. Edit the suites in `benchmarks/`, not the page.

A ratio against a peer is the peer's time over rayjt's, in the same run and on as many cores. "≥" marks a lower
bound: the peer was stopped at a cap on time or memory.
"""


def suites() -> dict[str, str]:
    """The method of each module that defines `run`. Nothing is imported, so a missing peer does no harm."""
    methods = {}
    for path in sorted(Path(__file__).parent.glob("*.py")):
        module = ast.parse(path.read_text(encoding="utf-8"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in module.body):
            methods[path.stem] = ast.get_docstring(module) or ""
    return methods


def page() -> str:
    targets, sections = [], []
    for name, method in suites().items():
        sections += [f"## {name}\n", method + "\n"]
        stored = RESULTS / f"{name}.json"
        if not stored.exists():
            sections.append(f"No results are stored. `python -m benchmarks {name}` measures them.\n")
            continue
        record = json.loads(stored.read_text(encoding="utf-8"))
        figures = [Figure(**figure) for figure in record["figures"]]
        targets += [(f"[{name}](#{name})", f.what, f.value, _target(f)) for f in figures if f.met is not None]
        sections.append(f"`python -m benchmarks {name}` on {record['machine']}:\n")
        rows = [(f.what, f.value, _target(f), f.detail) for f in figures]
        sections.append(_table(("figure", "measured", "target", "detail"), rows))
    return "\n".join([_OPENING, "## Targets\n", _table(("suite", "figure", "measured", "target"), targets), *sections])


def _target(figure: Figure) -> str:
    return figure.target + {True: ": met", False: ": **missed**", None: ""}[figure.met]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)
