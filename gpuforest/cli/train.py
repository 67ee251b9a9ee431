"""`gpuforest train`."""

import re
import sys
import time
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpuforest.cli.options import AsJson, DataOptions, DeviceOptions, print_result
from gpuforest.errors import InputError

if TYPE_CHECKING:
    from gpuforest.ensembles.learner import Classifier

METHOD_NAMES = "forest, bagging, extra-trees, adaboost, gradient-boosting, cascade, naive-bayes or knn"


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class Settings:
    """Named as the Python API names them. Those that are left out keep the method's default."""

    n_estimators: Annotated[int | None, _option("--trees", "N", "Trees, or the most rounds of boosting.")] = (
        None
    )
    max_depth: Annotated[int | None, _option("--max-depth", "N", "Levels of splits in a tree.")] = None
    pixels: Annotated[int | None, _option("--pixels", "N", "Samples from each frame.")] = None
    random_state: Annotated[int | None, _option("--seed", "N", "By default 0.")] = None
    balanced: Annotated[
        bool | None, _option("--balanced/--no-balanced", None, "Draw about as many samples of each class.")
    ] = None
    n_candidates: Annotated[int | None, _option("--candidates", "N", "Features tried at each node.")] = None
    pool_size: Annotated[int | None, _option("--pool-size", "N", "Use a fixed pool of features.")] = None
    n_bins: Annotated[int | None, _option("--bins", "N", "One more than a feature's thresholds.")] = None
    screening: Annotated[
        bool | None, _option("--screening/--no-screening", None, "Weed candidates out on subsamples.")
    ] = None
    criterion: Annotated[str | None, _option("--criterion", "entropy|gini", "What a split improves.")] = None
    min_samples_leaf: Annotated[int | None, _option("--min-leaf", "N", "The fewest samples in a leaf.")] = (
        None
    )
    max_leaf_nodes: Annotated[int | None, _option("--max-leaves", "N", "The most leaves in a tree.")] = None
    bootstrap: Annotated[
        str | None, _option("--bootstrap", "auto|frames|pixels|none", "What to resample.")
    ] = None
    frames_per_tree: Annotated[
        int | None, _option("--frames-per-tree", "N", "Give each tree its own frames.")
    ] = None
    smoothing: Annotated[float | None, _option("--smoothing", "X", "How far leaves lean to parents.")] = None
    learning_rate: Annotated[float | None, _option("--learning-rate", "X", "Boosting's shrinkage.")] = None
    l2_regularization: Annotated[float | None, _option("--l2", "X", "The penalty on boosted leaves.")] = None
    subsample: Annotated[float | None, _option("--subsample", "X", "The share of samples in a round.")] = None
    validation_fraction: Annotated[
        float | None, _option("--validation", "X", "The share of frames held out to stop early.")
    ] = None
    patience: Annotated[int | None, _option("--patience", "N", "Rounds to wait for a better score.")] = None
    first_depth: Annotated[
        int | None, _option("--first-depth", "N", "Levels in a cascade's first stage.")
    ] = None
    tolerance: Annotated[float | None, _option("--tolerance", "X", "What a cascade may lose of a class.")] = (
        None
    )
    n_neighbours: Annotated[int | None, _option("--neighbours", "N", "The k of knn.")] = None
    min_offset: Annotated[str | None, _option("--min-offset", "5mm", "The shortest probe scale.")] = None
    max_offset: Annotated[str | None, _option("--max-offset", "0.5m", "The longest probe scale.")] = None
    resolution: Annotated[str | None, _option("--resolution", "1mm", "The step depth is rounded to.")] = None

    def build(self, method: str, last: str | None, on: DeviceOptions) -> "Classifier":
        from gpuforest import checks
        from gpuforest.ensembles.loading import METHODS

        kind = METHODS[checks.choice("--method", method, METHODS)]
        flags = {field.name: field.type.__metadata__[0].default.split("/")[0] for field in fields(self)}  # type: ignore[union-attr]
        given = {name: value for name, value in vars(self).items() if value is not None}
        foreign = {name: given.pop(name) for name in given.keys() - {field.name for field in fields(kind)}}
        if method == "cascade":
            last = checks.choice("--last", last or "gradient-boosting", [m for m in METHODS if m != method])
            given["last"] = Settings(**foreign).build(last, None, on)
        elif foreign or last:
            raise InputError(f"{flags[min(foreign)] if foreign else '--last'} does not apply to {method}")
        try:
            return kind(**given, device=on.device, threads=on.threads)
        except InputError as error:
            raise InputError(re.sub(r"\w+", lambda word: flags.get(word[0], word[0]), str(error))) from error


