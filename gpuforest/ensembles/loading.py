"""Opening a saved model of any method."""

import os
from pathlib import Path
from typing import Any

from gpuforest.backends import check_device
from gpuforest.backends.base import Backend
from gpuforest.ensembles import combining, regression  # noqa: F401  (importing a method registers it)
from gpuforest.ensembles.adaboost import AdaBoost
from gpuforest.ensembles.bayes import NaiveBayes
from gpuforest.ensembles.boosting import GradientBoosting
from gpuforest.ensembles.cascade import Cascade
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.forest import Bagging, ExtraTrees, RandomForest
from gpuforest.ensembles.learner import Classifier
from gpuforest.ensembles.model import Model
from gpuforest.ensembles.neighbours import NearestNeighbours
from gpuforest.errors import InputError
from gpuforest.modelfile import MALFORMED, damaged, read_members

_TRAINABLE: tuple[type[Classifier], ...] = (
    RandomForest,
    Bagging,
    ExtraTrees,
    AdaBoost,
    GradientBoosting,
    Cascade,
    NaiveBayes,
    NearestNeighbours,
)
METHODS = {method.method: method for method in _TRAINABLE}


def load(path: str | os.PathLike[str], device: str | Backend = "auto", threads: int | None = None) -> Any:
    """Read a model or a regressor, checking its checksum and every index that a kernel will follow."""
    check_device(device, threads)
    path = Path(path)
    members = read_members(path)
    try:
        return Estimator.restore(members, device, threads)
    except NotImplementedError as error:
        raise InputError(
            f"{path} holds a {error} model, which this gpuforest does not know; upgrade it"
        ) from None
    except MALFORMED as error:
        raise damaged(path, error) from error


def load_classifier(path: Path, device: str | Backend = "auto", threads: int | None = None) -> Model:
    model = load(path, device, threads)
    if not isinstance(model, Model):
        raise InputError(f"{path} predicts numbers, not classes; use it from Python, with gpuforest.load")
    return model
