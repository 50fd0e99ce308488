"""How far actors are through their tasks. They are asked now and then, and their answers are never waited for."""

import time
from concurrent.futures import Future
from typing import Any

#: An actor is asked this seldom, so a short task is never asked about.
_SECONDS_BETWEEN_QUESTIONS = 1.0
#: With many actors each is asked less often, since a question costs the driver about a millisecond.
_MOST_QUESTIONS_A_SECOND = 50


class Gauge:
    """One task's. Its actor has a method `share_done` that answers while the task runs."""

    def __init__(self, actor: Any) -> None:
        self._actor, self._share, self._asked = actor, 0.0, time.monotonic()
        self._answer: Future[float] | None = None

    def read(self, gauges: int) -> float:
        """The latest answer. `gauges` is how many are being read."""
        if self._answer is None:
            if time.monotonic() > self._asked + max(_SECONDS_BETWEEN_QUESTIONS, gauges / _MOST_QUESTIONS_A_SECOND):
                self._answer, self._asked = self._actor.share_done.remote().future(), time.monotonic()
        elif self._answer.done():
            answer, self._answer = self._answer, None
            if answer.exception() is None:
                self._share = max(self._share, answer.result())
        return self._share
