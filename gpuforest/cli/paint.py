"""`gpuforest paint`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuforest.cli.options import DataOptions, DeviceOptions, SourceOptions

_SOURCES = "A folder, with or without masks; a recording; an NPY stack; or a camera, such as realsense."


def paint(
    source: Annotated[str, Argument(metavar="SOURCE", help=_SOURCES)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PROJECT", help="The folder to save in, or to go on with.")
    ],
    reading: DataOptions,
    taking: SourceOptions,
    on: DeviceOptions,
    port: Annotated[
        int | None, Option(metavar="N", help="By default the project's last, or 8642. 0 takes any.")
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets a tablet on the network in.")
    ] = "127.0.0.1",
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page.")] = True,
    features: Annotated[
        str | None,
        Option(metavar="depth,shape", help="What the trees see. By default, all that the frames have."),
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME|FOLDER", help="Another network for the family dinov2.")
    ] = None,
    every: Annotated[
        int | None, Option(metavar="N", help="Offer every N-th frame. By default, 200 of a recording.")
    ] = None,
    live: Annotated[bool, Option("--live", help="Take stdin as a camera, to capture frames from.")] = False,
) -> None:
    """Paint frames in a browser, and watch a model learn from each stroke."""
    import threading
    import webbrowser

    from gpuforest.core.extras import import_extra

    for module in ("starlette", "uvicorn", "pydantic"):
        import_extra(module, "paint", "painting")
    from gpuforest.paint.opening import open_workspace
    from gpuforest.paint.record import read_record
    from gpuforest.paint.server import PaintServer, listen

    options = reading.given | vars(taking) | vars(on)
    with (
        listen(host, port, read_record(output).port) as listener,
        open_workspace(
            source, output, features=features, backbone=backbone, every=every, live=live, **options
        ) as workspace,
    ):
        server = PaintServer(workspace, listener, host)
        print(server.address, flush=True)
        print(f"Open that address to paint. Each stroke is saved in {output}; Ctrl-C stops.", file=sys.stderr)
        if browser:
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.serve_until_stopped()
