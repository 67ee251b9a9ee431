"""`gpuforest evaluate`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gpuforest.cli.options import (
    AsJson,
    Backbone,
    DataOptions,
    DeviceOptions,
    ObjectOptions,
    Overwrite,
    print_result,
)
from gpuforest.core.errors import InputError


def evaluate(
    context: Context,
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model's file, or people for the tracker.")],
    data: Annotated[
        Path, Argument(metavar="DATA", help="Frames that were not trained on, with masks or joints.")
    ],
    reading: DataOptions,
    splitting: ObjectOptions,
    on: DeviceOptions,
    object_masks: Annotated[
        Path | None, Option(metavar="DIR", help="Masks that number each object, if they are not in DATA.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with pictures.")
    ] = None,
    mirrored: Annotated[bool, Option("--mirrored", help="The frames are mirror images.")] = False,
    sequence: Annotated[
        bool, Option("--sequence", help="Track people through the frames, and score who is who.")
    ] = False,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score a model against masks, any object masks, and joints.csv if it finds joints or people."""
    from gpuforest.body.joint_files import find_joint_file
    from gpuforest.body.tracking.votes import PACKAGED_FILE
    from gpuforest.core.provenance import PAGE
    from gpuforest.core.writer import Writer
    from gpuforest.reports.assessment import assess
    from gpuforest.reports.people_scoring import evaluate_people

    joint_file, _ = find_joint_file(data) or (None, None)
    inputs = chain([model_file, joint_file], reading.files_read(data))
    writer = context.with_resource(Writer(overwrite, inputs))
    if report is not None:
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{report} is not the name of a web page; end it with .html")
        writer.reserve(report, PAGE)
    options = vars(splitting) | reading.given
    is_packaged = str(model_file) == "people" and not model_file.is_file()
    model = on.load(PACKAGED_FILE if is_packaged else model_file, backbone)
    if sequence or "votes" in model.additions:
        if report or object_masks or splitting != ObjectOptions():
            raise InputError("people are scored with no page or objects; leave out --report and --objects")
        scores = evaluate_people(
            data, model, sequence=sequence, mirrored=mirrored, progress=True, **reading.given
        )
        print_result(scores, scores.to_dict(), as_json)
        return
    assessment = assess(model, data, mirrored=mirrored, object_masks=object_masks, progress=True, **options)
    try:
        print_result(assessment, assessment.to_dict(), as_json)
    finally:  # `| head` may have closed stdout
        if report is not None:
            writer.write(report, assessment.to_html(model_file.name).encode(errors="backslashreplace"), PAGE)
