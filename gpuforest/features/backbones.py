"""Pretrained networks as a model knows them: which weights it needs, and maps that are computed only once."""

import os
import re
import threading
from collections import OrderedDict
from dataclasses import asdict, dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.backends.exchange import view_on_gpu
from gpuforest.core import checks
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import FAMILIES, Families, is_pretrained
from gpuforest.core.parallel import usable_cores
from gpuforest.data.channels import content_hash

_PATCHES = 400  # into which a new model cuts a frame, whatever its size
_MOST_PATCHES = 16_384
_FEWEST_KEPT = 8  # frames
_MOST_KEPT_BYTES = 1 << 30


class Network(Protocol):
    """What a pretrained family's `extractor` gives, when it is called with a source and a revision.

    That call is made for every frame, so it must keep what it has loaded.
    """

    revision: str  # that it came from, or "" for a folder
    digest: str  # of its weights

    def runs_on_gpu(self) -> bool: ...

    def __call__(self, image: Any, patches: int, threads: int) -> Any:
        """(rows, columns, channels) floats of an (H, W, 1 or 3) uint8 or uint16 image, on its device."""


class _RecentMaps:
    """The maps of the frames that were seen last, by the frames' content."""

    def __init__(self) -> None:
        self.n_frames = _FEWEST_KEPT
        self._maps: OrderedDict[object, Array] = OrderedDict()
        self._n_bytes = 0
        self._lock = threading.Lock()

    def get(self, key: object) -> Array | None:
        with self._lock:
            if key in self._maps:
                self._maps.move_to_end(key)
            return self._maps.get(key)

    def add(self, key: object, maps: Array) -> None:
        with self._lock:
            self._n_bytes += 0 if key in self._maps else maps.nbytes
            self._maps[key] = maps
            while len(self._maps) > self.n_frames or self._n_bytes > _MOST_KEPT_BYTES:
                self._n_bytes -= self._maps.popitem(last=False)[1].nbytes


_RECENT = _RecentMaps()


def keep_maps_of(n_frames: int) -> None:
    """From now on, keep this many frames' maps, up to a gigabyte. A camera's frames come once, so few are."""
    _RECENT.n_frames = max(_RECENT.n_frames, n_frames + _FEWEST_KEPT)


def _open(family: str, source: str, revision: str = "") -> Network:
    network: Network = resolve_name(FAMILIES[family].extractor)(source, revision)
    return network


def located(source: str | os.PathLike[str]) -> str:
    """A folder's whole path, or else a name on the hub."""
    folder = Path(source).expanduser()
    return str(folder.resolve()) if folder.exists() else str(source)


@dataclass(frozen=True)
class Backbone:
    """The network that a family's maps come from."""

    family: str
    source: str  # a name on the hub, or a folder's whole path
    revision: str
    digest: str
    patches: int

    @classmethod
    def find(cls, families: Families, source: str | None) -> "Backbone | None":
        """Of the pretrained family among these, if any: by default its own. It may be downloaded."""
        if (family := next(filter(is_pretrained, families), None)) is None:
            return None
        source = located(source or FAMILIES[family].backbone)
        network = _open(family, source)
        return cls(family, source, network.revision, network.digest, _PATCHES)

    @property
    def network(self) -> Network:
        """Raises InputError unless its source has the very weights that the model learnt with."""
        network = _open(self.family, self.source, self.revision)
        if network.digest != self.digest:
            raise InputError(
                f"{self.source} does not have the weights that this model learnt with; give the name or "
                "folder of those as `backbone`, or train the model again"
            )
        return network

    def maps_on_host(self, backend: Backend, image: Array) -> Array:
        """(rows, columns, channels), from an (H, W, components) image on the host."""
        network = self.network  # which is checked even if it has nothing to do
        key = self.digest, self.patches, content_hash(image)
        if (maps := _RECENT.get(key)) is None:
            on_card = backend.name == "cuda" and network.runs_on_gpu()
            maps = on_host(network(backend.put(image) if on_card else image, self.patches, _threads(backend)))
            _RECENT.add(key, maps)
        return maps

    def maps(self, backend: Backend, images: DeviceArray) -> DeviceArray:
        """(N, rows, columns, channels), from (N, H, W, components) images. Both are on the backend."""
        xp = backend.xp
        if backend.name != "cuda" or not (network := self.network).runs_on_gpu():
            return backend.put(np.stack([self.maps_on_host(backend, each) for each in backend.get(images)]))
        borrowed = [network(xp.ascontiguousarray(each), self.patches, 1) for each in images]
        maps = xp.stack([view_on_gpu(each, xp) for each in borrowed])
        backend.synchronize()  # before their owner may use that memory again
        return maps

    def to_facts(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "family"}

    @classmethod
    def from_facts(cls, family: str, facts: dict[str, Any]) -> "Backbone":
        source, revision, digest = facts["source"], facts["revision"], facts["digest"]
        if not (source.strip() and re.fullmatch("[0-9a-f]{40}|", revision) and re.fullmatch(r"\w+", digest)):
            raise ValueError("its backbone is malformed")
        return cls(
            family,
            source,
            revision,
            digest,
            checks.whole_number("patches", facts["patches"], 1, _MOST_PATCHES),
        )


def _threads(backend: Backend) -> int:
    return backend.host_threads if backend.name == "cpu" else backend.threads or usable_cores()
