"""Strong scaling on a local Ray, by `rayjt scale`, so without the search and the start-up.

The diagnosis network has one clique that holds all its work; the pedigree has many. Each is also run in-process on two
workers. The row for 64 workers is a prediction, from a rehearsal of that plan's first tasks.
"""

from collections.abc import Iterator

import rayjt
from benchmarks.measure import at_least, at_most, duration
from benchmarks.record import Figure
from rayjt.experiments.prediction import predict_seconds
from rayjt.experiments.scaling import scale

MODELS = ("example:diagnosis-35-seed1", "example:pedigree-35x4")
LARGE = "example:diagnosis-41"


def run() -> Iterator[Figure]:
    for name in MODELS:
        model = rayjt.Calibrator(rayjt.load(name), ray="off").plan().searched_model()
        one, two = scale(model, [1, 2], ray="local").rows
        times = f"{duration(one.seconds)} and {duration(two.seconds)}"
        yield at_least(f"Two Ray workers over one, {model.name}", two.speedup, 1.8, times)
        (threads,) = scale(model, [2], ray="off").rows
        times = f"{duration(two.seconds)} and {duration(threads.seconds)}"
        yield at_most(f"Ray over in-process, time, {model.name}", two.seconds / threads.seconds, 1.1, times)
        error = max(abs(row.predicted_seconds / row.seconds - 1) for row in (one, two))
        times = f"predicted {duration(one.predicted_seconds)} and {duration(two.predicted_seconds)}"
        yield Figure(f"Error of the predicted times, {model.name}", f"{error:.0%}", "at most 30%", error <= 0.3, times)
    yield _many_workers()


def _many_workers() -> Figure:
    model = rayjt.Calibrator(rayjt.load(LARGE), ray="off").plan().searched_model()
    seconds = []
    for workers, real in ((1, 1), (64, 2)):
        with rayjt.Calibrator(model, workers=real, ray="local") as calibrator:
            seconds.append(predict_seconds(calibrator, None, workers)[0])
    efficiency = seconds[0] / seconds[1] / 64
    detail = f"predicted {duration(seconds[0])} on one and {duration(seconds[1])} on 64"
    met = efficiency >= 0.7 and seconds[0] >= 600
    return Figure(f"Predicted efficiency on 64 workers, {model.name}", f"{efficiency:.0%}", "at least 70%", met, detail)
