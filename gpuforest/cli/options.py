"""Options that several subcommands take, in groups."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from gpuforest.data.dataset import Dataset
    from gpuforest.models.model import Model

Threads = Annotated[int | None, Option(metavar="N", help="By default, one for each core.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Also replace files that gpuforest did not write, or that were edited.")
]
_SOURCES = "A depth file, a folder, an NPY stack, a recording, - for stdin, realsense[:SERIAL] or ros2:TOPIC."
Source = Annotated[str, Argument(metavar="SOURCE", help=_SOURCES)]
Backbone = Annotated[
    str | None,
    Option(metavar="NAME|FOLDER", help="Where the model's pretrained weights are, if they have moved."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@dataclass(frozen=True)
class DeviceOptions:
    device: Annotated[str, Option(metavar="auto|cuda|cpu|numpy", help="All give the same result.")] = "auto"
    threads: Threads = None

    def load(self, path: Path, backbone: str | None = None) -> "Model":
        from gpuforest.models.loading import load
        from gpuforest.models.model import Model

        return load(path, self.device, self.threads, kind=Model, backbone=backbone)


@dataclass(frozen=True)
class FrameOptions:
    """How to read depth."""

    focal: Annotated[float | None, Option(metavar="PX", help="The focal length in pixels.")] = None
    camera: Annotated[
        Path | None,
        Option(metavar="FILE", help="A camera file: OpenCV, Open3D, BOP, RealSense, ROS and others."),
    ] = None
    rotate: Annotated[
        float | None,
        Option(metavar="DEGREES", help="The anticlockwise turn that makes frames upright, if not as found."),
    ] = None
    depth_unit: Annotated[
        str | None,
        Option(metavar="1mm", help="What one count measures. By default integers are mm, floats metres."),
    ] = None
    depth_encoding: Annotated[
        str | None, Option(metavar="NAME", help="plain, sun-rgbd, kinect-player, nyu-hand or swapped.")
    ] = None
    descriptor: Annotated[
        str | None, Option(metavar="NAME", help="A public set's name, or a file, in place of dataset.json.")
    ] = None
    depth_files: Annotated[
        str | None, Option(metavar="PATTERN", help="Where depth lies in the folder, such as 'scans/*_d.png'.")
    ] = None
    no_reading: Annotated[
        float | None, Option(metavar="VALUE", help="A stored value that stands for no reading.")
    ] = None
    depth_array: Annotated[
        str | None, Option(metavar="NAME", help="Which is depth, in a file of several arrays.")
    ] = None

    @property
    def given(self) -> dict[str, Any]:
        """Named as `open_dataset` and `open_source` name them."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def files_read(self, *sources: str | Path | None) -> Iterator[Path]:
        """All the files behind these sources, for a `Writer` to keep off."""
        from gpuforest.data.opening import files_read

        for source in filter(None, sources):
            yield from files_read(source, masks=isinstance(self, DataOptions), **self.given)


@dataclass(frozen=True)
class DataOptions(FrameOptions):
    """How to read depth and masks."""

    mask_files: Annotated[
        str | None, Option(metavar="PATTERN", help="Where masks lie. Files pair on what the stars stand for.")
    ] = None
    mask_values: Annotated[
        str | None,
        Option(
            metavar="WHAT", help="classes; colours, for palettes that differ; or objects, all of one class."
        ),
    ] = None
    mask_array: Annotated[
        str | None, Option(metavar="NAME", help="Which is the mask, in a file of several arrays.")
    ] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A mask value, class name or colour to leave out. May be repeated."),
    ] = None

    def open(self, path: Path) -> "Dataset":
        from gpuforest.data.opening import open_dataset

        return open_dataset(path, **self.given)


@dataclass(frozen=True)
class SourceOptions:
    """Which frames to take from a recording, a pipe or a camera."""

    topic: Annotated[str | None, Option(metavar="NAME", help="The depth topic, if a bag has several.")] = None
    size: Annotated[
        str | None, Option(metavar="640x480", help="Of the frames on stdin, or to ask of a camera.")
    ] = None
    fps: Annotated[int | None, Option(metavar="N", help="The frame rate to ask of a camera.")] = None
    timeout: Annotated[
        float | None, Option(metavar="10", help="Seconds for which a ros2: topic may be missing or silent.")
    ] = None


@dataclass(frozen=True)
class ObjectOptions:
    """Which classes to split into separate things, and how."""

    objects: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Split this class, by name or value, into objects. May be repeated."),
    ] = None
    creases: Annotated[
        bool, Option("--creases/--no-creases", help="Part objects at concave creases, as well as at steps.")
    ] = True
    min_pixels: Annotated[
        int | None, Option(metavar="N", help="The smallest object. By default, a thousandth of the frame.")
    ] = None


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a parameter that is a dataclass as an option of its own."""
    signature = inspect.signature(command)
    groups = {
        name: (parameter.annotation, inspect.signature(parameter.annotation).parameters)  # type: ignore[arg-type]
        for name, parameter in signature.parameters.items()
        if is_dataclass(parameter.annotation)
    }
    own = [parameter for name, parameter in signature.parameters.items() if name not in groups]
    flat = own + [field for _, fields in groups.values() for field in fields.values()]

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        built = {name: group(**{f: given.pop(f) for f in fields}) for name, (group, fields) in groups.items()}  # type: ignore[operator]
        command(**given, **built)

    expanded.__signature__ = signature.replace(parameters=[p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return expanded


def print_result(text: object, document: Any, as_json: bool) -> None:
    print(json.dumps(document, allow_nan=False) if as_json else text)
