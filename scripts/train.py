"""Train a forest, score it on frames that it has not seen, and save it. Copy this and change it.

python scripts/train.py data/train data/test my.gpuforest --focal 525
"""

import argparse

import gpuforest as gf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", help="a folder of depth frames and masks")
parser.add_argument("test", help="another, from a different recording")
parser.add_argument("model", help="the file to write")
parser.add_argument("--focal", type=float, help="in pixels, if there is no dataset.json")
args = parser.parse_args()

train, test = gf.open_dataset(args.train, args.focal), gf.open_dataset(args.test, args.focal)
model = gf.RandomForest(n_estimators=3, max_depth=20, random_state=0).fit(train, progress=True)
model.save(args.model)
print(model.evaluate(test))