@dataclass(frozen=True)
class RunOptions:
    """None of these changes the model."""

    memory: Annotated[str | None, _option("--memory", "2GB", "A budget for the host, and for a GPU.")] = None
    store: Annotated[Path | None, _option("--store", "FILE", "Keep the frames here, for later runs.")] = None
    resume: Annotated[bool, Option("--resume", help="Go on with a stopped run, or add trees to MODEL.")] = (
        False
    )
    scheduler: Annotated[str | None, _option("--scheduler", "ADDRESS", "Train on this Dask cluster.")] = None

    def given(self, output: Path, checkpoint: Path, on: DeviceOptions) -> dict[str, Any]:
        from gpuforest.runs.checkpoint import has_run

        if self.store and self.store.resolve() == output.resolve():
            raise InputError("--store and --output are the same file; give each its own name")
        is_finished = self.resume and output.exists() and not has_run(checkpoint)
        resume = on.load(output) if is_finished else self.resume
        places = {"store": self.store, "checkpoint": checkpoint}
        return places | {"memory": self.memory, "resume": resume, "client": self.scheduler}


def train(
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of depth frames and their masks.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    settings: Settings,
    reading: DataOptions,
    on: DeviceOptions,
    run: RunOptions,
    method: Annotated[str, Option(metavar="M", help=f"{METHOD_NAMES}.")] = "forest",
    preset: Annotated[
        str | None, Option(metavar="kinect", help="Start from the Kinect paper's settings.")
    ] = None,
    last: Annotated[
        str | None, Option(metavar="M", help="A cascade's large model. By default gradient-boosting.")
    ] = None,
    augment: Annotated[
        bool, Option("--augment", help="Learn from altered copies of the frames too.")
    ] = False,
    copies: Annotated[int | None, Option(metavar="N", help="Altered copies of each frame.")] = None,
    mirror: Annotated[
        bool | None,
        Option("--mirror/--no-mirror", help="Mirror half the copies. By default, if the classes have names."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on depth frames and their masks."""
    from gpuforest import checks
    from gpuforest.data.augment import Augmentation
    from gpuforest.ensembles.settings import PRESETS
    from gpuforest.files import check_writable, files_of
    from gpuforest.runs.checkpoint import STORE_NAME, has_trees, remove_checkpoints

    if not augment and (copies is not None or mirror is not None):
        raise InputError("--copies and --mirror set how frames are augmented; add --augment")
    if preset is not None:
        chosen = PRESETS[checks.choice("--preset", preset, PRESETS)]
        settings = replace(settings, **{k: v for k, v in chosen.items() if getattr(settings, k) is None})
    started = time.monotonic()
    model, augmentation = settings.build(method, last, on), augment and Augmentation(copies, mirror)
    dataset = reading.open(data)
    check_writable(output, files_of(dataset))
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    try:
        model.fit(dataset, augment=augmentation, progress=True, **run.given(output, checkpoint, on)).save(
            output
        )
    except BaseException as error:
        if not has_trees(checkpoint) and not (checkpoint / STORE_NAME).exists():
            remove_checkpoints(checkpoint)
        elif not isinstance(error, InputError):
            print(f"The work so far is kept in {checkpoint}; add --resume to go on", file=sys.stderr)
        raise
    remove_checkpoints(checkpoint)
    seconds = time.monotonic() - started
    document = {"model": str(output), "seconds": round(seconds, 3), "device": model.backend.name}
    print_result(f"{model}\nWrote {output} in {seconds:.1f} s", document | model.describe(), as_json)
