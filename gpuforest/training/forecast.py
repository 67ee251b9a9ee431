"""Telling whether a job will fit a card, before its frames are read.

Frames need not fit, as they can pass in chunks, so it is the samples that decide. The forecast errs on the
low side. A job that passes it and still does not fit is found out when the frames are put on the card.
"""

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.core.errors import DeviceMemoryError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.augment import Augmentation
from gpuforest.data.dataset import Dataset
from gpuforest.training.bagging import default_pixels
from gpuforest.training.settings import Settings

_FRAMES_LOOKED_AT = 3


def _n_labelled(data: Dataset, number: int, settings: Settings) -> int:
    mask = np.asarray(data.using(settings.features).frame(number, settings.resolution).mask)
    return int(np.count_nonzero(mask != NO_LABEL)) if mask.ndim == 2 else mask[..., 0].size


def check_room(
    backend: Backend,
    data: Dataset,
    settings: Settings,
    augment: Augmentation | None,
    bytes_a_pixel: float,
    budget: int | None,
) -> None:
    """Raises DeviceMemoryError if the samples will not fit."""
    if not len(data):
        return
    n_frames = len(data) * (1 + (augment.n_copies(len(data)) if augment else 0))
    quota = settings.pixels or default_pixels(n_frames)
    try:
        backend.check_room(int(n_frames * quota * bytes_a_pixel), 0, budget)
    except DeviceMemoryError:  # but small or sparsely labelled frames give fewer pixels than are asked for
        numbers = np.unique(np.linspace(0, len(data) - 1, _FRAMES_LOOKED_AT).astype(int)).tolist()
        given = float(np.mean([min(_n_labelled(data, number, settings), quota) for number in numbers]))
        backend.check_room(int(n_frames * given * bytes_a_pixel), 0, budget)
