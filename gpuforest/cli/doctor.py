"""`gpuforest doctor`."""

from typing import Annotated

from typer import Exit, Option

from gpuforest.cli.options import AsJson, print_result


def doctor(
    threads: Annotated[int | None, Option(metavar="N", help="By default, one for each core.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say what is installed, which devices are usable, and whether they agree."""
    from gpuforest.reports.diagnosis import diagnose

    diagnosis = diagnose(threads)
    print_result(diagnosis, diagnosis.to_dict(), as_json)
    if not diagnosis.agree:
        raise Exit(1)
