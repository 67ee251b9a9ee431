"""The memory, files and cluster that a run is given, none of which changes the model."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from typing_extensions import Self

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.files import check_writable
from gpuforest.core.provenance import Kind
from gpuforest.core.writer import Writer
from gpuforest.data.dataset import Dataset, files_of
from gpuforest.data.layouts.folders import SIMULATED_STORE
from gpuforest.data.reading import source_stamp
from gpuforest.data.store.file import is_intact_store, keep_store
from gpuforest.data.store.frames import FrameStore
from gpuforest.training.budget import MemoryNeeds, parse_bytes
from gpuforest.training.checkpoint import STORE_NAME
from gpuforest.training.cluster import connected

Place: TypeAlias = str | os.PathLike[str] | None

_MOST_OVERLAPPED = 2_000_000  # samples in a tree


def _is_ours_to_rebuild(path: Path) -> bool:
    """A simulation's store is the only copy of its frames."""
    return path.name != SIMULATED_STORE and is_intact_store(path)


_STORE = Kind(
    "store", False, _is_ours_to_rebuild, refusal="is not a frame store that `store` made, or is damaged"
)


@dataclass(frozen=True)
class Resources:
    """`Classifier.fit` explains each."""

    memory: int | None = None
    store: Path | None = None
    checkpoint: Path | None = None
    client: Any = None
    overwrite: bool = False
    device: str = "auto"  # for the workers
    room: int | None = None  # what a limit on the container or the process leaves beside the frames

    @classmethod
    def given(
        cls, memory: str | int | None, store: Place, checkpoint: Place, client: Any, overwrite: bool = False
    ) -> Self:
        """From the arguments of `fit`."""
        if checkpoint:
            check_writable(Path(checkpoint, "run"))
        return cls(
            memory=None if memory is None else parse_bytes(memory),
            store=Path(store) if store else None,
            checkpoint=Path(checkpoint) if checkpoint else None,
            client=client,
            overwrite=checks.switch("overwrite", overwrite),
        )

    @contextmanager
    def opened(self, device: str) -> Iterator[Self]:
        """With a connected `Cluster` as its client, whose workers are to use `device`."""
        with connected(self.client, device) as client:
            yield replace(self, client=client, device=device)

    @property
    def scratch(self) -> Path:
        """The folder for temporary files. The store's is on a disk that has been chosen for its room."""
        return self.store.parent if self.store and self.store.exists() else Path(tempfile.gettempdir())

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
        own_file = data.store.file[0] if data.store and data.store.file else None

        def build() -> FrameStore:
            Writer(self.overwrite, [own_file, *files_of(data)]).check(path, _STORE)
            path.parent.mkdir(parents=True, exist_ok=True)
            return read(path.parent)

        keep = partial(keep_store, path, source_stamp(data, settings), build)

        # Another run with the same output may finish, and clear the checkpoint's folder, at any moment.
        with suppress(FileNotFoundError):
            return keep()
        return keep()

    def may_overlap(self, needs: MemoryNeeds, threads: int) -> bool:
        """Whether several trees may grow at once, each with its own samples and batch."""
        if self.memory is not None or self.client is not None or needs.n_samples > _MOST_OVERLAPPED:
            return False
        return self.room is None or self.room > threads * needs.bytes_to_grow
