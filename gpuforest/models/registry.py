"""Every kind of model, by the name that `--method` and the model file use.

Each class is imported when it is first wanted, so that the command starts quickly.
"""

from pkgutil import resolve_name
from typing import Any

CLASSIFIERS = {
    "forest": "gpuforest.models.methods.forest:RandomForest",
    "bagging": "gpuforest.models.methods.forest:Bagging",
    "extra-trees": "gpuforest.models.methods.forest:ExtraTrees",
    "adaboost": "gpuforest.models.methods.adaboost:AdaBoost",
    "gradient-boosting": "gpuforest.models.methods.boosting:GradientBoosting",
    "cascade": "gpuforest.models.methods.cascade:Cascade",
    "naive-bayes": "gpuforest.models.methods.bayes:NaiveBayes",
    "knn": "gpuforest.models.methods.neighbours:NearestNeighbours",
}
KINDS = CLASSIFIERS | {
    "combination": "gpuforest.models.methods.combining:Combination",
    "bagged-regression": "gpuforest.models.methods.regression:BaggedRegressor",
    "l2-boosting": "gpuforest.models.methods.regression:BoostedRegressor",
}
# What is learnt after the trees where the data allows it, and kept in the model's file. See `Addition`.
ADDITIONS = {
    "joints": "gpuforest.body.push_back:PushBack",
    "votes": "gpuforest.body.tracking.votes:OffsetVotes",
}


def estimator_class(method: str) -> Any:
    return resolve_name(KINDS[method])


def addition_class(name: str) -> Any:
    return resolve_name(ADDITIONS[name])
