"""A picture and an animation of the packaged tracker at work in a raw simulated room."""

import io

import numpy as np
from PIL import Image

from gpuforest.backends.base import Backend
from gpuforest.body.drawing import draw_people
from gpuforest.body.parts import PART_COLOURS
from gpuforest.body.simulation.crowd import FRAME_RATE
from gpuforest.body.simulator import SimulatedFrame, Simulator, SimulatorSettings
from gpuforest.body.tracking.tracker import PeopleTracker
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.result import Person
from gpuforest.models.labelling.pictures import draw_preview, tint
from gpuforest.reports.gallery import captioned

_SETTINGS = SimulatorSettings(seed=39, width=480, height=360, scene="walk")
_CAPTIONS = ("raw depth", "body parts", "people and joints")
_PICTURED_FRAME = 0
_ANIMATED_FRAMES = 40
_EVERY = 2  # of the recording's frames
_PALETTE = np.zeros((NO_LABEL + 1, 3), np.uint8)
_PALETTE[: len(PART_COLOURS)] = PART_COLOURS


def _tiles(frame: SimulatedFrame, people: list[Person]) -> list[np.ndarray]:
    grey = draw_preview(frame.depth_mm)
    parts = np.minimum.reduce([np.full(grey.shape, NO_LABEL, np.uint8), *(person.parts for person in people)])
    dimmed = np.where(parts == NO_LABEL, grey // 2, grey)
    return [np.dstack([grey] * 3), tint(dimmed, parts, _PALETTE), draw_people(dimmed, people, frame.camera)]


def draw_tracking(device: str | Backend, threads: int | None) -> tuple[bytes, bytes]:
    """A PNG of one frame's depth, parts and people, and a looping GIF of the people."""
    simulator = Simulator(_SETTINGS)
    first = simulator.frame(0)
    height, width = first.depth_mm.shape
    tracker = PeopleTracker(
        (height, width), first.focal_px, frame_rate=FRAME_RATE / _EVERY, device=device, threads=threads
    )
    frames = map(simulator.frame, range(0, _EVERY * _ANIMATED_FRAMES, _EVERY))
    tiles = [_tiles(frame, tracker(frame.depth_mm)) for frame in frames]
    picture = io.BytesIO()
    captioned(tiles[_PICTURED_FRAME], _CAPTIONS).save(picture, "PNG", optimize=True)
    start, *rest = (Image.fromarray(each[-1]).quantize(method=Image.Quantize.FASTOCTREE) for each in tiles)
    animation = io.BytesIO()
    start.save(
        animation, "GIF", save_all=True, append_images=rest, duration=1000 * _EVERY // FRAME_RATE, loop=0
    )
    return picture.getvalue(), animation.getvalue()
