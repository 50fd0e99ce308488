"""The jobs that the `blocks` suite times, in the documented API, so that every version can run them.

As a program, this reads a model's name and a number of workers from each line of its input, calibrates, and prints the
wall seconds. A line that repeats the one before keeps its calibrator.
"""

import sys
import time
from pathlib import Path

import rayjt

if __name__ == "__main__":
    print(Path(rayjt.__file__).resolve(), flush=True)
    before = None
    for line in sys.stdin:
        source, workers = line.rsplit(maxsplit=1)
        started = time.perf_counter()
        if line != before:
            calibrator, before = rayjt.Calibrator(rayjt.load(source), workers=int(workers), ray="off"), line
        calibrator.calibrate()
        print(time.perf_counter() - started, flush=True)
