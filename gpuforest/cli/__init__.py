"""The `gpuforest` command. Each subcommand parses, calls the library and prints.

Subcommands import the library inside their functions, so that `--help` is quick.
"""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from gpuforest.cli.help import COMMANDS, GroupedCommand
from gpuforest.cli.messages import explain, flags_by_keyword, guard_streams, with_flags
from gpuforest.cli.options import expand_groups
from gpuforest.core.errors import InputWarning
from gpuforest.core.memory import process_caps
from gpuforest.core.parallel import usable_cores
from gpuforest.core.progress import say
from gpuforest.core.version import __version__


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"gpuforest {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn to label every pixel of a depth image, on CUDA or the CPU."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    for name in COMMANDS:
        app.command(name, cls=GroupedCommand)(
            expand_groups(getattr(import_module(f"gpuforest.cli.{name}"), name))
        )
    return app


@contextmanager
def _notes_on_stderr(flags: dict[str, str]) -> Iterator[None]:
    """The library's log and warnings as plain lines, each warning once."""
    shown = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {with_flags(message, flags)}")

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return with_flags(record.getMessage(), flags)

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter())
    log = logging.getLogger("gpuforest")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)


def _keywords_of(command: Any, words: Sequence[str]) -> set[str]:
    """Those that the subcommand in `words` takes."""
    name = next((word for word in words if word in command.commands), None)
    return {each.name for each in command.commands[name].params} if name else set()


def main(args: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 2 on bad usage or input, and 130 on Ctrl-C."""
    if args is None:
        # The process is ours, and collecting among its imports would only slow its start and end.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        guard_streams()
        if process_caps():  # as NumPy is imported, its BLAS reserves addresses for a thread on every core
            os.environ.setdefault("OPENBLAS_NUM_THREADS", str(usable_cores()))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name that the terminal cannot show must not end a run
            stream.reconfigure(errors="backslashreplace")
    command = typer.main.get_command(build_app())
    flags = flags_by_keyword(command)
    try:
        with _notes_on_stderr(flags):
            command(args, prog_name="gpuforest")
    except Exception as error:
        message = explain(error, _keywords_of(command, sys.argv[1:] if args is None else args))
        if message is None:
            raise
        say(f"error: {with_flags(message, flags)}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
