"""Models whose widest message is twice a node's budget, on three one-core Ray nodes of one machine.

That message is the junction tree's widest. It and its reply would fill four nodes, so here it is always sliced, and
never travels. Two long strips are added, whose messages do travel in shards, and together are beyond all three nodes.
Each runs as the one tree of its own tables, with no reductions. Work is the divided plan's multiply-adds over those of
the undivided tree; the planner takes the quickest division, which need not have least. A node's peak is its actor's
private memory, less that of an idle actor, plus what its object store holds. That includes the plan, which no budget
counts. It is sampled up to 30 times a second. Each job is then run again, and a node is killed half-way. Answers are
compared with those of one process.
"""

from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

import rayjt
from benchmarks.measure import at_most, duration
from benchmarks.record import CORPUS, Figure
from benchmarks.unreduced import own_tree
from rayjt.inference.options import Options
from rayjt.inference.pipeline import Pipeline
from rayjt.inference.plan_report import PlanReport
from rayjt.inference.queries.marginals import CALIBRATION
from rayjt.plan.costs import ENTRY_BYTES
from rayjt.plan.plan import Plan
from rayjt.plan.search.cliques import cliques_of
from rayjt.plan.search.tree import Tree
from rayjt.report.text import format_size
from rayjt.runtime.result import Result
from tests.clusters import LoopbackCluster, wait_until
from tests.footprints import Footprint, idle_bytes, peaks_of

_EXAMPLES = "grid-25", "grid-26-seed8", "pedigree-30x4", "pedigree-31x4-seed8"
MODELS = {name: f"example:{name}" for name in _EXAMPLES}
MODELS["linkage_15"] = str(CORPUS / "uai" / "linkage_15.uai.gz")
#: A strip's tables are narrow. It is all its messages together that no node can hold.
STRIP_BUDGETS = {"grid-20x200": 100e6, "grid-20x250-seed8": 120e6}
NODES, TOLERANCE = 3, 1e-9
REVISION = 2


def run() -> Iterator[Figure]:
    cluster = LoopbackCluster(NODES, jobs=False, memory="4GB", object_store="2GB")
    with cluster.joined() as session:
        idle = idle_bytes(cluster)
        for name, source in (MODELS | {strip: f"example:{strip}" for strip in STRIP_BUDGETS}).items():
            cluster.add_nodes(NODES - 1 - len(cluster.workers))
            wait_until(lambda: {node.id for node in session.nodes} == {cluster.head, *cluster.workers})
            yield from _within_budget(name, rayjt.load(source), cluster, idle)


class HalfWay:
    """A progress callback that calls `act`, if there is one, once half of a calibration is done."""

    act: Callable[[], object] | None = None

    def __call__(self, stage: str, done: float, total: float) -> None:
        if self.act and stage in ("collect", "distribute", "calibrate") and done > total / 2:
            act, self.act = self.act, None
            act()


def _within_budget(name: str, model: rayjt.Model, cluster: LoopbackCluster, idle: int) -> Iterator[Figure]:
    alone, findings, whole = own_tree(model, workers=1)
    budget = int(STRIP_BUDGETS.get(name, _widest_message(whole.searched) / 2))
    searched, half_way = PlanReport(alone, findings, whole).searched_model(), HalfWay()
    what = f"{name} in {format_size(budget)} a node"
    pipeline = Pipeline(searched, Options.parse(ray=cluster.address, memory=budget, progress=half_way))
    with closing(alone.engine), closing(pipeline.engine):
        try:
            plan = pipeline.plain_plan(CALIBRATION, findings)
        except rayjt.TooLarge:
            yield Figure(f"{what}, work", "refused", "at most 1.5x", False)
            return
        yield at_most(f"{what}, work", plan.multiply_adds / whole.searched.work.sum(), 1.5, _shape(plan))
        expected = alone.run(CALIBRATION, findings, whole)
        with peaks_of(idle) as peaks:
            first = pipeline.run(CALIBRATION, findings, plan)
        peak = max(peaks.values(), key=sum)
        detail = f"{_parts(peak)}; planned for {format_size(plan.peak_bytes)}"
        yield Figure(f"{what}, fullest node", format_size(sum(peak)), "within the budget", sum(peak) <= budget, detail)
        victim = max(cluster.workers, key=[span.node for span in first.history.timeline].count)
        half_way.act = lambda: cluster.kill_node(victim)
        with peaks_of(idle) as peaks:
            second = pipeline.run(CALIBRATION, findings, plan)
    error, redone = max(_error(first, expected), _error(second, expected)), second.history.restarts
    fullest, how = max(map(sum, peaks.values())), "" if second.plan is plan else ", in a new division"
    detail = f"{redone} of {len(plan.schedule.tasks)} tasks redone{how}; the fullest node held {format_size(fullest)}"
    met = error <= TOLERANCE and victim not in cluster.workers and fullest <= budget
    target = "the same answer, within the budget"
    yield Figure(f"{what}, a node killed", f"largest error {error:.0e}", target, met, detail)


def _widest_message(tree: Tree) -> float:
    return float(ENTRY_BYTES * tree.entries[cliques_of(tree).tops].max())


def _shape(plan: Plan) -> str:
    if len(plan.subtrees) > 1:
        sizes = [subtree.message_bytes for subtree in plan.subtrees[:-1]]
        division = f"{len(sizes)} messages of {format_size(sum(sizes))} in all travel"
    else:
        division = f"{plan.subtrees[0].slices} slices{', each in blocks' * bool(plan.inner)}"
    widest = format_size(_widest_message(plan.searched))
    return f"widest message {widest}; {division}; predicted to take {duration(plan.seconds)}"


def _parts(peak: Footprint) -> str:
    return f"{format_size(peak.actors)} in its actor and {format_size(peak.store)} in its store"


def _error(result: Result, expected: Result) -> float:
    return float(max(abs(result.log_total - expected.log_total), np.abs(result.values - expected.values).max()))
