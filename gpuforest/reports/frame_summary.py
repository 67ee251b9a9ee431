"""What one depth file holds, or the first frame of a recording or a camera."""

import warnings
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import DEPTH_ONLY
from gpuforest.core.frame import Frame
from gpuforest.core.tables import format_table
from gpuforest.data.depth.units import (
    MILLIMETRE,
    depth_in,
    far_note,
    median_reading,
    unit_of,
    warn_if_implausible,
)
from gpuforest.streams.sources.base import FrameSource


@dataclass(frozen=True)
class FrameSummary:
    frames: int | None  # in the source, if that is known
    width: int
    height: int
    stored_type: str
    depth_unit_m: float
    valid_pixels: int
    median_m: float | None
    nearest_m: float | None
    farthest_m: float | None
    focal_px: float | None
    centre_px: tuple[float, float] | None
    fy_px: float | None
    distortion: tuple[float, ...]

    @classmethod
    def of(cls, frame: Frame, n_frames: int | None) -> "FrameSummary":
        depth = depth_in(frame)
        camera = frame.camera
        readings = depth[depth > 0]
        warn_if_implausible(median_reading(depth) * MILLIMETRE, frame.origin)
        if frame.depth_unit is None and (
            note := far_note(median_reading(depth) * MILLIMETRE, unit_of(frame))
        ):
            warnings.warn(note, InputWarning, stacklevel=2)
        median_m, nearest_m, farthest_m = (
            float(pick(readings)) / 1000 if readings.size else None for pick in (np.median, np.min, np.max)
        )
        return cls(
            n_frames,
            depth.shape[1],
            depth.shape[0],
            frame.depth.dtype.name,
            unit_of(frame),
            readings.size,
            median_m,
            nearest_m,
            farthest_m,
            camera.fx if camera else None,
            (camera.cx, camera.cy) if camera else None,
            camera.fy if camera else None,
            camera.distortion if camera else (),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        facts = [] if self.frames == 1 else [["Frames", f"{self.frames or 'a stream'}; this is the first"]]
        valid_share = self.valid_pixels / self.width / self.height
        facts += [
            ["Size", f"{self.width}×{self.height}"],
            ["Stored as", f"{self.stored_type}, in units of {self.depth_unit_m * 1000:g} mm"],
            ["Readings", f"{self.valid_pixels:,} pixels ({valid_share:.1%})"],
        ]
        if self.valid_pixels:
            extent = f"from {self.nearest_m:.3f} to {self.farthest_m:.3f} m"
            facts.append(["Depth", f"median {self.median_m:.3f} m, {extent}"])
        centre = f", centre ({self.centre_px[0]:.2f}, {self.centre_px[1]:.2f})" if self.centre_px else ""
        facts.append(["Focal", f"{self.focal_px:.2f} px{centre}" if self.focal_px else "not given"])
        if self.fy_px != self.focal_px:
            facts.append(["Vertical focal", f"{self.fy_px:.2f} px"])
        if self.distortion:
            facts.append(["Distortion", ", ".join(f"{each:.3g}" for each in self.distortion)])
        return format_table(facts, n_left=2)


def summarise_first_frame(source: FrameSource) -> FrameSummary:
    with closing(source.using(DEPTH_ONLY).read()) as frames:
        if (frame := next(frames, None)) is None:
            raise InputError(f"{source.origin} gave no frames")
    return FrameSummary.of(frame, len(source.names) or None)
