"""Labelled depth frames of random people in random poses, as a depth camera would report them."""

import itertools
import math
import operator
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gpuforest.body import parts
from gpuforest.body.simulation.anatomy import body_template
from gpuforest.body.simulation.backgrounds import checksum, load_backgrounds
from gpuforest.body.simulation.crowd import CROWDED_SCENES, crowd_frame
from gpuforest.body.simulation.figure import Figure, PosedBody, draw_figure, pose_body
from gpuforest.body.simulation.mocap import check_joint_map, load_poses
from gpuforest.body.simulation.poses import clear_arms, draw_pose, lift_shoulders
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.recordings import RECORDINGS
from gpuforest.body.simulation.rendering import (
    DISTANCE_M,
    Canvas,
    SimulatedFrame,
    Viewpoint,
    draw_viewpoint,
    facing_viewpoint,
    visible_joints,
)
from gpuforest.body.simulation.room import draw_room, draw_seat
from gpuforest.body.simulation.sensor import Sensor, draw_floor_residue, draw_sensor, sense
from gpuforest.body.simulation.skeleton import blend_poses, mirror_pose
from gpuforest.core import checks
from gpuforest.core.errors import InputError

SCENES = ("none", "room", *CROWDED_SCENES, *RECORDINGS)
_FRAME_SIDES_PX = (32, 4096)
#: Sitting people whose seat survives background removal.
_SEAT_LEFT_SHARE = 0.3


@dataclass(frozen=True)
class SimulatorSettings:
    """What to simulate. Raises `InputError` for a value that cannot be used."""

    seed: int = 0
    width: int = 320
    height: int = 240
    #: "none" is a person with the background removed; "room" is a raw frame of one person, and "crowd" a raw
    #: frame of none to six. "ceiling" is a crowd from straight above, and "seated" a few people who sit or
    #: lie among things. "clutter" has few people, and many things that pass for them.
    #: "walk" is one recording of people who walk past each other, and "doorway" of some who pass below.
    scene: str = "none"
    #: A BVH file, or a folder that is searched for them.
    mocap: str | os.PathLike[str] | None = None
    #: Our joint names to the files' own, for skeletons whose names are not recognised.
    joint_map: Mapping[str, str] | None = None
    #: The share of frames posed from `mocap`, when it is given.
    mocap_share: float = 0.4
    #: The share of frames in which the person does not face the camera.
    turned_share: float = 0.2
    #: A folder of depth frames of an empty room, to put a crowd into. Each is reduced to about `width`.
    backgrounds: str | os.PathLike[str] | None = None
    #: The backgrounds' focal length in pixels and their depth unit, if their folder does not say.
    focal: float | None = None
    depth_unit: str | float | None = None

    def __post_init__(self) -> None:
        checks.whole_number("seed", self.seed, 0)
        checks.whole_number("width", self.width, *_FRAME_SIDES_PX)
        checks.whole_number("height", self.height, *_FRAME_SIDES_PX)
        checks.number("mocap_share", self.mocap_share, 0, 1)
        checks.number("turned_share", self.turned_share, 0, 1)
        if self.scene not in SCENES:
            raise InputError(f"`scene` is {self.scene!r}; use {' or '.join(map(repr, SCENES))}")
        if self.mocap is not None and not isinstance(self.mocap, str | os.PathLike):
            raise InputError(f"`mocap` is {self.mocap!r}; give the path of a BVH file or of a folder of them")
        if self.backgrounds is None and (self.focal, self.depth_unit) != (None, None):
            raise InputError("`focal` and `depth_unit` describe the frames of `backgrounds`; give those too")
        if self.backgrounds is not None:
            if not isinstance(self.backgrounds, str | os.PathLike):
                raise InputError(f"`backgrounds` is {self.backgrounds!r}; give a folder of depth frames")
            if self.scene not in ("none", "crowd"):
                raise InputError(f"`backgrounds` take a crowd, and `scene` is {self.scene!r}; leave it out")
            object.__setattr__(self, "scene", "crowd")
        if self.scene in RECORDINGS and self.mocap is not None:
            raise InputError(f"the people of a {self.scene} have a gait of their own; leave `mocap` out")
        if self.joint_map:
            if self.mocap is None:
                raise InputError("a joint map was given without motion capture; add `mocap` or drop the map")
            check_joint_map(self.joint_map)


