"""One task under way: a subtree's program, run for each slice of a shard."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rayjt.kernel.derivatives import add_derivatives
from rayjt.kernel.draw import DrawBatch, draw
from rayjt.kernel.execute import LOAD, Workspace, write_logarithms
from rayjt.kernel.matrix import run_steps
from rayjt.kernel.semiring import MAX_SUM, ONE, LogSum, Semiring, SumProduct
from rayjt.model.lists import starts_of
from rayjt.plan.costs import LOG_SLOWDOWN
from rayjt.plan.divide.schedule import COLLECT, Task
from rayjt.plan.query import Goal
from rayjt.runtime.job import Draws, Partial, SubtreeJob, combine, winners
from rayjt.runtime.messages import Outbox, Piece, add_into, assemble
from rayjt.runtime.ranked import ranked

#: A message is a list of pieces, except that a job which draws sends assignments down.
Message = list[Piece] | list[Draws]
#: Told the share of a task that is done. It may raise, to stop the task.
Tick = Callable[[float], None]
#: The multiply-adds between ticks: a tenth of a second at most.
_STRETCH = 2e8
_NO_BELIEFS = np.empty(0)


class Shard:
    """`clamped` is None unless `space` still holds the forward pass of the shard's one slice."""

    def __init__(
        self,
        part: SubtreeJob,
        task: Task,
        inputs: Sequence[Message],
        space: Workspace,
        tick: Tick,
        clamped: bool | None,
    ) -> None:
        self.part, self.task, self.inputs, self.space, self.tick = part, task, inputs, space, tick
        self.job, self.program = part.job, part.program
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

    def run(self) -> tuple[Partial, list[Message]]:
        if self.task.phase == COLLECT:
            return self._collect()
        if self.job.goal is Goal.BEST and not self.part.maximises:
            return Partial(-math.inf, -math.inf, False), [[] for _ in self.part.inputs]
        if self.job.goal is Goal.BEST and self.job.draws:
            return self._rank(), []
        return self._draw() if self.job.cases else self._distribute()

    def _collect(self) -> tuple[Partial, list[Message]]:
        outbox = Outbox(self.semiring, self.part.kept)
        for number in self.task.slices:
            self._forward(number)
            self._send(outbox, self.program.root)
        return Partial(-math.inf, -math.inf, self.clamped or outbox.clamped), [outbox.pieces]

    def _distribute(self) -> tuple[Partial, list[Message]]:
        part, tables, partial = self.part, self.program.tables, None
        outboxes = [Outbox(self.semiring, message.variables) for message in part.inputs]
        for number in self.task.slices:
            self._forward(number)
            if not part.is_top:
                self._receive(self.semiring, self.inputs[-1], part.kept, tables[self.program.root]["gradient"])
            beliefs = np.zeros(part.belief_count)
            total, error_bound = self._take_steps(self.semiring, self.program.forward, self.last_step, beliefs)
            if self.job.goal is Goal.MESSAGES:
                # The bound is for beliefs. A message is wanted even in entries that hardly bear on those.
                beliefs, error_bound = self._exported_logarithms(), math.inf
            elif self.job.goal is Goal.DERIVATIVES:
                beliefs, total, error_bound = self._derivatives(), 0.0, math.inf
            partial = combine(partial, Partial(total, error_bound, False, beliefs), maximise=False)
            for outbox, message in zip(outboxes, part.inputs):
                self._send(outbox, tables[message.leaf]["gradient"])
        assert partial
        clamped = self.clamped or any(outbox.clamped for outbox in outboxes)
        return partial._replace(clamped=clamped), [outbox.pieces for outbox in outboxes]

    def _draw(self) -> tuple[Partial, list[Message]]:
        """Each slice draws for the cases that it wins, by its weight and Gumbel noise, from the slices before it."""
        part, count = self.part, self.job.cases
        keys, picked = np.full(count, -math.inf), np.zeros((len(self.states), count), np.int32)
        if not part.is_top:
            picked[part.rows(part.kept)] = winners(self.inputs[-1]).picked  # type: ignore[arg-type]
        given, partial = picked[part.rows(part.kept)], None
        for number in self.task.slices:
            self._forward(number)
            random = np.random.default_rng((self.job.seed, self.task.subtree, number))
            weights = self._log_weights(given)
            partial = combine(partial, Partial(float(weights[0]), -math.inf, False), part.maximises)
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
        assert partial
        messages: list[Message] = [[Draws(keys, picked[part.rows(message.variables)])] for message in part.inputs]
        # With no pass back, nothing bounds what clamping may have done.
        return Partial(partial.total, math.inf, self.clamped, draws=Draws(keys, picked)), messages

    def _rank(self) -> Partial:
        """The best assignments of an undivided plan, in the place of beliefs."""
        self._forward(0)
        total = float(self._log_weights(np.empty(0))[0])
        rows = ranked(self.program, self.space.arena, self.part.domain.sizes, self.job.draws)
        return Partial(total, math.inf, self.clamped, rows)

    def _derivatives(self) -> np.ndarray:
        job, tables = self.job, self.part.tables
        derivatives = np.zeros(len(tables.values))
        add_derivatives(job.semiring, self.program, self.states, self.space, job.log_unit, tables.start, derivatives)
        return derivatives

    def _log_weights(self, given: np.ndarray) -> np.ndarray:
        """This slice's share of the subtree's message, at each case's states of the message's variables."""
        root, states = self.program.root, dict(zip(self.part.kept, given))
        weights = self._view(root)[tuple(states[v] for v in self.part.kept if v not in self.fixed)]
        with np.errstate(divide="ignore"):
            weights = np.log(weights / ONE) if isinstance(self.semiring, SumProduct) else weights
        weights = np.full(self.job.cases, weights + self.space.scales[root] * self.semiring.log_base)
        for variable in states.keys() & self.fixed.keys():
            weights[states[variable] != self.fixed[variable]] = -math.inf
        return weights

    def _forward(self, number: int) -> None:
        part, summing = self.part, self.job.semiring
        self.slices_done += 1
        for variable in reversed(part.sliced):
            states = part.domain.of(part.own[variable])
            number, self.fixed[variable] = divmod(number, len(states))
            self.states[part.own[variable]] = states[self.fixed[variable]]
        if self.is_forward_done:
            return
        for message, (leaf, variables, is_maximum) in zip(self.inputs, part.inputs):
            self._receive(MAX_SUM if is_maximum else summing, message, variables, leaf)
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

    def _view(self, number: int) -> np.ndarray:
        table = self.program.tables[number]
        shape = self.part.domain.sizes[self.program.variables[table["first"] : table["last"]]]
        return self.space.arena[table["position"] : table["position"] + table["size"]].reshape(shape)

    def _receive(self, semiring: Semiring, message: Message, variables: Sequence[int], table: int) -> None:
        scale, clamped = assemble(semiring, message, variables, self.fixed, self._view(table))  # type: ignore[arg-type]
        self.space.scales[table], self.space.levels[table] = scale, 0.0
        self.clamped |= clamped

    def _send(self, outbox: Outbox, table: int) -> None:
        """Send a table with its level moved into its scale, since the receiver takes its level to be zero."""
        level, source = float(self.space.levels[table]), self._view(table)
        values = np.full(source.shape, self.semiring.zero)
        self.clamped |= add_into(self.semiring, values, source, -level)
        outbox.add(self.fixed, values, float(self.space.scales[table]) + level)
