import subprocess
import sys
from pathlib import Path

import numpy as np

import gpuforest as gf

SCRIPT = Path(__file__).parents[2] / "scripts/build_people_model.py"


def test_a_trial_of_the_packaged_models_recipe_gives_a_model_that_tracks(tmp_path, alone):
    subprocess.run(
        [sys.executable, SCRIPT, tmp_path / "trial.gpuforest", "--trial", "--workers", "1"], check=True
    )
    model = gf.load(tmp_path / "trial.gpuforest")
    assert len(model.additions["votes"].trees) == 3
    assert model.additions["votes"].unet
    tracker = gf.PeopleTracker(model=model, min_confidence=0.3, rotate=0)
    (person,) = tracker(gf.Frame(alone.depth_mm, camera=alone.camera))
    assert np.median(np.linalg.norm(person.joints_m - alone.joints_m, axis=1)) < 0.2
