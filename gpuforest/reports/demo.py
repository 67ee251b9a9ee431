"""The packaged tracker at work, and then the whole recipe in small: simulate, train, evaluate and draw."""

import io
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gpuforest.backends.base import Backend
from gpuforest.body.drawing import draw_people
from gpuforest.body.floor import FloorFinder
from gpuforest.body.scores import JointScores, evaluate_joints
from gpuforest.body.simulation.crowd import group_frame
from gpuforest.body.simulation.folder import MOST_FRAMES, check_folder
from gpuforest.body.simulation.recordings import FRAME_RATE
from gpuforest.body.simulator import SimulatedFrame, Simulator, SimulatorSettings
from gpuforest.body.tracking.tracker import PeopleTracker
from gpuforest.body.writing import write_dataset
from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.progress import say, stage
from gpuforest.core.provenance import MODEL, PICTURE, Kind
from gpuforest.core.result import Person
from gpuforest.core.writer import Batch, Writer
from gpuforest.data.opening import open_dataset
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.labelling.pictures import draw_preview
from gpuforest.models.methods.forest import RandomForest
from gpuforest.reports import gallery
from gpuforest.reports.gallery import captioned

_SETTINGS = SimulatorSettings(seed=39, width=480, height=360, scene="walk")
_GROUP_SEED = 128
_CAPTIONS = ("raw depth", "people and their skeletons", "the same skeletons from another side")
_ANIMATED_FRAMES = 40
_EVERY = 2  # of the recording's frames


