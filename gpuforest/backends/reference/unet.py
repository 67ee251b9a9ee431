"""The plain statement of the U-Net and its crops. `backends/unet.py` describes them."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpuforest.backends import unet
from gpuforest.backends.bodies import NO_PERSON, ZoneSamples
from gpuforest.backends.unet import CELL_BITS, CROP_CELLS, MAP_SIDES, Convolution, Crops
from gpuforest.core.arrays import Array


def new_crops(samples: ZoneSamples) -> Crops:
    n_zones, room = samples.places.shape
    return Crops(
        np.zeros((n_zones, CROP_CELLS, CROP_CELLS, unet.N_CHANNELS), np.float32),
        np.zeros((n_zones, room, 2), np.int32),
        np.zeros((n_zones, room, unet.N_OWN_FEATURES), np.float32),
    )


def _read(image: Array, rows: Array, columns: Array) -> Array:
    """int32, with −1 outside the frame."""
    height, width = image.shape
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(is_inside, image[rows * is_inside, columns * is_inside].astype(np.int32), -1)


def _half_cells(counts: Array, step: int) -> Array:
    """As pixels, rounded."""
    return counts * step + (1 << CELL_BITS) >> CELL_BITS + 1


def _points_m(rays: Array, width: int, rows: Array, columns: Array, depth_mm: Array) -> Array:
    z_m = depth_mm / 1000
    return np.stack([rays[columns] * z_m, rays[width + rows] * z_m, z_m], axis=-1)


def crop_zones(depth: Array, zones: Array, rays: Array, focal_px: float, samples: ZoneSamples) -> Crops:
    crops = new_crops(samples)
    width = depth.shape[1]
    for zone, count in enumerate(samples.counts.tolist()):
        if not count:
            continue
        pixels = np.stack(np.divmod(samples.places[zone, :count], width))
        own_mm = _read(depth, *pixels)
        middle = pixels.sum(axis=1) // count
        middle_mm = own_mm.sum() // count
        middle_m = _points_m(rays, width, middle[0], middle[1], middle_mm)
        step = max(unet.crop_scale(focal_px) // max(middle_mm, unet.NEAREST_MM), 1)

        ticks = _half_cells(np.arange(1 - CROP_CELLS, CROP_CELLS, 2), step)
        rows, columns = np.meshgrid(middle[0] + ticks, middle[1] + ticks, indexing="ij")
        cells_mm = _read(depth, rows, columns)
        owners = _read(zones, rows, columns)
        has_reading = cells_mm > 0
        points_m = _points_m(rays, width, rows * has_reading, columns * has_reading, cells_mm) - middle_m
        image = crops.images[zone]
        image[..., :3] = points_m.clip(-unet.FARTHEST_M, unet.FARTHEST_M) * has_reading[..., None]
        image[..., unet.RELIEF] = (image[..., 2] / unet.RELIEF_M).clip(-1, 1)
        image[..., unet.HAS_READING] = has_reading
        image[..., unet.IS_OUTSIDE] = cells_mm < 0
        image[..., unet.IS_OWN] = owners == zone + 1
        image[..., unet.IS_OTHERS] = (owners > 0) & (owners < NO_PERSON) & (owners != zone + 1)

        cells = (pixels.T - middle << CELL_BITS) // step + CROP_CELLS // 2
        crops.cells[zone, :count] = cells.clip(0, CROP_CELLS - 1)
        around = _half_cells(np.indices((unet.PATCH_SIDE,) * 2) - unet.PATCH_SIDE // 2, step)
        patches_mm = _read(depth, *(pixels[:, :, None] + around.reshape(2, 1, -1)))
        patches = np.where(patches_mm > 0, (patches_mm - own_mm[:, None]) / unet.PATCH_MM, 1)
        points_m = _points_m(rays, width, pixels[0], pixels[1], own_mm) - middle_m
        features = crops.own_features[zone, :count]
        features[:, :3] = points_m.clip(-unet.FARTHEST_M, unet.FARTHEST_M)
        features[:, 3 : 3 + unet.PATCH_SIDE**2] = patches.clip(-1, 1)
    return crops


def _convolve(maps: Sequence[Array], layer: Array, how: Convolution) -> Array:
    padded = np.pad(maps[how.source], ((1, 1), (1, 1), (0, 0)))
    windows = sliding_window_view(padded, (3, 3), axis=(0, 1))[:: how.stride, :: how.stride]
    side = len(windows)
    sums = windows.transpose(0, 1, 3, 4, 2).reshape(side, side, -1) @ layer[:-1] + layer[-1]
    if how.added:
        zoom = side // len(maps[how.added])
        sums += maps[how.added].repeat(zoom, axis=0).repeat(zoom, axis=1)
    return np.maximum(sums, 0)


def run_unet(layers: Sequence[Array], crops: Crops, counts: Array) -> Array:
    codes = np.zeros((*crops.cells.shape[:2], unet.code_length(layers)), np.float32)
    for zone in np.flatnonzero(counts):
        maps = [crops.images[zone]]
        for layer, how in zip(layers, unet.CONVOLUTIONS, strict=True):
            maps.append(_convolve(maps, layer, how))
        cells = crops.cells[zone].T
        read = (maps[each][tuple(cells * MAP_SIDES[each] // CROP_CELLS)] for each in unet.CODED_MAPS)
        codes[zone] = np.hstack([crops.own_features[zone], *read])
    return codes
