"""How fast a run went, in memory that does not grow with its length."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any


class Durations:
    """Counts durations to three figures, so that a camera can run for days."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, milliseconds: float) -> None:
        self._counts[float(f"{milliseconds:.3g}")] += 1

    def percentile(self, percent: float) -> float | None:
        """The milliseconds that `percent` of the durations do not exceed, or None if there are none."""
        wanted = self._counts.total() * percent / 100
        seen = 0
        for milliseconds, count in sorted(self._counts.items()):
            seen += count
            if seen >= wanted:
                return milliseconds
        return None

    def to_dict(self) -> dict[str, float | None]:
        return {"p50": self.percentile(50), "p99": self.percentile(99)}

    def __str__(self) -> str:
        return f"p50 {self.percentile(50):g} ms, p99 {self.percentile(99):g} ms"


@dataclass
class Summary:
    """A run's frame counts and times, from when the labeller is warmed up. `print` it, or take `to_dict`."""

    n_frames: int = 0
    n_dropped: int = 0
    seconds: float = 0.0
    labelling: Durations = field(default_factory=Durations)
    latency: Durations = field(default_factory=Durations)  # from a frame's being read to its last sink
    n_people: int | None = None  # whom a tracker followed
    n_frames_with_people: int = 0

    def count_people(self, ids: list[int]) -> None:
        """Those of one frame. They are numbered from 1, in order of appearance."""
        self.n_people = max([self.n_people or 0, *ids])
        self.n_frames_with_people += bool(ids)

    @property
    def frames_per_second(self) -> float:
        return self.n_frames / self.seconds if self.seconds else 0.0

    def to_dict(self) -> dict[str, Any]:
        people = {"people_found": self.n_people, "frames_with_people": self.n_frames_with_people}
        return {
            "frames": self.n_frames,
            **({} if self.n_people is None else people),
            "dropped": self.n_dropped,
            "seconds": round(self.seconds, 3),
            "frames_per_second": round(self.frames_per_second, 2),
            "label_ms": self.labelling.to_dict(),
            "latency_ms": self.latency.to_dict(),
        }

    def __str__(self) -> str:
        if not self.n_frames:
            return "Labelled no frames"
        people = "" if self.n_people is None else "Found no people\n"
        if self.n_people:
            count = f"{self.n_people:,} {'person' if self.n_people == 1 else 'people'}"
            people = f"Found {count}, in {self.n_frames_with_people:,} of the frames\n"
        return people + (
            f"Labelled {self.n_frames:,} frame{'s' * (self.n_frames != 1)} at {self.frames_per_second:.1f} "
            f"a second, and dropped {self.n_dropped:,}\nLabelling: {self.labelling}\n"
            f"Latency, from read to written: {self.latency}"
        )
