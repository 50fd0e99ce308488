"""A progress bar with the time remaining, shown only on a terminal and only once the work has proved long."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rayjt.report.text import printable

#: Called with the stage, the work done in it, and its whole work (0 if unknown).
Progress = Callable[[str, float, float], None]

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Progress]:
    """Give a progress callback, which any thread may call as often as it likes. The bar is gone after the block.

    If `RAYJT_PROGRESS` names a file, as in a submitted job, the latest call is kept there as JSON and not drawn.
    """
    latest = ("Working", 0.0, 0.0)
    finished = threading.Event()
    furthest: dict[str, float] = {}

    def record(stage: str, done: float, total: float) -> None:
        nonlocal latest
        # A stage that starts over while another is under way is a step of that one, and must not reset its bar.
        is_step = stage != latest[0] and latest[1] < latest[2] and done <= furthest.get(stage, -1)
        furthest[stage] = max(done, furthest.get(stage, 0))
        if not is_step:
            latest = (stage, done, total)

    relay = os.environ.get("RAYJT_PROGRESS")
    if not (relay or (wanted and sys.stderr.isatty())):
        yield record
        return
    show = functools.partial(_relay, Path(relay)) if relay else _paint
    painter = threading.Thread(target=show, args=(lambda: latest, finished), daemon=True)
    painter.start()
    try:
        yield record
    finally:
        finished.set()
        painter.join()


def _relay(path: Path, latest: Callable[[], tuple[str, float, float]], finished: threading.Event) -> None:
    import json

    draft = path.with_name(path.name + ".new")
    while not finished.wait(_REFRESH_SECONDS):
        draft.write_text(json.dumps(latest(), default=float))
        draft.replace(path)


def _paint(latest: Callable[[], tuple[str, float, float]], finished: threading.Event) -> None:
    if finished.wait(_DELAY_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    parts = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("spent"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    console = Console(stderr=True)
    with progress.Progress(*parts, console=console, auto_refresh=False, transient=True, redirect_stdout=False) as bar:
        task, shown = bar.add_task("", left=""), None
        while not finished.is_set():
            stage, done, total = latest()
            if (stage, bool(total)) != shown:
                bar.remove_task(task)
                title = printable(stage[:1].upper() + stage[1:])
                task = bar.add_task(title, total=total or None, completed=int(done), left="left" if total else "")
                shown = (stage, bool(total))
            bar.update(task, completed=done, total=total or None, refresh=True)
            finished.wait(_REFRESH_SECONDS)
