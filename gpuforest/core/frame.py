"""One moment of one camera: what datasets, recordings, live cameras and the painting project all give."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from typing_extensions import Self

from gpuforest.core.camera import Camera
from gpuforest.core.families import COLOUR, INFRARED


class Header(NamedTuple):
    """The stamp and the coordinate frame of a ROS message, which results carry on."""

    stamp_ns: int
    frame_id: str


@dataclass(frozen=True, eq=False)
class Frame:
    """A camera's images of one moment, aligned pixel for pixel. Any of them may be absent.

    Attributes:
        depth: (H, W), as the camera gave it.
        camera: Its intrinsics. Without them, a model assumes the field of view that it was trained on.
        colour: (H, W, 3) RGB, or (H, W) grey.
        infrared: (H, W).
        planes: Your own images by name, each (rows, columns) or (rows, columns, channels). They cover
            the whole frame, at any resolution.
        mask: (H, W) class values, with 255 for no label.
        depth_unit: What one count of `depth` measures, as in "0.2mm", or in metres. By default integers
            are millimetres and floats metres.
        white: The number for white in `colour` that is not 8-bit. By default a model works it out.
        gravity: Which way is down, with x right, y down and z forward. By default the frame is upright.
        name: What its results are filed under.
        time_s: On the source's own clock.
        origin: Where it came from, for messages.
        n_missed: The frames that the camera lost just before this one.
        header: If it came from ROS.
    """

    depth: Any = None
    _: KW_ONLY
    camera: Camera | None = None
    colour: Any = None
    infrared: Any = None
    planes: Mapping[str, Any] = field(default_factory=dict)
    mask: Any = None
    depth_unit: str | float | None = None
    white: float | None = None
    gravity: Any = None
    name: str = ""
    time_s: float | None = None
    origin: str = "the frame"
    n_missed: int = 0
    header: Header | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width), of its depth or else of its first image."""
        height, width = (next(iter(self.images.values())) if self.depth is None else self.depth).shape[:2]
        return height, width

    @property
    def images(self) -> dict[str, Any]:
        """Those that it has beside its depth and mask, by the name of their family."""
        named = {COLOUR: self.colour, INFRARED: self.infrared}
        given = {name: image for name, image in named.items() if image is not None}
        return given | {name: image for name, image in self.planes.items() if name not in given}

    def with_images(self, images: Mapping[str, Any], **changes: Any) -> Self:
        """With these in place of its `images`, and any other fields changed."""
        own = {name: image for name, image in images.items() if name not in (COLOUR, INFRARED)}
        changed = object.__new__(type(self))  # `dataclasses.replace` takes several times as long
        vars(changed).update(
            vars(self), colour=images.get(COLOUR), infrared=images.get(INFRARED), planes=own, **changes
        )
        return changed
