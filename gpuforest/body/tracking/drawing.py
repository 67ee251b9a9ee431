"""People over a picture of their frame."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuforest.body.pose.drawing import draw_skeleton
from gpuforest.body.tracking.tracker import Person
from gpuforest.core.limits import NO_LABEL
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.pictures import tint

_LINES_A_PICTURE = 20  # sets the size of the numbers


def draw_people(
    grey: np.ndarray, people: Sequence[Person], focal_px: float, centre_px: tuple[float, float] | None = None
) -> np.ndarray:
    """(H, W, 3) uint8: each person in a colour of their own over (H, W) `grey`, with skeleton and number."""
    places = np.full(grey.shape, NO_LABEL, np.uint8)
    palette = np.zeros((NO_LABEL + 1, 3), np.uint8)
    for place, person in enumerate(people):
        places[person.mask] = place
        palette[place] = colour_of(person.id)
    picture = tint(grey, places, palette)
    for person in people:
        picture = draw_skeleton(picture, person.joints_m, person.joint_confidence, focal_px, centre_px)
    image = Image.fromarray(picture)
    size_px = max(len(grey) // _LINES_A_PICTURE, 10)
    font = ImageFont.load_default(size_px)
    for person in people:
        rows, columns = np.nonzero(person.mask)
        if len(rows):
            place_px = float(columns[rows < rows[0] + size_px].mean()), max(int(rows[0]) - 3, size_px)
            ImageDraw.Draw(image).text(
                place_px, str(person.id), "white", font, "ms", stroke_width=2, stroke_fill="black"
            )
    return np.array(image)
