"""The model file: one safetensors file that holds a list of typed members, which may nest."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gpuforest.backends.layout import Array
from gpuforest.errors import InputError
from gpuforest.files import write_atomically

FORMAT_VERSION = 1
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
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ValueError(f"{name} has type {array.dtype} and shape {array.shape}")
        return array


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


def write_members(path: Path, members: tuple[Member, ...]) -> None:
    tensors: dict[str, Array] = {}
    entries = _flatten(members, "", tensors)
    document = {"format_version": FORMAT_VERSION, "members": entries, "sha256": _checksum(entries, tensors)}
    write_atomically(path, save(tensors, {_KEY: _to_json(document)}), durable=True)


def damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a gpuforest model ({reason}); restore it or train it again"
    )


def read_members(path: Path) -> tuple[Member, ...]:
    if not path.is_file():
        raise InputError(f"{path} {'is not a model file' if path.exists() else 'does not exist'}")
    try:
        with safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise ValueError("it has no gpuforest metadata")
            document = json.loads(file.metadata()[_KEY])
            if (version := document["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
                    "gpuforest reads; upgrade gpuforest"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if version != FORMAT_VERSION or document["sha256"] != _checksum(document["members"], tensors):
            raise ValueError("its checksum does not match")
        return _unflatten(document["members"], "", tensors)
    except InputError:
        raise
    except (SafetensorError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise damaged(path, error) from error
