"""Labelling frames from one camera with a model that is already on its device."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.backends.layout import Grid
from gpuforest.core import checks
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, channels_of, needs_depth
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.channels import named_channels
from gpuforest.data.depth.units import UnitCheck, has_reading, to_units
from gpuforest.features.planes import plane_names
from gpuforest.models.labelling.frames import as_array, as_frames, as_inputs, borrowing
from gpuforest.models.labelling.objects.cells import Pinhole
from gpuforest.models.labelling.objects.finder import ObjectFinder, Objects, Wanted
from gpuforest.models.labelling.options import LabelOptions, check_centre
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.labelling.refining import Refined
from gpuforest.models.labelling.runner import FrameRunner, Work, shareable

OwnPlanes = Mapping[str, Any] | None
Channels = tuple[DeviceArray, ...]  # in the order of `channels_of`


@dataclass(frozen=True)
class Labelling:
    """One frame's answer. The per-class arrays follow the order of `Model.classes`."""

    labels: Any  # (H, W) uint8
    confidence: Any  # (H, W) float32 probability of the likeliest class; 0 where none was worked out
    pixel_counts: Any  # (classes,)
    centres_m: Any  # (classes, 3) mean of each class's points: x right, y down, z forward; NaN if it has none


class Labeller:
    """Labels frames of one size from one camera. Get one from `Model.labeller`; threads may share it.

    Every result is a new array, so it stays valid while later frames are labelled. Its methods take
    `colour`, `infrared` and `planes` as `Model.predict` does.
    """

    def __init__(
        self,
        predictor: Predictor,
        options: LabelOptions,
        resolution_m: float,
        check_unit: UnitCheck | None = None,
    ) -> None:
        self.check_unit = check_unit or (lambda depth, source: None)
        self.options = options
        self._unrefined = predictor
        self._predictor = (
            Refined(predictor, options.smoothing, options.stride) if options.smoothing else predictor
        )
        self._channels = channels_of(options.families)
        self._resolution_m = resolution_m
        self._backend = predictor.backend
        self._xp = predictor.backend.xp
        self._runner = FrameRunner(predictor.backend, options.unit_m, resolution_m, check_unit)
        region = options.region
        if region is not None:
            region = self._backend.put(region[:, ::-1] if options.mirrored else region)
        self._region = region
        self._backend.synchronize()  # frames are labelled on other streams than the model went up on

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process puts the model on its own device. Call `warm_up` there for a quick first frame."""
        return Labeller, (self._unrefined, self.options, self._resolution_m, self._runner.unit_check)

    def __copy__(self) -> "Labeller":
        other = object.__new__(Labeller)
        vars(other).update(vars(self))
        return other

    def __repr__(self) -> str:
        return f"<Labeller of {self.shape[1]}×{self.shape[0]} frames, on {self._backend.name}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.options.shape

    def with_camera(self, focal: float, centre: tuple[float, float] | None = None) -> "Labeller":
        """For another camera's frames of the same size. It shares the buffers, and so needs no warming up."""
        other = copy.copy(self)
        centre_px = check_centre(centre, self.shape)
        focal_px = checks.focal_px(focal) if needs_depth(self.options.families) else self.options.focal_px
        other.options = replace(self.options, focal_px=focal_px, centre_px=centre_px)
        return other

    def warm_up(self, *methods: str) -> None:
        """Compile, and touch this thread's buffers. A camera thread can call it before its first frame.

        `methods` are the ones that will be used: "labels" for calling the labeller, which is the default,
        "proba", "analyse", "labels_and_proba" or "measure". Any other compiles at its first call.
        """
        works: dict[str, Work] = {
            "labels": self._labels,
            "proba": self._proba,
            "analyse": self._analysis,
            "labels_and_proba": self._labels_and_proba,
            "measure": self._class_sums,
        }
        for method in methods:
            checks.choice("warm_up", method, tuple(works))
        rough = np.random.default_rng(0).integers(500, 4000, (1, *self.shape), np.uint16)
        images = [np.zeros((*rough.shape, 3 if name == COLOUR else 1), np.uint8) for name in self._channels]
        for method in methods or ("labels",):
            piece = (rough, np.zeros(rough.shape, np.uint8)) if method == "measure" else (rough, *images)
            list(self._backend.stream(works[method], [piece, piece]))  # one for each of a GPU's two lanes
        # With no unit given, frames may be floats in metres as well.
        for stored in [rough] if self.options.unit_m else [rough, rough.astype(np.float32)]:
            if (conversion := self._runner.conversion(stored)).is_needed:
                convert = partial(self._backend.convert_depth, scale=conversion.scale)
                list(self._backend.stream(convert, [(stored,)]))

    def __call__(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Any:
        """uint8 class values shaped like `depth`, with 255 where there is no reading or no answer."""
        if self.options.min_confidence:
            pixel_bytes = self._predictor.decision_bytes_per_pixel(with_proba=False)
        else:
            pixel_bytes = self._predictor.bytes_per_pixel(with_evidence=False)
        return self._per_pixel(self._labels, depth, named_channels(colour, infrared, planes), pixel_bytes)[0]

    def proba(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Any:
        """float32 probabilities, with a last axis for the classes; all zero where there is no answer."""
        pixel_bytes = self._predictor.decision_bytes_per_pixel(True)
        return self._per_pixel(self._proba, depth, named_channels(colour, infrared, planes), pixel_bytes)[0]

    def labels_and_proba(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> tuple[Any, Any]:
        """What calling the labeller and `proba` give, from one walk of the trees."""
        pixel_bytes = self._predictor.decision_bytes_per_pixel(True)
        images = named_channels(colour, infrared, planes)
        labels, proba = self._per_pixel(self._labels_and_proba, depth, images, pixel_bytes)
        return labels, proba

    def analyse(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Labelling:
        """One frame's labels, with their confidence and each class's pixel count and centre."""
        images = named_channels(colour, infrared, planes)
        with borrowing(self._backend, depth, *images.values()):
            inputs = self._inputs(depth, images)
            frame = inputs[0]
            if frame.ndim != 2:
                raise InputError(f"depth has shape {frame.shape}; analyse takes one frame")
            ((labels, confidence, sums),) = self._runner.run(
                self._analysis, [tuple(each[None] for each in inputs)]
            )
            self._runner.check_median(frame)
            return Labelling(shareable(labels[0]), shareable(confidence[0]), *self._counts_and_centres(sums))

    def objects(
        self,
        depth: Any,
        classes: Wanted,
        *,
        creases: bool = True,
        min_pixels: int | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: OwnPlanes = None,
    ) -> Objects:
        """Label one frame, and split some classes into separate things. The results are on the host.

        Args:
            classes: A class's name or value, or several.
            creases: False parts things only at gaps and steps in depth, which suits those that have
                concave creases of their own, such as chairs.
            min_pixels: The smallest object. By default it is about a thousandth of the frame.
        """
        finder = ObjectFinder(self.options.classes, classes, creases, min_pixels)
        answer = self.analyse(depth, colour=colour, infrared=infrared, planes=planes)
        depth_m = None
        if needs_depth(self.options.families):
            stored = self._on_host(as_frames(depth, self._backend))
            units = to_units(stored, self.options.unit_m, self._resolution_m, "depth")
            depth_m = units * has_reading(units) * np.float32(self._resolution_m)
        camera = Pinhole(self.options.focal_px, self.options.centre_px)
        return finder(self._on_host(answer.labels), self._on_host(answer.confidence), depth_m, camera)

    def _on_host(self, array: Any) -> Any:
        return array if isinstance(array, np.ndarray) else self._backend.get(array)

    def measure(self, depth: Any, labels: Any) -> tuple[Any, Any]:
        """Each class's pixel count and centre in metres, from one frame and its labels."""
        backend = self._backend
        with borrowing(backend, depth, labels):
            frames = as_frames(depth, backend)
            if isinstance(frames, np.ndarray):
                classes = as_array(on_host(labels), "labels", backend)
            else:
                classes = self._xp.asarray(as_array(labels, "labels", backend))
            if frames.shape[-2:] != self.shape or classes.shape != frames.shape or classes.dtype != np.uint8:
                raise InputError(
                    f"depth has shape {frames.shape} and labels {classes.shape}; give a frame of "
                    f"{self.shape}, and the uint8 labels that this labeller gave for it"
                )
            piece = frames.reshape(-1, *self.shape), classes.reshape(-1, *self.shape)
            ((sums,),) = self._runner.run(self._class_sums, [piece])
            return self._counts_and_centres(sums)

    def _counts_and_centres(self, sums: Any) -> tuple[Any, Any]:
        """From what `Backend.sum_classes` gave, on the host or the device."""
        is_on_host = isinstance(sums, np.ndarray)
        xp = np if is_on_host else self._xp
        sums = sums.take(self._predictor.host_codes if is_on_host else self._predictor.codes, axis=0)
        counts = sums[:, 0].copy()
        z_column, z_row, z = (sums[:, i].astype(np.float64) for i in (1, 2, 3))
        centre_x, centre_y = self.options.centre_px
        x = (z_column - centre_x * z) / self.options.focal_px
        y = (z_row - centre_y * z) / self.options.focal_px
        totals_m = xp.stack([x, y, z], axis=1) * self._resolution_m
        return counts, totals_m / xp.where(counts > 0, counts, np.nan)[:, None]

    def _inputs(self, depth: Any, images: Mapping[str, Any]) -> tuple[Any, ...]:
        inputs = as_inputs(depth, images, self.options.families, self._backend)
        if inputs[0].shape[-2:] != self.shape:
            name = "depth" if needs_depth(self.options.families) else self._channels[0]
            raise InputError(
                f"{name} has shape {inputs[0].shape}, but this labeller takes frames of {self.shape}"
            )
        return inputs

    def _per_pixel(self, work: Work, depth: Any, images: Mapping[str, Any], pixel_bytes: int) -> list[Any]:
        plane_bytes = 4 * (len(plane_names(self.options.families)) - 1)
        with borrowing(self._backend, depth, *images.values()):
            return self._runner.per_pixel(work, self._inputs(depth, images), pixel_bytes + plane_bytes)

    def _labels(self, frames: DeviceArray, *channels: DeviceArray) -> tuple[DeviceArray, ...]:
        if self.options.min_confidence:
            return self._decided(frames, channels, "labels")
        return self._on_grid(frames, channels, lambda grid: (self._predictor.labels(grid),))

    def _proba(self, frames: DeviceArray, *channels: DeviceArray) -> tuple[DeviceArray, ...]:
        return self._on_grid(frames, channels, lambda grid: (self._predictor.proba(grid),))

    def _labels_and_proba(self, frames: DeviceArray, *channels: DeviceArray) -> tuple[DeviceArray, ...]:
        return self._decided(frames, channels, "labels", "proba")

    def _analysis(self, frames: DeviceArray, *channels: DeviceArray) -> tuple[DeviceArray, ...]:
        labels, confidence = self._decided(frames, channels, "labels", "confidence")
        return labels, confidence, *self._class_sums(frames, labels)

    def _class_sums(self, frames: DeviceArray, labels: DeviceArray) -> tuple[DeviceArray, ...]:
        return (self._backend.sum_classes(frames, self._xp.ascontiguousarray(labels)),)

    def _decided(self, frames: DeviceArray, channels: Channels, *names: str) -> tuple[DeviceArray, ...]:
        """The named fields of the model's `Decision`, at the frames' size."""

        def answer(grid: Grid) -> tuple[DeviceArray, ...]:
            decision = self._predictor.decide(grid, self.options.min_confidence, "proba" in names)
            return tuple(getattr(decision, name) for name in names)

        return self._on_grid(frames, channels, answer)

    def _on_grid(
        self, frames: DeviceArray, channels: Channels, answer: Callable[[Grid], tuple[Any, ...]]
    ) -> tuple[Any, ...]:
        """`answer` for the pixels that the options choose, put back in the frames' size and handedness."""
        xp = self._xp
        options = self.options
        stride = 1 if options.smoothing else options.stride  # refinement fills in between by itself
        if options.mirrored:
            frames = xp.ascontiguousarray(frames[:, :, ::-1])
            channels = tuple(each[:, :, ::-1] for each in channels)
        inside = self._inside(frames)
        if inside is not None and options.cut_out:
            frames = frames * inside
            inside = None
        wanted = None if inside is None else xp.ascontiguousarray(inside[:, ::stride, ::stride])
        outputs = answer(
            Grid(frames, options.focal_px, stride, wanted, dict(zip(self._channels, channels, strict=True)))
        )
        if stride > 1:
            outside = ~(has_reading(frames) if inside is None else inside)
            outputs = tuple(self._enlarge(output, outside) for output in outputs)
        if options.mirrored:
            outputs = tuple(xp.ascontiguousarray(output[:, :, ::-1]) for output in outputs)
        return outputs

    def _inside(self, frames: DeviceArray) -> DeviceArray | None:
        """The pixels with a reading in the depth range and the region, or None if neither is set."""
        if self.options.range_m is None and self._region is None:
            return None
        near, far = (round(min(end / self._resolution_m, FAR), 6) for end in self.options.range_m or (0, FAR))
        inside = (frames >= max(math.ceil(near), 1)) & (frames <= min(math.floor(far), FAR - 1))
        return inside if self._region is None else inside & self._region

    def _enlarge(self, output: DeviceArray, outside: DeviceArray) -> DeviceArray:
        """Each answer fills its stride × stride block, except where the block's own pixels get none."""
        for axis, size in ((2, self.shape[1]), (1, self.shape[0])):
            output = output.take(self._xp.arange(size) // self.options.stride, axis=axis)
        blank = output.dtype.type(NO_LABEL if output.dtype == np.uint8 else 0)
        return self._xp.where(outside if output.ndim == 3 else outside[..., None], blank, output)
