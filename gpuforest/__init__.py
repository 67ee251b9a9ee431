"""Label every pixel of a depth image with decision forests, on CUDA or the CPU."""

from gpuforest.data.dataset import Dataset, open_dataset
from gpuforest.ensembles.forest import RandomForest
from gpuforest.ensembles.loading import load
from gpuforest.ensembles.model import Model
from gpuforest.errors import DeviceError, InputError, InputWarning
from gpuforest.labeller import Labeller
from gpuforest.metrics import Report

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "DeviceError",
    "InputError",
    "InputWarning",
    "Labeller",
    "Model",
    "RandomForest",
    "Report",
    "load",
    "open_dataset",
]