def _draw_people(frame: SimulatedFrame, people: list[Person]) -> np.ndarray:
    return draw_people(draw_preview(frame.depth_mm) // 2, people, frame.camera)


def draw_room(device: str | Backend, threads: int | None) -> bytes:
    """A PNG of one frame's depth, the people in it, and their skeletons on the floor."""
    frame = group_frame(_GROUP_SEED, (_SETTINGS.width, _SETTINGS.height))
    given = Frame(frame.depth_mm, camera=frame.camera)
    people = PeopleTracker(rotate=0, device=device, threads=threads)(given)
    floor = FloorFinder()(given, people)
    assert floor
    grey = np.dstack([draw_preview(frame.depth_mm)] * 3)
    tiles = grey, _draw_people(frame, people), gallery.draw_stage(people, floor, frame.camera)
    picture = io.BytesIO()
    captioned(tiles, _CAPTIONS).save(picture, "PNG", optimize=True)
    return picture.getvalue()


def draw_walk(device: str | Backend, threads: int | None) -> bytes:
    """A looping GIF of people who are tracked."""
    simulator = Simulator(_SETTINGS)
    first = simulator.frame(0)
    height, width = first.depth_mm.shape
    tracker = PeopleTracker(
        (height, width), first.focal_px, frame_rate=FRAME_RATE / _EVERY, device=device, threads=threads
    )
    frames = map(simulator.frame, range(0, _EVERY * _ANIMATED_FRAMES, _EVERY))
    pictures = (Image.fromarray(_draw_people(frame, tracker(frame.depth_mm))) for frame in frames)
    start, *rest = (each.quantize(method=Image.Quantize.FASTOCTREE) for each in pictures)
    animation = io.BytesIO()
    start.save(
        animation, "GIF", save_all=True, append_images=rest, duration=1000 * _EVERY // FRAME_RATE, loop=0
    )
    return animation.getvalue()


MODEL_NAME = "body.gpuforest"
PICTURE_NAME = "demo.png"
ANIMATION_NAME = "demo.gif"
PEOPLE_PICTURE_NAME = "people.png"
PEOPLE_ANIMATION_NAME = "people.gif"
#: Marks a folder as the demo's own, so that running it again may replace what is there.
_NOTE_NAME = "about.txt"
_NOTE = b"`gpuforest demo` wrote this folder, and replaces its files when it runs here again.\n"
_NOTE_KIND = Kind("note", False, lambda path: path.read_bytes() == _NOTE)
_ANIMATION = Kind("GIF")
_KINDS = {
    _NOTE_NAME: _NOTE_KIND,
    MODEL_NAME: MODEL,
    PICTURE_NAME: PICTURE,
    ANIMATION_NAME: _ANIMATION,
    PEOPLE_PICTURE_NAME: PICTURE,
    PEOPLE_ANIMATION_NAME: _ANIMATION,
}
_TRAINING_SEED = 0
_TEST_SEED = 1
_SHOWN_SEED = 2
_FRAMES_PER_TEST_FRAME = 10
_MOST_TEST_FRAMES = 200
_PICTURED_PEOPLE = 8
_KEY_POSES = 6


@dataclass(frozen=True)
class DemoResult:
    """Scores on people and poses that were not trained on, and where the files are."""

    folder: Path
    n_frames: int
    parts: Report
    joints: JointScores
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        files = {"model": MODEL_NAME, "picture": PICTURE_NAME, "animation": ANIMATION_NAME}
        files |= {"people_picture": PEOPLE_PICTURE_NAME, "people_animation": PEOPLE_ANIMATION_NAME}
        return {key: str(self.folder / name) for key, name in files.items()} | {
            "frames": self.n_frames,
            "seconds": round(self.seconds, 3),
            "parts": self.parts.to_dict(),
            "joints": self.joints.to_dict(),
        }

    def __str__(self) -> str:
        return (
            f"Learnt 31 body parts from {self.n_frames:,} simulated frames, and tried "
            f"{self.joints.n_frames:,} new ones, in {self.seconds:.0f} s\n"
            f"Parts:     {self.parts.summary()}\n"
            f"Joints:    {self.joints.summary()}\n"
            f"Picture:   {self.folder / PICTURE_NAME}\n"
            f"Animation: {self.folder / ANIMATION_NAME}\n"
            f"Model:     {self.folder / MODEL_NAME}\n"
            f"Tracking:  {self.folder / PEOPLE_PICTURE_NAME} and {self.folder / PEOPLE_ANIMATION_NAME}"
        )


def _claim(folder: Path, writer: Writer) -> Batch:
    """Refuses before anything is written if any of the demo's files could not be."""
    note = folder / _NOTE_NAME
    batch = writer.reserve_folder(folder)
    names = [name for name in os.listdir(folder) if name[0] != "."] if folder.is_dir() else []
    if names and not (writer.overwrite or writer.is_ours(note, _NOTE_KIND)):
        raise InputError(f"{folder} holds {min(names)}, which the demo did not write; give a new folder")
    for name, kind in _KINDS.items():
        writer.check(folder / name, kind)
    for name in ("train", "test"):
        check_folder(folder / name, writer)
    writer.write(note, _NOTE, _NOTE_KIND)
    return batch


def run_demo(
    folder: str | os.PathLike[str],
    n_frames: int = 4000,
    *,
    device: str | Backend = "auto",
    threads: int | None = None,
    progress: bool = False,
    overwrite: bool = False,
) -> DemoResult:
    """Writes training and test frames, a model, pictures and animations into `folder`.

    The folder must be new, empty, or that of an earlier demo. `overwrite` allows any other, and replaces
    files of the same names.
    """
    started = time.monotonic()
    folder = Path(folder)
    n_frames = checks.whole_number("n_frames", n_frames, _FRAMES_PER_TEST_FRAME, MOST_FRAMES)
    model = RandomForest(device=device, threads=threads)
    with Writer(overwrite) as writer:
        batch = _claim(folder, writer)
        writer.write(folder / PEOPLE_PICTURE_NAME, draw_room(device, threads), PICTURE)
        writer.write(folder / PEOPLE_ANIMATION_NAME, draw_walk(device, threads), _ANIMATION)
        if progress:
            say(f"Tracked the people in a raw room: see {folder / PEOPLE_ANIMATION_NAME}. Now to train")
        n_test_frames = min(n_frames // _FRAMES_PER_TEST_FRAME, _MOST_TEST_FRAMES)
        for name, seed, count in (("train", _TRAINING_SEED, n_frames), ("test", _TEST_SEED, n_test_frames)):
            with stage(f"Simulating {name}", count, progress) as advance:
                write_dataset(SimulatorSettings(seed), folder / name, count, threads, advance, overwrite=True)

        model.fit(open_dataset(folder / "train"), progress=progress)
        model.save(batch.hidden_folder / MODEL_NAME)
        batch.move(batch.hidden_folder / MODEL_NAME, folder / MODEL_NAME, MODEL)
        parts = model.evaluate(open_dataset(folder / "test"), progress=progress)
        joints = evaluate_joints(model, folder / "test")

        shown = Simulator(SimulatorSettings(_SHOWN_SEED, turned_share=0))
        with stage("Drawing", 2, progress) as advance:
            people = gallery.whole_people(shown, _PICTURED_PEOPLE)
            picture = gallery.draw_picture(model, [shown.frame(i) for i in people])
            batch.add({folder / PICTURE_NAME: (picture, PICTURE)})
            advance(1)
            motion = list(shown.motion(people[0], _KEY_POSES))
            batch.add({folder / ANIMATION_NAME: (gallery.draw_animation(model, motion), _ANIMATION)})
            advance(2)
        batch.commit()
    return DemoResult(folder, n_frames, parts, joints, time.monotonic() - started)