class Simulator:
    """Makes frames on demand. It holds no changing state, so any thread may ask for any frame."""

    def __init__(self, settings: SimulatorSettings | None = None) -> None:
        self.settings = settings = settings or SimulatorSettings()
        self._template = body_template()
        self._captured = None if settings.mocap is None else load_poses(settings.mocap, settings.joint_map)
        size = (int(settings.width), int(settings.height))
        record = RECORDINGS.get(settings.scene)
        self._recording = record(int(settings.seed), size) if record else None
        self._backgrounds = []
        if settings.backgrounds is not None:
            self._backgrounds = load_backgrounds(
                settings.backgrounds, size[0], settings.focal, settings.depth_unit
            )

    @property
    def has_several_people(self) -> bool:
        """Whether frames have `people`, and joints for each of them."""
        return self.settings.scene in (*CROWDED_SCENES, *RECORDINGS)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each mask value."""
        return parts.PART_NAMES + ((parts.BACKGROUND_NAME,) if self.settings.scene != "none" else ())

    @property
    def class_colours(self) -> tuple[tuple[int, int, int], ...]:
        """The colour of each mask value."""
        return (*parts.PART_COLOURS, parts.BACKGROUND_COLOUR)[: len(self.class_names)]

    @property
    def mocap_pose_count(self) -> int:
        """How many distinct poses the motion capture gave, not counting their mirror images."""
        return 0 if self._captured is None else len(self._captured)

    def describe(self) -> dict[str, object]:
        """Everything that decides the frames. Motion capture counts by its poses, wherever its files lie."""
        settings = self.settings
        facts: dict[str, object] = {
            name: int(getattr(settings, name)) for name in ("seed", "width", "height")
        }
        facts |= {"scene": settings.scene, "turned_share": float(settings.turned_share)}
        if self._captured is not None:
            facts["mocap_share"] = float(settings.mocap_share)
            facts["mocap_poses"] = len(self._captured)
            facts["mocap_checksum"] = zlib.crc32(self._captured.tobytes())
        if self._backgrounds:
            facts["backgrounds"] = len(self._backgrounds)
            facts["backgrounds_checksum"] = checksum(self._backgrounds)
        return facts

    def frame(self, index: int) -> SimulatedFrame:
        """Frame `index`, which depends on the settings and the index alone."""
        rng = self._chance(index)
        settings = self.settings
        size = (int(settings.width), int(settings.height))
        if self._recording:
            return self._recording.frame(index, rng)
        if self._backgrounds:
            return rng.choice(self._backgrounds).frame(rng, self._draw_captured, settings.turned_share)
        if scene := CROWDED_SCENES.get(settings.scene):
            return crowd_frame(rng, scene, size, self._draw_captured, settings.turned_share)
        figure = draw_figure(rng, self._template)
        stance, pose = self._draw_pose(rng, figure)
        sensor = draw_sensor(rng, self.settings.scene)
        body = self._pose_body(rng, figure, pose, sensor)
        viewpoint = draw_viewpoint(
            rng, body.joints_m, size, DISTANCE_M[settings.scene], settings.turned_share
        )
        return self._photograph(rng, body, stance, viewpoint, sensor)

    def motion(self, index: int, n_poses: int = 6, steps: int = 12) -> Iterator[SimulatedFrame]:
        """The person of frame `index`, moving through `n_poses` poses and back to the first.

        Each change of pose takes `steps` frames. The camera stands still, and sees the whole body.
        """
        if self.has_several_people:
            raise InputError("`motion` shows one person; for several, take the frames of `scene='walk'`")
        checks.whole_number("n_poses", n_poses, 1)
        checks.whole_number("steps", steps, 1)
        rng = self._chance(index)
        settings = self.settings
        figure = draw_figure(rng, self._template)
        poses = [self._draw_pose(rng, figure)[1] for _ in range(n_poses)]
        sensor = draw_sensor(rng, settings.scene)
        viewpoint = facing_viewpoint(figure.stature_m, (int(settings.width), int(settings.height)))
        for start, end in itertools.pairwise([*poses, poses[0]]):
            for step in range(steps):
                pose = blend_poses(start, end, (1 - math.cos(math.pi * step / steps)) / 2)
                # The same draws every time hold the folds and the room still.
                same = self._chance(index)
                yield self._photograph(
                    same, self._pose_body(same, figure, pose, sensor), "", viewpoint, sensor
                )

    def _chance(self, index: int) -> FrameRandom:
        checks.whole_number("the frame index", index, 0)
        return FrameRandom(f"{operator.index(self.settings.seed)}/{operator.index(index)}")

    def _pose_body(self, rng: FrameRandom, figure: Figure, pose: np.ndarray, sensor: Sensor) -> PosedBody:
        lift_shoulders(pose)
        clear_arms(pose, figure)
        return pose_body(rng, self._template, figure, pose, sensor.bloom_m)

    def _photograph(
        self, rng: FrameRandom, body: PosedBody, stance: str, viewpoint: Viewpoint, sensor: Sensor
    ) -> SimulatedFrame:
        settings = self.settings
        template = self._template
        canvas = Canvas(viewpoint)
        canvas.draw_mesh(body.vertices_m, template.triangles, template.triangle_parts)
        if settings.scene == "room":
            draw_room(rng, canvas, body.joints_m)
            if stance == "sit":
                draw_seat(rng, canvas, body.joints_m, parts.BACKGROUND)
        else:
            draw_floor_residue(rng, canvas, body.joints_m)
            if stance == "sit" and rng.happens(_SEAT_LEFT_SHARE):
                draw_seat(rng, canvas, body.joints_m, parts.UNLABELLED)

        joints_m = viewpoint.to_camera(body.joints_m)
        visible = visible_joints(canvas, joints_m, body.stature_m, np.arange(256) < parts.BACKGROUND)
        depth_mm, labels = sense(rng, sensor, canvas)
        return SimulatedFrame(depth_mm, labels, viewpoint.camera.fx, joints_m, visible)

    def _draw_captured(self, rng: FrameRandom) -> np.ndarray | None:
        if self._captured is None or not rng.happens(self.settings.mocap_share):
            return None
        pose = self._captured[rng.randrange(len(self._captured))].astype(float)
        return mirror_pose(pose) if rng.happens(0.5) else pose

    def _draw_pose(self, rng: FrameRandom, figure: Figure) -> tuple[str, np.ndarray]:
        pose = self._draw_captured(rng)
        return draw_pose(rng, figure) if pose is None else ("captured", pose)
