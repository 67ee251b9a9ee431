"""Every kind of model, by the name that `--method` and the model file use.

Each class is imported when it is first wanted, so that the command starts quickly.
"""

from pkgutil import resolve_name
from typing import Any

CLASSIFIERS = {
    "forest": "gpuforest.ensembles.forest:RandomForest",
    "bagging": "gpuforest.ensembles.forest:Bagging",
    "extra-trees": "gpuforest.ensembles.forest:ExtraTrees",
    "adaboost": "gpuforest.ensembles.adaboost:AdaBoost",
    "gradient-boosting": "gpuforest.ensembles.boosting:GradientBoosting",
    "cascade": "gpuforest.ensembles.cascade:Cascade",
    "naive-bayes": "gpuforest.ensembles.bayes:NaiveBayes",
    "knn": "gpuforest.ensembles.neighbours:NearestNeighbours",
}
KINDS = CLASSIFIERS | {
    "combination": "gpuforest.ensembles.combining:Combination",
    "bagged-regression": "gpuforest.ensembles.regression:BaggedRegressor",
    "l2-boosting": "gpuforest.ensembles.regression:BoostedRegressor",
}
# What is learnt after the trees where the data allows it, and kept in the model's file. See `Addition`.
ADDITIONS = {
    "joints": "gpuforest.body.pose.finder:JointFinder",
    "votes": "gpuforest.body.people.votes:OffsetVotes",
}


def estimator_class(method: str) -> Any:
    return resolve_name(KINDS[method])


def addition_class(name: str) -> Any:
    return resolve_name(ADDITIONS[name])
