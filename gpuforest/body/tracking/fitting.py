"""Learning offset votes: grow trees on cut-outs of people, fit their codes, and calibrate the confidences."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from gpuforest.backends.base import Backend
from gpuforest.backends.bodies import DETECTOR_STEPS
from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.layout import PIXEL
from gpuforest.body.parts import BACKGROUND, HIT_RADIUS_M, JOINT_NAMES, PART_NAMES
from gpuforest.body.tracking.annotations import AnnotatedFrame, annotated_frames, require_joints
from gpuforest.body.tracking.finder import Detection, Detector, PeopleFinder
from gpuforest.body.tracking.mlp import MlpTrainer, TrainingPixels
from gpuforest.body.tracking.votes import N_JOINT_WEIGHTS, N_PERSON_WEIGHTS, OffsetVotes, reducing_step
from gpuforest.core import checks
from gpuforest.core.draws import Purpose
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import PART_BITS
from gpuforest.core.progress import stage
from gpuforest.data.dataset import Dataset
from gpuforest.data.splits import training_split
from gpuforest.models.methods.boosting import GradientBoosting
from gpuforest.models.model import Model
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.tree import Trees

Judged = tuple[Detection, np.ndarray | None]

_HELD_OUT_EVERY = 5
_RIDGE = 1.0  # of the confidences' logistic regressions
_LEAST_AREA_M2 = 0.04
#: How much of what adjoins a person is cut out too, and how large a piece of furniture is cut out alone.
_MARGIN_M = (0.03, 0.3)
_DECOY_M = (0.3, 1.1)
_NEAR_MM = 1900  # a nearer person is kept at half the resolution, to save memory
_REACH_M = 1.0
_SHORTEST_M = 0.03
#: How many pixels are drawn from a cut-out of no one, and of someone by the cosine at which they face us.
_DECOY_EMPHASIS = 0.5
_FACING_EMPHASIS = (-1.0, 0.0, 0.8, 1.0), (3.0, 2.0, 1.0, 0.7)
_SHOULDERS = [JOINT_NAMES.index("left_shoulder"), JOINT_NAMES.index("right_shoulder")]
_SAMPLES_A_LEAF = 6  # at least, when a tree is grown
#: How densely each class is sampled. Arms are small, and the hardest to place.
DENSITIES = np.array(
    [
        3.0 if name.endswith(("hand", "wrist")) else 2.0 if name.endswith(("elbow", "forearm")) else 1.0
        for name in PART_NAMES
    ]
    + [0.7]
)


@dataclass(frozen=True)
class VoteSettings:
    """How large the votes are, and how long they are fitted for."""

    n_trees: int = 24
    max_leaves: int = 2000  #: in a tree
    code_length: int = 64  #: an even number
    width: int = 192  #: of the decoder's two inner layers
    tree_samples: int = 1_000_000
    #: Each pass draws about this many new pixels from each cut-out.
    pixels: int = 60
    passes: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("n_trees", "width", "tree_samples", "pixels", "passes"):
            checks.whole_number(name, getattr(self, name), 1)
        checks.whole_number("max_leaves", self.max_leaves, 2, 1 << 16)
        checks.whole_number("seed", self.seed, 0)
        if checks.whole_number("code_length", self.code_length, 2, 254) % 2:
            raise InputError(f"`code_length` is {self.code_length}; it must be even")


def _cut_out(frame: AnnotatedFrame, kept: np.ndarray, is_small: bool = False) -> Iterator[AnnotatedFrame]:
    """The kept pixels, unless there are too few."""
    readings_mm = frame.depth_mm[kept].astype(np.float32)
    if np.square(readings_mm / frame.camera.fx / 1000).sum() >= _LEAST_AREA_M2:
        yield frame.cut_out(kept, 2 if is_small or readings_mm.mean() < _NEAR_MM else 1)


def _cut_outs(
    frame: AnnotatedFrame, detector: Detector, backend: Backend, rng: np.random.Generator
) -> Iterator[AnnotatedFrame]:
    """The detector's whole region, each person alone, and one thing that the detector took for a person.

    They are made as the finder makes them, faults and all.
    """
    frame = frame.reduced(reducing_step(frame.camera))
    if len(frame.joints_m) == 1 and not (frame.parts == BACKGROUND).any():
        # What background removal has left beside the body is not part of it.
        yield from _cut_out(replace(frame, parts=np.minimum(frame.parts, BACKGROUND)), frame.depth_mm > 0)
        return

    def spread(seeds: np.ndarray, within: np.ndarray, reach_m: float) -> np.ndarray:
        arrays = map(backend.put, (seeds.astype(np.uint16), frame.depth_mm, within.astype(np.uint16)))
        return backend.get(backend.bodies.spread_on_surfaces(*arrays, frame.camera.fx, reach_m))  # type: ignore[call-arg]

    proba = detector(frame.depth_mm, frame.camera) / DETECTOR_STEPS
    region = proba > 0
    yield from _cut_out(frame, region, is_small=True)
    owners = spread(frame.people, region, rng.uniform(*np.sqrt(_MARGIN_M)) ** 2)
    for number in range(1, len(frame.joints_m) + 1):
        yield from _cut_out(frame, owners == number)
    is_decoy = region & (owners == 0)
    if is_decoy.any():
        weights = np.cumsum(proba[is_decoy] ** 8)
        seeds = np.zeros(region.shape, bool)
        seeds.put(np.flatnonzero(is_decoy)[np.searchsorted(weights, rng.random() * weights[-1])], True)
        yield from _cut_out(frame, spread(seeds, is_decoy, rng.uniform(*_DECOY_M)) > 0)


def gather_examples(model: Model, frames: Iterable[AnnotatedFrame], seed: int) -> list[AnnotatedFrame]:
    """The frames' cut-outs, each followed by its mirror image."""
    detector = Detector(model)
    rng = np.random.default_rng(seed)
    examples = [
        each
        for frame in frames
        for one in _cut_outs(frame, detector, model.backend, rng)
        for each in (one, one.mirrored())
    ]
    if not any(example.people.any() for example in examples):
        raise InputError(
            "the model finds no one who has joints in these frames, so there are no votes to fit"
        )
    return examples


