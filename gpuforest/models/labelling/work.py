"""What a labeller runs on its device, from canonical (N, H, W) uint16 frames and their other images."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.backends.layout import Grid
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.families import channels_of
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.cameras.rectification import Rectification
from gpuforest.data.depth.units import has_reading
from gpuforest.models.labelling.options import LabelOptions
from gpuforest.models.labelling.predictor import Predictor

Channels = tuple[DeviceArray, ...]  # in the order of `channels_of`
Outputs = tuple[DeviceArray, ...]


class DeviceWork:
    """For one camera. Each public method is a `Work`, and gives the same for the same arrays."""

    def __init__(self, predictor: Predictor, options: LabelOptions, rectification: Rectification) -> None:
        self._predictor = predictor
        self._options = options
        self._focal_px = rectification.camera.fx
        self._backend = predictor.backend
        self._xp = predictor.backend.xp
        self._region = None
        if options.region is not None:
            region = rectification.apply(options.region, False)
            self._region = self._backend.put(region[:, ::-1] if options.mirrored else region)
            self._backend.synchronize()  # frames are labelled on other streams than it went up on

    def labels(self, frames: DeviceArray, *channels: DeviceArray) -> Outputs:
        if self._options.min_confidence:
            return self._decided(frames, channels, "labels")
        return self._on_grid(frames, channels, lambda grid: (self._predictor.labels(grid),))

    def proba(self, frames: DeviceArray, *channels: DeviceArray) -> Outputs:
        return self._on_grid(frames, channels, lambda grid: (self._predictor.proba(grid),))

    def labels_and_proba(self, frames: DeviceArray, *channels: DeviceArray) -> Outputs:
        return self._decided(frames, channels, "labels", "proba")

    def analyse(self, frames: DeviceArray, *channels: DeviceArray) -> Outputs:
        labels, confidence = self._decided(frames, channels, "labels", "confidence")
        return labels, confidence, *self.measure(frames, labels)

    def measure(self, frames: DeviceArray, labels: DeviceArray) -> Outputs:
        return (self._backend.sum_classes(frames, self._xp.ascontiguousarray(labels)),)

    def _decided(self, frames: DeviceArray, channels: Channels, *names: str) -> Outputs:
        """The named fields of the model's `Decision`, at the frames' size."""

        def answer(grid: Grid) -> Outputs:
            decision = self._predictor.decide(grid, self._options.min_confidence, "proba" in names)
            return tuple(getattr(decision, name) for name in names)

        return self._on_grid(frames, channels, answer)

    def _on_grid(self, frames: DeviceArray, channels: Channels, answer: Callable[[Grid], Outputs]) -> Outputs:
        """`answer` for the pixels that the options choose, put back in the frames' size and handedness."""
        xp = self._xp
        options = self._options
        stride = 1 if options.smoothing else options.stride  # refinement fills in between by itself
        if options.mirrored:
            frames = xp.ascontiguousarray(frames[:, :, ::-1])
            channels = tuple(each[:, :, ::-1] for each in channels)
        inside = self._inside(frames)
        if inside is not None and options.cut_out:
            frames = frames * inside
            inside = None
        wanted = None if inside is None else xp.ascontiguousarray(inside[:, ::stride, ::stride])
        images = dict(zip(channels_of(options.families), channels, strict=True))
        outputs = answer(Grid(frames, self._focal_px, stride, wanted, images))
        if stride > 1:
            outside = ~(has_reading(frames) if inside is None else inside)
            outputs = tuple(self._enlarge(output, outside) for output in outputs)
        if options.mirrored:
            outputs = tuple(xp.ascontiguousarray(output[:, :, ::-1]) for output in outputs)
        return outputs

    def _inside(self, frames: DeviceArray) -> DeviceArray | None:
        """The pixels with a reading in the depth range and the region, or None if neither is set."""
        options = self._options
        if options.range_m is None and self._region is None:
            return None
        near, far = (round(min(end / options.resolution_m, FAR), 6) for end in options.range_m or (0, FAR))
        inside = (frames >= max(math.ceil(near), 1)) & (frames <= min(math.floor(far), FAR - 1))
        return inside if self._region is None else inside & self._region

    def _enlarge(self, output: DeviceArray, outside: DeviceArray) -> Any:
        """Each answer fills its stride × stride block, except where the block's own pixels get none."""
        for axis in (2, 1):
            output = output.take(self._xp.arange(outside.shape[axis]) // self._options.stride, axis=axis)
        blank = output.dtype.type(NO_LABEL if output.dtype == np.uint8 else 0)
        return self._xp.where(outside if output.ndim == 3 else outside[..., None], blank, output)
