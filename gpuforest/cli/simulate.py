"""`gpuforest simulate`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from gpuforest.cli.options import AsJson, Threads, print_result
from gpuforest.core.errors import InputError


def _parse_joint_map(entries: list[str]) -> dict[str, str]:
    joint_map: dict[str, str] = {}
    for entry in entries:
        ours, equals, theirs = (piece.strip() for piece in entry.partition("="))
        if not equals:
            raise InputError(f"--joint-map is {entry!r}; write ours=theirs, such as left_elbow=LArm2")
        if joint_map.setdefault(ours, theirs) != theirs:
            raise InputError(f"--joint-map gives {ours} twice, as {joint_map[ours]} and {theirs}; keep one")
    return joint_map


def simulate(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty folder.")],
    frames: Annotated[int, Option(metavar="N", help="How many frames to write.")] = 1000,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives other people and poses.")] = 0,
    scene: Annotated[
        str,
        Option(
            metavar="NAME",
            help="One person: none or room. Several: crowd, ceiling, seated or clutter. "
            "A recording: walk or doorway.",
        ),
    ] = "none",
    backgrounds: Annotated[
        Path | None, Option(metavar="DIR", help="Depth frames of an empty room, to put a crowd into.")
    ] = None,
    focal: Annotated[float | None, Option(metavar="PX", help="The backgrounds' focal length.")] = None,
    depth_unit: Annotated[
        str | None, Option(metavar="1mm", help="What one of their counts measures.")
    ] = None,
    mocap: Annotated[
        Path | None, Option(metavar="DIR", help="A BVH file, or a folder of them, to take poses from.")
    ] = None,
    joint_map: Annotated[
        list[str] | None,
        Option(metavar="OURS=THEIRS", help="Name a BVH joint that is not recognised. May be repeated."),
    ] = None,
    mocap_share: Annotated[
        float | None, Option(metavar="X", help="The share of frames posed from --mocap. By default 0.4.")
    ] = None,
    turned_share: Annotated[
        float, Option(metavar="X", help="The share of people who do not face the camera.")
    ] = 0.2,
    width: Annotated[int, Option(metavar="PX")] = 320,
    height: Annotated[int, Option(metavar="PX")] = 240,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier simulation in DIR, even an edited one.")
    ] = False,
    store: Annotated[
        bool, Option("--store", help="Write one frame store, to train on, in place of PNG files.")
    ] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Simulate on this Dask cluster.")] = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Write depth frames of simulated people, with their 31 body parts and their joints."""
    from gpuforest.body.simulator import SimulatorSettings
    from gpuforest.body.writing import write_dataset
    from gpuforest.core.progress import stage

    if mocap is None and mocap_share is not None:
        raise InputError("--mocap-share sets how much motion capture is used; add --mocap")
    started = time.monotonic()
    settings = SimulatorSettings(
        seed=seed,
        width=width,
        height=height,
        scene=scene,
        mocap=mocap,
        joint_map=_parse_joint_map(joint_map or []),
        mocap_share=SimulatorSettings.mocap_share if mocap_share is None else mocap_share,
        turned_share=turned_share,
        backgrounds=backgrounds,
        focal=focal,
        depth_unit=depth_unit,
    )
    with stage("Simulating", frames, shown=True) as advance:
        simulator = write_dataset(
            settings, output, frames, threads, advance, overwrite=overwrite, store=store, client=scheduler
        )
    seconds = time.monotonic() - started
    poses = f", with {simulator.mocap_pose_count:,} distinct captured poses" if mocap else ""
    document = {"folder": str(output), "frames": frames, "seconds": round(seconds, 3)} | simulator.describe()
    print_result(f"Wrote {frames:,} frames to {output} in {seconds:.1f} s{poses}", document, as_json)
