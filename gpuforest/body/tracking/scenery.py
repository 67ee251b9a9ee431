"""What a fixed camera learns of its empty room."""

import numpy as np

#: A surface that stays where it is for this long becomes part of the room.
SETTLING_S = 3.0


class Scenery:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._room_mm = np.zeros(shape, np.float32)
        self._latest_mm = np.zeros(shape, np.float32)
        self._still_s = np.zeros(shape, np.float32)

    @staticmethod
    def _matches(depth_mm: np.ndarray, known_mm: np.ndarray) -> np.ndarray:
        """Within the sensor's noise, which grows with the square of the distance."""
        return np.abs(depth_mm - known_mm) < 20 + np.float32(6e-6) * np.square(known_mm)

    def holds(self, depth_mm: np.ndarray) -> np.ndarray:
        """(H, W) whether each reading is of the room."""
        return self._matches(depth_mm, self._room_mm)

    def observe(self, depth_mm: np.ndarray, is_exempt: np.ndarray, elapsed_s: float) -> None:
        """Learns from a frame, but for the pixels of people who have been seen to move."""
        has_reading = depth_mm > 0
        has_changed = has_reading & (is_exempt | ~self._matches(depth_mm, self._latest_mm))
        np.copyto(self._latest_mm, depth_mm, where=has_changed)
        self._still_s[has_changed] = 0
        self._still_s += np.float32(elapsed_s) * (has_reading & ~has_changed)
        np.copyto(self._room_mm, self._latest_mm, where=self._still_s >= SETTLING_S)
