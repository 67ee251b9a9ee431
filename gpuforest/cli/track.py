"""`gpuforest track`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gpuforest.cli.options import DeviceOptions, FrameOptions, Overwrite, Source, SourceOptions
from gpuforest.cli.precompile import precompile
from gpuforest.cli.sinks import Frames, Live, Sinks
from gpuforest.core.errors import InputError

if TYPE_CHECKING:
    from gpuforest.core.writer import Writer
    from gpuforest.streams.pipeline import Pipeline, Sink


@dataclass(frozen=True)
class TrackSinks(Sinks):
    bvh: Annotated[Path | None, Option(metavar="DIR", help="Write each person's motion as <number>.bvh.")] = (
        None
    )
    osc: Annotated[str | None, Option(metavar="HOST:PORT", help="Send people as Open Sound Control.")] = None

    def open(self, pipeline: "Pipeline", writer: "Writer", stack: ExitStack) -> Iterator["Sink"]:
        if self.osc is not None:  # first, as an installation is waiting
            from gpuforest.streams.sinks.osc import OscSender

            yield stack.enter_context(closing(OscSender(self.osc)))
        yield from super().open(pipeline, writer, stack)
        if self.bvh:
            from gpuforest.streams.sinks.bvh import BvhFiles

            yield stack.enter_context(closing(BvhFiles(self.bvh, writer)))


@dataclass(frozen=True)
class Choices:
    """Named as `PeopleTracker` names them."""

    still: Annotated[bool, Option("--still", help="Take each frame alone.")] = False
    mirrored: Annotated[bool, Option("--mirrored", help="The frames are mirror images.")] = False
    fixed_camera: Annotated[
        bool, Option("--fixed-camera", help="Learn what stays put, and look for no one there.")
    ] = False
    min_confidence: Annotated[
        float | None, Option(metavar="P", help="How sure to be of a newcomer. By default 0.8.")
    ] = None
    frame_rate: Annotated[
        float, Option(metavar="N", help="Frames a second, if the source gives no times.")
    ] = 30.0
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="In place of the packaged model.")
    ] = None


def track(
    source: Source,
    to: TrackSinks,
    choices: Choices,
    taking: SourceOptions,
    reading: FrameOptions,
    on: DeviceOptions,
    floor: Annotated[bool, Option("--floor", help="Give positions from the floor, with y up.")] = False,
    frames: Frames = None,
    live: Live = False,
    overwrite: Overwrite = False,
) -> None:
    """Find and follow the people in depth frames, and write each as DIR/<name>_people.png."""
    from gpuforest.body.tracking.tracker import PeopleTracker
    from gpuforest.streams.pipeline import Pipeline
    from gpuforest.streams.sources import open_source

    to.check()
    if to.bvh and choices.still:
        raise InputError("--still follows no one from frame to frame, so --bvh has no motion; leave one out")
    given = {name: value for name, value in vars(choices).items() if value is not None}
    tracker = PeopleTracker(**given, **vars(on))
    precompile(tracker.model.backend, "tracking")
    opened = open_source(source, live=live, **vars(taking), **reading.given)
    inputs = chain([choices.model], reading.files_read(source))
    to.run("Tracking", Pipeline(tracker, opened, floor=floor), frames, overwrite, inputs)
