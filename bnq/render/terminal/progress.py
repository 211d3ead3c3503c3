"""A progress bar that appears only when work takes a while."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.7


class ProgressBar:
    """Shows the progress of one task at a time, and goes away when that task is done."""

    def __init__(self) -> None:
        self._task: str | None = None
        self._started = time.monotonic()
        self._display: Progress | None = None

    def update(self, task: str, done: float, total: float | None) -> None:
        if total is not None and done >= total:
            self.clear()
            return
        if self._task is None:
            self._started = time.monotonic()
        elif task != self._task:
            self.clear()
        self._task = task
        if self._display is None and time.monotonic() - self._started > _QUIET_SECONDS:
            self._display = _started_display(task, total)
        if self._display is not None:
            self._display.update(self._display.task_ids[0], completed=done, total=total)

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._task = self._display = None


def _started_display(task: str, total: float | None) -> Progress:
    from rich import progress

    from bnq.render.terminal.console import ERRORS

    measures: list[str | progress.ProgressColumn]
    if total is None:
        measures = [progress.TextColumn("{task.completed:,.0f}")]
    else:
        measures = [progress.TaskProgressColumn(), progress.TimeRemainingColumn(), "left"]
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *measures,
        console=ERRORS,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    display.add_task(task, total=total)
    display.start()
    return display
