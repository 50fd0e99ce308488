"""All marginals of models whose tables are far wider than the caches, in-process, in wall time.

One core is set against release 0.1.0 in the same run. A whole job is a new calibrator's first call, with its reading
and planning but with compiled code loaded; a warm call is the better of the next two. The models with a seed were not
looked at while the planner was written. Two workers' warm call is set against one worker's, and against what two
one-worker processes achieve side by side.
"""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import Ratio, at_most, duration, one_core, summary
from benchmarks.record import CORPUS, Figure, aside
from benchmarks.versions import Worker, checkouts, seconds_of, started

NAMED = ("example:grid-24", "example:grid-27", "example:grid-20x200", str(CORPUS / "uai" / "linkage_15.uai.gz"))
UNSEEN = ("example:grid-22x70-seed8", "example:pedigree-31x4-seed8")
#: Enough to compile and load what the grids need.
_WARM_UPS = ("example:grid-20", "example:grid-20x40", str(CORPUS / "uai" / "linkage_11.uai.gz"))
_JOBS_MODULE = "benchmarks.blocks_jobs"


def run() -> Iterator[Figure]:
    whole, warm, two = {}, {}, {}
    with tempfile.TemporaryDirectory() as folder:
        released, present = checkouts(Path(folder))
        with ThreadPoolExecutor() as threads:
            list(threads.map(_compile, (released, present)))
        for source in (*NAMED, *UNSEEN):
            name = Path(source).name.removeprefix("example:").removesuffix(".uai.gz")
            with one_core():
                then, now = (_timed(version, source, 1) for version in (released, present))
            whole[name], warm[name] = (Ratio("release 0.1.0", *pair) for pair in zip(then, now))
            two[name] = Ratio("on one worker", now[1], _timed(present, source, 2)[1])
            yield aside(_against_two_processes(name, two[name], _side_by_side(present, source)))
            detail = f"{duration(now[0])} in all, {duration(now[1])} warm"
            yield aside(at_most(f"Planning and first touch over a warm call, {name}", now[0] / now[1] - 1, 1.5, detail))
    for what, ratios in (("Whole jobs", whole), ("Warm calls", warm)):
        yield summary(f"{what} on {len(ratios)} wide models", ratios)
        named = dict(list(ratios.items())[: len(NAMED)])
        yield aside(summary(f"{what} on the {len(named)} without a seed", named, mean_target=2))
    yield summary(f"{len(two)} wide models on two workers", two, against="one worker")


def _compile(folder: Path) -> None:
    with started(folder, _JOBS_MODULE) as worker:
        _warm_up(worker, 2)
        seconds_of(worker, f"{NAMED[-1]} 2")  # It alone is dear enough to be reduced by its numbers.


def _warm_up(worker: Worker, workers: int) -> None:
    for source in _WARM_UPS:
        seconds_of(worker, f"{source} {workers}")


def _timed(folder: Path, source: str, workers: int) -> tuple[float, float]:
    """A whole job, and a warm call."""
    with started(folder, _JOBS_MODULE) as worker:
        _warm_up(worker, workers)
        first, *later = (seconds_of(worker, f"{source} {workers}") for _ in range(3))
    return first, min(later)


def _side_by_side(folder: Path, source: str) -> float:
    """A warm call of the slower of two processes."""
    with started(folder, _JOBS_MODULE) as one, started(folder, _JOBS_MODULE) as other, ThreadPoolExecutor() as threads:
        return min([max(threads.map(seconds_of, (one, other), [f"{source} 1"] * 2)) for _ in range(3)][1:])


def _against_two_processes(name: str, ratio: Ratio, side_by_side: float) -> Figure:
    speedup, possible = ratio.peer / ratio.ours, 2 * ratio.peer / side_by_side
    target, met = "1.8x, or 90% of two processes", speedup >= min(1.8, 0.9 * possible)
    return Figure(f"Two workers over one, {name}", f"{speedup:.2f}x", target, met, f"two processes {possible:.2f}x")
