"""What to tell a user whose frames and masks do not pair."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH
from gpuforest.core.tables import some_of
from gpuforest.data.file_names import LABEL_STUDIO_PIECE, MASK, PIECE, File, Sureness, list_files, read_name
from gpuforest.data.images import CONTAINER_EXTENSIONS, EXTENSIONS

LAYOUTS = "name them X_depth.png and X_label.png, or put them in folders named depth and labels"
_KNOWN_FILES = ("dataset.json", "simulation.json", "scene_camera.json", "joints.csv")
_MOST_TRIED = 20


def _with_star(file: File, shared: str) -> str | None:
    """The file's path with a star for the shared text, if that is in it as whole words or numbers."""
    before = r"(?<!\d)" if shared[0].isdigit() else r"(?<![a-zA-Z])"
    after = r"(?!\d)" if shared[-1].isdigit() else r"(?![a-zA-Z])"
    path, _, extension = str(file).rpartition(".")
    pattern, count = re.subn(f"(.*){before}{re.escape(shared)}{after}", r"\1*", path, count=1)
    return f"{pattern}.{extension}" if count else None


def pattern_advice(depth: Sequence[File], masks: Sequence[File]) -> str | None:
    """The patterns that would pair some of these, if any name has a part in common with another."""
    for frame in depth[:_MOST_TRIED]:
        numbers = sorted(re.findall(r"\d+", frame.stem), key=len, reverse=True)
        for shared in filter(None, (read_name(frame).key.rpartition("/")[2], *numbers[:1])):
            for mask in masks:
                patterns = _with_star(frame, shared), _with_star(mask, shared)
                if all(patterns):
                    options = "`depth_files={!r}` and `mask_files={!r}`".format(*patterns)
                    return f"to pair {frame} with {mask}, give {options}"
    return None


def _other_files(folder: Path, origins: Sequence[Path]) -> tuple[list[File], list[File]]:
    """The frames at these paths, and the folder's files that are not known to be anything else."""
    frames = [File.at(*path.relative_to(folder).parts) for path in origins]
    others = []
    for each in map(read_name, sorted(set(list_files(folder)) - set(frames))):
        may_be_mask = each.role in (MASK, PIECE) or (each.role == DEPTH and each.sureness > Sureness.PREFIX)
        if may_be_mask and each.file.parts[-1] not in _KNOWN_FILES:
            others.append(each.file)
    return frames, others


def _listed(files: Sequence[File]) -> str:
    forms = Counter(re.sub(r"\d+", "*", str(file)) for file in files)
    return some_of([f"{form} ({count:,})" for form, count in forms.most_common()], 4)


def _advice(frames: Sequence[File], others: Sequence[File]) -> str | None:
    images = [file for file in others if file.ends_with(EXTENSIONS)]
    if any(LABEL_STUDIO_PIECE.fullmatch(file.stem) for file in images):
        return (
            "Label Studio names its masks by task number, so also export the project as JSON, which says "
            "each task's image, and put that file in this folder"
        )
    if any(read_name(file).role == PIECE for file in images):
        return "BOP's masks are read from mask_visib, with the scene_gt.json that gives each one's class"
    if advice := pattern_advice(frames, images):
        return advice
    if any(file.ends_with((".json", ".xml")) for file in others):
        return "outlines are read from COCO, labelme and YOLO files that use the frames' names"
    return None


def note_on_unpaired(folder: Path, origins: Sequence[Path]) -> str | None:
    """For a folder whose frames, at these paths, all lack a mask: how to use any files that may be masks."""
    frames, others = _other_files(folder, origins)
    advice = _advice(frames, others)
    return advice and f"No frame has a mask, but there is {_listed(others)}; {advice}"


def no_masks(folder: Path, origins: Sequence[Path]) -> InputError:
    frames, others = _other_files(folder, origins)
    found = f". It also holds {_listed(others)}" if others else ""
    advice = _advice(frames, others) or LAYOUTS
    if any(file.ends_with(CONTAINER_EXTENSIONS) for file in frames):
        advice += ". If each file holds its own mask, name that with `mask_array`"
    return InputError(f"{folder} holds {len(frames):,} depth frames but no masks{found}; {advice}")
