"""Where a frame's files keep the planes that a user made: own_planes/NAME/FRAME.npy."""

from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import FAMILIES, Families
from gpuforest.data.layouts.names import File, read_name

FOLDER = "own_planes"


def is_own_plane(file: File) -> bool:
    return FOLDER in file.folders


def _file_of(image: Path, name: str) -> Path | None:
    """For the frame of this depth or picture. The folder lies beside that file, or beside its folder."""
    folder = image.absolute().parent
    stems = image.stem, read_name(File.at(image.name)).key
    paths = (place / FOLDER / name / f"{stem}.npy" for place in (folder, folder.parent) for stem in stems)
    return next(filter(Path.is_file, paths), None)


def own_plane_files(image: Path | str, families: Families) -> dict[str, Path]:
    """Those that there are, of the ones that these features need."""
    names = (name for name in families if name not in FAMILIES)
    return {name: path for name in names if (path := _file_of(Path(image), name))}


def read_own(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except (OSError, ValueError, MemoryError) as error:
        raise InputError(
            f"{path} cannot be read ({error}); save an array of numbers with numpy.save"
        ) from error
