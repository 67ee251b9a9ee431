"""The model that `gpuforest train` would make of the project, trained on a thread of its own."""

import logging
import shlex
import threading
import time
from collections.abc import Callable
from typing import Any

from gpuforest.backends.base import Backend
from gpuforest.core.errors import DeviceError, InputError
from gpuforest.core.families import DEFAULT_FAMILIES
from gpuforest.core.provenance import MODEL
from gpuforest.core.writer import Writer
from gpuforest.data.opening import open_dataset
from gpuforest.models.methods.forest import RandomForest
from gpuforest.paint.features import Features
from gpuforest.paint.project import MODEL_NAME, Project

_log = logging.getLogger(__name__)


class FullModel:
    def __init__(
        self, project: Project, features: Callable[[], Features], camera: str, on_change: Callable[[], None]
    ) -> None:
        """`camera` names the source that the model is likely to label next."""
        self._progress: dict[str, Any] = {"stage": "done"}  # by an earlier run, if the model is there
        self._project = project
        self._features = features
        self._camera = camera
        self._on_change = on_change

    @property
    def status(self) -> dict[str, Any]:
        """As the page is given it."""
        progress = self._progress
        folder = self._project.folder.absolute()
        path = folder / MODEL_NAME
        if progress["stage"] != "done":
            return progress
        if not path.is_file():
            return {"stage": "none"}
        sees = self._features()
        flags = [] if sees.features == DEFAULT_FAMILIES else sees.flags
        return progress | {
            "path": str(path),
            "savedAt": path.stat().st_mtime,
            "label": shlex.join(["gpuforest", "label", str(path), self._camera, "--view"]),
            "train": shlex.join(["gpuforest", "train", str(folder), "-o", str(path), *flags]),
        }

    def start(self, backend: Callable[[], Backend]) -> None:
        if sum(map(bool, self._project.class_pixels.values())) < 2:
            raise InputError("paint at least two classes first")
        if self._progress["stage"] != "training":
            self._progress = {"stage": "training"}
            threading.Thread(target=self._run, args=[backend], name="gpuforest full", daemon=True).start()

    def _run(self, backend: Callable[[], Backend]) -> None:
        try:
            self._progress = {"stage": "done"} | self._train(backend())
        except Exception as error:  # the page tells of it, and painting goes on
            is_exiting = not threading.main_thread().is_alive()
            if not (is_exiting or isinstance(error, InputError | DeviceError | OSError)):
                _log.exception("Training failed")
            self._progress = {"stage": "failed", "problem": str(error) or type(error).__name__}
        self._on_change()

    def _train(self, backend: Backend) -> dict[str, Any]:
        started = time.monotonic()
        n_frames = len(self._project.painted)
        data = open_dataset(self._project.locate())
        model = RandomForest(device=backend, **self._features()._asdict()).fit(data)
        path = self._project.locate() / MODEL_NAME
        try:
            Writer().check(path, MODEL)
        except InputError as error:
            raise InputError(f"{path} cannot be replaced by the new model; move it away") from error
        model.save(path)
        return {"frames": n_frames, "seconds": time.monotonic() - started}
