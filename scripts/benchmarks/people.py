"""Reproduces the figures in docs/people.md. `--help` lists the measurements.

DATA is the folder of public data that docs/benchmarks.md describes. By default each measurement uses the
frames that are kept for reporting; `--tuning` uses those that the tracker may be tuned on.
"""

import csv
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image

import gpuforest as gf
from gpuforest.body.bones import bone_lengths_m
from gpuforest.body.joint_files import read_joints
from gpuforest.body.parts import BACKGROUND, HIT_RADIUS_M, JOINT_NAMES, SCORED_JOINTS
from gpuforest.body.scores import PeopleScorer
from gpuforest.body.simulation.recordings import FRAME_RATE
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.core.skeleton import ANGLE_NAMES, TWINS, angles_deg
from gpuforest.core.tables import format_table

FOCALS_PX = {"classroom": 568.4, "curfil": 525.0, "nyu13": 259.43, "tabletop": 525.0, "people": 285.63}
_CLASSROOM_TUNING_FRAMES = 54
_SCORED = [JOINT_NAMES.index(name) for name in SCORED_JOINTS]
_HANDS = [i for i, name in enumerate(JOINT_NAMES) if name.endswith(("hand", "wrist"))]
_STEADY = [JOINT_NAMES.index(name) for name in ("head", "neck", "left_shoulder", "right_shoulder")]
_NECK = JOINT_NAMES.index("neck")
_NOBODY = np.full((len(JOINT_NAMES), 3), np.nan)
_SHOULDER_TO_SHOULDER_M = 0.5  # from neck to neck
_ACROSS_M = 0.15  # within which a joint of the classroom is right
_STRAY_M = 0.5  # from every joint, for a pixel to be no part of that person
_STRAY_SHARE = 0.05
_WALL_BEHIND_M = 0.8
_FIRST_SEED = {False: 1000, True: 2000}  # of held-out simulations, for reporting and for tuning

app = typer.Typer(add_completion=False, no_args_is_help=True, help=__doc__)
Tuning = Annotated[bool, typer.Option("--tuning", help="Use the frames that may be tuned on.")]
ModelFile = Annotated[Path | None, typer.Option(help="In place of the packaged model.")]
#: Frames, each with the joints that are taken to be right.
Recording = list[tuple[gf.Frame, np.ndarray]]


def _read(path: Path) -> np.ndarray:
    return np.array(Image.open(path))


def _frame(path: Path, name: str) -> gf.Frame:
    depth_mm = _read(path).astype(np.uint16)
    height, width = depth_mm.shape
    return gf.Frame(depth_mm, camera=gf.Camera(width, height, FOCALS_PX[name]))


def _frames(folder: Path) -> list[Path]:
    if not (paths := sorted(folder.glob("*_depth.png"))):
        raise typer.BadParameter(f"{folder} holds no frames")
    return paths


def _subjects(folder: Path, tuning: bool) -> Iterator[Recording]:
    """The frames of each subfolder, with the Kinect's joints."""
    for each in sorted(folder.glob("*s[12]*" if tuning else "*s[34]*")):
        paths = _frames(each)
        names = [f"{each.name}/{path.name.removesuffix('_depth.png')}" for path in paths]
        true_m = read_joints(folder / "joints.csv", names)
        yield [(_frame(path, "people"), joints_m) for path, joints_m in zip(paths, true_m, strict=True)]


def _hits(found_m: Any, true_m: Any) -> np.ndarray:
    return np.linalg.norm(np.subtract(found_m, true_m), axis=-1) <= HIT_RADIUS_M


def _surest_m(people: list[gf.Person]) -> np.ndarray:
    return max(people, key=lambda person: person.confidence).joints_m if people else _NOBODY


