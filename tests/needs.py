import os

import pytest

ON_GPU = bool(os.environ.get("GPUFOREST_GPU"))


def need(condition, reason):
    """A developer may lack a tool. In CI, a check of the kernels that does not run is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
