"""`gpuforest train`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, make_dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from gpuforest.cli.options import AsJson, DataOptions, DeviceOptions, Overwrite, print_result
from gpuforest.cli.precompile import precompile
from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.progress import say
from gpuforest.models.registry import CLASSIFIERS, estimator_class
from gpuforest.training.settings import DECLARATIONS, PRESETS, Declaration

if TYPE_CHECKING:
    from gpuforest.models.classifier import Classifier


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False)


def _setting_option(declared: Declaration) -> Any:
    values = declared.values
    flag = f"{declared.flag}/--no-{declared.flag[2:]}" if values.typed_as is bool else declared.flag  # type: ignore[index]
    return Annotated[values.typed_as | None, _option(flag, values.example, declared.help)]  # type: ignore[arg-type]


# A flag for each setting. One that is left out is None, and the method's default stands.
SettingOptions: Any = make_dataclass(
    "SettingOptions",
    [(name, _setting_option(each), field(default=None)) for name, each in DECLARATIONS.items() if each.flag],
)


def _build(method: str, last: str | None, given: dict[str, Any], on: DeviceOptions) -> "Classifier":
    """A cascade hands the settings that it does not take to its last stage."""
    kind = estimator_class(checks.choice("method", method, CLASSIFIERS))
    own = {name: value for name, value in given.items() if name in kind.takes}
    foreign = {name: value for name, value in given.items() if name not in kind.takes}
    if method == "cascade":
        last = checks.choice("last", last or "gradient-boosting", [m for m in CLASSIFIERS if m != method])
        own["last"] = _build(last, None, foreign, on)
    elif foreign or last:
        raise InputError(f"`{min(foreign, default='last')}` does not apply to {method}")
    return kind(**own, device=on.device, threads=on.threads)


@dataclass(frozen=True)
class RunOptions:
    """None of these changes the model."""

    memory: Annotated[str | None, _option("--memory", "2GB", "A budget for the host, and for a GPU.")] = None
    store: Annotated[Path | None, _option("--store", "FILE", "Keep the frames here, for later runs.")] = None
    resume: Annotated[bool, Option("--resume", help="Go on with a stopped run, or add trees to MODEL.")] = (
        False
    )
    scheduler: Annotated[str | None, _option("--scheduler", "ADDRESS", "Train on this Dask cluster.")] = None

    def check(self, output: Path, reading: DataOptions, data: Path) -> None:
        """`fit` applies the rest of the rule to the store, if that has to be built."""
        from gpuforest.core.provenance import Kind
        from gpuforest.core.suffixes import check_suffix
        from gpuforest.core.writer import Writer
        from gpuforest.data.store.file import is_store

        if self.store is None:
            return
        if not (self.store.is_file() and is_store(self.store)):
            Writer(True, reading.files_read(data)).check(self.store, Kind("store"))
            check_suffix(self.store, Kind("store", suffix=".store"))
        if self.store.resolve() == output.resolve():
            raise InputError("--store and --output are the same file; give each its own name")

    def fit(
        self, fit: Callable[..., object], checkpoint: Path, load_finished: Callable[[], object] | None
    ) -> None:
        """To resume, a checkpoint that matches comes first, and then any finished model."""
        from gpuforest.training.checkpoint import ChangedError, has_run

        fit = partial(fit, store=self.store, checkpoint=checkpoint, memory=self.memory, client=self.scheduler)
        if not (self.resume and load_finished):
            fit(resume=self.resume)
        elif not has_run(checkpoint):
            fit(resume=load_finished())
        else:
            try:
                fit(resume=True)
            except ChangedError as changed:
                try:
                    fit(resume=load_finished())
                except ChangedError:
                    raise changed from None


def train(
    context: Context,
    data: Annotated[Path, Argument(metavar="DATA", help="A folder of depth frames and their masks.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    settings: SettingOptions,
    reading: DataOptions,
    on: DeviceOptions,
    run: RunOptions,
    method: Annotated[
        str | None, Option(metavar="M", help=f"One of {', '.join(CLASSIFIERS)}. By default forest.")
    ] = None,
    preset: Annotated[
        str | None,
        Option(
            metavar="|".join(PRESETS),
            help="Start from the Kinect paper's settings, or those for simulated people, alone or in rooms.",
        ),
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
    votes: Annotated[
        bool, Option("--votes", help="Also fit offset votes to joints.csv, for tracking people.")
    ] = False,
    all_splits: Annotated[
        bool, Option("--all-splits", help="Learn from DATA's test and validation folders too.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train a model on depth frames and their masks."""
    from gpuforest.core.provenance import MODEL
    from gpuforest.core.writer import Writer
    from gpuforest.data.augment import Augmentation
    from gpuforest.data.splits import training_split
    from gpuforest.training.checkpoint import has_work, tidy

    if not augment and (copies is not None or mirror is not None):
        raise InputError("--copies and --mirror set how frames are augmented; add --augment")
    given = {name: value for name, value in vars(settings).items() if value is not None}
    if preset is not None:
        given = PRESETS[checks.choice("preset", preset, PRESETS)] | given
    started = time.monotonic()
    preset_method = given.pop("method", "forest")
    model = _build(method or preset_method, last, given, on)
    augmentation = augment and Augmentation(copies, mirror)
    writer = context.with_resource(Writer(overwrite, reading.files_read(data)))
    writer.reserve(output, MODEL)
    dataset = reading.open(data)
    dataset, _ = training_split(dataset[:] if all_splits else dataset)
    if votes:
        from gpuforest.body.tracking.annotations import require_joints
        from gpuforest.body.tracking.fitting import fit_votes

        require_joints(dataset)
    run.check(output, reading, data)
    if not (run.memory or run.scheduler):
        precompile(model.backend, "training", "labelling")
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    load_finished = partial(on.load, output) if run.resume and writer.is_ours(output, MODEL) else None
    try:
        fit = partial(model.fit, dataset, augment=augmentation, progress=True, overwrite=overwrite)
        run.fit(fit, checkpoint, load_finished)
        if votes:
            fit_votes(model, dataset, progress=True)
        writer.check(output, MODEL)
        model.save(output)
    except BaseException as error:
        if model.last_checkpoint:
            model.last_checkpoint.remove(only_if_empty=True)
        if not has_work(checkpoint):
            tidy(checkpoint)
        elif not isinstance(error, InputError):
            say(f"The work so far is kept in {checkpoint}; add --resume to go on")
        raise
    if model.last_checkpoint:
        model.last_checkpoint.remove()
    tidy(checkpoint, kept=[data, run.store])
    if has_work(checkpoint):
        say(f"{checkpoint} is kept, as it holds the work of another run")
    seconds = time.monotonic() - started
    device = "cluster" if run.scheduler else model.backend.name
    document = {"model": str(output), "seconds": round(seconds, 3), "device": device}
    print_result(f"{model}\nWrote {output} in {seconds:.1f} s", document | model.describe(), as_json)
