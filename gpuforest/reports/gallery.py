"""Pictures of what a model sees in simulated frames: depth, body parts and skeleton."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuforest.body.drawing import draw_skeleton
from gpuforest.body.pose import PoseEstimator
from gpuforest.body.simulation.rendering import Viewpoint
from gpuforest.body.simulation.skeleton import turn
from gpuforest.body.simulator import SimulatedFrame, Simulator
from gpuforest.core.camera import Camera
from gpuforest.core.floor import Floor
from gpuforest.core.result import Person
from gpuforest.models.model import Model

_CAPTIONS = ("depth", "parts", "joints")
_PAPER = (16, 18, 24)
_INK = (200, 205, 215)
_PICTURE_TILE_PX = (170, 220)
_ANIMATION_TILE_PX = (270, 340)
_RULE = 70, 76, 92
_STAGE_TURN_DEG = 26.0, 14.0  # to the side, and downwards
_STAGE_AIM_M = 0.75  # above the floor
_STAGE_HEIGHT_M = 2.9  # that the view takes in
_STAGE_M = 1.5  # from the middle of the ruled floor to its edge
_CAPTION_PX = 30
_FRAME_MS = 70
#: Shading spans this much depth either side of a frame's median, so that it holds still in an animation.
_SHADED_MM = 330
_WELL_SEEN_JOINTS = 18
_WELL_SEEN_PX = 3000


def whole_people(simulator: Simulator, count: int) -> list[int]:
    """The first frames whose person is wholly in view, and large enough to show."""

    def is_whole(index: int) -> bool:
        frame = simulator.frame(index)
        seen = frame.depth_mm > 0
        cropped = seen[[0, -1]].any() or seen[:, [0, -1]].any()
        return not cropped and frame.visible.sum() >= _WELL_SEEN_JOINTS and seen.sum() >= _WELL_SEEN_PX

    return list(itertools.islice(filter(is_whole, itertools.count()), count))


def _window(frames: Sequence[SimulatedFrame], tile_px: tuple[int, int]) -> tuple[float, float, float]:
    """The left, the top and the zoom that centre everything in these frames on a tile."""
    rows, columns = np.nonzero(np.any([frame.depth_mm > 0 for frame in frames], axis=0))
    low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    zoom = 0.94 * float((tile_px / (high - low)).min())
    left, top = (low + high - np.array(tile_px) / zoom) / 2
    return left, top, zoom


def _tiles(
    pose: PoseEstimator, frame: SimulatedFrame, window: tuple[float, float, float], tile_px: tuple[int, int]
) -> list[np.ndarray]:
    """One (H, W, 3) uint8 tile for each of `_CAPTIONS`."""
    model = pose.model
    left, top, zoom = window
    height, width = frame.depth_mm.shape
    rows, columns = (
        np.floor(start + (np.arange(count) + 0.5) / zoom).astype(int)
        for start, count in ((top, tile_px[1]), (left, tile_px[0]))
    )
    picked = np.ix_(np.clip(rows + 1, 0, height + 1), np.clip(columns + 1, 0, width + 1))
    depth_mm = np.pad(frame.depth_mm, 1)[picked][..., None]
    labels = np.pad(model.predict(frame.depth_mm, frame.focal_px), 1)[picked]
    middle_mm = np.median(frame.depth_mm[frame.depth_mm > 0])
    light = np.interp(depth_mm, (middle_mm - _SHADED_MM, middle_mm + _SHADED_MM), (1.0, 0.25))
    depth, parts, dimmed = (
        np.where(depth_mm > 0, colour, _PAPER).astype(np.uint8)
        for colour in (255 * light, model.classes.palette[labels], 150 * light)
    )
    camera = replace(frame.camera, cx=frame.camera.cx - left, cy=frame.camera.cy - top).scaled(zoom)
    joints_m, _ = pose.predict(frame.depth_mm, frame.focal_px)
    return [depth, parts, draw_skeleton(dimmed, joints_m, camera)]


def captioned(tiles: Sequence[np.ndarray], captions: Sequence[str]) -> Image.Image:
    """The tiles side by side, each under its caption."""
    height, width = tiles[0].shape[:2]
    image = Image.new("RGB", (width * len(tiles), height + _CAPTION_PX), _PAPER)
    image.paste(Image.fromarray(np.hstack(tiles)), (0, _CAPTION_PX))
    for place, caption in enumerate(captions):
        middle = ((place + 0.5) * width, _CAPTION_PX / 2)
        ImageDraw.Draw(image).text(middle, caption, _INK, ImageFont.load_default(16), anchor="mm")
    return image


def draw_stage(people: Sequence[Person], floor: Floor, camera: Camera) -> np.ndarray:
    """(H, W, 3) uint8: the skeletons on a ruled floor, as that camera would see them from another side."""
    skeletons_m = floor.points(np.array([person.joints_m for person in people]))
    skeletons_m -= skeletons_m.mean(axis=(0, 1)) * (1, 0, 1)
    axes = (turn(*_STAGE_TURN_DEG) * (-1, -1, 1)).T
    view = Viewpoint(
        camera, (0, _STAGE_AIM_M, 0) - axes[2] * _STAGE_HEIGHT_M * camera.fy / camera.height, axes
    )
    image = Image.new("RGB", (2 * camera.width, 2 * camera.height), _PAPER)
    for along_m in np.linspace(-_STAGE_M, _STAGE_M, 7):
        ends_m = np.array([(along_m, 0, -_STAGE_M), (along_m, 0, _STAGE_M)])
        for line_m in (ends_m, ends_m[:, ::-1]):
            ImageDraw.Draw(image).line(
                (2 * camera.project(view.to_camera(line_m))).ravel().tolist(), _RULE, 2
            )
    picture = np.array(image.reduce(2))
    for joints_m in sorted(view.to_camera(skeletons_m), key=lambda each: -each[:, 2].mean()):
        picture = draw_skeleton(picture, joints_m, camera)
    return picture


def draw_picture(model: Model, frames: Sequence[SimulatedFrame]) -> bytes:
    """A PNG with a column for each frame, and rows of depth, the model's parts and its joints."""
    pose = PoseEstimator(model)
    people = [_tiles(pose, frame, _window([frame], _PICTURE_TILE_PX), _PICTURE_TILE_PX) for frame in frames]
    # Each row is laid on its side for its caption, and the whole is turned back.
    rows = [np.rot90(np.hstack(row), -1) for row in zip(*people, strict=True)]
    turned = captioned(rows[::-1], _CAPTIONS[::-1])
    content = io.BytesIO()
    turned.rotate(90, expand=True).save(content, "PNG", optimize=True)
    return content.getvalue()


def draw_animation(model: Model, frames: Sequence[SimulatedFrame]) -> bytes:
    """A looping GIF of depth, the model's parts and its joints, side by side."""
    pose = PoseEstimator(model)
    window = _window(frames, _ANIMATION_TILE_PX)
    first, *rest = (captioned(_tiles(pose, frame, window, _ANIMATION_TILE_PX), _CAPTIONS) for frame in frames)
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=_FRAME_MS, loop=0)
    return content.getvalue()