def _booster(model: Model, settings: VoteSettings, n_trees: int) -> GradientBoosting:
    return GradientBoosting(
        n_estimators=n_trees,
        max_depth=settings.max_leaves.bit_length() + 1,
        max_leaf_nodes=settings.max_leaves,
        min_samples_leaf=_SAMPLES_A_LEAF,
        features=("depth",),
        refine=False,
        subsample=0.15,
        validation_fraction=0,
        min_offset=_SHORTEST_M,
        max_offset=_REACH_M,
        random_state=settings.seed,
        device=model.backend,
    )


def store_examples(
    model: Model, examples: Sequence[AnnotatedFrame], settings: VoteSettings, progress: bool
) -> TrainingSet:
    depth, parts, focals = zip(*((e.depth_mm, e.parts, e.camera.fx) for e in examples), strict=True)
    data = Dataset.from_arrays(depth, parts, focals, rotate=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)  # near and far cut-outs look like a change of unit
        return _booster(model, settings, 1).prepare(data, progress=progress)


def grow_trees(model: Model, training: TrainingSet, settings: VoteSettings) -> Trees:
    """Boosted to tell parts apart: two thirds with the classes evened out, and the rest as they come."""
    n_plain = settings.n_trees // 3
    # Evening out takes a pixel of every class from each cut-out, so only some cut-outs can be used.
    every = max(training.n_frames * training.n_classes // settings.tree_samples, 1) | 1
    some = training.in_use & (np.arange(len(training.in_use)) % every == 0)
    runs = (
        (settings.n_trees - n_plain, replace(training, balanced=True, in_use=some)),
        (n_plain, replace(training, balanced=False, seed=training.seed + 1)),
    )
    grown = []
    for n_trees, run in runs:
        if n_trees:
            booster = _booster(model, settings, n_trees)
            booster.train_on(replace(run, pixels=min(max(settings.tree_samples // run.n_frames, 1), 500)))
            grown.append(replace(booster.grown.trees, values=booster.grown.trees.values[:, :0]))
    return Trees.join(grown).in_order()


def _emphasis(example: AnnotatedFrame) -> float:
    """Few people have their backs to the camera, and the votes would otherwise take all to face it."""
    owner = int((example.people * (example.depth_mm > 0)).max())
    if not owner:
        return _DECOY_EMPHASIS
    across_m = np.subtract(*example.joints_m[owner - 1, _SHOULDERS])
    facing = across_m[0] / np.linalg.norm(across_m)
    return float(np.interp(np.nan_to_num(facing, nan=1), *_FACING_EMPHASIS))


def _quota(training: TrainingSet, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(cut-outs, classes) pixels to draw, which come to about (cut-outs,) `pixels`."""
    counts = training.store.class_counts
    values = training.store.classes.values
    wanted = counts * DENSITIES[values]
    wanted *= pixels[:, None] / np.maximum(wanted.sum(axis=1, keepdims=True), 1)
    return np.minimum(wanted + rng.random(wanted.shape), counts).astype(np.int64)


def _draw_pixels(
    training: TrainingSet,
    frames: DeviceFrames,
    examples: Sequence[AnnotatedFrame],
    trees: Trees,
    quota: np.ndarray,
    number: int,
) -> TrainingPixels:
    store = training.store
    samples = training.draw(frames, quota, Purpose.PIXELS, number + 1)
    leaves = np.empty((len(trees), len(samples)), np.uint16)
    for i in range(len(trees)):
        tree = trees[i : i + 1]
        leaves[i] = (np.cumsum(tree.nodes["child"] == 0) - 1).take(
            training.find_leaves(frames, samples, tree)
        )
    pixels = training.backend.get_records(samples.pixels, PIXEL)
    frame = pixels["frame"]
    starts = np.flatnonzero(np.diff(frame, prepend=-1, append=-1))
    columns, rows = np.stack([pixels["x"], pixels["y"]]) + store.corners[frame].T
    z_m = pixels["depth"] / 1000
    cameras = (examples[number].camera for number in frame[starts[:-1]])
    points_m = [
        camera.points(columns[own], rows[own], z_m[own]).astype(np.float32)
        for camera, own in zip(cameras, map(slice, starts, starts[1:]), strict=True)
    ]
    people = training.values_at([example.people for example in examples], samples).astype(np.int32)
    counts = np.array([len(example.joints_m) for example in examples])
    no_one = np.full((1, *examples[0].joints_m.shape[1:]), np.nan)
    joints_m = np.concatenate([no_one, *(example.joints_m for example in examples)], dtype=np.float32)
    owners = (people + (np.cumsum(counts) - counts)[frame]) * (people > 0)
    parts = store.classes.values.take(training.backend.get(samples.labels))
    areas = 1 / DENSITIES[parts]
    shares = (areas / np.bincount(frame, areas)[frame]).astype(np.float32)
    return TrainingPixels(
        np.ascontiguousarray(leaves.T), parts, np.concatenate(points_m), owners, joints_m, starts, shares
    )


def draw_epochs(
    training: TrainingSet, examples: Sequence[AnnotatedFrame], trees: Trees, settings: VoteSettings
) -> Iterator[TrainingPixels]:
    """New pixels of the examples for each of the settings' passes."""
    frames = training.place_frames(quietly=True)
    rng = np.random.default_rng(settings.seed)
    pixels = settings.pixels * np.array([*map(_emphasis, examples)])
    for number in range(settings.passes):
        yield _draw_pixels(training, frames, examples, trees, _quota(training, pixels, rng), number)


def fit_codes(
    epochs: Iterable[TrainingPixels], n_epochs: int, trees: Trees, settings: VoteSettings, progress: bool
) -> OffsetVotes:
    """Votes whose confidences are still to be calibrated."""
    n_leaves = np.add.reduceat(trees.nodes["child"] == 0, trees.roots, dtype=np.int64)
    trainer = MlpTrainer(n_leaves, settings.code_length, settings.width, n_epochs, settings.seed)
    with stage("Fitting votes", n_epochs, progress) as advance:
        for number, pixels in enumerate(epochs):
            trainer.train_epoch(pixels)
            advance(number + 1)
    unknown = np.zeros(N_PERSON_WEIGHTS, np.float32), np.zeros(N_JOINT_WEIGHTS, np.float32)
    return OffsetVotes(trees, round(1000 * _REACH_M), *trainer.quantised(), *unknown)


def _fit_logistic(features: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """The float32 weights under which (N, features) best predict (N,) `is_right`."""
    signed = features * np.where(is_right, 1.0, -1.0)[:, None]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ weights
        value = _RIDGE * weights @ weights / 2 - log_expit(margins).sum()
        return value, _RIDGE * weights - expit(-margins) @ signed

    return minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x.astype(np.float32)


def judge(model: Model, votes: OffsetVotes, frames: Iterable[AnnotatedFrame]) -> Iterator[Judged]:
    """Each detection in the frames, with the true joints of whoever it is, or None.

    A detection is someone if most of it is that person, and no other detection has more of them.
    """
    finder = PeopleFinder(model, votes)
    for frame in frames:
        detections, marks = finder(frame.depth_mm, frame.camera)
        areas = np.zeros((len(detections), len(frame.joints_m) + 1))
        for row, detection in zip(areas, detections, strict=True):
            mask = marks >> PART_BITS == detection.zone
            row += np.bincount(frame.people[mask], np.square(frame.depth_mm[mask], dtype=float), len(row))
        for number, (row, detection) in enumerate(zip(areas, detections, strict=True)):
            owner = row.argmax()
            is_right = owner > 0 and row[owner] > row.sum() / 2 and areas[:, owner].argmax() == number
            yield detection, frame.joints_m[owner - 1] if is_right else None


def calibrate(votes: OffsetVotes, judged: Sequence[Judged]) -> OffsetVotes:
    """The votes with confidences from frames that they were not fitted to."""
    people = [(detection, true_m) for detection, true_m in judged if true_m is not None]
    if not people:
        raise InputError("the votes find no one in the frames that were held out; give more frames")
    features = np.array([detection.features for detection, _ in judged])
    is_person = np.array([true_m is not None for _, true_m in judged])
    joint_features = np.array([detection.joint_features for detection, _ in people])
    errors_m = np.linalg.norm([detection.joints_m - true_m for detection, true_m in people], axis=2)
    is_known = np.isfinite(errors_m)
    return replace(
        votes,
        person_weights=_fit_logistic(features, is_person),
        joint_weights=_fit_logistic(joint_features[is_known], errors_m[is_known] <= HIT_RADIUS_M),
    )


def fit_votes(
    model: Model, data: Dataset, settings: VoteSettings | None = None, *, progress: bool = False
) -> Model:
    """Gives a trained model offset votes of its own, which `save` then keeps and `PeopleTracker` uses.

    `data` needs a `joints.csv`, and masks of body parts or of a class named "person". The last fifth of its
    frames are held out, to calibrate the confidences.
    """
    data, _ = training_split(data)
    people = require_joints(data)
    first_held = len(data) - max(len(data) // _HELD_OUT_EVERY, 1)
    frames, held_out = (
        annotated_frames(data, people, range(*ends)) for ends in ((0, first_held), (first_held, len(data)))
    )
    settings = settings or VoteSettings()
    examples = gather_examples(model, frames, settings.seed)
    training = store_examples(model, examples, settings, progress)
    trees = grow_trees(model, training, settings)
    epochs = draw_epochs(training, examples, trees, settings)
    votes = fit_codes(epochs, settings.passes, trees, settings, progress)
    model.additions["votes"] = calibrate(votes, [*judge(model, votes, held_out)])
    return model
