"""Label every pixel of a depth image with decision forests, on CUDA or the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuforest.errors import DeviceError, InputError, InputWarning

if TYPE_CHECKING:
    from gpuforest.body.simulator import Simulator, SimulatorSettings
    from gpuforest.body.writing import write_dataset
    from gpuforest.comparison import Comparison, compare
    from gpuforest.data.augment import Augmentation
    from gpuforest.data.dataset import Dataset, open_dataset
    from gpuforest.ensembles.adaboost import AdaBoost
    from gpuforest.ensembles.bayes import NaiveBayes
    from gpuforest.ensembles.boosting import GradientBoosting
    from gpuforest.ensembles.cascade import Cascade
    from gpuforest.ensembles.combining import Combination, combine
    from gpuforest.ensembles.forest import Bagging, ExtraTrees, RandomForest
    from gpuforest.ensembles.loading import load
    from gpuforest.ensembles.model import Model
    from gpuforest.ensembles.neighbours import NearestNeighbours
    from gpuforest.ensembles.regression import BaggedRegressor, BoostedRegressor
    from gpuforest.export import depth_features
    from gpuforest.labelling.labeller import Labeller, Labelling
    from gpuforest.metrics import Report
    from gpuforest.reports.assessment import assess
    from gpuforest.reports.survey import survey_dataset
    from gpuforest.streams.pipeline import Pipeline
    from gpuforest.streams.sources import open_source

__version__ = "0.1.0"

# Names are imported at first use, so that the command starts quickly.
_MODULES = {
    "body.simulator": ["Simulator", "SimulatorSettings"],
    "body.writing": ["write_dataset"],
    "comparison": ["Comparison", "compare"],
    "data.augment": ["Augmentation"],
    "data.dataset": ["Dataset", "open_dataset"],
    "ensembles.adaboost": ["AdaBoost"],
    "ensembles.bayes": ["NaiveBayes"],
    "ensembles.boosting": ["GradientBoosting"],
    "ensembles.cascade": ["Cascade"],
    "ensembles.combining": ["Combination", "combine"],
    "ensembles.forest": ["Bagging", "ExtraTrees", "RandomForest"],
    "ensembles.loading": ["load"],
    "ensembles.model": ["Model"],
    "ensembles.neighbours": ["NearestNeighbours"],
    "ensembles.regression": ["BaggedRegressor", "BoostedRegressor"],
    "export": ["depth_features"],
    "labelling.labeller": ["Labeller", "Labelling"],
    "metrics": ["Report"],
    "reports.assessment": ["assess"],
    "reports.survey": ["survey_dataset"],
    "streams.pipeline": ["Pipeline"],
    "streams.sources": ["open_source"],
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}
__all__ = ["DeviceError", "InputError", "InputWarning"]
__all__ += list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'gpuforest' has no attribute {name!r}")
    return getattr(import_module(f"gpuforest.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
