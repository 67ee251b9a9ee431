"""What every model of classes can do once it is trained: label frames, and be scored."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, Protocol

from typing_extensions import Self

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.families import needs_depth
from gpuforest.core.limits import FAR, MAX_SIDE_PX
from gpuforest.data.cameras.intrinsics import assumed_camera, checked_focal
from gpuforest.data.channels import FLAT_FOCAL_PX, named_channels
from gpuforest.data.dataset import Dataset, as_dataset
from gpuforest.data.depth.units import UnitCheck
from gpuforest.data.masks.classes import Classes
from gpuforest.data.setups import Expectations
from gpuforest.models import registry
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation import scoring
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.fitted import Fitted
from gpuforest.models.labelling.labeller import Labeller
from gpuforest.models.labelling.options import (
    LabelOptions,
    check_centre,
    check_range,
    check_region,
    check_shape,
)
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.labelling.refining import Refined
from gpuforest.models.labelling.sureness import Sureness
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings

_NO_SCORE = "No score, as no frames unlike those that it learnt from were held out; evaluate it on new ones"


class Addition(Protocol):
    """What a higher layer learns from a trained model and its data. The registry lists each kind."""

    @classmethod
    def learn(cls, model: "Model", data: Dataset) -> Self | None:
        """None if it does not apply to this model."""

    def describe(self) -> Any: ...

    def to_member(self) -> Member: ...

    @classmethod
    def from_member(cls, member: Member) -> Self: ...


def _camera_of(shape: Any, centre: Any, options: LabelOptions) -> Camera | None:
    """From the arguments of `Model.labeller`."""
    if shape is None or isinstance(shape, Camera):
        if centre is not None or (shape and options.focal_px):
            raise InputError("`focal` and `centre` go with a (height, width); a `Camera` has its own")
        return shape
    height, width = check_shape(shape)
    if not needs_depth(options.families):
        return Camera(width, height, FLAT_FOCAL_PX)
    if options.focal_px:
        focal_px = checked_focal(options.focal_px, width)
    else:
        focal_px = assumed_camera((height, width), options.trained.camera).fx
    x, y = check_centre(centre, (height, width))
    return Camera(width, height, focal_px, cx=x, cy=y)


class Model(Estimator):
    """A model that gives each pixel a class."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.additions: dict[str, Addition] = {}

    @property
    def classes(self) -> Classes:
        """Each class's value, name and colour, in the order of `predict_proba`'s last axis."""
        return self.profile.classes

    @property
    def classes_(self) -> Array:
        """The values that `predict` gives, in the order of `predict_proba`'s last axis."""
        return self.classes.values

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=False), classifier_tags=ClassifierTags())

    def cut_down(self, trees: int | None, levels: int | None) -> Predictor:
        """The model on its device, with only its first `trees` and their top `levels`."""
        return self.predictor if trees is None and levels is None else self._new_predictor(trees, levels)

    @property
    def held_out(self) -> Report | None:
        """Training's score of its labels, on frames unlike any that were learnt from; None if none was."""
        return self.fitted.score and self.fitted.score.report

    @property
    def final_predictor(self) -> Predictor:
        """The whole model on its device, with its refinement if it has any."""
        return Refined(self.predictor, smoothing) if (smoothing := self.fitted.smoothing) else self.predictor

    def averaged_members(self) -> list[Predictor]:
        """The members whose probabilities this model averages with equal weights, if it does."""
        return []

    def labeller(
        self,
        shape: Camera | tuple[int, int] | None = None,
        focal: float | None = None,
        *,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        rotate: float | None = None,
        stride: int = 1,
        depth_range: tuple[float, float] | None = None,
        region: Any = None,
        cut_out: bool = False,
        trees: int | None = None,
        levels: int | None = None,
        min_confidence: float = 0.0,
        mirrored: bool = False,
        refine: bool = True,
        warm_up: str | list[str] | tuple[str, ...] = "labels",
    ) -> Labeller:
        """A function that labels frames, compiled and warmed up so that the first is as quick as any.

        Args:
            shape: The frames' `Camera`, or their (height, width). With neither, frames may be of any size,
                and nothing is warmed up.
            focal: In pixels. By default, what gives the training frames' field of view.
            centre: The principal point (x, y) in pixels, for 3D centres. By default the middle.
            depth_unit: What one count measures. By default integers are millimetres, floats metres.
            rotate: The degrees anticlockwise that make the frames upright. By default a quarter turn is
                worked out from the first frames, so give each camera a labeller of its own.
            stride: Have the trees label every n-th row and column. Refinement fills in the rest along
                surfaces; without it, each block takes its first pixel's answer.
            depth_range: Label only from this near to this far, in metres.
            region: Label only where this (height, width) mask is not zero.
            cut_out: Hide what is outside the range and region from the probes too, for a model
                trained on frames with no background.
            trees: Use only the first trees.
            levels: Stop each tree at this depth.
            min_confidence: Give 255 where the likeliest class has a lower probability.
            mirrored: The frames are mirror images, so left and right are swapped.
            refine: False leaves out the refinement that the model was trained to have.
            warm_up: The methods to compile now: "labels" for calling the labeller, "proba", "analyse",
                "labels_and_proba" or "measure". The others work too, but compile at their first call.
        """
        options = self._frame_options(focal, depth_unit, rotate)
        camera = _camera_of(shape, centre, options)
        options = replace(
            options,
            camera=camera,
            stride=checks.whole_number("stride", stride, 1, MAX_SIDE_PX),
            range_m=check_range(depth_range, FAR * options.resolution_m),
            region=check_region(region, camera),
            cut_out=checks.switch("cut_out", cut_out),
            min_confidence=checks.number("min_confidence", min_confidence, 0, 1),
            mirrored=checks.switch("mirrored", mirrored),
            smoothing=self.fitted.smoothing if checks.switch("refine", refine) else None,
            classes=self.classes,
        )
        check_unit = UnitCheck(options.resolution_m, self.profile.median_m, first_only=True)
        labeller = Labeller(self.cut_down(trees, levels), options, check_unit)
        if warm_up and camera:
            labeller.warm_up(*(warm_up if isinstance(warm_up, list | tuple) else [warm_up]))
        return labeller

    def _plain_labeller(
        self, focal: float | None, depth_unit: str | float | None, rotate: float | None
    ) -> Labeller:
        options = replace(self._frame_options(focal, depth_unit, rotate), smoothing=self.fitted.smoothing)
        return Labeller(self.predictor, options, self._unit_check, is_hurried=True)

    @property
    def expectations(self) -> Expectations:
        """By which a recording's turn and unit are worked out for it."""
        return Sureness.expectations(self.predictor, self._frame_options(None, None))

    def predict(
        self,
        depth: Any = None,
        focal: float | None = None,
        *,
        depth_unit: str | float | None = None,
        rotate: float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> Any:
        """uint8 class values for a `Frame`, or (H, W) or (N, H, W) depth, with 255 for no reading.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise. `focal`
        is in pixels, and defaults to the training frames' field of view. Turned frames are found
        in each call, unless `rotate` gives the degrees that make them upright. An array on a GPU, whether
        CuPy's, PyTorch's or JAX's, gives a CuPy array; any other gives a NumPy array.

        `colour` (RGB or grey), `infrared` and your own `planes` are for a model that was trained with them,
        and must be aligned with the depth. A model that was trained without depth needs only those.
        """
        return self._plain_labeller(focal, depth_unit, rotate)(
            depth, colour=colour, infrared=infrared, planes=planes
        )

    def predict_proba(
        self,
        depth: Any = None,
        focal: float | None = None,
        *,
        depth_unit: str | float | None = None,
        rotate: float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> Any:
        """As `predict`, but float32 with a last axis for `classes`; all zero where there is no reading."""
        labeller = self._plain_labeller(focal, depth_unit, rotate)
        return labeller.proba(depth, colour=colour, infrared=infrared, planes=planes)

    @property
    def has_joints(self) -> bool:
        """Whether its classes are the body parts, from which `PoseEstimator` finds joints."""
        return "joints" in self.additions

    def evaluate(
        self,
        data: Dataset,
        *,
        progress: bool = False,
        ensemble: bool = False,
        on_frame: Callable[[scoring.ScoredFrame], None] | None = None,
    ) -> Report:
        """Score every pixel of `data` that has both depth and a label. `on_frame` sees each answer.

        With `ensemble`, a model that averages its members also reports what their number does for it.
        """
        return scoring.evaluate(self, data, progress, ensemble, on_frame)

    def score(
        self,
        data: Any = None,
        masks: Any = None,
        *,
        focal: Any = None,
        depth_unit: str | float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> float:
        """The share of labelled pixels that it gets right. The arguments are as for `fit`."""
        images = named_channels(colour, infrared, planes)
        return self.evaluate(
            as_dataset(data, masks, focal, depth_unit, images, self.profile.families)
        ).pixel_accuracy

    def describe(self) -> dict[str, Any]:
        additions = {name: each.describe() for name, each in self.additions.items()}
        score = self.fitted.score
        own = {
            "classes": [asdict(member) for member in self.classes],
            "refined": bool(self.fitted.smoothing),
            "held_out": score and {"by": score.by} | score.report.to_dict(),
        }
        return super().describe() | own | additions

    def _data_summary(self) -> list[str]:
        names = ((c.value, f"({c.name})" if c.name == str(c.code) else c.name) for c in self.classes)
        classes = (str(value) if name == f"({value})" else f"{value} {name}" for value, name in names)
        line = textwrap.fill(f"Classes: {', '.join(classes)}", 110, subsequent_indent="  ")
        frames, features = super()._data_summary()
        refined = "refined" if self.fitted.smoothing else "not refined"
        if self.fitted.may_refine and not self.fitted.smoothing:
            refined += ", as that would cost a class"
        return [frames, f"{features}; {refined}", line]

    def __str__(self) -> str:
        if self._fitted is None:
            return super().__str__()
        return f"{super().__str__()}\n{self._fitted.score or _NO_SCORE}"

    def _learn_additions(self, data: Dataset) -> None:
        self._unit_check.is_done = True  # a close-up among the training frames is in the right unit
        learnt = {name: registry.addition_class(name).learn(self, data) for name in registry.ADDITIONS}
        self.additions = {name: each for name, each in learnt.items() if each}
        self._unit_check.is_done = False

    def to_members(self) -> tuple[Member, ...]:
        return *super().to_members(), *(each.to_member() for each in self.additions.values())

    def _own_member(self) -> Member:
        return self.fitted.with_validation(super()._own_member())

    @classmethod
    def _fitted_from(cls, profile: Profile, settings: Settings, member: Member) -> Fitted:
        return super()._fitted_from(profile, settings, member).validated_by(member)

    def _restore_addition(self, member: Member) -> None:
        if member.type not in registry.ADDITIONS:
            super()._restore_addition(member)
        self.additions[member.type] = registry.addition_class(member.type).from_member(member)
