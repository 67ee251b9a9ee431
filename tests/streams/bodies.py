"""A small model of body parts, trained once for the tests that need joints."""

from functools import cache

import gpuforest as gf
from gpuforest.body.simulator import SimulatorSettings
from gpuforest.body.writing import write_dataset


@cache
def body_files(root):
    """The model's file, and a folder of three other frames with masks and a joints.csv."""
    for name, seed, count in (("learn", 0, 40), ("test", 1, 3)):
        write_dataset(
            SimulatorSettings(seed, 160, 120, turned_share=0), root / "body" / name, count, threads=1
        )
    model = gf.RandomForest(1, 12, pixels=500, device="cpu").fit(gf.open_dataset(root / "body/learn"))
    model.save(root / "body/body.gpuforest")
    return root / "body/body.gpuforest", root / "body/test"
