"""What `label` and `track` share: the flags that say where results go, and the run that sends them there."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gpuforest.cli.options import print_result
from gpuforest.core.errors import InputError

if TYPE_CHECKING:
    from gpuforest.core.result import Contents
    from gpuforest.core.writer import Writer
    from gpuforest.streams.pipeline import Pipeline, Sink
    from gpuforest.streams.sinks.tables import Table

Frames = Annotated[int | None, Option(metavar="N", help="Stop after N frames.")]
Live = Annotated[bool, Option("--live", help="Drop frames on stdin that come too fast.")]


@contextmanager
def _ending_cleanly_if_terminated() -> Iterator[None]:
    """SIGTERM, by which systemd and Docker stop a run, unwinds the block as Ctrl-C does, and then acts."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not interrupt:
            signal.raise_signal(signal.SIGTERM)


@dataclass(frozen=True)
class Sinks:
    """Each is a flag here, and a line in `open`."""

    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Where each frame's pictures go.")
    ] = None
    overlay: Annotated[bool, Option("--overlay", help="Also draw the results over the frame.")] = False
    view: Annotated[bool, Option("--view", help="Show the frames in Rerun.")] = False
    joints: Annotated[Path | None, Option(metavar="FILE.csv", help="Where people's joints go.")] = None
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each frame.")] = False
    view_file: Annotated[Path | None, Option(metavar="FILE.rrd", help="Save what Rerun would show.")] = None
    publish: Annotated[bool, Option("--publish", help="Publish the results as ROS 2 topics.")] = False
    publish_as: Annotated[
        str | None, Option(metavar="NAME", help="Publish below /NAME, in place of /gpuforest.")
    ] = None

    @property
    def publishes(self) -> bool:
        return self.publish or bool(self.publish_as)

    @property
    def is_raw(self) -> bool:
        """Whether stdout carries bytes, and so no text."""
        return False

    @property
    def pictures(self) -> list[str]:
        """The files for each frame that are written only if they are asked for."""
        return ["overlay"] * self.overlay

    def check(self) -> None:
        if self.pictures and (self.output is None or self.is_raw):
            raise InputError(f"--{self.pictures[0]} writes files; say where with -o DIR")
        if not any(vars(self).values()):
            raise InputError(
                "the results would go nowhere; give -o DIR, --joints FILE.csv, --json, --view or --publish"
            )

    def tables(self, contents: "Contents") -> list[tuple[Path, "Table"]]:
        from gpuforest.core.result import Contents
        from gpuforest.streams.sinks.tables import JointTable, SkeletonTable

        table = SkeletonTable() if Contents.TRACKS in contents else JointTable()
        return [(self.joints, table)] if self.joints else []

    def open(self, pipeline: "Pipeline", writer: "Writer", stack: ExitStack) -> Iterator["Sink"]:
        from gpuforest.streams.sinks import files, folder, ros, viewer

        contents = pipeline.contents
        if self.publishes:  # first, as a robot is waiting
            yield stack.enter_context(closing(ros.Publisher(contents, self.publish_as or "gpuforest")))
        tables = self.tables(contents)
        if self.is_raw:
            yield files.print_raw_labels
        elif self.output:
            names = pipeline.source.names
            results = folder.ResultFolder(self.output, writer, contents, self.pictures, names, tables)
            yield stack.enter_context(results)
            tables = [(path, table) for path, table in tables if not results.holds(table)]
        yield from (table.sink(path, writer) for path, table in tables)
        if self.view or self.view_file:
            yield stack.enter_context(viewer.Viewer(writer, self.view_file, self.view))
        if self.as_json:
            yield files.print_json

    def run(
        self,
        title: str,
        pipeline: "Pipeline",
        frames: int | None,
        overwrite: bool,
        inputs: Iterable[Path | None],
    ) -> None:
        """Prints the summary however the run ends. `inputs` are the files that must not be replaced."""
        from gpuforest.core.progress import stage
        from gpuforest.core.writer import Writer

        total = min(filter(None, (len(pipeline.source.names), frames)), default=0)
        try:
            with (
                _ending_cleanly_if_terminated(),
                Writer(overwrite, inputs, is_endless=not pipeline.source.names) as writer,
                ExitStack() as stack,
            ):
                sinks = list(self.open(pipeline, writer, stack))
                advance = stack.enter_context(stage(title, total, shown=total > 1 and not self.as_json))
                pipeline.run(*sinks, lambda _: advance(pipeline.summary.n_frames + 1), frames=frames)
        finally:
            if pipeline.summary.n_frames and self.is_raw:
                print(pipeline.summary, file=sys.stderr)
            elif pipeline.summary.n_frames:
                print_result(pipeline.summary, pipeline.summary.to_dict(), self.as_json)
