"""The command line: one thin file a command."""

import sys
from collections.abc import Sequence

#: The exit status after Ctrl-C: 128 and the number of SIGINT.
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status. Without `arguments`, this is the whole program."""
    try:
        from rayjt.cli.program import run  # Imports are most of a small job, so Ctrl-C may well come during them.

        return run(arguments)
    except KeyboardInterrupt:
        if sys.stderr:
            print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
