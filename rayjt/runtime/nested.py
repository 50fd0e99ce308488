"""One task of a nested division. Each slice is a whole job on the inner plan, whose tasks the host runs in turn.

The inner messages never leave the host, so the scheduler sees only slices.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rayjt.plan.divide.routes import address_of
from rayjt.plan.divide.tasks import Task
from rayjt.plan.query import Goal
from rayjt.runtime.dataflow import Dataflow
from rayjt.runtime.job import Draws, Job, NestedJob, Part, Partial, combine, new_serial, schedule_of, slice_generator
from rayjt.runtime.shard import Message, Tick, joined
from rayjt.runtime.totals import Totals

RunTask = Callable[[Part, Task, Sequence[Message], Tick], tuple[Partial, list[Message]]]


class NestedShard:
    def __init__(self, part: NestedJob, task: Task, run_task: RunTask, tick: Tick) -> None:
        self._part, self._slices, self._run_task, self._tick = part, task.slices, run_task, tick
        self._plan, self._share_done = part.inner, 0.0

    def run(self) -> Partial:
        job, total = self._part.job, None
        draws = Draws(np.full(job.cases, -math.inf), np.zeros((len(job.states), job.cases), np.int32))
        for number in self._slices:
            partial = self._draw(number, draws) if job.cases else self._calibrate(number)
            total = combine(total, partial, maximise=job.goal is Goal.BEST)
        assert total
        return total._replace(draws=draws) if job.cases else total

    def _calibrate(self, number: int) -> Partial:
        job = self._part.job
        values, partial = self._run_inner(number, job).outcome(self._plan, job)
        return partial._replace(beliefs=values, total=0.0 if job.goal is Goal.DERIVATIVES else partial.total)

    def _draw(self, number: int, draws: Draws) -> Partial:
        """Replace those `draws` that this slice wins, by its weight and Gumbel noise. Only those are drawn for."""
        job = self._part.job
        random = slice_generator(job.seed, 0, number)
        noise = 0.0 if job.goal is Goal.BEST else random.gumbel(size=job.cases)
        # A pass that ends at the top gives the weight. The first slice needs none, as it wins every case.
        is_first = number == self._slices.start
        weighed = None if is_first else self._run_inner(number, job._replace(draws=min(job.draws, 1)), top_only=True)
        won = np.flatnonzero(weighed.log_total + noise > draws.keys) if weighed else np.arange(job.cases)
        if weighed and not len(won):
            return Partial(weighed.log_total, math.inf, weighed.clamped)
        own = job._replace(draws=min(job.draws, len(won)), seed=int(random.integers(2**63)))
        picked, partial = self._run_inner(number, own).outcome(self._plan, own)
        draws.keys[won] = np.broadcast_to(partial.total + noise, job.cases)[won]
        draws.picked[:, won] = picked
        for variable, state in self._address(number).items():
            draws.picked[variable, won] = state
        return partial

    def _address(self, number: int) -> Mapping[int, int]:
        return address_of(self._part.sliced, range(number, number + 1))

    def _run_inner(self, number: int, job: Job, top_only: bool = False) -> Totals:
        plan, states, serial = self._plan, job.states.copy(), new_serial()
        for variable, state in self._address(number).items():
            states[variable] = plan.reduced.domain.of(variable)[state]
        parts = [
            part._replace(serial=serial, job=job._replace(states=states[model.variables]))
            for part, model in zip(self._part.parts, plan.subtree_models)
        ]
        tasks, totals = schedule_of(plan, job).tasks, Totals(job.goal, len(parts))
        wanted = (at for at, task in enumerate(tasks) if not top_only or task.subtree == len(parts) - 1)
        flow = Dataflow(tasks, wanted, restore=lambda output: None)
        flow.survey(running=())
        seconds, done = sum(task.seconds for task in tasks), 0.0
        for at in sorted(flow.unfinished):
            task, inputs = tasks[at], flow.inputs(at)
            assert inputs is not None
            tick = self._ticking(number, done / seconds, task.seconds / seconds)
            partial, messages = self._run_task(parts[task.subtree], task, joined(inputs), tick)
            totals.add(task, partial)
            flow.finish(at, messages)
            del inputs, messages  # Or they would outlive their last reader.
            done += task.seconds
        return totals

    def _ticking(self, number: int, before: float, weight: float) -> Tick:
        """For an inner task that has this `weight` in its slice, after a share `before`. Progress never goes back."""

        def tick(share: float) -> None:
            slices_done = number - self._slices.start + before + weight * share
            self._share_done = max(self._share_done, slices_done / (self._slices.stop - self._slices.start))
            self._tick(self._share_done)

        return tick
