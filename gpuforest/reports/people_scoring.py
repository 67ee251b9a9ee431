"""Scores the tracker on a folder, against its masks and its `joints.csv`."""

import os
from pathlib import Path
from typing import Any

from gpuforest.body.joint_files import FILE_NAME
from gpuforest.body.parts import BACKGROUND, UNLABELLED
from gpuforest.body.scores import PeopleScorer, PeopleScores
from gpuforest.body.tracking.annotations import parts_of, true_joints
from gpuforest.body.tracking.tracker import PeopleTracker
from gpuforest.core.errors import InputError
from gpuforest.core.progress import stage
from gpuforest.core.result import Result
from gpuforest.data.cameras.intrinsics import KINECT
from gpuforest.data.dataset import Ignore
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import find_frames
from gpuforest.data.layouts.order import recording_of
from gpuforest.data.opening import open_dataset
from gpuforest.data.sources import read_frame
from gpuforest.models.model import Model
from gpuforest.streams.stages import plan_for


def evaluate_people(
    path: str | os.PathLike[str],
    model: Model | None = None,
    *,
    sequence: bool = False,
    mirrored: bool = False,
    ignore: Ignore = None,
    progress: bool = False,
    **reading: Any,
) -> PeopleScores:
    """Score what `PeopleTracker` finds in a folder, with the packaged model unless one is given.

    Each frame is taken alone, unless they are a `sequence`. `reading` takes the options of `open_dataset`.
    """
    folder = Path(path)
    description = Overrides(**reading).describe(folder)
    frames = find_frames(folder, description.depth_files, description.mask_files)
    truth = true_joints(folder, [files.name for files in frames])
    data = open_dataset(folder, ignore=ignore, **reading) if any(files.mask for files in frames) else None
    if truth is None and data is None:
        raise InputError(
            f"{folder} has neither masks nor a {FILE_NAME}, so there is nothing to score against"
        )
    masked = {name: number for number, name in enumerate(data.names)} if data else {}
    plan = plan_for(PeopleTracker(model=model, still=not sequence, mirrored=mirrored), False, False, False)
    scorer = PeopleScorer(sequence)
    with stage("Finding people", len(frames), progress) as advance:
        read = plan.prepared((read_frame(files, description) for files in frames), looks_ahead=True)
        for number, (files, frame) in enumerate(zip(frames, read, strict=True)):
            found = plan.stages[0](Result(frame))
            people = found.people or []
            scorer.add_frame(people)
            is_empty = False
            if data and files.name in masked:
                known = data.indexed(masked[files.name], like=frame.camera or KINECT)
                parts = known.restore(parts_of(known, data))
                is_person = (parts != BACKGROUND) & (parts != UNLABELLED)
                scorer.add_mask(people, is_person, parts != UNLABELLED)
                is_empty = not is_person.any()
            if truth and (truth[number] or is_empty):
                recording = recording_of(files.name)
                named = {f"{recording}/{name}": joints_m for name, joints_m in truth[number].items()}
                scorer.add_joints(people, found.frame.depth, found.camera, named)
            advance(number + 1)
    plan.end()
    return scorer.scores()
