"""The largest square grid of binary variables that `rayjt calibrate` solves in ten minutes, with default options.

Sizes are tried from 32 down, and one that is predicted to take too long is refused before it runs. The time is
the whole command's, search and start-up included.
"""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measure import duration, watched
from benchmarks.record import Figure
from rayjt.report.text import format_size

SECONDS, SIDES = 600, range(32, 20, -1)


def run() -> Iterator[Figure]:
    for side in SIDES:
        command = [
            sys.executable,
            "-m",
            "rayjt",
            "calibrate",
            f"example:grid-{side}",
            "--max-hours",
            str(SECONDS / 3600),
        ]
        try:
            seconds, peak = watched(["timeout", str(SECONDS), *command], stdout=subprocess.DEVNULL)
        except subprocess.CalledProcessError:
            continue
        yield Figure(
            "Largest grid in ten minutes", f"{side} x {side}", detail=f"{duration(seconds)}, {format_size(peak)}"
        )
        return
