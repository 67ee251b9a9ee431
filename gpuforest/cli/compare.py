"""`gpuforest compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gpuforest.cli.options import AsJson, DataOptions, DeviceOptions, Overwrite, print_result


def compare(
    context: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of depth frames and their masks.")],
    reading: DataOptions,
    on: DeviceOptions,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Frames to score on. By default a quarter is held out.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="M", help="A method to compare. May be repeated; by default all.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="F,F", help="What the models see: depth, shape, colour, infrared.")
    ] = None,
    refine: Annotated[bool, Option("--refine/--no-refine", help="Smooth the probabilities.")] = True,
    pixels: Annotated[int | None, Option(metavar="N", help="Samples from each frame.")] = None,
    balanced: Annotated[
        bool | None, Option("--balanced/--no-balanced", help="Draw as many samples of each class.")
    ] = None,
    random_state: Annotated[int, Option("--seed", metavar="N")] = 0,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Plot accuracy against time, as PNG, SVG or PDF.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train every method on one split, and set their scores beside their times."""
    from gpuforest.core import checks
    from gpuforest.core.provenance import PICTURE, Kind
    from gpuforest.core.writer import Writer
    from gpuforest.reports import comparison

    datasets = [reading.open(folder) for folder in (data, test) if folder]
    writer = context.with_resource(Writer(overwrite, reading.files_read(data, test)))
    kind = PICTURE if plot and plot.suffix.lower() == ".png" else Kind("plot")
    if plot:
        checks.choice("--plot's extension", plot.suffix.lower(), (".png", ".svg", ".pdf"))
        writer.reserve(plot, kind)
    result = comparison.compare(
        *datasets,
        methods=method and [name.strip() for given in method for name in given.split(",")],
        features=features,
        refine=refine,
        pixels=pixels,
        balanced=balanced,
        random_state=random_state,
        device=on.device,
        threads=on.threads,
        progress=True,
    )
    try:
        print_result(result, result.to_dict(), as_json)
    finally:  # `| head` may have closed stdout
        if plot:
            writer.write(plot, result.plot(plot.suffix.lower()[1:]), kind)
