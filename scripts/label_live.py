"""A camera loop: label each frame, and say where each class is. Copy this and change it.

python scripts/label_live.py my.gpuforest realsense
python scripts/label_live.py my.gpuforest recording.bag
"""

import argparse

import gpuforest as gf
from gpuforest.streams.sources import open_source

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("source", help="realsense, a recording, or a folder of frames from one camera")
args = parser.parse_args()

model, labeller = gf.load(args.model), None
for frame in open_source(args.source):  # or any loop that gives arrays of depth
    if labeller is None:
        focal, centre = (
            (frame.camera.fx, (frame.camera.cx, frame.camera.cy)) if frame.camera else (None, None)
        )
        labeller = model.labeller(frame.stored.shape, focal, centre=centre, depth_unit=frame.unit_m)
    labels = labeller(frame.stored)
    counts, centres_m = labeller.measure(frame.stored, labels)
    for name, count, (x, y, z) in zip(model.classes.names, counts, centres_m, strict=True):
        if count:
            print(f"{frame.name}: {name}, {count} pixels, at ({x:.2f}, {y:.2f}, {z:.2f}) m")
