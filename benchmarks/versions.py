"""The release and the working tree side by side, each in processes of its own that run jobs on request."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.record import CORPUS, ROOT

RELEASE = "a634dd4"
Worker = subprocess.Popen[str]


def checkouts(parent: Path) -> tuple[Path, Path]:
    """A folder for the release's package and one for the working tree's, each with today's benchmarks."""
    released, present = parent / "released", parent / "present"
    for folder, package in ((released, "benchmarks"), (present, "benchmarks"), (present, "rayjt")):
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    archive = subprocess.check_output(["git", "archive", RELEASE, "rayjt"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    return released, present


@contextmanager
def started(folder: Path, module: str) -> Iterator[Worker]:
    """A process that runs `module` on the folder's rayjt, and ends when its input is closed."""
    settings = {"PYTHONPATH": folder, "RAYJT_CACHE": folder / "compiled", "RAYJT_CORPUS": CORPUS.resolve()}
    environment = {**os.environ, **{name: str(path) for name, path in settings.items()}}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-m", module]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as worker:
        if not Path(package := worker.stdout.readline().strip()).is_relative_to(folder.resolve()):
            raise RuntimeError(f"The process in {folder} did not import its own rayjt, but {package!r}.")
        yield worker


def seconds_of(worker: Worker, job: str) -> float:
    print(job, file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        raise RuntimeError(f"The job {job!r} failed.")
    return float(reply)
