"""`gpuforest track`."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from gpuforest.cli.options import DeviceOptions, FrameOptions, Overwrite, Source, SourceOptions
from gpuforest.cli.precompile import precompile
from gpuforest.cli.sinks import Frames, Live, Sinks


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
    to: Sinks,
    choices: Choices,
    taking: SourceOptions,
    reading: FrameOptions,
    on: DeviceOptions,
    frames: Frames = None,
    live: Live = False,
    overwrite: Overwrite = False,
) -> None:
    """Find and follow the people in depth frames, and write each as DIR/<name>_people.png."""
    from gpuforest.body.tracking.tracker import PeopleTracker
    from gpuforest.streams.pipeline import Pipeline
    from gpuforest.streams.sources import open_source

    to.check()
    given = {name: value for name, value in vars(choices).items() if value is not None}
    tracker = PeopleTracker(**given, **vars(on))
    precompile(tracker.model.backend, "tracking")
    opened = open_source(source, live=live, **vars(taking), **reading.given)
    inputs = chain([choices.model], reading.files_read(source))
    to.run("Tracking", Pipeline(tracker, opened), frames, overwrite, inputs)
