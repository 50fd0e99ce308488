"""One task under way: a subtree's program, run for each slice of a shard."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from rayjt.kernel.derivatives import add_derivatives
from rayjt.kernel.draw import DrawBatch, draw
from rayjt.kernel.execute import LOAD, Workspace, write_logarithms
from rayjt.kernel.matrix import run_steps
from rayjt.kernel.semiring import MAX_SUM, ONE, LogSum, Semiring, SumProduct
from rayjt.model.lists import starts_of
from rayjt.plan.costs import LOG_SLOWDOWN
from rayjt.plan.divide.routes import most_blocks
from rayjt.plan.divide.tasks import COLLECT, Task
from rayjt.plan.lower.arena import without_way_back
from rayjt.plan.query import Goal
from rayjt.runtime.buffers import Buffers
from rayjt.runtime.job import Draws, Edge, Partial, SubtreeJob, combine, slice_generator, winners
from rayjt.runtime.messages import Inbox, Outbox, Piece, Slot
from rayjt.runtime.ranked import ranked

#: A message is a list of pieces, except that a job which draws sends assignments down.
Message = list[Piece] | list[Draws]
#: Told the share of a task that is done. It may raise, to stop the task.
Tick = Callable[[float], None]
#: The multiply-adds between ticks: a tenth of a second at most.
_STRETCH = 2e8
_NO_BELIEFS = np.empty(0)


def joined(inputs: Iterable[Iterable[Message]]) -> list[Message]:
    """Each of a task's messages, from its parcels."""
    return [[piece for parcel in parcels for piece in parcel] for parcels in inputs]  # type: ignore[misc]


