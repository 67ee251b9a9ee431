"""The model file: one safetensors file that holds a list of typed members, which may nest."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.files import write_atomically

FORMAT_VERSION = 3
MAX_BYTES = 64 * 10**9
# What reading members can raise when a file is not what it should be.
MALFORMED = SafetensorError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError
_KEY = "gpuforest"  # one key only: safetensors writes several in an order that varies


@dataclass(frozen=True)
class Member:
    type: str
    facts: dict[str, Any] = field(default_factory=dict)  # anything that JSON can hold
    arrays: dict[str, Array] = field(default_factory=dict)
    members: tuple["Member", ...] = ()

    def array(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Array:
        """The named array, if it has this type and shape; None stands for any length."""
        array = self.arrays[name]
        sides = zip(shape, array.shape, strict=True)
        fits = array.ndim == len(shape) and all(wanted in (None, found) for wanted, found in sides)
        if array.dtype != dtype or not fits:
            raise ValueError(f"{name} has type {array.dtype} and shape {array.shape}")
        return array


# For each older version of a format, what makes the next version's members from its own.
Upgrades = Mapping[int, Callable[[tuple[Member, ...]], tuple[Member, ...]]]


def _flatten(members: tuple[Member, ...], prefix: str, tensors: dict[str, Array]) -> list[dict[str, Any]]:
    entries = []
    for i, member in enumerate(members):
        place = f"{prefix}{i}/"
        tensors |= {place + name: np.ascontiguousarray(array) for name, array in member.arrays.items()}
        below = _flatten(member.members, place, tensors)
        entries.append(
            {"type": member.type, "facts": member.facts, "arrays": sorted(member.arrays), "members": below}
        )
    return entries


def _unflatten(entries: list[dict[str, Any]], prefix: str, tensors: dict[str, Array]) -> tuple[Member, ...]:
    return tuple(
        Member(
            entry["type"],
            entry["facts"],
            {name: tensors[f"{prefix}{i}/{name}"] for name in entry["arrays"]},
            _unflatten(entry["members"], f"{prefix}{i}/", tensors),
        )
        for i, entry in enumerate(entries)
    )


def _to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _checksum(entries: list[dict[str, Any]], tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(_to_json(entries).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(_to_json([name, tensor.dtype.str, tensor.shape]).encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def pack(members: tuple[Member, ...], version: int) -> tuple[str, dict[str, Array]]:
    """JSON with a checksum, and the arrays that it names."""
    tensors: dict[str, Array] = {}
    entries = _flatten(members, "", tensors)
    document = {"format_version": version, "members": entries, "sha256": _checksum(entries, tensors)}
    return _to_json(document), tensors


def unpack(
    text: str | bytes, read: Callable[[], dict[str, Array]], path: Path, version: int, upgrades: Upgrades
) -> tuple[Member, ...]:
    """The members as `version` has them. Raises one of MALFORMED, or InputError for a newer version."""
    document = json.loads(text)
    if (found := document["format_version"]) > version:
        raise InputError(
            f"{path} has format version {found}, newer than the {version} that this gpuforest reads; "
            "upgrade gpuforest"
        )
    tensors = read()
    if document["sha256"] != _checksum(document["members"], tensors):
        raise ValueError("its checksum does not match")
    if found != version and found not in upgrades:
        raise ValueError(f"no such file has format version {found}")
    members = _unflatten(document["members"], "", tensors)
    for older in range(found, version):
        members = upgrades[older](members)
    return members


def write_members(
    path: Path, members: tuple[Member, ...], durable: bool = True, version: int | None = None
) -> None:
    """`version` is by default that of models."""
    text, tensors = pack(members, version or FORMAT_VERSION)
    _check_size(path, len(text) + sum(tensor.nbytes + 200 for tensor in tensors.values()))
    write_atomically(path, save(tensors, {_KEY: text}), durable)


def _check_size(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{path} comes to {n_bytes / 1e9:,.0f} GB, and a model's limit is {MAX_BYTES / 1e9:.0f} GB"
        )


def damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a gpuforest model ({reason}); restore it or train it again"
    )


def _read_tensors(file: Any) -> dict[str, Array]:
    return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def read_members(
    path: Path,
    refusal: Callable[[Path, object], InputError] = damaged,
    version: int = FORMAT_VERSION,
    upgrades: Upgrades | None = None,
) -> tuple[Member, ...]:
    if not path.is_file():
        raise InputError(f"{path} {'is not a model file' if path.exists() else 'does not exist'}")
    _check_size(path, path.stat().st_size)
    try:
        with safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise ValueError("it has no gpuforest metadata")
            return unpack(file.metadata()[_KEY], partial(_read_tensors, file), path, version, upgrades or {})
    except InputError:
        raise
    except MALFORMED as error:
        raise refusal(path, error) from error
