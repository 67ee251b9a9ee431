"""`gpuforest label`."""

import sys
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpuforest.cli.options import (
    Backbone,
    DeviceOptions,
    FrameOptions,
    ObjectOptions,
    Overwrite,
    Source,
    SourceOptions,
)
from gpuforest.cli.precompile import precompile
from gpuforest.cli.sinks import Frames, Live, Sinks
from gpuforest.core.errors import InputError

if TYPE_CHECKING:
    from gpuforest.core.result import Contents
    from gpuforest.streams.sinks.tables import Table


@dataclass(frozen=True)
class LabelSinks(Sinks):
    confidence: Annotated[bool, Option("--confidence", help="Also write each pixel's confidence.")] = False
    cloud: Annotated[bool, Option("--cloud", help="Also write the labelled 3D points, as PLY.")] = False
    counts: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Each class's pixel count and centre.")
    ] = None

    @property
    def is_raw(self) -> bool:
        return str(self.output) == "-"

    @property
    def pictures(self) -> list[str]:
        return super().pictures + ["confidence"] * self.confidence + ["cloud"] * self.cloud

    def check(self) -> None:
        super().check()
        if self.is_raw and self.as_json:
            raise InputError("-o - and --json would both write to stdout; leave one out")
        if self.is_raw and (sys.stdout is None or sys.stdout.isatty()):
            raise InputError("-o - writes raw bytes; pipe them to a program or a file")

    def tables(self, contents: "Contents") -> list[tuple[Path, "Table"]]:
        from gpuforest.streams.sinks.tables import ClassTable

        return super().tables(contents) + ([(self.counts, ClassTable())] if self.counts else [])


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
    to: LabelSinks,
    splitting: ObjectOptions,
    choices: Choices,
    taking: SourceOptions,
    reading: FrameOptions,
    on: DeviceOptions,
    frames: Frames = None,
    live: Live = False,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
) -> None:
    """Label depth frames, and write each as DIR/<name>_label.png, or with -o - as raw bytes on stdout."""
    from gpuforest.streams.pipeline import Pipeline
    from gpuforest.streams.sources import open_source

    to.check()
    if not splitting.objects and splitting != ObjectOptions():
        raise InputError("--no-creases and --min-pixels say how to find objects; give --objects CLASS")
    model = on.load(model_file, backbone)
    precompile(model.backend, "labelling")
    opened = open_source(source, live=live, **vars(taking), **reading.given)
    joints = bool(to.joints) or ((to.as_json or to.publishes) and model.has_joints)
    options = vars(splitting) | choices.build()
    pipeline = Pipeline(model, opened, confidence=to.confidence, joints=joints, **options)
    inputs = chain([model_file, choices.region], reading.files_read(source))
    to.run("Labelling", pipeline, frames, overwrite, inputs)