@app.command()
def masks(data: Path, tuning: Tuning = False, model: ModelFile = None) -> None:
    """Person IoU in real rooms, with each frame taken alone."""
    tracker = gf.PeopleTracker(model=model, still=True)
    paths = _frames(data / "classroom")
    sets = {"classroom": paths[:_CLASSROOM_TUNING_FRAMES] if tuning else paths[_CLASSROOM_TUNING_FRAMES:]}
    if not tuning:
        sets["curfil"] = _frames(data / "curfil")
    for name, paths in sets.items():
        scorer = PeopleScorer(is_sequence=False)
        have_strays = []
        for path in paths:
            frame = _frame(path, name)
            if name == "curfil":
                colours = Image.open(str(path).replace("_depth", "_ground_truth")).convert("RGB")
                mask = (np.array(colours) == 255).all(axis=2)
            else:
                mask = _read(path.with_name(path.name.replace("_depth", "_label")))
            is_known = (frame.depth > 0) & (mask <= 1)
            people = tracker(frame)
            scorer.add_mask(people, (mask == 1) & is_known, is_known)
            have_strays += [_has_strays(person, frame) for person in people]
        print(f"{name}: person IoU {scorer.scores().person_iou:.3f} on {len(paths)} frames")
        print(f"  {sum(have_strays)} of {len(have_strays)} masks take in something far from the skeleton")


def _has_strays(person: gf.Person, frame: gf.Frame) -> bool:
    assert frame.camera
    rows, columns = np.multiply(np.nonzero(person.mask[::4, ::4]), 4)
    points_m = frame.camera.points(columns, rows, frame.depth[rows, columns] / 1000)
    gaps_m = np.linalg.norm(points_m[:, None] - person.joints_m, axis=2).min(axis=1)
    return bool(np.average(gaps_m > _STRAY_M, weights=np.square(points_m[:, 2])) > _STRAY_SHARE)


def _classroom_joints(data: Path) -> dict[str, dict[tuple[str, str], np.ndarray]]:
    """For each frame, and each person and the way that they face, (J, 3) column, row and depth; or NaN."""
    frames: dict[str, dict[tuple[str, str], np.ndarray]] = {}
    with (data / "classroom-joints.csv").open() as file:
        for row in csv.DictReader(file):
            people = frames.setdefault(row["frame"], {})
            joints = people.setdefault((row["person"], row["facing"]), _NOBODY.copy())
            if "hip" not in row["joint"]:  # the reference puts hips 10 cm lower
                joints[JOINT_NAMES.index(row["joint"])] = row["u_px"], row["v_px"], row["z_m"]
    return frames


def _errors_across_m(joints_m: np.ndarray, reference: np.ndarray, camera: gf.Camera) -> np.ndarray:
    """(2, known joints) at the reference's depth: as they are, and with their sides swapped."""
    is_known = np.isfinite(reference[:, 0])
    pixels = camera.project(np.stack([joints_m, joints_m[TWINS]])[:, is_known])
    return np.linalg.norm(pixels - reference[is_known, :2], axis=2) * reference[is_known, 2] / camera.fx


@app.command()
def sides(data: Path, tuning: Tuning = False, model: ModelFile = None) -> None:
    """Joints in the classroom, and how often left and right are swapped, by the way that people face."""
    references = _classroom_joints(data)
    paths = _frames(data / "classroom")
    paths = paths[:_CLASSROOM_TUNING_FRAMES] if tuning else paths[_CLASSROOM_TUNING_FRAMES:]
    rows = [["", "seen from", "people", "joints right", "swapped"]]
    for still in (True, False):
        tracker = gf.PeopleTracker(model=model, still=still)
        errors_m: dict[str, list[np.ndarray]] = {"front": [], "side": [], "back": []}
        for path in paths:
            frame = _frame(path, "classroom")
            assert frame.camera
            found_m = [person.joints_m for person in tracker(frame)] or [_NOBODY]
            for (_, facing), reference in references.get(path.name.removesuffix("_depth.png"), {}).items():
                candidates_m = (_errors_across_m(each, reference, frame.camera) for each in found_m)
                errors_m[facing].append(min(candidates_m, key=lambda each: each.mean(axis=1).min()))
        for facing, people in errors_m.items():
            right = np.mean(np.concatenate(people, axis=1)[0] <= _ACROSS_M)
            n_swapped = sum(swapped.mean() < given.mean() for given, swapped in people)
            rows.append(
                ["still" if still else "tracked", facing, str(len(people)), f"{right:.1%}", str(n_swapped)]
            )
    print(format_table(rows))


