"""Progress with the time left, on stderr: a bar on a terminal, and occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def stage(title: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the amount done so far."""
    if not shown:
        yield lambda done: None
    elif sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        time_left = progress.TimeRemainingColumn(elapsed_when_finished=True)
        columns = progress.BarColumn(), progress.TaskProgressColumn(), time_left
        with progress.Progress(f"{title:<16}", *columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(title, total=total)
            yield lambda done: bar.update(task, completed=done)
    else:
        started = printed = time.monotonic()

        def report(done: float) -> None:
            nonlocal printed
            now = time.monotonic()
            if now - printed >= _SECONDS_BETWEEN_LINES and 0 < done < total:
                left = timedelta(seconds=round((now - started) * (total - done) / done))
                print(f"{title}: {done / total:.0%}, {left} left", file=sys.stderr, flush=True)
                printed = now

        yield report
        print(f"{title}: done in {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)
