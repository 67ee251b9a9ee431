"""`gpuforest combine`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gpuforest.cli.options import AsJson, DataOptions, DeviceOptions, Overwrite, print_result


def combine(
    context: Context,
    model_files: Annotated[list[Path], Argument(metavar="MODEL...", help="Models with the same classes.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    reading: DataOptions,
    on: DeviceOptions,
    by: Annotated[str, Option(metavar="average|vote|stacking|bayesian")] = "average",
    data: Annotated[
        Path | None,
        Option("--data", metavar="DATA", help="Frames that no member has seen, to fit the weights on."),
    ] = None,
    prior: Annotated[
        list[float] | None, Option(metavar="X", help="For bayesian, a weight for each model in turn.")
    ] = None,
    observations: Annotated[
        float | None, Option(metavar="X", help="For bayesian, what one frame counts as. By default 1.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make one model out of several."""
    from gpuforest.core.provenance import MODEL
    from gpuforest.core.writer import Writer
    from gpuforest.models.methods import combining

    dataset = reading.open(data) if data else None
    writer = context.with_resource(Writer(overwrite, chain(model_files, reading.files_read(data))))
    writer.reserve(output, MODEL)
    models = [on.load(path) for path in model_files]
    names = [str(path) for path in model_files]
    model = combining.combine(
        models, by, dataset, prior=prior or None, observations=observations, names=names, progress=True
    )
    writer.check(output, MODEL)
    model.save(output)
    print_result(f"{model}\nWrote {output}", {"model": str(output)} | model.describe(), as_json)