@app.command()
def empty(data: Path, tuning: Tuning = False, model: ModelFile = None) -> None:
    """How often someone is reported in rooms and on tables where there is no one."""
    tracker = gf.PeopleTracker(model=model, still=True)
    with_people = (data / "nyu13/with_people.txt").read_text().split()
    for name, split in (
        ("nyu13", "train" if tuning else "test"),
        ("tabletop", "learn" if tuning else "test"),
    ):
        paths = [
            path for path in _frames(data / name / split) if f"{split}/{path.name[:4]}" not in with_people
        ]
        count = sum(bool(tracker(_frame(path, name))) for path in paths)
        print(f"{name}/{split}: someone in {count} of {len(paths)} frames ({count / len(paths):.1%})")


def _pasted(pair: list[tuple[gf.Frame, np.ndarray]]) -> tuple[gf.Frame, list[np.ndarray]]:
    """Two people side by side, on a floor before a wall, and their joints there."""
    camera = pair[0][0].camera
    assert camera
    _, slopes = camera.rays(*np.indices(camera.shape)[::-1])
    lowest_m = max((slopes * each.depth).max() for each, _ in pair) / 1000
    floor_mm = 1000 * lowest_m / np.maximum(slopes, 1e-6)
    wall_mm = 1000 * (max(joints_m[_NECK, 2] for _, joints_m in pair) + _WALL_BEHIND_M)
    depth_mm = np.minimum(floor_mm, wall_mm).astype(np.uint16)
    moved_m = []
    for side, (each, joints_m) in zip((-1, 1), pair, strict=True):
        x_m, _, z_m = joints_m[_NECK]
        shift_px = round((side * _SHOULDER_TO_SHOULDER_M / 2 - x_m) * camera.fx / z_m)
        shifted_mm = np.roll(each.depth, shift_px, axis=1)
        np.copyto(depth_mm, shifted_mm, where=(shifted_mm > 0) & (shifted_mm < depth_mm))
        moved_m.append(joints_m + np.outer(joints_m[:, 2], (shift_px / camera.fx, 0, 0)))
    return gf.Frame(depth_mm, camera=camera), moved_m


@app.command()
def joints(data: Path, tuning: Tuning = False, model: ModelFile = None) -> None:
    """Joints within 10 cm of the Kinect's, for people alone and for pairs pasted shoulder to shoulder."""
    tracker = gf.PeopleTracker(model=model, still=True, mirrored=True)
    first, second = _subjects(data / "people", tuning)
    hits = np.array([_hits(_surest_m(tracker(frame)), true_m) for frame, true_m in first + second])
    print(f"alone: {hits[:, _SCORED].mean():.1%} of joints, {hits[:, _HANDS].mean():.1%} of hands and wrists")
    print(", ".join(f"{JOINT_NAMES[i]} {hits[:, i].mean():.0%}" for i in _SCORED))
    scorer = PeopleScorer(is_sequence=False)
    are_both_found = []
    for pair in (*zip(first, second[::-1], strict=True), *zip(second, first[7:] + first[:7], strict=True)):
        frame, true_m = _pasted(list(pair))
        assert frame.camera
        people = tracker(frame)
        alone = PeopleScorer(is_sequence=False)
        for each in (scorer, alone):
            each.add_joints(people, frame.depth, frame.camera, dict(zip("ab", true_m, strict=True)))
        are_both_found.append(alone.scores().recall == 1)
    scores = scorer.scores()
    assert scores.joints
    print(f"pairs: both found in {np.mean(are_both_found):.1%} of frames, {scores.joints.summary()}")


@app.command()
def clips(data: Path, tuning: Tuning = False, model: ModelFile = None) -> None:
    """Identities, shake, joints, bones and angles in real recordings of one person, tracked and not."""
    _follow([*_subjects(data / "clips", tuning)], model, mirrored=True)


@app.command()
def motions(count: int = 20, tuning: Tuning = False, model: ModelFile = None) -> None:
    """The same in simulated recordings, whose joints are exact. Each goes through three poses in 2.4 s."""
    simulator = gf.Simulator(gf.SimulatorSettings(_FIRST_SEED[tuning]))
    recordings = [
        [(gf.Frame(each.depth_mm, camera=each.camera), each.joints_m) for each in simulator.motion(i, 3, 24)]
        for i in range(count)
    ]
    _follow(recordings, model, mirrored=False)


