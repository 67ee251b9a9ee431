"""A camera loop: label each frame, and say where each class is. Copy this and change it.

python scripts/label_live.py my.gpuforest realsense
python scripts/label_live.py my.gpuforest recording.bag
"""

import argparse

import gpuforest as gf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("source", help="realsense, a recording, or a folder of frames from one camera")
args = parser.parse_args()

model = gf.load(args.model)
labeller = model.labeller()
for frame in gf.open_source(args.source):  # or any loop that makes a gf.Frame
    labels = labeller(frame)
    counts, centres_m = labeller.measure(frame, labels)
    for name, count, (x, y, z) in zip(model.classes.names, counts, centres_m, strict=True):
        if count:
            print(f"{frame.name}: {name}, {count} pixels, at ({x:.2f}, {y:.2f}, {z:.2f}) m")
