"""What hosts are given, and what they give back."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rayjt.kernel.program import Program
from rayjt.kernel.semiring import SUM_PRODUCT, Semiring
from rayjt.kernel.tables import Tables
from rayjt.model.lists import take_lists
from rayjt.plan.costs import STEP_SECONDS
from rayjt.plan.divide.subtrees import Subtree
from rayjt.plan.divide.tasks import Schedule
from rayjt.plan.hypergraph import NO_VARIABLES
from rayjt.plan.lower.layout import ANY_METHOD, NO_MATRIX
from rayjt.plan.lower.steps import COMPLETE, EVERY_LEAF, EVERY_MESSAGE, FORWARD
from rayjt.plan.plan import Plan
from rayjt.plan.query import Goal
from rayjt.plan.reduce.states import Domain

_REACH = {
    Goal.BELIEFS: COMPLETE,
    Goal.BEST: FORWARD,
    Goal.DRAWS: FORWARD,
    Goal.MESSAGES: EVERY_MESSAGE,
    Goal.DERIVATIVES: EVERY_LEAF,
}


class Job(NamedTuple):
    """One pass over a plan. The tables are loaded in `semiring`, and every step that does not maximise uses it."""

    goal: Goal
    semiring: Semiring
    states: np.ndarray
    draws: int = 0
    seed: int = 0
    log_unit: float = 0.0

    @property
    def cases(self) -> int:
        """How many assignments the job gives."""
        return 1 if self.goal is Goal.BEST else self.draws


class Edge(NamedTuple):
    """One end of the edge between two subtrees."""

    #: The variables of its two messages, in the same order at both ends.
    variables: list[int]
    #: The program's table for the upward message, whose gradient is the downward one, and that table's axes.
    table: int
    axes: list[int]
    #: How the other end would like the variables: those that it slices, and then its table's axes.
    order: list[int]
    #: Whether the child's last step maximised.
    is_maximum: bool


class SubtreeJob(NamedTuple):
    """All that a host needs to run one subtree of a job, in the numbers of the subtree's own model."""

    #: Tells this job from every other that a host may have seen.
    serial: int
    job: Job
    program: Program
    tables: Tables
    domain: Domain
    belief_count: int
    #: Messages and slices name variables as the whole model does; `own` gives the program's number for each of those.
    own: dict[int, int]
    #: The sizes of all those, and of the sliced ones alone, slowest first.
    sizes: dict[int, int]
    sliced: dict[int, int]
    #: The edges to the children, and to the parent unless this is the top subtree.
    inputs: list[Edge]
    output: Edge | None
    #: Whether the last steps maximise. In marginal MAP, a subtree that only sums has no states to choose.
    maximises: bool
    #: The tables whose logarithms are needed: those that pass from the sums to the maxima, or the messages asked for.
    exported: np.ndarray
    #: The modelled time of a shard, by which a host that has not loaded Numba decides whether to.
    seconds: float
    #: What a host may keep for later messages, beyond the plan's peak.
    spare_bytes: float
    #: What the plan sets aside for messages, if they all lie with this one host; else 0.
    message_bytes: float

    def rows(self, variables: Iterable[int]) -> list[int]:
        return [self.own[variable] for variable in variables]


class NestedJob(NamedTuple):
    """All that a host needs to run the slices of a nested division, each of which is a job on the `inner` plan."""

    serial: int
    job: Job
    sliced: dict[int, int]
    inner: Plan
    parts: list[SubtreeJob]


#: What a host is given for one subtree of a plan.
Part = SubtreeJob | NestedJob


def new_serial() -> int:
    """Hosts number inner jobs for themselves, so no counter would serve."""
    return int.from_bytes(os.urandom(8), "little")


