"""`gpuforest label`."""

import json
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpuforest.cli.options import (
    DeviceOptions,
    FrameOptions,
    ObjectOptions,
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
    from gpuforest.streams.pipeline import Output


@dataclass(frozen=True)
class Outputs:
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Where the labels go, or - for raw bytes on stdout."),
    ] = None
    overlay: Annotated[bool, Option("--overlay", help="Also draw the labels over the depth.")] = False
    confidence: Annotated[bool, Option("--confidence", help="Also write each pixel's confidence.")] = False
    cloud: Annotated[bool, Option("--cloud", help="Also write the labelled 3D points, as PLY.")] = False
    joints: Annotated[Path | None, Option(metavar="FILE.csv", help="Find a body's joints.")] = None
    counts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Each class's pixel count and centre.")
    ] = None
    view: Annotated[bool, Option("--view", help="Show the frames in Rerun.")] = False
    view_file: Annotated[Path | None, Option(metavar="FILE.rrd", help="Save what Rerun would show.")] = None
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each frame.")] = False

    @property
    def is_raw(self) -> bool:
        return str(self.output) == "-"

    def check(self, splitting: ObjectOptions, ros: PublishOptions) -> None:
        if (self.output is None or self.is_raw) and (self.overlay or self.confidence or self.cloud):
            raise InputError("--overlay, --confidence and --cloud write files; say where with -o DIR")
        if not splitting.objects and splitting != ObjectOptions():
            raise InputError("--no-creases and --min-pixels say how to find objects; give --objects CLASS")
        if not any(vars(self).values()) and not ros.name:
            raise InputError("the labels would go nowhere; give -o DIR, --json, --view or --publish")
        if self.is_raw and self.as_json:
            raise InputError("-o - and --json would both write to stdout; leave one out")
        if self.is_raw and (sys.stdout is None or sys.stdout.isatty()):
            raise InputError("-o - writes raw bytes; pipe them to a program or a file")

    def open(
        self, source: "FrameSource", has_objects: bool, writer: "Writer", stack: ExitStack
    ) -> list["Output"]:
        from gpuforest.streams.sinks.files import ClassTable, JointTable, Pictures, write_raw_labels
        from gpuforest.streams.sinks.objects import Clouds, ObjectPictures, ObjectTable
        from gpuforest.streams.sinks.viewer import Viewer

        outputs: list[Output] = []
        if self.is_raw:
            outputs.append(write_raw_labels)
        elif self.output:
            outputs.append(Pictures(self.output, source, self.overlay, self.confidence, writer))
            if self.cloud:
                outputs.append(Clouds(self.output, source, writer))
            if has_objects:
                outputs.append(ObjectPictures(self.output, source, writer))
                outputs.append(ObjectTable(self.output / "objects.csv", writer))
        if self.joints:
            outputs.append(JointTable(self.joints, writer))
        if self.counts:
            outputs.append(ClassTable(self.counts, writer))
        if self.view or self.view_file:
            outputs.append(stack.enter_context(Viewer(writer, self.view_file, self.view)))
        if self.as_json:
            outputs.append(lambda frame: print(json.dumps(frame.to_dict()), flush=True))
        return outputs


@dataclass(frozen=True)
class Choices:
    """Named as `Model.labeller` names them."""

    stride: Annotated[int, Option(metavar="N", help="Label every N-th row and column.")] = 1
    depth_range: Annotated[
        tuple[str, str] | None, Option(metavar="0.5m 3m", help="Label only from this near to this far.")
    ] = None
    region: Annotated[Path | None, Option(metavar="MASK", help="Label only where this is not black.")] = None
    cut_out: Annotated[
        bool, Option("--cut-out", help="Hide all outside the range and region from the model too.")
    ] = False
    trees: Annotated[int | None, Option(metavar="N", help="Use only the first N trees.")] = None
    levels: Annotated[int | None, Option(metavar="N", help="Stop each tree at this depth.")] = None
    min_confidence: Annotated[float, Option(metavar="P", help="Give 255 below this probability.")] = 0.0
    mirrored: Annotated[bool, Option("--mirrored", help="The frames are mirror images.")] = False
    refine: Annotated[bool, Option("--refine/--no-refine", help="Smooth, if the model was trained to.")] = (
        True
    )

    def build(self) -> dict[str, Any]:
        from gpuforest.data.masks.stored import read_region

        return vars(self) | {"region": self.region and read_region(self.region)}


def label(
    model_file: Annotated[Path, Argument(metavar="MODEL")],
    source: Source,
    to: Outputs,
    splitting: ObjectOptions,
    ros: PublishOptions,
    choices: Choices,
    taking: SourceOptions,
    reading: FrameOptions,
    on: DeviceOptions,
    frames: Annotated[int | None, Option(metavar="N", help="Stop after N frames.")] = None,
    live: Annotated[bool, Option("--live", help="Drop frames on stdin that come too fast.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Label depth frames, and write each as DIR/<name>_label.png."""
    from gpuforest.core.progress import stage
    from gpuforest.core.writer import Writer
    from gpuforest.streams.pipeline import Pipeline
    from gpuforest.streams.sinks.ros import Publisher, label_topics
    from gpuforest.streams.sources import open_source

    to.check(splitting, ros)
    model = on.load(model_file)
    opened = open_source(source, live=live, **vars(taking), **reading.given)
    joints = bool(to.joints) or (bool(to.as_json or ros.name) and model.joint_finder is not None)
    options = vars(splitting) | choices.build()
    pipeline = Pipeline(model, opened, confidence=to.confidence, joints=joints, **options)
    total = min(filter(None, (len(opened.names), frames)), default=0)
    inputs = chain([model_file, choices.region], reading.files_read(source))
    try:
        with Writer(overwrite, inputs) as writer, ExitStack() as stack:
            outputs = to.open(opened, bool(splitting.objects), writer, stack)
            if ros.name:
                topics = label_topics(model, bool(splitting.objects), joints)
                outputs.insert(0, stack.enter_context(closing(Publisher(topics, ros.name))))
            advance = stack.enter_context(stage("Labelling", total, shown=total > 1 and not to.as_json))
            pipeline.run(*outputs, lambda _: advance(pipeline.summary.n_frames + 1), frames=frames)
    finally:
        if pipeline.summary.n_frames and to.is_raw:
            print(pipeline.summary, file=sys.stderr)
        elif pipeline.summary.n_frames:
            print_result(pipeline.summary, pipeline.summary.to_dict(), to.as_json)
