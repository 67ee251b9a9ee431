"""A model as a C++ library that needs no Python. Its sources are in `project`."""

# Version 0.1.0 defined this in a module of the same name as this package.
from gpuforest.models.labelling.feature_matrix import depth_features as depth_features
