"""Label every pixel of a depth image with decision forests, on CUDA or the CPU."""

from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gpuforest import aliases
from gpuforest.base.errors import DeviceError as DeviceError
from gpuforest.base.errors import InputError as InputError
from gpuforest.base.errors import InputWarning as InputWarning
from gpuforest.ensembles.registry import KINDS

if TYPE_CHECKING:
    from gpuforest.body.people.fitting import VoteSettings as VoteSettings
    from gpuforest.body.people.fitting import fit_votes as fit_votes
    from gpuforest.body.people.tracker import PeopleTracker as PeopleTracker
    from gpuforest.body.people.tracker import Person as Person
    from gpuforest.body.pose.estimator import PoseEstimator as PoseEstimator
    from gpuforest.body.simulation.simulator import Simulator as Simulator
    from gpuforest.body.simulation.simulator import SimulatorSettings as SimulatorSettings
    from gpuforest.body.simulation.writing import write_dataset as write_dataset
    from gpuforest.data.augment import Augmentation as Augmentation
    from gpuforest.data.dataset import Dataset as Dataset
    from gpuforest.data.dataset import open_dataset as open_dataset
    from gpuforest.ensembles.adaboost import AdaBoost as AdaBoost
    from gpuforest.ensembles.bayes import NaiveBayes as NaiveBayes
    from gpuforest.ensembles.boosting import GradientBoosting as GradientBoosting
    from gpuforest.ensembles.cascade import Cascade as Cascade
    from gpuforest.ensembles.combining import Combination as Combination
    from gpuforest.ensembles.combining import combine as combine
    from gpuforest.ensembles.forest import Bagging as Bagging
    from gpuforest.ensembles.forest import ExtraTrees as ExtraTrees
    from gpuforest.ensembles.forest import RandomForest as RandomForest
    from gpuforest.ensembles.loading import load as load
    from gpuforest.ensembles.model import Model as Model
    from gpuforest.ensembles.neighbours import NearestNeighbours as NearestNeighbours
    from gpuforest.ensembles.regression import BaggedRegressor as BaggedRegressor
    from gpuforest.ensembles.regression import BoostedRegressor as BoostedRegressor
    from gpuforest.evaluation.metrics import Report as Report
    from gpuforest.export.writing import export_model as export_model
    from gpuforest.labelling.feature_matrix import depth_features as depth_features
    from gpuforest.labelling.labeller import Labeller as Labeller
    from gpuforest.labelling.labeller import Labelling as Labelling
    from gpuforest.labelling.objects.finder import FoundObject as FoundObject
    from gpuforest.reports.assessment import assess as assess
    from gpuforest.reports.comparison import Comparison as Comparison
    from gpuforest.reports.comparison import compare as compare
    from gpuforest.reports.people_scoring import evaluate_people as evaluate_people
    from gpuforest.reports.survey import survey_dataset as survey_dataset
    from gpuforest.streams.pipeline import Pipeline as Pipeline
    from gpuforest.streams.sources import open_source as open_source

__version__ = "0.1.0"

# Names are imported at first use, so that the command starts quickly.
_PLACES = [
    *KINDS.values(),
    "gpuforest.body.people.fitting:VoteSettings",
    "gpuforest.body.people.fitting:fit_votes",
    "gpuforest.body.people.tracker:PeopleTracker",
    "gpuforest.body.people.tracker:Person",
    "gpuforest.body.pose.estimator:PoseEstimator",
    "gpuforest.body.simulation.simulator:Simulator",
    "gpuforest.body.simulation.simulator:SimulatorSettings",
    "gpuforest.body.simulation.writing:write_dataset",
    "gpuforest.data.augment:Augmentation",
    "gpuforest.data.dataset:Dataset",
    "gpuforest.data.dataset:open_dataset",
    "gpuforest.ensembles.combining:combine",
    "gpuforest.ensembles.loading:load",
    "gpuforest.ensembles.model:Model",
    "gpuforest.evaluation.metrics:Report",
    "gpuforest.export.writing:export_model",
    "gpuforest.labelling.feature_matrix:depth_features",
    "gpuforest.labelling.labeller:Labeller",
    "gpuforest.labelling.labeller:Labelling",
    "gpuforest.labelling.objects.finder:FoundObject",
    "gpuforest.reports.assessment:assess",
    "gpuforest.reports.comparison:Comparison",
    "gpuforest.reports.comparison:compare",
    "gpuforest.reports.people_scoring:evaluate_people",
    "gpuforest.reports.survey:survey_dataset",
    "gpuforest.streams.pipeline:Pipeline",
    "gpuforest.streams.sources:open_source",
]
_PLACE_OF = {place.partition(":")[2]: place for place in _PLACES}
if not TYPE_CHECKING:  # a type checker cannot work this list out, and goes by the imports above
    __all__ = ["DeviceError", "InputError", "InputWarning", *sorted(_PLACE_OF)]

    def __getattr__(name: str) -> Any:
        if name in _PLACE_OF:
            return resolve_name(_PLACE_OF[name])
        if f"gpuforest.{name}" in aliases.MOVED:
            return import_module(f"gpuforest.{name}")
        raise AttributeError(f"module 'gpuforest' has no attribute {name!r}")


aliases.install()


def __dir__() -> list[str]:
    return sorted({*globals(), *_PLACE_OF})
