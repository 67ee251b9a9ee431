"""What classifiers and regressors share: a device, a profile of the training data, and the model file."""

import os
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from gpuforest import checks
from gpuforest.backends import check_device, select_backend
from gpuforest.backends.base import Backend
from gpuforest.ensembles.profile import Profile
from gpuforest.errors import InputError
from gpuforest.modelfile import Member, write_members

_BY_METHOD: dict[str, type["Estimator"]] = {}


@dataclass(eq=False, kw_only=True)
class Estimator(ABC):
    method: ClassVar[str]  # its name for `--method`, and its member type in a file
    _ON_DEVICE: ClassVar[tuple[str, ...]] = ("backend", "predictor")

    device: str | Backend = "auto"  # or "cuda", "cpu" or "numpy"; all give the same model
    threads: int | None = None  # by default, one for each core

    def __init_subclass__(cls) -> None:
        if "method" in vars(cls):
            _BY_METHOD[cls.method] = cls

    def __post_init__(self) -> None:
        check_device(self.device, self.threads)
        self._profile: Profile | None = None

    @cached_property
    def backend(self) -> Backend:
        return select_backend(self.device, self.threads)

    @property
    def profile(self) -> Profile:
        if self._profile is None:
            raise InputError("this model is not trained yet; call fit first")
        return self._profile

    def _set_profile(self, profile: Profile) -> None:
        """Marks the model as trained, and drops what an earlier fit left on the device."""
        self._profile = profile
        for name in self._ON_DEVICE[1:]:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        """Threads and device memory stay behind when a model goes to another process."""
        return {name: value for name, value in vars(self).items() if name not in self._ON_DEVICE}

    def _focal_px(self, focal: float | None, width: int) -> float:
        return self.profile.camera.assume_focal(width) if focal is None else checks.focal_px(focal)

    @staticmethod
    def _unit_m(depth_unit: str | float | None) -> float | None:
        return None if depth_unit is None else checks.length_m("depth_unit", depth_unit)

    def describe(self) -> dict[str, Any]:
        """Facts about the model that JSON can hold."""
        profile = self.profile
        return {
            "method": self.method,
            "training_frames": len(profile.frame_hashes),
            "median_m": round(profile.median_m, 6),
            "resolution_m": profile.resolution_m,
            "camera": asdict(profile.camera),
        }

    def __str__(self) -> str:
        return repr(self) if self._profile is None else "\n".join(self._summary())

    def _summary(self) -> list[str]:
        profile, camera = self.profile, self.profile.camera
        return [
            f"Method: {self.method}",
            f"Trained on: {len(profile.frame_hashes):,} frames of {camera.width}×{camera.height}, "
            f"focal {camera.focal_px:.1f} px, median depth {profile.median_m:.2f} m",
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """An existing file is replaced only once the new one is whole."""
        write_members(Path(path), self.to_members())

    def to_members(self) -> tuple[Member, ...]:
        return self.profile.to_member(), self._to_member()

    @staticmethod
    def restore(members: tuple[Member, ...], device: str | Backend, threads: int | None) -> "Estimator":
        """Raises ValueError, TypeError or KeyError for members that must not reach a kernel."""
        profile, member, *extras = members
        if member.type not in _BY_METHOD:
            raise NotImplementedError(repr(member.type))
        model = _BY_METHOD[member.type]._from_member(Profile.from_member(profile), member, device, threads)
        for extra in extras:
            model._restore_extra(extra)
        return model

    def _restore_extra(self, member: Member) -> None:
        raise ValueError(f"it holds an unknown member, {member.type!r}")

    @abstractmethod
    def _to_member(self) -> Member: ...

    @classmethod
    @abstractmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self: ...
