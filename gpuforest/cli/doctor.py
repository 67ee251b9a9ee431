"""`gpuforest doctor`."""

from typer import Exit

from gpuforest.cli.options import AsJson, Threads, print_result


def doctor(threads: Threads = None, as_json: AsJson = False) -> None:
    """Say what is installed, which devices are usable, and whether they agree."""
    from gpuforest.reports.diagnosis import diagnose

    diagnosis = diagnose(threads)
    print_result(diagnosis, diagnosis.to_dict(), as_json)
    if not diagnosis.agree:
        raise Exit(1)