def parts_of(plan: Plan, job: Job, tables: Tables) -> Sequence[Part]:
    spare_bytes = hosts_spare_bytes(plan) / plan.machines.workers_per_node
    if plan.inner is None:
        return _subtree_jobs(plan, job, tables, spare_bytes)
    parts = _subtree_jobs(plan.inner, job, tables, spare_bytes)
    return [NestedJob(new_serial(), job, plan.subtrees[0].sliced_sizes, plan.inner, parts)]


def schedule_of(plan: Plan, job: Job) -> Schedule:
    return plan.schedule.for_draws() if job.cases else plan.schedule


def hosts_spare_bytes(plan: Plan) -> float:
    """What a node's hosts may keep between them, beyond the plan's peak."""
    return min(plan.machines.memory - plan.peak_bytes, 2 * plan.peak_bytes)


def _subtree_jobs(plan: Plan, job: Job, tables: Tables, spare_bytes: float) -> list[SubtreeJob]:
    serial = new_serial()
    methods = ANY_METHOD if job.semiring is SUM_PRODUCT else NO_MATRIX
    programs = [plan.program(number, _REACH[job.goal], methods) for number in range(len(plan.subtrees))]
    inputs: list[list[Edge]] = [[] for _ in programs]
    outputs: list[Edge | None] = [None for _ in programs]
    for parent, subtree in enumerate(plan.subtrees):
        for leaf, child in zip(subtree.message_leaves.tolist(), subtree.children):
            variables, is_maximum = list(plan.subtrees[child].kept_sizes), bool(subtree.tree.maximises[leaf])
            root = programs[child].root
            above, above_order = _axes(subtree, programs[parent], leaf, variables)
            below, below_order = _axes(plan.subtrees[child], programs[child], root, variables)
            inputs[parent].append(Edge(variables, leaf, above, below_order, is_maximum))
            outputs[child] = Edge(variables, root, below, above_order, is_maximum)
    return [
        _subtree_job(serial, plan, number, job, tables, spare_bytes, *own)
        for number, own in enumerate(zip(programs, inputs, outputs))
    ]


def _axes(subtree: Subtree, program: Program, table: int, variables: list[int]) -> tuple[list[int], list[int]]:
    """The axes of the table for a message over `variables`; and those after the message's sliced variables."""
    axes = subtree.names[program.variables[program.tables[table]["first"] : program.tables[table]["last"]]].tolist()
    return axes, [variable for variable in subtree.sliced_sizes if variable in variables] + axes


def _subtree_job(
    serial: int,
    plan: Plan,
    number: int,
    job: Job,
    tables: Tables,
    spare_bytes: float,
    program: Program,
    inputs: list[Edge],
    output: Edge | None,
) -> SubtreeJob:
    subtree, model = plan.subtrees[number], plan.subtree_models[number]
    named = [*subtree.sliced_sizes, *subtree.kept_sizes, *(variable for edge in inputs for variable in edge.variables)]
    own = np.searchsorted(subtree.names, named)
    if not isinstance(model.factors, slice) or job.goal is Goal.DERIVATIVES:  # Those are laid out as the tables are.
        tables = tables.only(model.factors, plan.graph.factors.table_sizes[model.factors])
    if job.goal is Goal.MESSAGES:
        tops = np.array(plan.cliques.tops[:-1], np.int64)
        exported = np.concatenate((tops, program.tables["gradient"][tops]))
    else:
        exported = _summed_inputs_of_maxima(subtree)
    return SubtreeJob(
        serial,
        job._replace(states=job.states[model.variables]),
        program,
        tables,
        model.domain,
        int(model.outputs.base[-1]) if job.goal is Goal.BELIEFS else 0,
        dict(zip(named, own.tolist())),
        dict(zip(named, subtree.hypergraph.sizes[own].tolist())),
        subtree.sliced_sizes,
        inputs,
        output,
        job.goal is Goal.BEST and (bool(subtree.tree.maximises[-1]) or not plan.graph.sums_first),
        exported,
        subtree.slices / subtree.shards * (subtree.tree.seconds + STEP_SECONDS * job.cases * len(program.steps)),
        spare_bytes,
        plan.schedule.message_bytes if len(plan.schedule.nodes) == 1 and plan.machines.transfers.is_in_process else 0.0,
    )


