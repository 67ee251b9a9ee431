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
from typing import Annotated, Any, NoReturn

import typer

from gpuforest import __version__
from gpuforest.base.errors import DeviceError, InputError, InputWarning
from gpuforest.cli.flags import flags_by_keyword, with_flags
from gpuforest.cli.options import expand_groups

COMMANDS = ["demo", "train", "label", "evaluate", "inspect", "combine", "compare", "simulate", "doctor"]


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
        app.command(name)(expand_groups(getattr(import_module(f"gpuforest.cli.{name}"), name)))
    return app


@contextmanager
def _notes_on_stderr(flags: dict[str, str]) -> Iterator[None]:
    """The library's log and warnings as plain lines, each warning once."""
    shown = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {with_flags(message, flags)}", file=sys.stderr)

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


def _fail(message: object) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def main(args: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, 2 on bad usage or input, and 130 on Ctrl-C."""
    if args is None:
        # The process is ours, and collecting among its imports would only slow its start and end.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name that the terminal cannot show must not end a run
            stream.reconfigure(errors="backslashreplace")
    command = typer.main.get_command(build_app())
    flags = flags_by_keyword(command)
    try:
        with _notes_on_stderr(flags):
            command(args, prog_name="gpuforest")
    except (InputError, DeviceError) as error:
        _fail(with_flags(error, flags))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error)
    except MemoryError:
        _fail("out of memory; use fewer frames, or a lower --pixels")
    except KeyboardInterrupt:
        sys.exit(130)
