"""`gpuforest evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gpuforest.cli.options import AsJson, DataOptions, DeviceOptions, print_result


def evaluate(
    model_file: Annotated[Path, Argument(metavar="MODEL")],
    data: Annotated[Path, Argument(metavar="DATA", help="Frames with masks that were not trained on.")],
    reading: DataOptions,
    on: DeviceOptions,
    as_json: AsJson = False,
) -> None:
    """Score a model against masks."""
    report = on.load(model_file).evaluate(reading.open(data), progress=True)
    print_result(report, report.to_dict(), as_json)
