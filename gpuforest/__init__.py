"""Label every pixel of a depth image with decision forests, on CUDA or the CPU."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from gpuforest.core.errors import DeviceError as DeviceError
from gpuforest.core.errors import InputError as InputError
from gpuforest.core.errors import InputWarning as InputWarning
from gpuforest.core.version import __version__ as __version__
from gpuforest.models.registry import KINDS

if TYPE_CHECKING:
    from gpuforest.body.floor import FloorFinder as FloorFinder
    from gpuforest.body.pose import PoseEstimator as PoseEstimator
    from gpuforest.body.simulator import Simulator as Simulator
    from gpuforest.body.simulator import SimulatorSettings as SimulatorSettings
    from gpuforest.body.tracking.fitting import VoteSettings as VoteSettings
    from gpuforest.body.tracking.fitting import fit_votes as fit_votes
    from gpuforest.body.tracking.tracker import PeopleTracker as PeopleTracker
    from gpuforest.body.writing import write_dataset as write_dataset
    from gpuforest.core.camera import Camera as Camera
    from gpuforest.core.frame import Frame as Frame
    from gpuforest.core.result import Person as Person
    from gpuforest.core.result import Result as Result
    from gpuforest.data.augment import Augmentation as Augmentation
    from gpuforest.data.dataset import Dataset as Dataset
    from gpuforest.data.opening import open_dataset as open_dataset
    from gpuforest.export.writing import export_model as export_model
    from gpuforest.models.evaluation.metrics import Report as Report
    from gpuforest.models.evaluation.scoring import mean_iou_scorer as mean_iou_scorer
    from gpuforest.models.labelling.feature_matrix import depth_features as depth_features
    from gpuforest.models.labelling.labeller import Labeller as Labeller
    from gpuforest.models.labelling.labeller import Labelling as Labelling
    from gpuforest.models.labelling.objects.finder import FoundObject as FoundObject
    from gpuforest.models.loading import load as load
    from gpuforest.models.methods.adaboost import AdaBoost as AdaBoost
    from gpuforest.models.methods.bayes import NaiveBayes as NaiveBayes
    from gpuforest.models.methods.boosting import GradientBoosting as GradientBoosting
    from gpuforest.models.methods.cascade import Cascade as Cascade
    from gpuforest.models.methods.combining import Combination as Combination
    from gpuforest.models.methods.combining import combine as combine
    from gpuforest.models.methods.forest import Bagging as Bagging
    from gpuforest.models.methods.forest import ExtraTrees as ExtraTrees
    from gpuforest.models.methods.forest import RandomForest as RandomForest
    from gpuforest.models.methods.neighbours import NearestNeighbours as NearestNeighbours
    from gpuforest.models.methods.regression import BaggedRegressor as BaggedRegressor
    from gpuforest.models.methods.regression import BoostedRegressor as BoostedRegressor
    from gpuforest.models.model import Model as Model
    from gpuforest.reports.assessment import assess as assess
    from gpuforest.reports.comparison import Comparison as Comparison
    from gpuforest.reports.comparison import compare as compare
    from gpuforest.reports.people_scoring import evaluate_people as evaluate_people
    from gpuforest.reports.survey import survey_dataset as survey_dataset
    from gpuforest.streams.pipeline import Pipeline as Pipeline
    from gpuforest.streams.sources import open_source as open_source

# Names are imported at first use, so that the command starts quickly.
_PLACES = [
    *KINDS.values(),
    "gpuforest.body.tracking.fitting:VoteSettings",
    "gpuforest.body.tracking.fitting:fit_votes",
    "gpuforest.body.tracking.tracker:PeopleTracker",
    "gpuforest.core.result:Person",
    "gpuforest.body.floor:FloorFinder",
    "gpuforest.body.pose:PoseEstimator",
    "gpuforest.body.simulator:Simulator",
    "gpuforest.body.simulator:SimulatorSettings",
    "gpuforest.body.writing:write_dataset",
    "gpuforest.core.camera:Camera",
    "gpuforest.core.frame:Frame",
    "gpuforest.core.result:Result",
    "gpuforest.data.augment:Augmentation",
    "gpuforest.data.dataset:Dataset",
    "gpuforest.data.opening:open_dataset",
    "gpuforest.models.methods.combining:combine",
    "gpuforest.models.loading:load",
    "gpuforest.models.model:Model",
    "gpuforest.models.evaluation.metrics:Report",
    "gpuforest.models.evaluation.scoring:mean_iou_scorer",
    "gpuforest.export.writing:export_model",
    "gpuforest.models.labelling.feature_matrix:depth_features",
    "gpuforest.models.labelling.labeller:Labeller",
    "gpuforest.models.labelling.labeller:Labelling",
    "gpuforest.models.labelling.objects.finder:FoundObject",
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
        raise AttributeError(f"module 'gpuforest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_PLACE_OF})
