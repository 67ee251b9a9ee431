import json

import numpy as np
from PIL import Image


def labels_in(folder):
    """Every label file, in the order of their names."""
    return np.array([np.asarray(Image.open(path)) for path in sorted(folder.rglob("*_label.png"))])


def lines_of(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]
