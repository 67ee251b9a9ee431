"""`gpuforest track`."""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpuforest.cli.options import (
    DeviceOptions,
    FrameOptions,
    Overwrite,
    PublishOptions,
    Source,
    SourceOptions,
    print_result,
)
from gpuforest.core.errors import InputError

if TYPE_CHECKING:
    from gpuforest.core.writer import Writer
    from gpuforest.streams.frames import FrameSource


@dataclass(frozen=True)
class Outputs:
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Where each pixel's person goes.")
    ] = None
    overlay: Annotated[bool, Option("--overlay", help="Also draw the people over the depth.")] = False
    joints: Annotated[Path | None, Option(metavar="FILE.csv", help="Where everyone's joints go.")] = None
    view: Annotated[bool, Option("--view", help="Show the frames in Rerun.")] = False
    view_file: Annotated[Path | None, Option(metavar="FILE.rrd", help="Save what Rerun would show.")] = None
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each frame.")] = False

    def check(self, ros: PublishOptions) -> None:
        if self.output is None and self.overlay:
            raise InputError("--overlay writes files; say where with -o DIR")
        if not any(vars(self).values()) and not ros.name:
            raise InputError(
                "the people would go nowhere; give -o DIR, --joints FILE.csv, --json, --view or --publish"
            )

    def open(self, source: "FrameSource", writer: "Writer", stack: ExitStack) -> list[Any]:
        from gpuforest.streams.people import PeoplePictures, PeopleTable
        from gpuforest.streams.people_viewer import PeopleViewer

        outputs: list[Any] = []
        if self.output:
            outputs.append(PeoplePictures(self.output, source, self.overlay, writer))
        if self.joints:
            outputs.append(PeopleTable(self.joints, writer))
        if self.view or self.view_file:
            outputs.append(stack.enter_context(PeopleViewer(writer, self.view_file, self.view)))
        if self.as_json:
            outputs.append(lambda frame: print(json.dumps(frame.to_dict()), flush=True))
        return outputs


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


def track(
    source: Source,
    to: Outputs,
    ros: PublishOptions,
    choices: Choices,
    taking: SourceOptions,
    reading: FrameOptions,
    on: DeviceOptions,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="In place of the packaged model.")
    ] = None,
    frames: Annotated[int | None, Option(metavar="N", help="Stop after N frames.")] = None,
    live: Annotated[bool, Option("--live", help="Drop frames on stdin that come too fast.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Find and follow the people in depth frames, and write each as DIR/<name>_people.png."""
    from gpuforest.body.tracking.tracker import Tracking
    from gpuforest.core.progress import stage
    from gpuforest.core.writer import Writer
    from gpuforest.streams.people import PeopleStage
    from gpuforest.streams.pipeline import StagePipeline
    from gpuforest.streams.sinks.ros import Publisher, people_topics
    from gpuforest.streams.sources import open_source

    to.check(ros)
    given = {name: value for name, value in vars(choices).items() if value is not None}
    tracking = Tracking(model, **given, **vars(on))
    opened = open_source(source, live=live, **vars(taking), **reading.given)
    pipeline = StagePipeline(PeopleStage(tracking), opened)
    total = min(filter(None, (len(opened.names), frames)), default=0)
    try:
        with Writer(overwrite, chain([model], reading.files_read(source))) as writer, ExitStack() as stack:
            outputs = to.open(opened, writer, stack)
            if ros.name:
                outputs.insert(0, stack.enter_context(closing(Publisher(people_topics(), ros.name))))
            advance = stack.enter_context(stage("Tracking", total, shown=total > 1 and not to.as_json))
            pipeline.run(*outputs, lambda _: advance(pipeline.summary.n_frames + 1), frames=frames)
    finally:
        if pipeline.summary.n_frames:
            print_result(pipeline.summary, pipeline.summary.to_dict(), to.as_json)
