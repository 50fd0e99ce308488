"""Run all the suites, or those named, each in a fresh process. Then rewrite docs/performance.md."""

import argparse
import importlib
import subprocess
import sys
import time

from benchmarks import manual
from benchmarks.record import keep


def main() -> int:
    suites = manual.suites()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"default: all of {', '.join(suites)}")
    parser.add_argument("--page-only", action="store_true", help="run nothing; rewrite the page from stored results")
    parser.add_argument("--here", action="store_true", help="run in this process, and leave the page as it is")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.suite if name not in suites]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from {', '.join(suites)}")
    chosen = [] if arguments.page_only else arguments.suite or list(suites)
    if arguments.here:
        for name in chosen:
            keep(name, importlib.import_module(f"benchmarks.{name}").run())
        return 0
    failed = [name for name in chosen if not _run_apart(name)]
    manual.PAGE.write_text(manual.page(), encoding="utf-8")
    if failed:
        print(f"Failed, so their stored results are unchanged: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _run_apart(name: str) -> bool:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    status = subprocess.call([sys.executable, "-m", "benchmarks", "--here", name], cwd=manual.ROOT)
    print(f"== {name} took {time.monotonic() - start:.0f} s", flush=True)
    return status == 0


if __name__ == "__main__":
    sys.exit(main())
