"""Writing the CMake project: the library's sources, the kernels' headers that they include, and the model."""

import os
from collections.abc import Iterable
from pathlib import Path

from gpuforest.backends.cuda.sources import KERNEL_FOLDER
from gpuforest.core.provenance import Kind
from gpuforest.core.writer import Writer
from gpuforest.export.model_file import model_bytes
from gpuforest.models.estimator import Estimator

MODEL_NAME = "model.bin"

_PROJECT_FOLDER = Path(__file__).with_name("project")
_PROJECT_PATTERNS = "CMakeLists.txt", "*.cpp", "include/*.h", "src/*.h", "src/*.cpp"
_KERNEL_HEADERS = "appearance", "cells", "layout", "probe", "refinement", "scene", "shape", "units"
_EXPORTED = Kind("part of an export")


def _sources() -> dict[Path, bytes]:
    own = (path for pattern in _PROJECT_PATTERNS for path in sorted(_PROJECT_FOLDER.glob(pattern)))
    shared = (KERNEL_FOLDER / f"{name}.cuh" for name in _KERNEL_HEADERS)
    places = {path.relative_to(_PROJECT_FOLDER): path for path in own}
    places |= {Path("src", "kernels", path.name): path for path in shared}
    return {place: path.read_bytes() for place, path in places.items()}


def export_model(
    model: Estimator,
    folder: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> Path:
    """Write a CMake project whose library labels as `model.predict` does. Returns the model's file in it.

    Nothing is written if any file is refused. A source that is already right is not touched, so exporting
    another model to the same folder needs no new build.

    Args:
        model: A trained forest, boosted model or cascade, of depth, shape, colour and infrared.
        folder: Where the project goes. It is made if it is not there.
        overwrite: Also replace files that gpuforest did not write, or that were edited.
        inputs: Files that must not be replaced even so, such as the one that the model came from.
    """
    folder = Path(folder)
    files = {folder / place: content for place, content in _sources().items()}
    files[folder / MODEL_NAME] = model_bytes(model)
    with Writer(overwrite, inputs) as writer:
        batch = writer.reserve_folder(folder, [path.relative_to(folder).as_posix() for path in files])
        changed = [path for path in files if not path.is_file() or path.read_bytes() != files[path]]
        for path in changed:
            writer.check(path, _EXPORTED)
        batch.add({path: (files[path], _EXPORTED) for path in changed})
        batch.commit()
    return folder / MODEL_NAME
