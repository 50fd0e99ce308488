"""Direct plans: one compiled call in the caller's thread, for jobs that take microseconds to milliseconds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rayjt import jit
from rayjt.kernel.cases import run_cases
from rayjt.kernel.derivatives import add_derivatives
from rayjt.kernel.draw import best_assignment
from rayjt.kernel.elements import LANES, aligned
from rayjt.kernel.execute import LOAD, Workspace, fits, new_workspace, run
from rayjt.kernel.program import Program
from rayjt.kernel.semiring import MAX_SUM, SUM_PRODUCT, Semiring
from rayjt.kernel.tables import Tables
from rayjt.plan.lower.layout import NO_MATRIX, ONLY_INDEXED
from rayjt.plan.lower.steps import COMPLETE, EVERY_LEAF, FORWARD
from rayjt.plan.plan import Plan
from rayjt.plan.reduce.factor_graph import FactorGraph
from rayjt.runtime.ranked import ranked
from rayjt.runtime.result import Result
from rayjt.runtime.unplanned import unplanned_joint


class _CaseSpace(NamedTuple):
    """The memory for a vector of cases of one program."""

    program: Program
    space: Workspace
    evidence: np.ndarray
    beliefs: np.ndarray


class Direct:
    """Any number of threads may call at once: each takes a spare workspace, or makes one."""

    def __init__(self) -> None:
        self._spaces: list[Workspace] = []
        self._case_spaces: list[_CaseSpace] = []
        #: Compiled entries, by the type of their arithmetic or by name.
        self._machine_code: dict[Any, Callable[..., Any]] = {}

    def beliefs(self, semiring: Semiring, plan: Plan, tables: Tables, states: np.ndarray) -> Result:
        (program, space), beliefs = self._prepare(plan, COMPLETE), np.zeros(plan.graph.belief_count)
        arguments = semiring, program, tables, states, space, LOAD, len(program.steps), tables.clamped, beliefs
        code = self._machine_code.get(type(semiring)) or self._bind(type(semiring), run, arguments)
        _, clamped, total, error_bound = code(*arguments)
        self._spaces.append(space)
        return Result(total, beliefs, error_bound if clamped else -math.inf, plan, None)

    def best(self, plan: Plan, tables: Tables, states: np.ndarray) -> Result:
        (program, space), picked = self._prepare(plan, FORWARD), np.zeros((len(states), 1), np.int32)
        arguments = MAX_SUM, program, tables, states, space, plan.reduced.domain.sizes, picked
        total = (self._machine_code.get("best") or self._bind("best", best_assignment, arguments))(*arguments)
        self._spaces.append(space)
        return Result(total, picked, -math.inf, plan, None)

    def ranked(self, plan: Plan, tables: Tables, states: np.ndarray, count: int) -> Result:
        (program, space), sizes = self._prepare(plan, FORWARD), plan.reduced.domain.sizes
        total = self._run(MAX_SUM, program, tables, states, space)[2]
        arguments = program, space.arena, sizes, count
        rows = (self._machine_code.get("ranked") or self._bind("ranked", ranked, arguments))(*arguments)
        self._spaces.append(space)
        return Result(total, rows, -math.inf, plan, None)

    def derivatives(
        self, semiring: Semiring, plan: Plan, tables: Tables, states: np.ndarray, log_unit: float
    ) -> Result:
        (program, space), starts = self._prepare(plan, EVERY_LEAF), plan.graph.table_start
        clamped, derivatives = self._run(semiring, program, tables, states, space)[1], np.zeros(starts[-1])
        arguments, name = (semiring, program, states, space, log_unit, starts, derivatives), (type(semiring), "leaves")
        (self._machine_code.get(name) or self._bind(name, add_derivatives, arguments))(*arguments)
        self._spaces.append(space)
        return Result(0.0, derivatives, math.inf if clamped else -math.inf, plan, None)

    def cases(
        self, plan: Plan, reach: int, tables: Tables, shared: np.ndarray, variables: np.ndarray, codes: np.ndarray
    ) -> np.ndarray:
        """A plan with masks on many cases; see `run_cases`. A case with a total of NaN needs `Engine.run`."""
        program, count = plan.program(0, reach, ONLY_INDEXED), codes.shape[1]
        belief_count = plan.graph.belief_count
        try:
            own: _CaseSpace | None = self._case_spaces.pop()
        except IndexError:
            own = None
        if own is None or own.program is not program:
            space = new_workspace(program.arena_size, len(program.tables), cases=True)
            own = _CaseSpace(program, space, aligned(len(shared)), aligned(belief_count))
            own.beliefs.fill(0)
        results = np.empty((1 + belief_count, -(-count // LANES) * LANES))
        if codes.dtype != np.int32 or not codes.flags.carray:  # The one kind of array that the code is bound to.
            codes = np.array(codes, np.int32, order="C")
        arguments = SUM_PRODUCT, program, tables, shared, variables, codes, *own[1:], results
        (self._machine_code.get("cases") or self._bind("cases", run_cases, arguments))(*arguments)
        self._case_spaces.append(own)
        return results[:, :count]

    def joint(
        self,
        graph: FactorGraph,
        tables: Tables,
        states: np.ndarray,
        scope: tuple[int, ...],
        drops_barren: bool,
        most_work: int,
        joint: np.ndarray,
    ) -> bool:
        """`unplanned_joint`. If that gives up, the joint needs a plan and `Engine.run`."""
        shapes = graph.cardinalities, graph.scope_start, graph.scopes
        arguments = SUM_PRODUCT, shapes, tables, states, np.array(scope), drops_barren, most_work, joint
        return bool((self._machine_code.get("joint") or self._bind("joint", unplanned_joint, arguments))(*arguments))

    def release(self) -> None:
        self._spaces.clear()
        self._case_spaces.clear()

    def _prepare(self, plan: Plan, reach: int) -> tuple[Program, Workspace]:
        program = plan.program(0, reach, ONLY_INDEXED if jit.interpreting.get() else NO_MATRIX)
        try:
            space = self._spaces.pop()
        except IndexError:
            return program, new_workspace(program.arena_size, len(program.tables))
        if not fits(space, program):
            space = new_workspace(
                max(program.arena_size, len(space.arena)), max(len(program.tables), len(space.scales))
            )
        return program, space

    def _run(self, semiring: Semiring, program: Program, tables: Tables, states: np.ndarray, space: Workspace) -> tuple:
        """A program that has no outputs, and whose tables are read afterwards."""
        arguments = semiring, program, tables, states, space, LOAD, len(program.steps), tables.clamped, space.scales
        return (self._machine_code.get(type(semiring)) or self._bind(type(semiring), run, arguments))(*arguments)  # type: ignore[no-any-return]

    def _bind(self, name: Any, entry: Callable[..., Any], arguments: tuple) -> Callable[..., Any]:
        if jit.interpreting.get():
            return entry
        machine_code = self._machine_code[name] = jit.unchecked(entry, *arguments)
        return machine_code
