import pytest

import gpuforest as gf
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.body.tracking.votes import packaged_model


@pytest.fixture(scope="session")
def packaged():
    return packaged_model("cpu", 1)


@pytest.fixture(scope="session")
def walk():
    """Four seconds, at ten frames a second, in which three people pass each other."""
    simulator = gf.Simulator(gf.SimulatorSettings(2, scene="walk"))
    return [AnnotatedFrame.simulated(simulator.frame(index)) for index in range(0, 120, 3)]


@pytest.fixture(scope="session")
def alone():
    """Someone who faces the camera, with the background removed."""
    return gf.Simulator(gf.SimulatorSettings(5, turned_share=0)).frame(1)


@pytest.fixture(scope="session")
def walk_folder(tmp_path_factory):
    """Eight frames of two people. Tests must not change it."""
    folder = tmp_path_factory.mktemp("walk")
    gf.write_dataset(gf.SimulatorSettings(1, scene="walk"), folder, 8, threads=1)
    return folder