class Shard:
    """`clamped` is None unless `space` still holds the forward pass of the shard's one slice."""

    def __init__(
        self,
        part: SubtreeJob,
        task: Task,
        inputs: Sequence[Message],
        space: Workspace,
        buffers: Buffers,
        tick: Tick,
        clamped: bool | None,
    ) -> None:
        self.part, self.task, self.inputs, self.space, self.tick = part, task, inputs, space, tick
        self.job, self.program, self.buffers = part.job, part.program, buffers
        if task.phase == COLLECT and not task.keeps and len(self.program.axes):
            self.program = without_way_back(self.program)
        #: The arithmetic of the last steps, and so of the root.
        self.semiring = MAX_SUM if part.maximises else part.job.semiring
        self.is_forward_done = clamped is not None
        self.clamped = bool(clamped) or part.tables.clamped
        self.states = part.job.states.copy()
        #: Each sliced variable's place among its states, in the slice at hand.
        self.fixed: dict[int, int] = {}
        self.slices_done = -1
        steps = self.program.steps
        self.work = np.cumsum(steps["terms"] * self.program.tables["size"][steps["out"]], dtype=np.float64)
        stretches = self.work // (_STRETCH / LOG_SLOWDOWN if isinstance(self.job.semiring, LogSum) else _STRETCH)
        self.pauses = (np.flatnonzero(stretches[1:] > stretches[:-1]) + 1).tolist()
        self.last_step = self.program.forward if task.phase == COLLECT else len(steps)
        self.inboxes = [
            self._inbox(MAX_SUM if edge.is_maximum else self.job.semiring, message, edge, edge.table)
            for edge, message in zip(() if self.is_forward_done else part.inputs, inputs)
        ]

    def run(self) -> tuple[Partial, list[Message]]:
        if self.task.phase == COLLECT:
            return self._collect()
        if self.job.goal is Goal.BEST and not self.part.maximises:
            return Partial(-math.inf, -math.inf, False), [[] for _ in range(self.task.parcels)]
        if self.job.goal is Goal.BEST and self.job.draws:
            return self._rank(), []
        return self._draw() if self.job.cases else self._distribute()

    def _collect(self) -> tuple[Partial, list[Message]]:
        assert self.part.output
        outbox = self._outbox(self.part.output, self.program.root, self.task.routes[0])
        for number in self.task.slices:
            self._fix(number)
            self._forward()
            self.clamped |= outbox.add(self.fixed, self.space)
        return Partial(-math.inf, -math.inf, self.clamped), [*outbox.parcels()]

    def _distribute(self) -> tuple[Partial, list[Message]]:
        part, gradients, partial = self.part, self.program.tables["gradient"], None
        outboxes = [self._outbox(edge, gradients[edge.table], own) for edge, own in zip(part.inputs, self.task.routes)]
        reply = part.output and self._inbox(self.semiring, self.inputs[-1], part.output, gradients[part.output.table])
        for number in self.task.slices:
            self._fix(number)
            self._forward()
            if reply:
                self.clamped |= reply.fill(self.fixed, self.space)
            beliefs = np.zeros(part.belief_count)
            total, error_bound = self._take_steps(self.semiring, self.program.forward, self.last_step, beliefs)
            if self.job.goal is Goal.MESSAGES:
                # The bound is for beliefs. A message is wanted even in entries that hardly bear on those.
                beliefs, error_bound = self._exported_logarithms(), math.inf
            elif self.job.goal is Goal.DERIVATIVES:
                beliefs, total, error_bound = self._derivatives(), 0.0, math.inf
            partial = combine(partial, Partial(total, error_bound, False, beliefs), maximise=False)
            for outbox in outboxes:
                self.clamped |= outbox.add(self.fixed, self.space)
        assert partial
        return partial._replace(clamped=self.clamped), [parcel for outbox in outboxes for parcel in outbox.parcels()]

    def _draw(self) -> tuple[Partial, list[Message]]:
        """Each slice draws for the cases that it wins, by its weight and Gumbel noise, from the slices before it."""
        part, count = self.part, self.job.cases
        keys, picked = np.full(count, -math.inf), np.zeros((len(self.states), count), np.int32)
        given: dict[int, np.ndarray] = {}
        if part.output:
            given = dict(zip(part.output.variables, winners(self.inputs[-1]).picked))  # type: ignore[arg-type]
            picked[part.rows(given)] = list(given.values()) or 0
        total = Partial(-math.inf, -math.inf, False)
        for number in self.task.slices:
            self._fix(number)
            agrees = np.ones(count, bool)
            for variable in given.keys() & self.fixed.keys():
                agrees &= given[variable] == self.fixed[variable]
            if not agrees.any():
                continue
            self._forward()
            random = slice_generator(self.job.seed, self.task.subtree, number)
            weights = np.where(agrees, self._log_weights(given), -math.inf)
            total = combine(total, Partial(float(weights[0]), -math.inf, False), part.maximises)
            if part.sliced and not part.maximises:
                weights = weights + random.gumbel(size=count)
            won = np.flatnonzero(weights > keys)
            keys[won] = weights[won]
            cases = picked if len(won) == count else np.take(picked, won, axis=1)
            for variable, state in self.fixed.items():
                cases[part.own[variable]] = state
            if len(won):
                drawing = DrawBatch(self.program, self.space.arena, part.domain.sizes, cases)
                with np.errstate(over="ignore"):  # Interpreted, the generator's products warn as they wrap.
                    draw(self.semiring, drawing, int(random.integers(2**62)))
            if cases is not picked:
                picked[:, won] = cases
        messages: list[Message] = []
        for edge, route in zip(part.inputs, self.task.routes):
            messages += [[Draws(keys, picked[part.rows(edge.variables)])]] * math.prod(route.values())
        # With no pass back, nothing bounds what clamping may have done.
        return Partial(total.total, math.inf, self.clamped, draws=Draws(keys, picked)), messages

    def _rank(self) -> Partial:
        """The best assignments of an undivided plan, in the place of beliefs."""
        self._fix(0)
        self._forward()
        total = float(self._log_weights({})[0])
        rows = ranked(self.program, self.space.arena, self.part.domain.sizes, self.job.draws)
        return Partial(total, math.inf, self.clamped, rows)

    def _derivatives(self) -> np.ndarray:
        job, tables = self.job, self.part.tables
        derivatives = np.zeros(len(tables.values))
        add_derivatives(job.semiring, self.program, self.states, self.space, job.log_unit, tables.start, derivatives, 1)
        return derivatives

    def _log_weights(self, given: Mapping[int, np.ndarray]) -> np.ndarray:
        """This slice's share of the subtree's message, at each case's states of the message's free variables."""
        root, places = self.program.root, np.zeros(1, np.int64)
        for variable in self.part.output.axes if self.part.output else ():
            places = places * self.part.sizes[variable] + given[variable]
        weights = self.space.arena[self.program.tables[root]["position"] + places]
        with np.errstate(divide="ignore"):
            weights = np.log(weights / ONE) if isinstance(self.semiring, SumProduct) else weights
        return np.full(self.job.cases, weights + self.space.scales[root] * self.semiring.log_base)

    def _fix(self, number: int) -> None:
        """Give the sliced variables their states in this slice."""
        part = self.part
        self.slices_done += 1
        for variable, size in reversed(part.sliced.items()):
            number, state = divmod(number, size)
            if self.fixed.get(variable) != state:
                self.fixed[variable] = state
                self.states[part.own[variable]] = part.domain.of(part.own[variable])[state]

    def _forward(self) -> None:
        if self.is_forward_done:
            return
        summing = self.job.semiring
        for inbox in self.inboxes:
            self.clamped |= inbox.fill(self.fixed, self.space)
        if type(summing) is type(self.semiring):
            self._take_steps(summing, LOAD, self.program.forward)
            return
        self._take_steps(summing, LOAD, self.program.first_max)
        if isinstance(summing, SumProduct):
            self._turn_into_logarithms()
        self._take_steps(self.semiring, self.program.first_max, self.program.forward)

    def _take_steps(
        self, semiring: Semiring, first: int, last: int, beliefs: np.ndarray = _NO_BELIEFS
    ) -> tuple[float, float]:
        for pause in [*(pause for pause in self.pauses if first < pause < last), last]:
            arguments = self.program, self.part.tables, self.states, self.space, first, pause
            self.clamped, total, error_bound = run_steps(semiring, *arguments, self.clamped, beliefs)
            share = self.work[pause - 1] / self.work[self.last_step - 1] if pause else 0.0
            self.tick((self.slices_done + share) / (self.task.slices.stop - self.task.slices.start))
            first = pause
        return total, error_bound

    def _turn_into_logarithms(self) -> None:
        """Hand the results of the sums, where they lie, to the steps that maximise."""
        numbers, space, summing = self.part.exported, self.space, self.job.semiring
        write_logarithms(summing, self.program, space, numbers, space.arena, self.program.tables["position"][numbers])
        space.scales[numbers] *= summing.log_base
        space.levels[numbers] = 0.0

    def _exported_logarithms(self) -> np.ndarray:
        starts = starts_of(self.program.tables["size"][self.part.exported])
        logarithms = np.empty(starts[-1])
        write_logarithms(self.semiring, self.program, self.space, self.part.exported, logarithms, starts)
        return logarithms

    def _slot(self, edge: Edge, table: int) -> Slot:
        return Slot(int(table), int(self.program.tables[table]["position"]), edge.axes)

    def _inbox(self, semiring: Semiring, message: Message, edge: Edge, table: int) -> Inbox:
        return Inbox(semiring, message, self._slot(edge, table), self.part.sizes)  # type: ignore[arg-type]

    def _outbox(self, edge: Edge, table: int, route: Mapping[int, int]) -> Outbox:
        part, slices = self.part, self.task.slices
        blocks = most_blocks(part.sliced, slices, [v for v in edge.variables if v in part.sliced and v not in route])
        return Outbox(self.semiring, self._slot(edge, table), edge.order, route, part.sizes, blocks, self.buffers)
