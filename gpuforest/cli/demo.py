"""`gpuforest demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpuforest.cli.options import AsJson, DeviceOptions, Overwrite, print_result
from gpuforest.cli.precompile import precompile


def demo(
    on: DeviceOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="A new folder, or that of an earlier demo.")
    ] = Path("demo"),
    frames: Annotated[int, Option(metavar="N", help="Frames to learn from.")] = 4000,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Track the people in a simulated room. Then learn body parts, score the model, and draw it all."""
    from gpuforest.backends import select_backend
    from gpuforest.reports.demo import run_demo

    backend = select_backend(on.device, on.threads)
    precompile(backend, "tracking", "training", "labelling")
    result = run_demo(output, frames, device=backend, threads=on.threads, progress=True, overwrite=overwrite)
    print_result(result, result.to_dict(), as_json)
