"""`gpuforest export`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuforest.cli.options import AsJson, Overwrite, print_result
from gpuforest.core.families import COLOUR, DEPTH, INFRARED, image_of, in_order

_ENCODINGS = {DEPTH: "16-bit millimetres", COLOUR: "rgb8", INFRARED: "mono16"}


def export(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A forest, a boosted model or a cascade.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the project.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a model as a C++ library that needs no Python."""
    from gpuforest.export.writing import export_model
    from gpuforest.models.loading import load

    model = load(model_file, "numpy")
    written = export_model(model, output, overwrite=overwrite, inputs=[model_file])
    camera = model.profile.camera
    images = in_order(map(image_of, model.profile.families))
    encodings = [f"{image} as {_ENCODINGS[image]}" for image in images]
    build = output / "build"
    arguments = [build / "label", written, camera.width, camera.height, f"{camera.fx:g}"]
    lines = [
        f"Wrote {output}. To build it, and to label frames like those that it learnt from:",
        f"  {shlex.join(['cmake', '-S', str(output), '-B', str(build)])}",
        f"  {shlex.join(['cmake', '--build', str(build)])}",
        f"  {shlex.join(map(str, arguments))} < frames.raw > labels.raw",
        f"Each frame there has {', then '.join(encodings)}.",
    ]
    print_result("\n".join(lines), {"project": str(output), "model": str(written)}, as_json)
