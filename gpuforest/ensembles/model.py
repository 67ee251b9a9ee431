"""What every classifier can do once it is trained: predict, evaluate, describe and save."""

import textwrap
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuforest import checks, evaluation
from gpuforest.backends.layout import FAR, MAX_SIDE_PX, Array
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth import UnitCheck, has_reading, to_units
from gpuforest.data.images import check_size
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.profile import Profile
from gpuforest.errors import InputError
from gpuforest.labelling.frames import as_frames, borrowing
from gpuforest.labelling.labeller import Labeller
from gpuforest.labelling.options import LabelOptions, check_centre, check_range, check_region
from gpuforest.labelling.predictor import Predictor
from gpuforest.metrics import Report
from gpuforest.modelfile import Member

if TYPE_CHECKING:
    from gpuforest.body.finder import JointFinder


class Model(Estimator):
    """A model that gives each pixel a class."""

    joint_finder: "JointFinder | None" = None  # for a model of body parts

    @property
    def classes(self) -> Classes:
        """In the order of `predict_proba`'s last axis."""
        return self.profile.classes

    @cached_property
    def predictor(self) -> Predictor:
        return self._predictor(None, None)

    @cached_property
    def _check_unit(self) -> UnitCheck:
        return UnitCheck(self.profile.resolution_m, self.profile.median_m, first_only=False)

    def _set_profile(self, profile: Profile) -> None:
        super()._set_profile(profile)
        vars(self).pop("_check_unit", None)

    @abstractmethod
    def _predictor(self, trees: int | None, levels: int | None) -> Predictor: ...

    def cut_down(self, trees: int | None, levels: int | None) -> Predictor:
        return self.predictor if trees is None and levels is None else self._predictor(trees, levels)

    def averaged_members(self) -> list[Predictor]:
        """The members whose probabilities this model averages with equal weights, if it does."""
        return []

    def labeller(
        self,
        shape: tuple[int, int],
        focal: float | None = None,
        *,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        stride: int = 1,
        depth_range: tuple[float, float] | None = None,
        region: Any = None,
        cut_out: bool = False,
        trees: int | None = None,
        levels: int | None = None,
        min_confidence: float = 0.0,
        mirrored: bool = False,
        warm_up: str | list[str] | tuple[str, ...] = "labels",
    ) -> Labeller:
        """A function that labels frames, compiled and warmed up so that the first is as quick as any.

        Args:
            shape: (height, width) of the frames.
            focal: In pixels. By default, what gives the training frames' field of view.
            centre: The principal point (x, y) in pixels, for 3D centres. By default the middle.
            depth_unit: What one count measures. By default integers are millimetres, floats metres.
            stride: Label every n-th row and column, and fill each block with its answer.
            depth_range: Label only from this near to this far, in metres.
            region: Label only where this (height, width) mask is not zero.
            cut_out: Hide what is outside the range and region from the probes too, for a model
                trained on frames with no background.
            trees: Use only the first trees.
            levels: Stop each tree at this depth.
            min_confidence: Give 255 where the likeliest class has a lower probability.
            mirrored: The frames are mirror images, so left and right are swapped.
            warm_up: The methods to compile now: "labels" for calling the labeller, "proba", "analyse",
                "labels_and_proba" or "measure". The others work too, but compile at their first call.
        """
        if np.shape(shape) != (2,):
            raise InputError(f"shape is {shape!r}; it must be (height, width)")
        height, width = (checks.whole_number("a side of shape", side, -(2**31), 2**31) for side in shape)
        check_size((height, width), "shape")
        options = LabelOptions(
            (height, width),
            self._focal_px(focal, width),
            check_centre(centre, (height, width)),
            self._unit_m(depth_unit),
            checks.whole_number("stride", stride, 1, MAX_SIDE_PX),
            check_range(depth_range, FAR * self.profile.resolution_m),
            check_region(region, (height, width)),
            checks.switch("cut_out", cut_out),
            checks.number("min_confidence", min_confidence, 0, 1),
            checks.switch("mirrored", mirrored),
        )
        check_unit = UnitCheck(self.profile.resolution_m, self.profile.median_m, first_only=True)
        labeller = Labeller(self.cut_down(trees, levels), options, self.profile.resolution_m, check_unit)
        if warm_up:
            labeller.warm_up(*(warm_up if isinstance(warm_up, list | tuple) else [warm_up]))
        return labeller

    def _plain_labeller(self, frames: Any, focal: float | None, depth_unit: str | float | None) -> Labeller:
        shape = frames.shape[-2:]
        focal_px, unit_m = self._focal_px(focal, shape[1]), self._unit_m(depth_unit)
        options = LabelOptions(shape, focal_px, check_centre(None, shape), unit_m)
        return Labeller(self.predictor, options, self.profile.resolution_m, self._check_unit)

    def predict(
        self, depth: Any, focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Any:
        """uint8 class values for (H, W) or (N, H, W) depth, with 255 where there is no reading.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise. `focal`
        is in pixels, and defaults to the training frames' field of view. An array on a GPU, whether
        CuPy's, PyTorch's or JAX's, gives a CuPy array; any other gives a NumPy array.
        """
        with borrowing(self.backend, depth):
            frames = as_frames(depth, self.backend)
            return self._plain_labeller(frames, focal, depth_unit)(frames)

    def predict_proba(
        self, depth: Any, focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Any:
        """As `predict`, but float32 with a last axis for `classes`; all zero where there is no reading."""
        with borrowing(self.backend, depth):
            frames = as_frames(depth, self.backend)
            return self._plain_labeller(frames, focal, depth_unit).proba(frames)

    def predict_joints(
        self,
        depth: Any,
        focal: float | None = None,
        *,
        mirrored: bool = False,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
    ) -> tuple[Array, Array]:
        """(J, 3) positions in metres and (J,) confidences of `joint_finder.names`, in one frame.

        x is right, y down and z forward in the frame as given. A joint that is not found is NaN.
        """
        if self.joint_finder is None:
            raise InputError("this model does not label body parts, so it has no joints; train on `simulate`")
        frame = as_frames(depth, self.backend)
        if frame.ndim != 2:
            raise InputError(f"depth has shape {frame.shape}; joints are found in one frame at a time")
        resolution_m, width = self.profile.resolution_m, frame.shape[1]
        frame = frame if isinstance(frame, np.ndarray) else self.backend.get(frame)
        frame = to_units(
            frame[:, ::-1] if mirrored else frame, self._unit_m(depth_unit), resolution_m, "depth"
        )
        focal_px, (x, y) = self._focal_px(focal, width), check_centre(centre, frame.shape)
        proba = self.predict_proba(frame, focal_px, depth_unit=resolution_m)
        depth_m, centre_px = frame * has_reading(frame) * resolution_m, (width - 1 - x if mirrored else x, y)
        positions_m, confidence = self.joint_finder.find(depth_m, proba, focal_px, centre_px)
        return positions_m * (-1 if mirrored else 1, 1, 1), confidence

    def evaluate(
        self,
        data: Dataset,
        *,
        progress: bool = False,
        ensemble: bool = False,
        on_frame: Callable[[evaluation.ScoredFrame], None] | None = None,
    ) -> Report:
        """Score every pixel of `data` that has both depth and a label. `on_frame` sees each answer.

        With `ensemble`, a model that averages its members also reports what their number does for it.
        """
        return evaluation.evaluate(self, data, progress, ensemble, on_frame)

    def describe(self) -> dict[str, Any]:
        joints = {"joints": list(self.joint_finder.names)} if self.joint_finder else {}
        return super().describe() | {"classes": [asdict(member) for member in self.classes]} | joints

    def _summary(self) -> list[str]:
        names = ((c.value, f"({c.name})" if c.name == str(c.code) else c.name) for c in self.classes)
        classes = (str(value) if name == f"({value})" else f"{value} {name}" for value, name in names)
        return [
            *super()._summary(),
            textwrap.fill(f"Classes: {', '.join(classes)}", 110, subsequent_indent="  "),
        ]

    def _learn_joints(self, data: Dataset) -> None:
        from gpuforest.body.finder import JointFinder

        self._check_unit.is_done = True  # a close-up among the training frames is in the right unit
        self.joint_finder = JointFinder.learn(self, data)
        self._check_unit.is_done = False

    def to_members(self) -> tuple[Member, ...]:
        return super().to_members() + ((self.joint_finder.to_member(),) if self.joint_finder else ())

    def _restore_extra(self, member: Member) -> None:
        if member.type != "joints":
            super()._restore_extra(member)
        from gpuforest.body.finder import JointFinder

        self.joint_finder = JointFinder.from_member(member)
