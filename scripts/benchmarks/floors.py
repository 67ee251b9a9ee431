"""How often the floor is found in real rooms, and how steady it is before a fixed camera.

python scripts/benchmarks/floors.py DATA [--tuning]
"""

import argparse
import time
from pathlib import Path

import numpy as np

import gpuforest as gf

_SHOWN_SHARE = 0.03  # of a frame's pixels, for its floor to count as in sight
_RIGHT_M = 0.1  # the median distance of the true floor's pixels from the plane
_FIRST_REPORTED = 54


def rooms(folder: Path) -> None:
    data = gf.open_dataset(folder)
    (floor_value,) = (each.value for each in data.description.classes if each.name == "floor")
    in_sight = []
    out_of_sight = []
    for frame in map(data.frame, range(len(data))):
        floor = gf.FloorFinder()(frame)
        rows, columns = np.nonzero((frame.mask == floor_value) & (frame.depth > 0))
        if not len(rows):
            out_of_sight.append(floor is None)
        elif len(rows) >= _SHOWN_SHARE * frame.mask.size and frame.camera:
            points_m = frame.camera.points(columns, rows, frame.depth[rows, columns] / 1000)
            in_sight.append(np.median(abs(floor.points(points_m)[:, 1])) if floor else np.nan)
    errors_m = np.array(in_sight)
    right, wrong = np.mean(errors_m < _RIGHT_M), np.mean(errors_m >= _RIGHT_M)
    print(f"{len(errors_m)} rooms with the floor in sight: {right:.1%} right, {wrong:.1%} wrong")
    print(f"{len(out_of_sight)} with no floor: {np.mean(out_of_sight):.1%} are said to have none")


def fixed_camera(folder: Path, is_tuning: bool) -> None:
    data = gf.open_dataset(folder, focal=568.4)
    data = data[:_FIRST_REPORTED] if is_tuning else data[_FIRST_REPORTED:]
    tracker = gf.PeopleTracker(frame_rate=3)
    finder = gf.FloorFinder()
    floors = []
    times_ms = []
    for frame in map(data.frame, range(len(data))):
        people = tracker(frame)
        started_s = time.thread_time()
        floors.append(finder(frame, people))
        times_ms.append(1000 * (time.thread_time() - started_s))
    found = [floor for floor in floors if floor]
    heights_m = np.array([floor.height_m for floor in found])
    tilts_deg = np.degrees(np.arccos(np.clip([floor.normal @ found[-1].normal for floor in found], -1, 1)))
    print(
        f"classroom: a floor in {len(found)} of {len(floors)} frames, {heights_m[-1]:.2f} m down; it moves "
        f"by {1000 * np.ptp(heights_m):.1f} mm and {tilts_deg.max():.2f}°; {np.median(times_ms):.1f} ms each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="use the frames that may be tuned on")
    options = parser.parse_args()
    rooms(options.data / "nyu13" / ("train" if options.tuning else "test"))
    fixed_camera(options.data / "classroom", options.tuning)


if __name__ == "__main__":
    main()
