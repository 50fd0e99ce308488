"""`rayjt info`: what is in a model."""

from typing import Annotated

from rayjt.cli.options import ModelName, Output, format_option
from rayjt.cli.output import check_outputs, write_csv, write_json, write_lines
from rayjt.formats.extensions import choose_format
from rayjt.report import terminal

FORMATS = ("table", "json", "csv")


def info(
    model_name: ModelName, format_name: Annotated[str | None, format_option(FORMATS)] = None, output: Output = None
) -> None:
    """List a model's variables, with their states, their parents and the sizes of their tables.

    \b
    Example:
      rayjt info example:asia
    """
    from rayjt.formats.files import load
    from rayjt.model.summary import summary

    chosen = choose_format(format_name, output, FORMATS)
    check_outputs([output], [model_name])
    record = summary(load(model_name))
    if chosen == "json":
        write_json(output, record)
    elif chosen == "csv":
        relatives = "parents" if record["directed"] else "neighbours"
        rows = [
            (name, _joined(about["states"]), _joined(about[relatives]), about["entries"])
            for name, about in record["variables"].items()
        ]
        write_csv(output, [("variable", "states", relatives, "entries"), *rows])
    else:
        write_lines(output, terminal.model_lines(record))


def _joined(names: list[str]) -> str:
    """As `--query` and `--order` read a list."""
    return ",".join('"' + name.replace('"', '""') + '"' if "," in name or '"' in name else name for name in names)
