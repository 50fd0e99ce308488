"""The command line: one thin file a command."""

import atexit
import gc
import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

import rayjt
from rayjt import jit
from rayjt.cli.grouping import with_groups_spelled_out
from rayjt.cli.process import run_to_status

#: Each is the function of that name in the module of that name.
COMMANDS = ("calibrate", "plan", "mpe", "sample", "predict", "convert", "learn", "scale", "submit")

_HELP = """Exact inference in graphical models, from a laptop to a cluster.

\b
Examples:
  rayjt calibrate example:asia -e xray=yes
  rayjt calibrate --help
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status. Without `arguments`, this is the whole program."""
    if arguments is None:
        _expect_a_short_life()
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    names = words[:1] if words[0] in COMMANDS else COMMANDS
    return run_to_status(lambda: application(names).main(words, prog_name="rayjt"))


def application(names: Iterable[str] = COMMANDS) -> Any:
    """The parser of the named commands, whose modules alone are imported."""
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback(help=_HELP)(_program)
    for name in names:
        command = getattr(importlib.import_module(f"rayjt.cli.{name}"), name)
        # What follows a submitted command's name is that command's, even if the `--` was forgotten.
        app.command(name, context_settings={"allow_interspersed_args": name != "submit"})(
            with_groups_spelled_out(command)
        )
    return typer.main.get_command(app)


def _expect_a_short_life() -> None:
    """A small job is mostly imports, among which the garbage collector would search in vain, and again at exit."""
    jit.expect_few_jobs()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rayjt {rayjt.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Holds the options that come before a command."""
