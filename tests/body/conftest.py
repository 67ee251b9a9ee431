import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpuforest as gf
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.body.writing import write_dataset

# name: (parent, offset in metres). A T-pose with y up that faces +z, listed depth first as BVH wants.
_TRUNK = {"Hips": (None, (0, 0, 0)), "Chest": ("Hips", (0, 0.3, 0)), "Head": ("Chest", (0, 0.35, 0))}
_ARM = {
    "Arm": ("Chest", (0.18, 0.18, 0)),
    "ForeArm": ("Arm", (0.28, 0, 0)),
    "Hand": ("ForeArm", (0.25, 0, 0)),
}
_LEG = {"UpLeg": ("Hips", (0.09, 0, 0)), "Leg": ("UpLeg", (0, -0.43, 0)), "Foot": ("Leg", (0, -0.4, 0))}
_SKELETON = _TRUNK | {
    side + name: (parent if parent in _TRUNK else side + parent, (sign * x, y, z))
    for limb in (_ARM, _LEG)
    for side, sign in (("Left", 1), ("Right", -1))
    for name, (parent, (x, y, z)) in limb.items()
}


def _bvh_text(frames, order="ZXY", scale=1.0, z_up=False, rename=str, six_channels=False):
    """Each of `frames` maps joints to rotation vectors in degrees, about the axes of the y-up skeleton."""
    axes = Rotation.from_euler("x", 90 * z_up, degrees=True)
    offsets = {name: axes.apply(offset) * scale for name, (_, offset) in _SKELETON.items()}
    placed = [name for name in _SKELETON if six_channels or name == "Hips"]

    def numbers(values):
        return " ".join(f"{value:.6f}" for value in values)

    def block(name):
        channels = [f"{axis}position" for axis in "XYZ" if name in placed] + [f"{a}rotation" for a in order]
        children = [block(child) for child, (parent, _) in _SKELETON.items() if parent == name]
        return "\n".join(
            [
                f"{'ROOT' if name == 'Hips' else 'JOINT'} {rename(name)}\n{{",
                f"OFFSET {numbers(offsets[name])}\nCHANNELS {len(channels)} {' '.join(channels)}",
                *(children or [f"End Site\n{{\nOFFSET {numbers(offsets[name] / 4)}\n}}"]),
                "}",
            ]
        )

    def values(frame, name):
        turn = Rotation.from_rotvec(axes.apply(np.array(frame.get(name, (0, 0, 0)), float)), degrees=True)
        return numbers([*(offsets[name] if name in placed else ()), *turn.as_euler(order, degrees=True)])

    rows = [" ".join(values(frame, name) for name in _SKELETON) for frame in frames]
    motion = "\n".join([f"MOTION\nFrames: {len(frames)}\nFrame Time: 0.0333", *rows])
    return f"HIERARCHY\n{block('Hips')}\n{motion}\n"


@pytest.fixture
def write_bvh(tmp_path):
    pytest.importorskip("bvhio")

    def write(name, frames, **convention):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(_bvh_text(frames, **convention))
        return path

    return write


@pytest.fixture(scope="session")
def people():
    """Frames of people who face the camera."""
    simulator = Simulator(SimulatorSettings(seed=5, turned_share=0))
    return [simulator.frame(index) for index in range(100)]


@pytest.fixture(scope="session")
def body_folders(tmp_path_factory):
    """Small simulated datasets to learn from and to test on. Tests must not change them."""
    root = tmp_path_factory.mktemp("bodies")
    for name, seed, count in (("train", 0, 300), ("test", 1, 30)):
        write_dataset(SimulatorSettings(seed, 160, 120, turned_share=0), root / name, count, threads=1)
    return root / "train", root / "test"


@pytest.fixture(scope="session")
def body_model(body_folders):
    return gf.RandomForest(2, 16, pixels=400, device="cpu", threads=1).fit(gf.open_dataset(body_folders[0]))
