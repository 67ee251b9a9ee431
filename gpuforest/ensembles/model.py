"""What every model can do once it is trained: predict, evaluate, describe and save."""

import os
import warnings
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest import checks
from gpuforest.backends import check_device, select_backend
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import FAR, NO_LABEL, NODE, Forest
from gpuforest.data.classes import Classes, ignored_codes
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth import median_reading, warn_if_implausible
from gpuforest.data.images import check_size
from gpuforest.ensembles.profile import Profile
from gpuforest.errors import InputError, InputWarning
from gpuforest.labeller import Labeller, as_frames
from gpuforest.metrics import Report, confusion_matrix
from gpuforest.modelfile import Member, write_members
from gpuforest.progress import stage
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.tree import Trees


@dataclass(frozen=True, eq=False)
class Fitted:
    profile: Profile
    trees: Trees
    scales: ProbeScales

    def trees_member(self) -> Member:
        nodes = self.trees.nodes.view(np.int32).reshape(-1, 4)
        return Member(
            "trees",
            asdict(self.scales),
            {"nodes": nodes, "roots": self.trees.roots, "values": self.trees.values},
        )

    @classmethod
    def from_members(cls, profile: Profile, member: Member) -> "Fitted":
        trees = Trees(
            member.array("nodes", np.int32, (None, 4)).view(NODE).reshape(-1),
            member.array("roots", np.int32, (None,)),
            member.array("values", np.int16, (None, len(profile.classes))),
        )
        if fault := trees.find_fault():
            raise ValueError(fault)
        scales = (checks.whole_number(name, member.facts[name], 1, FAR) for name in ("shortest", "reach"))
        return cls(profile, trees, ProbeScales(*scales))


class Model(ABC):
    method: str  # its name for `--method`, and its member type in a file

    def __init__(self, device: str | Backend, threads: int | None) -> None:
        check_device(device, threads)
        self._device, self._threads = device, threads
        self._fitted: Fitted | None = None

    @cached_property
    def backend(self) -> Backend:
        return select_backend(self._device, self._threads)

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("this model is not trained yet; call fit first")
        return self._fitted

    @property
    def classes(self) -> Classes:
        """In the order of `predict_proba`'s last axis."""
        return self.fitted.profile.classes

    def _set_fitted(self, fitted: Fitted) -> None:
        self._fitted = fitted
        vars(self).pop("_forest", None)

    @cached_property
    def _forest(self) -> Forest:
        trees = self.fitted.trees
        return self.backend.put_forest(trees.nodes, trees.roots, trees.values, self.classes.values)

    def __getstate__(self) -> dict[str, Any]:
        """Threads and device memory stay behind when a model goes to another process."""
        return {name: value for name, value in vars(self).items() if name not in ("backend", "_forest")}

    def _labeller(
        self, shape: tuple[int, int], focal: float | None, depth_unit: str | float | None
    ) -> Labeller:
        profile = self.fitted.profile
        focal_px = profile.camera.assume_focal(shape[1]) if focal is None else checks.focal_px(focal)
        unit_m = None if depth_unit is None else checks.length_m("depth_unit", depth_unit)
        return Labeller(
            self.backend,
            self._forest,
            shape,
            focal_px,
            self.fitted.scales.reach,
            unit_m,
            profile.resolution_m,
        )

    def labeller(
        self, shape: tuple[int, int], focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Labeller:
        """A function that labels (H, W) frames, compiled and warmed up so that the first is as quick as any."""
        if len(shape) != 2:
            raise InputError(f"shape is {shape}; it must be (height, width)")
        check_size(shape, "shape")
        labeller = self._labeller((int(shape[0]), int(shape[1])), focal, depth_unit)
        labeller(np.zeros(shape, np.uint16))
        return labeller

    def predict(
        self, depth: Any, focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Any:
        """uint8 class values for (H, W) or (N, H, W) depth, with 255 where there is no reading.

        Integer depth is millimetres and float depth metres, unless `depth_unit` says otherwise. `focal`
        is in pixels, and defaults to the training frames' field of view. CuPy in gives CuPy out.
        """
        frames, _ = as_frames(depth, self.backend)
        return self._labeller(frames.shape[-2:], focal, depth_unit)(frames)

    def predict_proba(
        self, depth: Any, focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Any:
        """As `predict`, but float32 with a last axis for `classes`; all zero where there is no reading."""
        frames, _ = as_frames(depth, self.backend)
        return self._labeller(frames.shape[-2:], focal, depth_unit).proba(frames)

    def evaluate(self, data: Dataset, *, progress: bool = False) -> Report:
        """Score every pixel of `data` that has both depth and a label."""
        profile, classes = self.fitted.profile, self.classes
        ignored = ignored_codes(data.ignore, [*data.description.classes, *classes])
        trained_on = {row.tobytes() for row in profile.frame_hashes}
        confusion, loss, n_seen, medians = np.zeros((len(classes),) * 2, np.int64), 0.0, 0, []
        with stage("Evaluating", len(data), progress) as advance:
            for done, frame in enumerate(
                data.map(lambda frame: frame, profile.resolution_m, self._threads), 1
            ):
                truth = classes.lookup(frame.mask.codes, frame.source.mask_origin, ignored).take(
                    frame.mask.index
                )
                scored = np.flatnonzero((truth != NO_LABEL) & (frame.depth != 0))
                labeller = self._labeller(frame.depth.shape, frame.source.focal_px, profile.resolution_m)
                votes = labeller.votes(frame.depth).reshape(-1, len(classes)).take(scored, axis=0)
                truth = truth.take(scored)
                confusion += confusion_matrix(truth, votes.argmax(axis=1), len(classes))
                loss -= np.log(votes[np.arange(len(truth)), truth] / votes.sum(axis=1)).sum()
                n_seen += frame.content_hash() in trained_on
                medians.append(median_reading(frame.depth.take(scored[::64])))
                advance(done)
        if not confusion.any():
            raise InputError(
                f"{data.origin} has no pixel with both depth and a label, so there is nothing to score"
            )
        warn_if_implausible(float(np.median(medians)) * profile.resolution_m, data.origin, profile.median_m)
        if n_seen:
            message = f"{n_seen} of these {len(data)} frames were trained on, so the scores are too high"
            warnings.warn(message, InputWarning, stacklevel=2)
        return Report(classes.names, confusion, len(data), float(loss / confusion.sum()))

    def describe(self) -> dict[str, Any]:
        profile, trees, scales = self.fitted.profile, self.fitted.trees, self.fitted.scales
        return {
            "method": self.method,
            "trees": len(trees),
            "nodes": len(trees.nodes),
            "depth": int(trees.depths.max()),
            "training_frames": len(profile.frame_hashes),
            "median_m": round(profile.median_m, 6),
            "resolution_m": profile.resolution_m,
            "min_offset_m": round(scales.shortest * profile.resolution_m, 6),
            "max_offset_m": round(scales.reach * profile.resolution_m, 6),
            "camera": asdict(profile.camera),
            "classes": [asdict(member) for member in self.classes],
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """An existing file is replaced only once the new one is whole."""
        write_members(Path(path), (self.fitted.profile.to_member(), self._to_member()))

    @abstractmethod
    def _to_member(self) -> Member: ...

    @classmethod
    @abstractmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> "Model": ...
