"""The choices for one run, and the frame store that follows from them."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from gpuforest.data.dataset import Dataset
from gpuforest.data.store import FrameStore
from gpuforest.data.storefile import keep_store, source_stamp
from gpuforest.errors import InputError
from gpuforest.files import check_writable, files_of
from gpuforest.runs.budget import Load
from gpuforest.runs.checkpoint import STORE_NAME

Place: TypeAlias = str | os.PathLike[str] | None

_MOST_OVERLAPPED = 2_000_000  # samples in a tree


@dataclass(frozen=True)
class Run:
    """`Classifier.fit` explains each."""

    memory: int | None = None
    store: Path | None = None
    checkpoint: Path | None = None
    client: Any = None
    device: str = "auto"  # for the workers

    def frames(
        self, data: Dataset, is_altered: bool, settings: object, read: Callable[[Path | None], FrameStore]
    ) -> FrameStore:
        """`read` takes a scratch folder, or None for memory. `settings` are what else decides its result."""
        if data.store and not is_altered:
            return data.store
        path = self.store
        if path is None and self.checkpoint and (self.memory is not None or self.client):
            path = self.checkpoint / STORE_NAME
        if path is None:
            if self.client:
                raise InputError(
                    "workers read the frames from a file; give `store` a place that they all share"
                )
            return read(None if self.memory is None else Path(tempfile.gettempdir()))
        check_writable(path, files_of(data) if self.store else ())

        def keep() -> FrameStore:
            path.parent.mkdir(parents=True, exist_ok=True)
            return keep_store(path, source_stamp(data, settings), partial(read, path.parent))

        # Another run with the same output may finish, and clear the checkpoint's folder, at any moment.
        with suppress(FileNotFoundError):
            return keep()
        return keep()

    def may_overlap(self, load: Load) -> bool:
        """Whether several trees may grow at once, each with its own samples and batch."""
        return self.memory is None and self.client is None and load.n_samples <= _MOST_OVERLAPPED
