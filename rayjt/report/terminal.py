"""Results as lines for a terminal."""

from collections.abc import Iterator

from rayjt.report import analyses, facts
from rayjt.report.facts import Facts, Record, Table
from rayjt.report.text import bar, columns, counted, duration, exponential, printable, probability, titled

#: The rows of each table in the explanation of a posterior.
_MOST_EXPLAINED = 10


def model_lines(model: Record) -> Iterator[str]:
    yield from _table_lines(facts.variable_table(model))
    yield ""
    yield from _fact_lines(facts.model_facts(model))


def posterior_lines(posterior: Record) -> Iterator[str]:
    yield from columns(("Variable", "State", "Probability", ""), _marginal_rows(posterior), "<<><")
    for joint in posterior.get("joints", ()):
        yield ""
        yield from _table_lines(facts.joint_table(joint, 10_000, posterior.get("display_names")))
    run = posterior["run"]
    counts = [counted(run[f"{noun}s"], noun) for noun in ("clique", "actor", "wave")]
    restarts = [counted(run["restarts"], "restart")] if run["restarts"] else []
    yield ""
    yield _log_line(facts.total_name(posterior), posterior["log_evidence"])
    yield ", ".join([*counts, *restarts, run["engine"], duration(run["seconds"])])


def explanation_lines(explanation: Record, evidence: Record, directed: bool = True) -> Iterator[str]:
    names = explanation.get("display_names", {})
    rows = [
        (titled(v, names), state, facts.evidence_kind(evidence, v)) for v, state in explanation["assignment"].items()
    ]
    yield from columns(("Variable", "State", ""), rows, "<<<")
    yield ""
    yield _log_line("P(assignment, evidence)" if directed else "weight", explanation["log_probability"])
    if explanation.get("others"):
        yield ""
        yield from _table_lines(facts.runner_up_table(explanation))
    if not explanation.get("optimal", True):
        yield unproved(explanation)


def unproved(explanation: Record) -> str:
    found, bound = explanation["log_probability"], explanation["upper_bound"]
    if bound <= found:
        return "The first explanation is the best, but the others are NOT PROVED the next best in the time given."
    return f"NOT PROVED BEST in the time given: its logarithm is {found:.6g}, and another's may be up to {bound:.6g}."


def analysis_lines(analysis: Record) -> Iterator[str]:
    posterior = analysis["posterior"]
    likeliest = set(sorted(posterior, key=lambda state: -posterior[state])[:_MOST_EXPLAINED])
    shown = {state: chance for state, chance in posterior.items() if state in likeliest}
    rows = _marginal_rows(analyses.as_posterior({**analysis, "posterior": shown}))
    yield from columns(("Variable", "State", "Probability", ""), rows, "<<><")
    if note := facts.left_out(len(posterior) - len(shown), "less probable state"):
        yield note
    for title, table in analyses.analysis_tables(analysis, _MOST_EXPLAINED).items():
        yield from ("", printable(title))
        yield from _table_lines(table)
    yield ""
    yield from _fact_lines(analyses.analysis_facts(analysis))


def plan_lines(plan: Record) -> Iterator[str]:
    yield from _fact_lines(facts.plan_facts(plan))
    if plan["tree"]:
        yield ""
        yield from _table_lines(facts.clique_table(plan, 15))


def learning_lines(result: Record) -> Iterator[str]:
    """An unconverged result is marked at both ends, since only one of them may be on the screen."""
    verdict = printable(facts.verdict(result))
    if not result["converged"]:
        yield from (verdict, "")
    for table in (facts.edge_table(result, 60), facts.graph_table(result, 5), facts.diagnostic_table(result)):
        yield from _table_lines(table)
        yield ""
    yield from _fact_lines(facts.learning_facts(result))
    yield from ("", printable(result["scoring"]), verdict)


def fit_lines(fit: Record) -> Iterator[str]:
    from rayjt.report import fits  # It brings the charts with it, which would slow every command's start.

    yield from _fact_lines(fits.fit_facts(fit))
    yield from ("", fits.verdict(fit))


def scaling_lines(scaling: Record) -> Iterator[str]:
    yield from _fact_lines(facts.scaling_facts(scaling))
    yield ""
    yield from _table_lines(facts.scaling_table(scaling))


def _marginal_rows(posterior: Record) -> Iterator[tuple[str, ...]]:
    for variable, chances in posterior["marginals"].items():
        kind = facts.evidence_kind(posterior["evidence"], variable)
        title = titled(variable, posterior.get("display_names", {}))
        for state, chance in chances.items():
            if kind != "observed" or chance:
                remark = kind if kind == "observed" else f"{bar(chance):20}  {kind if title else ''}".rstrip()
                yield title, state, probability(chance), remark
                title = ""


def _log_line(name: str, value: float) -> str:
    return f"ln {name} = {facts.log_value(value)}  ({name.partition('(')[0]} = {exponential(value)})"


def _fact_lines(pairs: Facts) -> Iterator[str]:
    return columns(("", ""), pairs, "<<")


def _table_lines(table: Table) -> Iterator[str]:
    yield from columns(table.header, table.rows, table.align)
    if table.note:
        yield table.note
