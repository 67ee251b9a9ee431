import subprocess
import sys
from pathlib import Path

import numpy as np

import gpuforest as gf

SCRIPT = Path(__file__).parents[2] / "scripts/build_people_model.py"


def test_a_trial_of_the_packaged_models_recipe_gives_a_model_that_tracks(tmp_path, alone):
    stages = tmp_path / "stages"
    build = [sys.executable, SCRIPT, "--trial", "--workers", "1", "--checkpoint", stages]
    subprocess.run([*build, tmp_path / "trial.gpuforest"], check=True)
    finished = {file: file.stat().st_mtime_ns for file in stages.glob("*.gpuforest")}
    subprocess.run([*build, tmp_path / "again.gpuforest"], check=True)
    assert len(finished) == 5
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    model = gf.load(tmp_path / "again.gpuforest")
    assert len(model.additions["votes"].trees) == 3
    assert model.additions["votes"].unet
    tracker = gf.PeopleTracker(model=model, min_confidence=0.3, rotate=0)
    (person,) = tracker(gf.Frame(alone.depth_mm, camera=alone.camera))
    assert np.median(np.linalg.norm(person.joints_m - alone.joints_m, axis=1)) < 0.2
