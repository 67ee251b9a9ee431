"""`gpuforest inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gpuforest.cli.options import AsJson, DataOptions, print_result


def inspect(
    path: Annotated[Path, Argument(metavar="PATH", help="A depth file, a dataset's folder or a model.")],
    reading: DataOptions,
    as_json: AsJson = False,
) -> None:
    """Describe a depth file, a dataset or a model."""
    from gpuforest.data.dataset import describe_folder
    from gpuforest.data.depth import MILLIMETRE, has_reading, median_reading, read_depth, to_units
    from gpuforest.data.images import EXTENSIONS
    from gpuforest.data.store import FrameStore
    from gpuforest.ensembles.loading import load

    document: dict[str, object]
    if path.is_dir():
        store = FrameStore.read(reading.open(path), MILLIMETRE)
        pixels = dict(zip(store.classes.names, store.class_counts.sum(axis=0).tolist(), strict=True))
        document = {"frames": len(store), "median_m": store.median_m, "class_pixels": pixels}
    elif path.suffix.lower() in EXTENSIONS:
        unit_m = describe_folder(path.parent, reading.focal, reading.depth_unit).depth_unit_m
        depth = to_units(read_depth(path), unit_m, MILLIMETRE, path)
        document = {"width": depth.shape[1], "height": depth.shape[0]}
        document |= {"valid_pixels": int(has_reading(depth).sum()), "median_m": median_reading(depth) / 1000}
    else:
        model = load(path)
        print_result(model, model.describe(), as_json)
        return
    print_result("\n".join(f"{key}: {value}" for key, value in document.items()), document, as_json)
