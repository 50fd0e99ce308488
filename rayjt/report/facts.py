"""What is said about each kind of record. The terminal, the pages and the notebook views all say it from here."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rayjt.report.text import amount, counted, duration, exponential, format_size, listed, probability, titled

Record = Mapping[str, Any]
Facts = list[tuple[str, str]]

#: An edge less probable than this is not listed or drawn.
FAINTEST_EDGE = 0.05


class Table(NamedTuple):
    """Cells of text. `align` has "<" or ">" for each column, and `note` says what was left out."""

    header: Sequence[str]
    align: str
    rows: list[list[str]]
    note: str = ""


def model_facts(model: Record) -> Facts:
    return [
        ("Network", "Bayesian" if model["directed"] else "Markov"),
        ("Variables", amount(len(model["states"]))),
        ("Factors", amount(len(model["scopes"]))),
        ("Table entries", amount(model["entries"])),
        ("Most states", amount(max(map(len, model["states"].values())))),
    ]


def plan_facts(plan: Record) -> Facts:
    return [
        *((name.capitalize(), amount(count)) for name, count in plan.get("reductions", {}).items()),
        *([("Trees", amount(plan["trees"]))] if plan.get("trees", 1) > 1 else []),
        ("Cliques", amount(plan["cliques"])),
        ("Widest clique", counted(plan["largest_clique"], "variable")),
        ("Largest table", f"{amount(plan['largest_table'])} entries"),
        ("Multiply-adds", amount(plan["multiply_adds"])),
        ("Peak memory", format_size(plan["peak_bytes"])),
        ("Slices", amount(plan["slices"])),
        ("Multiply-adds, sliced", amount(plan["sliced_multiply_adds"])),
        ("Waves", amount(plan["waves"])),
        ("Actors", amount(plan["actors"])),
        ("Predicted time", duration(plan["predicted_seconds"])),
    ]


def total_name(posterior: Record) -> str:
    """What `log_evidence` is the log of: a Markov network's total is no probability."""
    return "P(evidence)" if posterior.get("directed", True) else "Z"


def posterior_facts(posterior: Record) -> Facts:
    run, total = posterior["run"], total_name(posterior)
    return [
        (f"ln {total}", log_value(posterior["log_evidence"])),
        (total, exponential(posterior["log_evidence"])),
        ("Observed", amount(len(posterior["evidence"]))),
        ("Engine", run["engine"]),
        *((name.capitalize(), amount(run[name])) for name in ("cliques", "actors", "waves", "restarts")),
        ("Time", duration(run["seconds"])),
    ]


def learning_facts(result: Record) -> Facts:
    diagnostics = result["diagnostics"]
    facts = [
        ("Variables", amount(len(result["variables"]))),
        ("Rows", amount(result["rows"])),
        ("Family", str(result["family"])),
        ("Graphs", str(result["graphs"])),
        ("Chains", amount(diagnostics["chains"])),
        ("Samples", amount(diagnostics["samples"])),
        ("Time", duration(diagnostics["seconds"])),
    ]
    return [*facts, ("Largest edge error", _optional(diagnostics["max_edge_error"], ".2g"))]


def verdict(result: Record) -> str:
    """The sentence on convergence, which leads with a warning if the chains did not converge."""
    sentence = str(result["verdict"])
    warned = result["converged"] or sentence.lower().startswith("not converged")
    return sentence if warned else f"NOT CONVERGED. {sentence}"


def log_value(value: float) -> str:
    """Ten figures, with the rounding error about zero taken off."""
    return f"{round(value, 12) + 0.0:.10g}"


def evidence_kind(evidence: Record, variable: str) -> str:
    if variable not in evidence:
        return ""
    return "observed" if isinstance(evidence[variable], str) else "soft evidence"


def variable_table(model: Record) -> Table:
    """Every state is listed, since evidence must name them; a long list of relatives is cut short."""
    relatives = "parents" if model["directed"] else "neighbours"
    rows = [
        [
            titled(name, model.get("display_names", {})),
            "gate, " * about.get("gate", False) + amount(about["entries"]),
            listed(about[relatives], 32),
            ", ".join(about["states"]),
        ]
        for name, about in model["variables"].items()
    ]
    return Table(("Variable", "Entries", relatives.capitalize(), "States"), "<><<", rows)


def finding_facts(posterior: Record) -> Facts:
    """Each variable that has evidence, with its state or the weights of those that are still possible."""
    names = posterior.get("display_names", {})
    return [(titled(variable, names), _finding(given)) for variable, given in posterior["evidence"].items()]


def _finding(given: str | Mapping[str, float]) -> str:
    if isinstance(given, str):
        return given
    possible = {state: weight for state, weight in given.items() if weight}
    if set(possible.values()) == {1}:
        return f"one of {listed(list(possible))}"
    return listed([f"{state}: {weight:.3g}" for state, weight in possible.items()])


def likeliest_states(chances: Mapping[str, float], most: int) -> list[str]:
    """Up to `most` of the states, in their own order."""
    likeliest = set(sorted(chances, key=chances.__getitem__, reverse=True)[:most])
    return [state for state in chances if state in likeliest]


