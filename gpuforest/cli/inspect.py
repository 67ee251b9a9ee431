"""`gpuforest inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gpuforest.cli.messages import flags_by_keyword, with_flags
from gpuforest.cli.options import AsJson, DataOptions, Overwrite, SourceOptions, print_result
from gpuforest.core.errors import InputError

_OF_MASKS = "ignore", "mask_files", "mask_array", "mask_values"
_PATHS = "A model, a dataset's folder, a frame store, or anything that `label` reads."


def inspect(
    context: Context,
    path: Annotated[str, Argument(metavar="PATH", help=_PATHS)],
    reading: DataOptions,
    taking: SourceOptions,
    previews: Annotated[Path | None, Option(metavar="DIR", help="Write 8-bit pictures to paint on.")] = None,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="Write the depth as a dataset to be painted.")
    ] = None,
    every: Annotated[int | None, Option(metavar="N", help="Write every N-th frame.")] = None,
    frames: Annotated[int | None, Option(metavar="N", help="Stop after writing N frames.")] = None,
    features: Annotated[
        str, Option(metavar="depth,colour", help="What --export writes: depth, with colour or infrared.")
    ] = "depth",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Describe a depth file, a recording, a dataset or a model, or get frames ready for painting."""
    from gpuforest.core.writer import Writer
    from gpuforest.data.opening import store_at
    from gpuforest.models.loading import load
    from gpuforest.paint.exporting import export_frames
    from gpuforest.reports.frame_summary import summarise_first_frame
    from gpuforest.reports.survey import survey_dataset
    from gpuforest.streams.sources import holds_depth, open_source
    from gpuforest.streams.sources.bag import is_recording

    of_depth = {name: value for name, value in reading.given.items() if name not in _OF_MASKS}
    if previews or export:
        source = open_source(path, **vars(taking), **of_depth)
        writer = Writer(overwrite, reading.files_read(path))
        every = 1 if every is None else every
        count = export_frames(source, export, previews, every, frames, features, writer)
        places = " and ".join(str(place) for place in (export, previews) if place)
        print_result(f"Wrote {count:,} frame{'s' * (count != 1)} to {places}", {"frames": count}, as_json)
    elif every is not None or frames is not None:
        raise InputError("--every and --frames choose the frames to write; add --previews or --export")
    elif not holds_depth(path):
        model = load(path)
        importances = model.importances
        facts = model.describe() | {"importances": importances and importances.to_dict()}
        print_result(f"{model}\n\n{importances}" if importances else model, facts, as_json)
    elif (Path(path).is_dir() and not is_recording(Path(path))) or store_at(Path(path)):
        survey = survey_dataset(path, progress=True, **reading.given)
        flags = flags_by_keyword(context.find_root().command)
        print_result(with_flags(survey, flags), survey.to_dict(), as_json)
        if survey.errors:
            raise InputError(f"{len(survey.errors):,} frame(s) cannot be used. The first: {survey.errors[0]}")
    else:
        summary = summarise_first_frame(open_source(path, **vars(taking), **of_depth))
        print_result(summary, summary.to_dict(), as_json)
