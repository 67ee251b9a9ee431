"""What the cascade, the combiners and augmentation give. Each subcommand prints one table."""

import argparse
from pathlib import Path

from timing import hardware, median_seconds

import gpuforest as gf
from gpuforest.core.tables import format_table


def cascade(learn: gf.Dataset, test: gf.Dataset) -> list[list[str]]:
    """A default cascade with balanced samples, against its last stage alone."""
    model = gf.Cascade(balanced=True).fit(learn, progress=True)
    stages = {"cascade": model, "last stage alone": model.last_stage}
    frames = [test.frame(i) for i in range(min(len(test), 40))]
    works = [lambda m=m: [m.predict(f) for f in frames] for m in stages.values()]
    rows = [["", "ms a frame", "mean class accuracy", "mean IoU"]]
    for (name, stage), seconds in zip(stages.items(), median_seconds(works, 3), strict=True):
        report = stage.evaluate(test)
        scores = f"{report.mean_class_accuracy:.4f}", f"{report.mean_iou:.4f}"
        rows.append([name, f"{1000 * seconds / len(frames):.1f}", *scores])
    return rows


def combine(learn: gf.Dataset, test: gf.Dataset) -> list[list[str]]:
    """One good member and two poor ones learn from three frames in four. The fourth fits the weights."""
    taught, held = learn[[i for i in range(len(learn)) if i % 4]], learn[::4]
    members = {
        "gradient-boosting": gf.GradientBoosting().fit(taught),
        "one tree of depth 2": gf.RandomForest(1, 2).fit(taught),
        "naive-bayes, 8 features": gf.NaiveBayes(pool_size=8).fit(taught),
    }
    rows = [["", "mean IoU", "weights"]]
    rows += [[name, f"{member.evaluate(test).mean_iou:.4f}", ""] for name, member in members.items()]
    for by, data in (("average", None), ("vote", None), ("stacking", held), ("bayesian", held)):
        model = gf.combine(list(members.values()), by, data)
        rows.append(
            [by, f"{model.evaluate(test).mean_iou:.4f}", ", ".join(f"{w:.2f}" for w in model.weights)]
        )
    return rows


def augment(learn: gf.Dataset, test: gf.Dataset) -> list[list[str]]:
    """Default forests on 10 evenly spread frames, each with another choice of frames and seed."""
    choices: dict[str, bool | gf.Augmentation] = {
        "none": False,
        "--augment": True,
        "--augment --mirror": gf.Augmentation(mirror=True),
    }
    rows, step = [["", "mean IoU", "each"]], max(len(learn) // 10, 1)
    for name, choice in choices.items():
        models = (gf.RandomForest(random_state=i).fit(learn[i::step][:10], augment=choice) for i in range(4))
        scores = [model.evaluate(test).mean_iou for model in models]
        rows.append([name, f"{sum(scores) / len(scores):.4f}", ", ".join(f"{score:.3f}" for score in scores)])
    return rows


if __name__ == "__main__":
    tables = {table.__name__: table for table in (cascade, combine, augment)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("learn", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--focal", type=float)
    args = parser.parse_args()
    rows = tables[args.table](*(gf.open_dataset(folder, args.focal) for folder in (args.learn, args.test)))
    print(f"{hardware()}\n{format_table(rows)}")
