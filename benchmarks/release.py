"""The time of common jobs, beside that of release 0.1.0 in the same run.

The release comes from `git archive`. Each version has its own folder, process and compiled code, and runs the jobs of
`release_jobs` on the same core, in turns. A time is the best of all rounds, over several pairs of processes, because
the layout of one process's memory can cost a few percent.
"""

import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import at_most, duration, one_core
from benchmarks.record import Figure
from benchmarks.release_jobs import JOBS
from benchmarks.versions import checkouts, seconds_of, started

TARGET = 1.1
PROCESS_PAIRS, ROUNDS = 4, 4
_MODULE = "benchmarks.release_jobs"


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folders = checkouts(Path(name))
        with ThreadPoolExecutor() as threads:
            list(threads.map(_compile, folders))
        best = {job: [math.inf, math.inf] for job in JOBS}
        for _ in range(PROCESS_PAIRS):
            with (
                one_core(),
                started(folders[0], _MODULE) as released,
                started(folders[1], _MODULE) as present,
            ):
                sides = list(enumerate((released, present)))
                for job in list(JOBS) * ROUNDS:
                    sides.reverse()  # Neither always follows the other.
                    for side, worker in sides:
                        best[job][side] = min(best[job][side], seconds_of(worker, job))
    for job, (then, now) in best.items():
        yield at_most(job, now / then, TARGET, f"{duration(now)}; the release {duration(then)}")


def _compile(folder: Path) -> None:
    with started(folder, _MODULE) as worker:
        for job in JOBS:
            seconds_of(worker, job)
