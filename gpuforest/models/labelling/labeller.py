"""Labelling frames with a model that is already on its device."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, INFRARED, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.canonical import CanonicalFrame
from gpuforest.data.depth.units import UnitCheck, has_reading, to_units
from gpuforest.data.setups import Setups
from gpuforest.models.labelling.frames import arrays_of, as_array, as_frame, borrowing, take_in, with_defaults
from gpuforest.models.labelling.objects.finder import ObjectFinder, Objects, Wanted
from gpuforest.models.labelling.options import LabelOptions
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.labelling.refining import Refined
from gpuforest.models.labelling.runner import FrameRunner, new_replays, shareable
from gpuforest.models.labelling.sureness import Sureness
from gpuforest.models.labelling.work import DeviceWork

OwnPlanes = Mapping[str, Any] | None

_METHODS = "labels", "proba", "analyse", "labels_and_proba", "measure"
_KEPT_CAMERAS = 8


@dataclass(frozen=True)
class Labelling:
    """One frame's answer. The per-class arrays follow the order of `Model.classes`."""

    labels: Any  # (H, W) uint8
    confidence: Any  # (H, W) float32 probability of the likeliest class; 0 where none was worked out
    pixel_counts: Any  # (classes,)
    centres_m: Any  # (classes, 3) mean of each class's points: x right, y down, z forward; NaN if it has none