def clique_table(plan: Record, most: int, width: int = 36) -> Table:
    """The cliques that cost most, with `width` characters of their variables."""
    tree = plan["tree"]
    heaviest = sorted(range(len(tree)), key=lambda number: -tree[number]["multiply_adds"])[:most]
    total = sum(clique["multiply_adds"] for clique in tree) or 1
    rows = []
    for number in heaviest:
        clique = tree[number]
        parent = str(clique["parent"]) if clique["parent"] >= 0 else "root"
        counts = (len(clique["variables"]), clique["entries"], clique["multiply_adds"])
        share = f"{clique['multiply_adds'] / total:.0%}"
        rows.append(
            [str(number), parent, str(clique["actor"]), *map(amount, counts), share, listed(clique["variables"], width)]
        )
    header = ("Clique", "Parent", "Actor", "Width", "Entries", "Multiply-adds", "Share", "Variables")
    return Table(header, ">>>>>>><", rows, left_out(len(tree) - most, "lighter clique"))


def joint_table(joint: Record, most: int, display_names: Record | None = None) -> Table:
    """Every combination of states or, if they are many, the most probable."""
    import numpy as np

    table = np.asarray(joint["probabilities"])
    entries = np.arange(table.size) if table.size <= most else np.argsort(-table, axis=None, kind="stable")[:most]
    rows = [
        [*(states[s] for states, s in zip(joint["states"], position)), probability(table[position])]
        for position in zip(*np.unravel_index(entries, table.shape))
    ]
    note = left_out(table.size - most, "less probable combination")
    return Table(
        (*(titled(v, display_names or {}) for v in joint["variables"]), "Probability"),
        "<" * table.ndim + ">",
        rows,
        note,
    )


def runner_up_table(explanation: Record) -> Table:
    """The next best explanations, each told by how it differs from the best."""
    best, rows = explanation["assignment"], []
    for rank, other in enumerate(explanation["others"], 2):
        changes = [f"{variable}={state}" for variable, state in other["assignment"].items() if state != best[variable]]
        ratio = exponential(other["log_probability"] - explanation["log_probability"])
        rows.append([str(rank), log_value(other["log_probability"]), ratio, ", ".join(changes)])
    return Table(("Rank", "Logarithm", "Ratio to best", "Changes from the best"), ">>><", rows)


def probable_edges(result: Record) -> list[tuple[int, int, float]]:
    """The two ends and the probability of each edge worth showing, the most probable first."""
    import numpy as np

    matrix = np.triu(result["edge_probability"], 1)
    first, second = np.nonzero(matrix >= FAINTEST_EDGE)
    edges = zip(first.tolist(), second.tolist(), matrix[first, second].tolist())
    return sorted(edges, key=lambda edge: -edge[2])


def edge_table(result: Record, most: int) -> Table:
    names, errors, edges = result["variables"], result["edge_error"], probable_edges(result)
    rows = [[names[a], names[b], f"{chance:.3f}", _optional(errors[a][b], ".3f")] for a, b, chance in edges[:most]]
    note = f"{left_out(len(edges) - most, 'less probable edge')} Edges below {FAINTEST_EDGE} are not listed."
    header = ["Variable", "Variable", "Probability", "Error"]
    if partial := result.get("partial_correlations"):
        header += ["Partial correlation", f"{partial['level']:.0%} interval"]
        for row, (a, b, _) in zip(rows, edges):
            mean, low, high = (f"{partial[name][a][b]:z.2f}" for name in ("mean", "low", "high"))
            row += [mean, f"{low} to {high:>5}"]
    return Table(header, "<<".ljust(len(header), ">"), rows, note.strip())


def graph_table(result: Record, most: int) -> Table:
    """The most probable graphs, each after the first told by how it differs from the first."""
    graphs = result["top_graphs"][:most]
    edge_lists = [[f"{a}–{b}" for a, b in graph["edges"]] for graph in graphs]
    rows: list[list[str]] = []
    for graph, edges in zip(graphs, edge_lists):
        best, these = set(edge_lists[0]), set(edges)
        changes = [f"+ {e}" for e in edges if e not in best] + [f"− {e}" for e in edge_lists[0] if e not in these]
        rows.append([f"{graph['probability']:.3g}", amount(len(edges)), listed(changes if rows else edges)])
    return Table(("Probability", "Edges", "Graph, or its changes from the first"), ">><", rows)


def diagnostic_table(result: Record) -> Table:
    r_hat, effective = result["diagnostics"]["r_hat"], result["diagnostics"]["effective_samples"]
    titles = {"log_score": "Log score", "size": "Number of edges", "edges": "Worst edge"}
    rows = [[titles.get(k, k), _optional(r_hat[k], ".3f"), _optional(effective.get(k), ",.0f")] for k in r_hat]
    return Table(("Quantity", "R-hat", "Effective samples"), "<>>", rows)


def scaling_facts(scaling: Record) -> Facts:
    return [("Model", scaling["model"]), ("Scaling", scaling["kind"]), ("Engine", scaling["engine"])]


def scaling_table(scaling: Record) -> Table:
    rows = [
        [
            amount(row["workers"]),
            row["model"],
            amount(row["multiply_adds"]),
            "" if row["predicted"] else duration(row["seconds"]),
            duration(row["predicted_seconds"]),
            f"{row['speedup']:.2f}",
            f"{row['efficiency']:.0%}",
            "predicted" if row["predicted"] else "measured",
        ]
        for row in scaling["rows"]
    ]
    header = ("Workers", "Model", "Multiply-adds", "Measured", "Predicted", "Speed-up", "Efficiency", "Basis")
    return Table(header, "><>>>>><", rows)


def _optional(value: float | None, style: str) -> str:
    return "–" if value is None or value != value else format(value, style)


def left_out(count: int, noun: str) -> str:
    return f"Not shown: {counted(count, noun)}." if count > 0 else ""