def _follow(recordings: list[Recording], model: Path | None, *, mirrored: bool) -> None:
    for still in (True, False):
        tracker = gf.PeopleTracker(model=model, still=still, mirrored=mirrored)
        counts, shakes_m, hits, stretches, errors_deg, greatest_deg = [], [], [], [], [], []
        for clip in recordings:
            tracker.reset()
            answers = [tracker(frame) for frame, _ in clip]
            found_m = np.array([*map(_surest_m, answers)])
            true_m = np.array([joints_m for _, joints_m in clip])
            counts.append(len({person.id for people in answers for person in people}))
            shakes_m.append(np.linalg.norm(np.diff(found_m[:, _STEADY], 2, axis=0), axis=2))
            hits.append(_hits(found_m, true_m)[:, _SCORED])
            lengths_m = bone_lengths_m(found_m)
            stretches.append(np.nanmax(lengths_m / np.nanmedian(lengths_m, axis=0)))
            found_deg, true_deg = angles_deg(found_m), angles_deg(true_m)
            errors_deg.append(abs(found_deg - true_deg))
            greatest_deg.append((np.nanmax(found_deg, axis=0) - true_deg.max(axis=0))[:2])
        print(f"{'still' if still else 'tracked'}: {counts} numbers in the clips")
        print(f"  {np.concatenate(hits).mean():.1%} of joints within 10 cm")
        print(f"  shake {1000 * np.nanmedian(np.concatenate(shakes_m)):.1f} mm")
        print(f"  the longest bone is {max(stretches):.2f} times its median")
        print(f"  each elbow's greatest bend, less the reference's: {np.round(greatest_deg).tolist()}")
        print(f"  that is {np.median(np.abs(greatest_deg)):.1f}° off at the median")
        for name, pair in zip(ANGLE_NAMES[::2], np.hsplit(np.concatenate(errors_deg), 4), strict=True):
            median, most = np.nanpercentile(pair, (50, 90))
            print(f"  {name.removeprefix('left_')}s: {median:.0f}° at the median, {most:.0f}° in nine of ten")


@app.command()
def walks(count: int = 12, frames: int = 150, tuning: Tuning = False, model: ModelFile = None) -> None:
    """IDF1 and joints on simulated recordings of one to four people who cross."""
    _score_recordings("walk", count, range(frames), tuning, model)


@app.command()
def doorways(count: int = 20, tuning: Tuning = False, model: ModelFile = None) -> None:
    """How many are counted in simulated recordings of six people who pass beneath a ceiling camera."""
    counts = _score_recordings("doorway", count, range(0, 480, 2), tuning, model)
    print(f"numbers given to each six people: {counts}")


def _score_recordings(scene: str, count: int, indices: range, tuning: bool, model: Path | None) -> list[int]:
    """Prints the scores, and returns how many numbers were given out in each recording."""
    tracker = gf.PeopleTracker(model=model, frame_rate=FRAME_RATE / indices.step)
    scorer = PeopleScorer(is_sequence=True)
    counts = []
    for seed in range(_FIRST_SEED[tuning], _FIRST_SEED[tuning] + count):
        simulator = gf.Simulator(gf.SimulatorSettings(seed, scene=scene))
        tracker.cut()
        ids = set()
        for frame in map(AnnotatedFrame.simulated, map(simulator.frame, indices)):
            people = tracker(gf.Frame(frame.depth_mm, camera=frame.camera))
            _score(scorer, people, frame, str(seed))
            ids |= {person.id for person in people}
        counts.append(len(ids))
    _print(scorer)
    return counts


def _score(scorer: PeopleScorer, people: list[gf.Person], frame: AnnotatedFrame, recording: str) -> None:
    scorer.add_frame(people)
    scorer.add_mask(people, frame.parts < BACKGROUND, frame.depth_mm > 0)
    scorer.add_joints(
        people,
        frame.depth_mm,
        frame.camera,
        {f"{recording}/{i}": each for i, each in enumerate(frame.joints_m)},
    )


def _print(scorer: PeopleScorer) -> None:
    scores = scorer.scores()
    print(scores.summary())
    print(scores.joints and scores.joints.summary())


