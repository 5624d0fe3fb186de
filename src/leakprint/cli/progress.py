"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes how much is done and a remark to show beside the bar."""
    if not sys.stderr.isatty():
        yield lambda done, remark: None
        return
    from rich import progress  # late: piped runs never need it
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,  # each redraw pauses the audit
    ) as bar:
        job = bar.add_task(label, total=total, remark="")
        yield lambda done, remark: bar.update(job, completed=done, remark=remark)
