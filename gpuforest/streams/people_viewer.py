"""Showing tracked people in Rerun."""

import numpy as np

from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.streams.people import TrackedFrame, joints_of
from gpuforest.streams.sinks.viewer import IMAGE, Recording

_MOST_POINTS = 5000  # a person


class PeopleViewer(Recording):
    """An output that logs depth, each pixel's person, and each person's 3D points and skeleton."""

    def __call__(self, frame: TrackedFrame) -> None:
        if self._stream is None:
            self._open("people", {"Points": ["world/points/**"], "Skeletons": ["world/people/**"]})
        rr = self._rr
        stream = self._stream
        view = frame.view
        self._log_depth(view.depth_mm, MILLIMETRE, view.focal_px, view.centre_px, frame.n_dropped)
        names = [(person.id, f"person {person.id}", colour_of(person.id)) for person in frame.people]
        stream.log("world", rr.AnnotationContext([(0, "no one", (0, 0, 0)), *names]))
        stream.log(f"{IMAGE}/people", rr.SegmentationImage(frame.numbers()))
        for path in ("world/points", "world/people"):  # or those who have left would linger
            stream.log(path, rr.Clear(recursive=True))
        for person in frame.people:
            places = np.flatnonzero(person.mask)
            points_m = view.points_m(places[:: len(places) // _MOST_POINTS + 1])
            stream.log(f"world/points/{person.id}", rr.Points3D(points_m, colors=colour_of(person.id)))
            self._log_skeleton(joints_of(person), f"world/people/{person.id}", colour_of(person.id))
