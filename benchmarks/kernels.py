"""How near the large kernels come to one core's ceilings.

The ceilings are NumPy's product of two 2,000-square matrices and its sum of two 300 MB arrays into a third, which
reads and writes as a step does. A plain copy, which can bypass the caches, is faster and is given too.
Each model's own tree, unreduced, is run once and then timed at its best of three. Its multiply-adds and the bytes of
each step's three tables are counted over all its steps, and it is judged against the ceiling that it comes nearer to.
"""

from collections.abc import Callable, Iterator

import numpy as np

import rayjt
from benchmarks.measure import one_core, timed
from benchmarks.record import CORPUS, Figure
from benchmarks.unreduced import own_tree
from rayjt.experiments.prediction import timed_run
from rayjt.inference.posterior import Run
from rayjt.plan.lower.layout import ANY_METHOD
from rayjt.plan.lower.steps import COMPLETE
from rayjt.plan.plan import Plan

TARGET = 0.5


def run() -> Iterator[Figure]:
    with one_core():
        square, block = np.random.default_rng(0).random((2000, 2000)), np.ones((3, 37_500_000))
        flops = 2 * len(square) ** 3 / _best(lambda: square @ square)
        bandwidth = block.nbytes / _best(lambda: np.add(block[0], block[1], out=block[2]))
        copy = block[:2].nbytes / _best(lambda: np.copyto(block[0], block[1]))
        yield Figure("Matrix-product ceiling", f"{flops / 1e9:.0f} GFLOP/s")
        yield Figure("Memory ceiling", f"{bandwidth / 1e9:.0f} GB/s", detail=f"a copy: {copy / 1e9:.0f} GB/s")
        for name, model in _models():
            pipeline, findings, plan = own_tree(model, workers=1)
            seconds = min(_working_seconds(timed_run(pipeline, findings, plan)) for _ in range(4))
            work, moved = _counts(plan)
            share = max(2 * work / seconds / flops, moved / seconds / bandwidth)
            detail = f"{2 * work / seconds / 1e9:.0f} GFLOP/s, {moved / seconds / 1e9:.0f} GB/s"
            yield Figure(f"Share of the ceiling, {name}", f"{share:.0%}", "about half", bool(share >= TARGET), detail)


def _models() -> Iterator[tuple[str, rayjt.Model]]:
    random = np.random.default_rng(1)
    for states in (100, 1500):
        triangle = [(list(pair), random.random((states, states))) for pair in ("ab", "bc", "ca")]
        yield f"a triangle with {states:,} states", rayjt.Model.markov(dict.fromkeys("abc", states), triangle)
    for name in ("grid-22-seed5", "pedigree-25-seed5", "diagnosis-28-seed5"):
        yield name, rayjt.load(f"example:{name}")
    for name in ("barley", "munin1"):
        yield name, rayjt.load(CORPUS / "networks" / f"{name}.bif.gz")


def _best(call: Callable[[], object]) -> float:
    return min(timed(call).seconds for _ in range(3))


def _working_seconds(run: Run) -> float:
    return sum(span.stop - span.start for span in run.timeline)


def _counts(plan: Plan) -> tuple[float, float]:
    if plan.inner:
        return tuple(plan.subtrees[0].slices * count for count in _counts(plan.inner))
    work, moved = 0.0, 0.0
    for number, subtree in enumerate(plan.subtrees):
        program = plan.program(number, COMPLETE, ANY_METHOD)
        steps, sizes = program.steps, program.tables["size"].astype(float)
        work += subtree.slices * (steps["terms"] * sizes[steps["out"]]).sum()
        moved += subtree.slices * 8 * sum(sizes[steps[table]].sum() for table in ("x", "y", "out"))
    return work, moved
