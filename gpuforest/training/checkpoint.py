"""Checkpoints: each finished tree, and each finished shard of the tree in hand, as a file.

Training is a pure function of its data and settings, so nothing else is saved. A resumed run starts from the
top and finds these already grown.
"""

import copy
import hashlib
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gpuforest.core.container import MALFORMED, Member, Upgrades, read_members, write_members
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import DEPTH, Families, Names, check_families, numbered_planes
from gpuforest.data.store.file import is_store
from gpuforest.features.planes import check_planes, check_sources
from gpuforest.training.shards import Shard
from gpuforest.training.trees.tree import Trees

Saved = TypeVar("Saved", Trees, Shard)

STORE_NAME = "frames.store"
_VERSION = 2
_MANIFEST = "run"
# In version 1 no file names its planes. They follow from the features, which only the manifest has.
_UPGRADES: Upgrades = {1: tuple}
_UNLESS_STATED = {"features": DEPTH}
_PARTIAL = re.compile(r"\.[0-9a-f]{16}\.partial")
_RUN_GLOB = "run-" + 16 * "[0-9a-f]"

_log = logging.getLogger(__name__)


class ChangedError(InputError):
    """What was to be resumed had other data or settings."""


def refuse_changes(then: dict[str, Any], now: dict[str, Any], what: object) -> None:
    """Raise, naming each fact that differs. `what` is the checkpoint or model that `then` comes from."""
    then = _UNLESS_STATED | then
    now = _UNLESS_STATED | now
    changed = [name for name in {**now, **then} if then.get(name) != now.get(name)]
    changed = ["method"] if "method" in changed else changed  # other methods have other settings

    def tell(name: str) -> str:
        *owner, keyword = name.split("'s ")
        named = name if " " in keyword else "'s ".join([*owner, f"`{keyword}`"])
        is_digest = re.fullmatch("[0-9a-f]{16}", str(then.get(name) or now.get(name)))
        return named if is_digest else f"{named} ({then.get(name)} then, {now.get(name)} now)"

    if changed:
        raise ChangedError(
            f"cannot resume from {what}, as these have changed: {', '.join(map(tell, changed))}. "
            "Put them back, or leave out `resume=True` to start afresh"
        )


def _damaged(path: Path, reason: object) -> InputError:
    return InputError(f"{path} is a damaged checkpoint ({reason}); leave out `resume=True` to start afresh")


def has_run(folder: Path) -> bool:
    return any(folder.glob(f"run-*/{_MANIFEST}"))


def _facts_of(manifest: Path) -> dict[str, Any]:
    members = read_members(manifest, _damaged, _VERSION, _UPGRADES)
    return members[0].facts if members and isinstance(members[0].facts, dict) else {}


def _planes_member(manifest: Path) -> tuple[Member, ...]:
    """Empty in version 1."""
    return read_members(manifest, _damaged, _VERSION, _UPGRADES)[0].members


def _planes_of(manifest: Path, families: Families) -> Names:
    """Raises NotImplementedError for those of feature maps, which are the same whenever the facts are."""
    named = _planes_member(manifest)
    return check_planes(named[0].facts["names"], families) if named else numbered_planes(families)


def began_with_depth_alone(folder: Path) -> bool:
    """Whether there are runs in the folder, and none has features other than depth."""
    with suppress(InputError):  # a damaged one is reported if it comes to be needed
        return has_run(folder) and not any(
            "features" in _facts_of(each) for each in folder.glob(f"run-*/{_MANIFEST}")
        )
    return False


def has_work(folder: Path) -> bool:
    """Whether any run could go on from something in the folder."""
    return any(folder.glob("run-*/tree-*")) or (folder / STORE_NAME).exists()


def tidy(folder: Path, kept: Iterable[Path | None] = ()) -> None:
    """Once no run has a checkpoint in the folder, deletes what they shared, but for `kept` files.

    The folder goes too, unless it holds something else.
    """
    with suppress(OSError):  # another run may be doing the same
        if has_run(folder):
            return
        store = folder / STORE_NAME
        if store.is_file() and is_store(store) and store.resolve() not in [p.resolve() for p in kept if p]:
            store.unlink()
        for path in (*folder.glob("run-*/.*"), *folder.iterdir()):
            if _PARTIAL.fullmatch(path.name):
                path.unlink()
        for emptied in (*folder.glob(_RUN_GLOB), folder):
            emptied.rmdir()


