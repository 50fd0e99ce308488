"""The commands, and the parser that is made from their signatures."""

import importlib
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

import rayjt
from rayjt.cli.grouping import with_groups_spelled_out

#: Each is the function of that name in the module of that name.
COMMANDS = (
    *("info", "calibrate", "plan", "mpe", "explain", "sample", "predict"),
    *("convert", "fit", "learn", "scale", "submit", "compile"),
)

_HELP = """Exact inference in graphical models, from a laptop to a cluster.

\b
Examples:
  rayjt calibrate example:asia -e xray=yes
  rayjt calibrate --help
"""


def command_function(name: str) -> Callable[..., None]:
    return getattr(importlib.import_module(f"rayjt.cli.{name}"), name)


def application(names: Iterable[str] = COMMANDS) -> Any:
    """The parser of the named commands, whose modules alone are imported."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback(help=_HELP)(_program)
    for name in names:
        # What follows a submitted command's name is that command's, even if the `--` was forgotten.
        app.command(name, context_settings={"allow_interspersed_args": name != "submit"})(
            with_groups_spelled_out(command_function(name))
        )
    return typer.main.get_command(app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rayjt {rayjt.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Holds the options that come before a command."""