class Labeller:
    """Labels a camera's frames. Get one from `Model.labeller`; threads may share it.

    Its methods take a `Frame`, or depth with `colour`, `infrared` and `planes` as `Model.predict` does. A
    frame's own camera, unit and gravity come before the labeller's. Results lie on the pixels of the frame as
    it was given. Each is a new array, so it stays valid while later frames are labelled.
    """

    def __init__(
        self,
        predictor: Predictor,
        options: LabelOptions,
        check_unit: UnitCheck | None = None,
        is_hurried: bool = False,
    ) -> None:
        self.options = options
        self.setups = Setups(Sureness.expectations(predictor, options), is_hurried)
        self._check_unit = check_unit
        self._unrefined = predictor
        self._predictor = (
            Refined(predictor, options.smoothing, options.stride) if options.smoothing else predictor
        )
        self._backend = predictor.backend
        self._work_for = lru_cache(_KEPT_CAMERAS)(partial(DeviceWork, self._predictor, options))
        self._plane_bytes = 4 * (len(options.planes) - 1)  # for each pixel
        self._replays = None if predictor.counts_pixels else new_replays(self._backend)
        self._backend.synchronize()  # frames are labelled on other streams than the model went up on

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process puts the model on its own device. Call `warm_up` there for a quick first frame."""
        return Labeller, (self._unrefined, self.options, self._check_unit)

    def __repr__(self) -> str:
        camera = self.options.camera
        size = f"{camera.width}×{camera.height} " if camera else ""
        return f"<Labeller of {size}frames, on {self._backend.name}>"

    def warm_up(self, *methods: str, camera: Camera | None = None, gravity: Any = None) -> None:
        """Compile, and make the buffers. A camera thread can call it before its first frame.

        `methods` are the ones that will be used: "labels" for calling the labeller, which is the default,
        "proba", "analyse", "labels_and_proba" or "measure". Any other compiles at its first call.
        """
        for method in methods:
            checks.choice("warm_up", method, _METHODS)
        camera = camera or self.options.camera
        if camera is None:
            raise InputError("this labeller has no camera of its own; give the `camera` to warm up for")
        rough = np.random.default_rng(0).integers(500, 4000, (1, *camera.shape), np.uint16)
        images = {
            name: np.zeros((*rough.shape, 3 if name == COLOUR else 1), np.uint8)
            for name in channels_of(self.options.families)
        }
        has_size = needs_depth(self.options.families) or {COLOUR, INFRARED} & {*images}
        size = (1, 1) if has_size else camera.shape
        for each in self.options.reductions:
            if not each.backbone and each.family not in self.options.planes:
                images[each.family] = np.zeros((1, *size, each.n_channels), np.float32)
        frame = Frame(
            rough, camera=camera, gravity=self.options.gravity if gravity is None else gravity
        ).with_images(images)
        view = take_in(frame, self.options, self._backend)
        if frame.gravity is None and view.has_depth and not images:
            Sureness(self._unrefined, self.options)(
                Frame(np.full((8, 8), 1000, np.uint16), camera=Camera(8, 8, 8))
            )
        work = self._work_for(view.rectification)
        runner = self._runner(view)
        rough = view.depth
        for method in methods or ("labels",):
            piece = (rough, np.zeros(rough.shape, np.uint8)) if method == "measure" else arrays_of(view)
            runner.warm_up(getattr(work, method), piece)
        if not view.depth_unit:  # frames may be floats in metres as well
            floats = rough.astype(np.float32)
            convert = partial(self._backend.convert_depth, scale=runner.conversion(floats).scale)
            list(self._backend.stream(convert, [(floats,)]))

    def __call__(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Any:
        """uint8 class values shaped like `depth`, with 255 where there is no reading or no answer."""
        if self.options.min_confidence:
            pixel_bytes = self._predictor.decision_bytes_per_pixel(with_proba=False)
        else:
            pixel_bytes = self._predictor.bytes_per_pixel(with_evidence=False)
        return self._per_pixel("labels", as_frame(depth, colour, infrared, planes), pixel_bytes)[0]

    def proba(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Any:
        """float32 probabilities, with a last axis for the classes; all zero where there is no answer."""
        pixel_bytes = self._predictor.decision_bytes_per_pixel(True)
        return self._per_pixel("proba", as_frame(depth, colour, infrared, planes), pixel_bytes)[0]

    def labels_and_proba(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> tuple[Any, Any]:
        """What calling the labeller and `proba` give, from one walk of the trees."""
        pixel_bytes = self._predictor.decision_bytes_per_pixel(True)
        frame = as_frame(depth, colour, infrared, planes)
        labels, proba = self._per_pixel("labels_and_proba", frame, pixel_bytes)
        return labels, proba

    def analyse(
        self, depth: Any = None, *, colour: Any = None, infrared: Any = None, planes: OwnPlanes = None
    ) -> Labelling:
        """One frame's labels, with their confidence and each class's pixel count and centre."""
        frame = as_frame(depth, colour, infrared, planes)
        with borrowing(self._backend, *arrays_of(frame)):
            return self._analyse(self._canonical(frame))

    def _analyse(self, view: CanonicalFrame) -> Labelling:
        if view.depth.ndim != 2:
            raise InputError(f"depth has shape {view.depth.shape}; analyse takes one frame")
        runner = self._runner(view)
        piece = tuple(each[None] for each in arrays_of(view))
        labels, confidence, sums = runner.run(self._work_for(view.rectification).analyse, piece)
        runner.check_median(view.depth)
        xp = self._module_of(labels)
        labels, confidence = (shareable(view.restore(each[0], xp)) for each in (labels, confidence))
        return Labelling(labels, confidence, *self._counts_and_centres(view, labels, sums))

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
        frame = as_frame(depth, colour, infrared, planes)
        with borrowing(self._backend, *arrays_of(frame)):
            view = self._canonical(frame)
            answer = self._analyse(view)
            depth_m = None
            if view.has_depth:
                resolution_m = self.options.resolution_m
                units = to_units(on_host(view.given.depth), view.depth_unit, resolution_m, "depth")
                depth_m = units * has_reading(units) * np.float32(resolution_m)
        return finder(on_host(answer.labels), on_host(answer.confidence), depth_m, view.rectification.source)

    def measure(self, depth: Any, labels: Any) -> tuple[Any, Any]:
        """Each class's pixel count and centre in metres, from one frame and its labels."""
        frame = replace(as_frame(depth), colour=None, infrared=None, planes={})
        with borrowing(self._backend, frame.depth, labels):
            options = replace(self.options, families=("depth",))
            frame = self.setups.apply(with_defaults(frame, options, self._backend))
            view = take_in(frame, options, self._backend)
            xp = self._module_of(view.depth)
            labels = xp.asarray(as_array(on_host(labels) if xp is np else labels, "labels", self._backend))
            if labels.shape != view.given.depth.shape or labels.dtype != np.uint8:
                raise InputError(
                    f"depth has shape {view.given.depth.shape} and labels {labels.shape}; give a frame, "
                    "and the uint8 labels that this labeller gave for it"
                )
            rectified = view.rectification.apply(labels, 255, labels.ndim - 2, xp)
            piece = tuple(each.reshape(-1, *view.camera.shape) for each in (view.depth, rectified))
            (sums,) = self._runner(view).run(self._work_for(view.rectification).measure, piece)
            return self._counts_and_centres(view, labels, sums)

    def _counts_and_centres(self, view: CanonicalFrame, labels: Any, sums: Any) -> tuple[Any, Any]:
        """From the given frame's labels, and what `Backend.sum_classes` gave for the canonical one."""
        xp = self._module_of(sums)
        codes = self._predictor.host_codes if xp is np else self._predictor.codes
        counts, z_column, z_row, z = sums.take(codes, axis=0).T
        z = xp.where(counts > 0, z, np.nan)
        centres = view.camera.points(z_column / z, z_row / z, z / counts * self.options.resolution_m)
        if not view.rectification.is_identity:
            counts = xp.bincount(labels.ravel(), minlength=256).take(codes)
        return counts.copy(), view.rectification.restore_points(centres, xp)

    def _per_pixel(self, method: str, frame: Frame, pixel_bytes: int) -> list[Any]:
        with borrowing(self._backend, *arrays_of(frame)):
            view = self._canonical(frame)
            work = getattr(self._work_for(view.rectification), method)
            outputs = self._runner(view).per_pixel(work, arrays_of(view), pixel_bytes + self._plane_bytes)
            return [shareable(view.restore(each, self._module_of(each))) for each in outputs]

    def _canonical(self, frame: Frame) -> CanonicalFrame:
        return take_in(frame, self.options, self._backend, self.setups)

    def _runner(self, view: CanonicalFrame) -> FrameRunner:
        origin = view.origin if view.name else "depth"
        return FrameRunner(
            self._backend, view.depth_unit, self.options.resolution_m, self._check_unit, origin, self._replays
        )

    def _module_of(self, array: Any) -> Any:
        return np if isinstance(array, np.ndarray) else self._backend.xp