class Checkpoint:
    """Each set of data and settings has a subfolder, so a fresh run never spoils an unfinished one."""

    def __init__(
        self,
        folder: Path | None,
        facts: dict[str, Any],
        resume: bool,
        finished: Trees | None,
        planes: Names = (DEPTH,),
        has_older_trees: bool = False,
    ) -> None:
        """`finished` is the trees of a forest with the same facts, to which more are added.

        `planes` are for a fresh start. A run that is resumed keeps those that it began with. Trees from
        an older version may have learnt from frames that this one would hold out.
        """
        self._name = "run-" + hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
        self._folder = folder and folder / self._name
        self._resume = resume
        self._families = check_families("features", (_UNLESS_STATED | facts)["features"])
        self.planes = planes
        self.has_older_trees = has_older_trees
        self._finished = finished
        self._stage = ""
        self._facts = facts
        self._used: set[str] = set()  # the trees that any stage of this run has asked for
        if folder is None or self._folder is None:
            return
        if resume and finished is None and not (self._folder / _MANIFEST).exists():
            if has_run(folder):
                latest = max(folder.glob(f"run-*/{_MANIFEST}"), key=lambda path: path.stat().st_mtime)
                refuse_changes(_facts_of(latest), facts, folder)
            _log.info(f"{folder} holds no checkpoint, so training starts from the beginning")
        elif resume:
            with suppress(*MALFORMED, NotImplementedError):  # trees with other planes are then grown again
                self.planes = planes if finished else _planes_of(self._folder / _MANIFEST, self._families)
                if not finished:
                    self.has_older_trees = not _planes_member(self._folder / _MANIFEST)
            _log.info(f"Resuming, with {max(len(finished or ()), self._n_saved())} trees already grown")
        self._write_manifest()

    def remove(self, only_if_empty: bool = False) -> None:
        """Deletes this run's files. They stay if a run that wanted more trees has got further with them."""
        with suppress(OSError):  # another run may be doing the same
            files = list(self._folder.glob("tree-*")) if self._folder else []
            if self._folder and all(path.stem in self._used and not only_if_empty for path in files):
                for path in (*files, self._folder / _MANIFEST):
                    path.unlink(missing_ok=True)
                self._folder.rmdir()

    def _n_saved(self) -> int:
        return sum(path.suffix == "" for path in self._folder.glob("tree-*")) if self._folder else 0

    @property
    def is_kept(self) -> bool:
        return self._folder is not None

    def for_stage(self, name: str) -> "Checkpoint":
        """For a second set of trees in the same run, which are numbered from zero too."""
        other = copy.copy(self)
        other._stage = f"{name}-"
        return other

    def _tree_name(self, tree: int) -> str:
        return f"tree-{self._stage}{tree}"

    def _shard_name(self, tree: int, shard: int, n_shards: int) -> str:
        return f"{self._tree_name(tree)}.{shard}-of-{n_shards}"

    def load_tree(self, number: int, n_outputs: int) -> Trees | None:
        """A tree that has been grown before. If no outputs are wanted, any that it has are dropped."""
        self._used.add(self._tree_name(number))
        if self._finished is not None and number < len(self._finished):
            self.save_tree(number, tree := self._finished[number : number + 1])
            return tree

        def read(member: Member) -> Trees:
            trees = Trees.from_member(member, n_outputs or None)
            if len(trees) != 1 or (np.diff(trees.depths) < 0).any():
                raise ValueError("it is not one tree, breadth first")
            return replace(trees, values=trees.values[:, :n_outputs])

        return self._load(self._tree_name(number), read)

    def load_shard(self, tree: int, shard: int, n_shards: int) -> Shard | None:
        return self._load(self._shard_name(tree, shard, n_shards), Shard.from_member)

    def _load(self, name: str, read: Callable[[Member], Saved]) -> Saved | None:
        if not (self._resume and self._folder and (path := self._folder / name).exists()):
            return None
        try:
            (member,) = read_members(path, lambda _, reason: InputError(reason), _VERSION, _UPGRADES)
            if {"planes": [*numbered_planes(self._families)]} | member.facts != self._label(name):
                raise ValueError("it belongs elsewhere")
            saved = read(member)
            check_sources((saved.trees if isinstance(saved, Shard) else saved).nodes, self.planes)
            return saved
        except (*MALFORMED, FileNotFoundError) as error:
            warnings.warn(f"{path} is damaged ({error}), so it is grown again", InputWarning, stacklevel=2)
            return None

    def save_tree(self, number: int, tree: Trees) -> None:
        """Also drops the shards that it takes the place of."""
        self._save(self._tree_name(number), tree)
        for shard in self._folder.glob(f"{self._tree_name(number)}.*") if self._folder else ():
            shard.unlink(missing_ok=True)

    def save_shard(self, tree: int, shard: int, n_shards: int, grown: Shard) -> None:
        self._save(self._shard_name(tree, shard, n_shards), grown)

    def _save(self, name: str, grown: Trees | Shard) -> None:
        if self._folder:
            if not (self._folder / _MANIFEST).exists():
                self._write_manifest()
            self._write(name, Member("trees", self._label(name), grown.to_arrays()))

    def _label(self, name: str) -> dict[str, Any]:
        return {"run": self._name, "name": name, "planes": [*self.planes]}

    def _write_manifest(self) -> None:
        self._write(
            _MANIFEST, Member("run", self._facts, members=(Member("planes", {"names": self.planes}),))
        )

    def _write(self, name: str, member: Member) -> None:
        """Not forced to the disk: after a power cut its checksum fails, and it is grown again."""
        assert self._folder is not None
        # Another run with the same facts may finish, and clear the folder, at any moment.
        with suppress(FileNotFoundError, FileExistsError, InputError):
            write_members(self._folder / name, (member,), durable=name == _MANIFEST, version=_VERSION)
