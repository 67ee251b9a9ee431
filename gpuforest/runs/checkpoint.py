"""Checkpoints: each finished tree, and each finished part of the tree in hand, as a file.

Training is a pure function of its data and settings, so nothing else is saved. A resumed run starts from the
top and finds these already grown.
"""

import hashlib
import json
import logging
import re
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpuforest.errors import InputError, InputWarning
from gpuforest.modelfile import MALFORMED, Member, read_members, write_members
from gpuforest.trees.tree import Trees

STORE_NAME = "frames.store"
_MANIFEST = "run"
_OURS = re.compile(rf"run-[0-9a-f]{{16}}|\.[0-9a-f]{{16}}\.partial|{re.escape(STORE_NAME)}")

_log = logging.getLogger(__name__)


def refuse_changes(then: dict[str, Any], now: dict[str, Any], what: object) -> None:
    changed = [name for name in {**now, **then} if then.get(name) != now.get(name)]
    changed = ["method"] if "method" in changed else changed  # other methods have other settings
    if changed:
        values = [(then.get(name), now.get(name)) for name in changed]
        told = [
            name if re.fullmatch("[0-9a-f]{16}", str(was or new)) else f"{name} ({was} then, {new} now)"
            for name, (was, new) in zip(changed, values, strict=True)
        ]
        raise InputError(
            f"cannot resume from {what}, as these have changed: {', '.join(told)}. "
            "Put them back, or leave out --resume to start afresh"
        )


def _damaged(path: Path, reason: object) -> InputError:
    return InputError(f"{path} is a damaged checkpoint ({reason}); leave out --resume to start afresh")


def has_run(folder: Path) -> bool:
    return any(folder.glob(f"run-*/{_MANIFEST}"))


def has_trees(folder: Path) -> bool:
    return any(folder.glob("run-*/tree-*"))


def remove_checkpoints(folder: Path) -> None:
    """Leaves anything that a checkpoint would not hold."""
    with suppress(OSError):  # another run may be doing the same
        for entry in (entry for entry in folder.iterdir() if _OURS.fullmatch(entry.name)):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        folder.rmdir()


class Checkpoint:
    """Each set of data and settings has a subfolder, so a fresh run never spoils an unfinished one."""

    def __init__(
        self, folder: Path | None, facts: dict[str, Any], resume: bool, finished: Trees | None
    ) -> None:
        """`finished` is the trees of a forest with the same facts, to which more are added."""
        self._name = "run-" + hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
        self._folder, self._resume, self._finished = folder and folder / self._name, resume, finished
        self.n_started = 0
        if folder is None or self._folder is None:
            return
        if resume and finished is None and not (self._folder / _MANIFEST).exists():
            if has_run(folder):
                latest = max(folder.glob(f"run-*/{_MANIFEST}"), key=lambda path: path.stat().st_mtime)
                members = read_members(latest, _damaged)
                refuse_changes(
                    members[0].facts if members and isinstance(members[0].facts, dict) else {}, facts, folder
                )
            _log.info(f"{folder} holds no checkpoint, so training starts from the beginning")
        elif resume:
            _log.info(f"Resuming, with {max(len(finished or ()), self._n_saved())} trees already grown")
        self._write(_MANIFEST, Member("run", facts))

    def _n_saved(self) -> int:
        return sum(path.suffix == "" for path in self._folder.glob("tree-*")) if self._folder else 0

    def next_number(self) -> int:
        self.n_started += 1
        return self.n_started - 1

    def tree(self, number: int, n_outputs: int) -> tuple[str, Trees | None]:
        """The name of one of this run's trees, and the tree if it has been grown before."""
        name = f"tree-{number}"
        if self._finished is not None and number < len(self._finished):
            self.save(name, tree := self._finished[number : number + 1])
            return name, tree
        return name, self.load(name, 1, n_outputs)

    def load(self, name: str, n_roots: int, n_outputs: int) -> Trees | None:
        if not (self._resume and self._folder and (path := self._folder / name).exists()):
            return None
        try:
            (member,) = read_members(path, lambda _, reason: InputError(reason))
            trees = Trees.from_member(member, n_outputs)
            if member.facts != {"run": self._name, "name": name} or len(trees) != n_roots:
                raise ValueError("it belongs elsewhere")
        except (*MALFORMED, FileNotFoundError) as error:
            warnings.warn(f"{path} is damaged ({error}), so it is grown again", InputWarning, stacklevel=2)
            return None
        return trees

    def save(self, name: str, trees: Trees) -> None:
        """Also drops the parts that it takes the place of."""
        if self._folder:
            self._write(name, Member("trees", {"run": self._name, "name": name}, trees.to_arrays()))
            for part in self._folder.glob(f"{name}.*"):
                part.unlink(missing_ok=True)

    def _write(self, name: str, member: Member) -> None:
        """Not forced to the disk: after a power cut its checksum fails, and it is grown again."""
        assert self._folder is not None
        # Another run with the same output may finish, and clear the folder, at any moment.
        with suppress(FileNotFoundError, FileExistsError, InputError):
            write_members(self._folder / name, (member,), durable=name == _MANIFEST)