def _summed_inputs_of_maxima(subtree: Subtree) -> np.ndarray:
    """In marginal MAP, the nodes that a maximising step reads but that were loaded or computed for sums."""
    tree = subtree.tree
    if not tree.maximises[-1]:
        return NO_VARIABLES
    is_maximum = tree.maximises.copy()
    is_maximum[: len(subtree.sources)] &= subtree.sources < 0
    return np.flatnonzero(~is_maximum & tree.maximises[tree.parents()])


class Draws(NamedTuple):
    """Assignments, as `picked[variable, case]`. Of two shards' assignments for a case, the higher key wins."""

    keys: np.ndarray
    picked: np.ndarray


def slice_generator(seed: int, subtree: int, number: int) -> "np.random.Generator":
    """A slice has random numbers of its own, so that its draws do not depend on who runs it."""
    return np.random.default_rng((seed, subtree, number))


def winners(rivals: Iterable[Draws]) -> Draws:
    best, *others = rivals
    for other in others:
        better = other.keys > best.keys
        best = Draws(np.where(better, other.keys, best.keys), np.where(better, other.picked, best.picked))
    return best


class Partial(NamedTuple):
    """The outcome of some slices of a subtree: the logarithms of their total and of their error bound, whether an entry
    was clamped, and either their beliefs, normalised, or their draws.

    Derivatives take the place of beliefs, with a total of one for each slice, so that combining gives their mean.
    """

    total: float
    error_bound: float
    clamped: bool
    beliefs: np.ndarray | None = None
    draws: Draws | None = None


def combine(first: Partial | None, second: Partial, maximise: bool) -> Partial:
    """The outcome of two sets of slices of the same subtree."""
    if first is None:
        return second
    total = max(first.total, second.total) if maximise else float(np.logaddexp(first.total, second.total))
    beliefs = first.beliefs
    if beliefs is not None and second.beliefs is not None and second.total > -math.inf:
        # Shares from the difference alone: large totals have lost the digits that their sum would need.
        (_, lesser), (_, greater) = sorted(((first.total, beliefs), (second.total, second.beliefs)), key=lambda t: t[0])
        ratio = math.exp(-abs(first.total - second.total))
        beliefs = (greater + ratio * lesser) / (1 + ratio)
    draws = winners((first.draws, second.draws)) if first.draws and second.draws else first.draws or second.draws
    return Partial(total, max(first.error_bound, second.error_bound), first.clamped or second.clamped, beliefs, draws)


def gathered(plan: Plan, job: Job, partials: Sequence[Partial]) -> np.ndarray:
    """The whole job's values. Each subtree gives its own beliefs, or its own variables' states."""
    models = plan.subtree_models
    if job.goal is Goal.DERIVATIVES:
        return _gathered_derivatives(plan, partials)
    if isinstance(models[0].variables, slice) or job.goal is Goal.MESSAGES:
        return partials[0].draws.picked if partials[0].draws else partials[0].beliefs  # type: ignore[return-value]
    values = np.zeros((len(job.states), job.cases), np.int32) if job.cases else np.zeros(plan.graph.belief_count)
    for partial, model in zip(partials, models):
        if partial.draws:
            values[model.variables] = partial.draws.picked
        elif partial.beliefs is not None:
            values[model.beliefs] = partial.beliefs
    return values


def _gathered_derivatives(plan: Plan, partials: Sequence[Partial]) -> np.ndarray:
    starts = plan.graph.table_start
    values, places = np.empty(starts[-1]), np.arange(starts[-1])
    for partial, model in zip(partials, plan.subtree_models):
        own = model.factors if isinstance(model.factors, slice) else take_lists(starts, places, model.factors)[1]
        values[own] = math.exp(partial.total) * partial.beliefs  # type: ignore[operator]
    return values