@app.command()
def crowds(frames: int = 400, scene: str = "crowd", tuning: Tuning = False, model: ModelFile = None) -> None:
    """People and joints in single simulated rooms, and how well the joints' confidence is calibrated.

    The scene may also be "ceiling", "seated" or "clutter".
    """
    tracker = gf.PeopleTracker(model=model, still=True)
    simulator = gf.Simulator(gf.SimulatorSettings(_FIRST_SEED[tuning], scene=scene))
    scorer = PeopleScorer(is_sequence=False)
    claims, hits = [], []
    for frame in map(AnnotatedFrame.simulated, map(simulator.frame, range(frames))):
        people = tracker(gf.Frame(frame.depth_mm, camera=frame.camera))
        _score(scorer, people, frame, "")
        for person in people:
            if owner := np.bincount(frame.people[person.mask], minlength=1).argmax():
                claims.append(person.joint_confidence)
                hits.append(_hits(person.joints_m, frame.joints_m[owner - 1]))
    _print(scorer)
    claimed, is_hit = np.ravel(claims), np.ravel(hits)
    for low in (0.1, 0.3, 0.5, 0.7, 0.9):
        chosen = (claimed >= low) & (claimed < low + 0.2)
        print(f"joints that claim {claimed[chosen].mean():.2f}: {is_hit[chosen].mean():.2f} are right")


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@app.command()
def speed(
    frames: int = 600, device: str = "auto", threads: int | None = None, model: ModelFile = None
) -> None:
    """Frames a second on raw 640×480 frames of three people, and the memory held. Linux only."""
    simulator = gf.Simulator(gf.SimulatorSettings(1002, 640, 480, "walk"))
    there = [simulator.frame(index) for index in range(60)]
    loop = there + there[::-1]
    tracker = gf.PeopleTracker((480, 640), there[0].focal_px, model=model, device=device, threads=threads)
    times_ms, counts, held_mb = [], [], []
    cpu_started_s = time.process_time()
    for index in range(frames):
        started_s = time.perf_counter()
        counts.append(len([person.mask for person in tracker(loop[index % len(loop)].depth_mm)]))
        times_ms.append(1000 * (time.perf_counter() - started_s))
        held_mb.append(_resident_mb())
    cpu_ms = 1000 * (time.process_time() - cpu_started_s) / frames
    print(f"{tracker}: {1000 / np.mean(times_ms):.1f} frames a second, with {np.mean(counts):.1f} people")
    print(f"p50 {np.median(times_ms):.1f} ms, p99 {np.percentile(times_ms, 99):.1f} ms; CPU {cpu_ms:.1f} ms")
    print(f"memory: {held_mb[frames // 4]:.0f} MB a quarter of the way, {held_mb[-1]:.0f} MB at the end")


@app.command()
def host(frames: int = 8, model: ModelFile = None) -> None:
    """What a raw 640×480 frame of three people costs the host when a card does the rest.

    The card is the emulated one, whose own time is left out.
    """
    sys.path.insert(0, str(Path(__file__).parents[2]))
    import emulator

    card = emulator.install(80 * 10**9)
    simulator = gf.Simulator(gf.SimulatorSettings(1002, 640, 480, "walk"))
    first, *others = map(simulator.frame, range(frames + 1))
    tracker = gf.PeopleTracker((480, 640), first.focal_px, model=model, device="cuda")
    tracker(first.depth_mm)
    card.reset_counts()
    times_ms = []
    for each in others:
        started_s = time.process_time() - card.emulating_s
        masks = [person.mask for person in tracker(each.depth_mm)]
        times_ms.append(1000 * (time.process_time() - card.emulating_s - started_s))
    print(f"a frame with {len(masks)} people: {np.median(times_ms):.2f} CPU ms on the host, at the median")
    names = "launches", "waits", "uploaded_bytes", "downloaded_bytes"
    print(", ".join(f"{card.counts[name] / frames:,.0f} {name.replace('_', ' ')}" for name in names))
    kernels, instructions = (sum(each.values()) / frames for each in (card.kernels, card.instructions))
    print(f"{kernels:.0f} kernels, of {instructions / 1e6:,.0f} million instructions")


if __name__ == "__main__":
    app()
