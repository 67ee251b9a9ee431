"""`gpuforest label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuforest.cli.options import AsJson, DeviceOptions, FrameOptions, print_result


def label(
    model_file: Annotated[Path, Argument(metavar="MODEL")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="A depth file, or a folder of them.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where the labels go.")],
    reading: FrameOptions,
    on: DeviceOptions,
    overlay: Annotated[bool, Option("--overlay", help="Also draw the labels over the depth.")] = False,
    stride: Annotated[int, Option(metavar="N", help="Label every N-th row and column.")] = 1,
    mirrored: Annotated[bool, Option("--mirrored", help="The frames are mirror images.")] = False,
    as_json: AsJson = False,
) -> None:
    """Label depth frames, and write each as DIR/<name>_label.png."""
    from functools import lru_cache

    from gpuforest.data.dataset import describe_folder
    from gpuforest.data.depth import read_depth, to_units
    from gpuforest.data.folders import FrameFiles, find_depth, frame_name
    from gpuforest.files import write_atomically
    from gpuforest.pictures import draw_overlay, encode_png
    from gpuforest.progress import stage

    model = on.load(model_file)
    frames = [FrameFiles(frame_name(source), source)] if source.is_file() else find_depth(source)
    folder = source.parent if source.is_file() else source
    description = describe_folder(folder, reading.focal, reading.depth_unit)
    resolution_m, labeller_for = model.profile.resolution_m, lru_cache(8)(model.labeller)
    with stage("Labelling", len(frames), shown=True) as advance:
        for done, frame in enumerate(frames, 1):
            depth = to_units(read_depth(frame.depth), description.depth_unit_m, resolution_m, frame.depth)
            focal = description.frame_focal_px.get(frame.name, description.focal_px)
            labels = labeller_for(
                depth.shape, focal, depth_unit=resolution_m, stride=stride, mirrored=mirrored
            )(depth)
            write_atomically(output / f"{frame.name}_label.png", encode_png(labels, model.classes.palette))
            if overlay:
                picture = draw_overlay(depth, labels, model.classes.palette)
                write_atomically(output / f"{frame.name}_overlay.png", encode_png(picture))
            advance(done)
    print_result(f"Labelled {len(frames):,} frames into {output}", {"frames": len(frames)}, as_json)
