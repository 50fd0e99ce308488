"""`rayjt mpe`: the most probable explanation."""

import logging
from typing import Annotated

from typer import Exit, Option

from rayjt.cli.options import Checkpoint, EngineOptions, ModelAndEvidence, Output, format_option, queried
from rayjt.cli.output import check_outputs, write_csv, write_json, write_lines
from rayjt.cli.process import UNSETTLED
from rayjt.formats.extensions import choose_format
from rayjt.model.errors import InputError
from rayjt.report import terminal
from rayjt.report.progress import progress_bar

FORMATS = ("table", "json", "csv", "uai")


def mpe(
    problem: ModelAndEvidence,
    engine: EngineOptions,
    query: Annotated[
        list[str] | None,
        Option(
            "--query", "-q", metavar="VAR", help="Explain only this variable, summing the others out. May be repeated."
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        Option(
            metavar="T", help="Stop after about this long, with the best explanation so far and a bound on any other."
        ),
    ] = None,
    format_name: Annotated[str | None, format_option(FORMATS)] = None,
    output: Output = None,
    checkpoint: Checkpoint = None,
) -> None:
    """Find the most probable state of all the variables together, or of some.

    \b
    Examples:
      rayjt mpe example:asia -e xray=yes -e dysp=yes
      rayjt mpe example:asia -e dysp=yes --query tub,lung,bronc
      rayjt mpe example:grid-40 --seconds 2
    """
    chosen = choose_format(format_name, output, FORMATS)
    if chosen == "uai" and query:
        raise InputError("The uai format has no names, so it cannot be used with --query.")
    check_outputs([output, checkpoint], problem.inputs + engine.inputs)
    with progress_bar() as progress:
        model, evidence = problem.load()
        variables = list(dict.fromkeys(queried(model, query)))
        with engine.calibrator(model, progress) as calibrator:
            explanation = calibrator.mpe(evidence, variables or None, seconds=seconds, checkpoint=checkpoint)
    assignment = dict(explanation.assignment)
    record = {"log_probability": explanation.log_probability, "assignment": assignment}
    record |= {"optimal": explanation.optimal, "upper_bound": explanation.upper_bound}
    if chosen == "json":
        write_json(output, record)
    elif chosen == "csv":
        write_csv(output, [("variable", "state"), *assignment.items()])
    elif chosen == "uai":
        positions = [states.index(assignment[variable]) for variable, states in model.states.items()]
        write_lines(output, ["MPE", " ".join(map(str, [len(positions), *positions]))])
    else:
        write_lines(output, terminal.explanation_lines(record | model.annotations.to_dict(), evidence, model.directed))
    if not explanation.optimal:
        if chosen != "table" or output is not None:  # A table on the screen has said so already.
            logging.getLogger("rayjt").warning(terminal.unproved(record))
        raise Exit(UNSETTLED)
