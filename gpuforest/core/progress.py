"""Progress with the time left, on stderr: a bar on a terminal, and occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 5.0
# Work is taken to be in its stride once this share of it is done, or this time has passed.
_WARM_SHARE = 0.02
_WARM_SECONDS = 90.0
_LEAST_SECONDS_MEASURED = 2.0


def say(line: str) -> None:
    """Print on stderr. If that is closed or full the line is lost, and the work goes on."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(line, file=sys.stderr, flush=True)


class _Pace:
    """Estimates the time left. The first steps are left out, as they wait for the compiler."""

    def __init__(self, total: float) -> None:
        self.started = time.monotonic()
        self._total = total
        self._warm: tuple[float, float] | None = None  # the time, and the amount done by then

    def time_left(self, done: float) -> str:
        """Such as "0:01:30 left", or nothing while it is too soon to tell."""
        now = time.monotonic()
        if self._warm is None:
            if done >= _WARM_SHARE * self._total or now - self.started >= _WARM_SECONDS:
                self._warm = now, done
            return ""
        since, done_then = self._warm
        if now - since < _LEAST_SECONDS_MEASURED or not done_then < done < self._total:
            return ""
        return f"{timedelta(seconds=round((now - since) * (self._total - done) / (done - done_then)))} left"


def _is_terminal() -> bool:
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


@contextmanager
def stage(title: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the amount done so far."""
    pace = _Pace(total)
    if not shown:
        yield lambda done: None
    elif _is_terminal():
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(), progress.TaskProgressColumn(), "{task.fields[note]}"
        console = Console(stderr=True)
        # Otherwise Rich would send stdout, which may be a pipe that carries labels, to the terminal.
        with progress.Progress(f"{title:<16}", *columns, console=console, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, note="")
            yield lambda done: bar.update(task, completed=done, note=pace.time_left(done))
            bar.update(task, note=f"in {time.monotonic() - pace.started:.1f} s")
    else:
        printed = pace.started

        def report(done: float) -> None:
            nonlocal printed
            left = pace.time_left(done)
            now = time.monotonic()
            if now - printed >= _SECONDS_BETWEEN_LINES and 0 < done < total:
                say(f"{title}: {done / total:.0%}{left and ', '}{left}")
                printed = now

        yield report
        say(f"{title}: done in {time.monotonic() - pace.started:.1f} s")
