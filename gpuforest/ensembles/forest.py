"""The random forest: trees grown apart on bootstrap samples, whose probabilities are averaged."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpuforest import checks
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import MAX_TREE_DEPTH, MAX_TREES, Array, Gain
from gpuforest.data.dataset import Dataset
from gpuforest.data.store import FrameStore
from gpuforest.ensembles.bagging import Bags
from gpuforest.ensembles.model import Fitted, Model
from gpuforest.ensembles.profile import Profile
from gpuforest.errors import InputError
from gpuforest.metrics import Report
from gpuforest.modelfile import Member
from gpuforest.progress import stage
from gpuforest.trees.draws import Purpose, derive
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.grower import Grower, GrowthSettings
from gpuforest.trees.resident import place_frames
from gpuforest.trees.sampling import WEIGHT_UNIT, check_weights, quotas, weights_at
from gpuforest.trees.targets import ClassTargets
from gpuforest.trees.tree import Trees

_CRITERIA = {"entropy": Gain.ENTROPY, "gini": Gain.GINI}
_DEFAULT_SAMPLES = 250_000  # shared among the frames
_FEWEST_PIXELS = 500  # a frame
_DEVICE_BYTES_PER_SAMPLE = 32

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ForestSettings:
    """Everything that decides which forest comes out. Lengths are in metres."""

    growth: GrowthSettings
    n_estimators: int
    pixels: int | None
    criterion: str
    bootstrap: str
    balanced: bool
    smoothing: float
    min_offset: float | None
    max_offset: float | None
    resolution: float
    random_state: int

    def to_dict(self) -> dict[str, Any]:
        """The arguments of `RandomForest` that give these settings."""
        fields = asdict(self)
        return fields.pop("growth") | fields


class RandomForest(Model):
    """A forest that labels each pixel from depth differences around it.

    Args:
        n_estimators: Trees. Labelling time grows in step.
        max_depth: Levels of splits in a tree.
        pixels: Samples from each frame for each tree. By default more where frames are few.
        n_candidates: Random features tried at each node.
        n_bins: One more than the thresholds tried for a feature; a multiple of 4.
        screening: Weed candidates out on subsamples. If off, all are tried on every sample.
        criterion: "entropy" or "gini".
        min_samples_leaf: The least that a leaf may hold; a sample drawn twice counts twice.
        max_leaf_nodes: The most leaves in a tree. In the last level, the best splits are kept.
        bootstrap: Resample "frames", "pixels" or "none". "auto" takes frames if there are ten.
        balanced: Draw about as many samples of each class.
        smoothing: Samples' worth of its parent's probabilities that each node starts with.
        min_offset: The shortest probe scale, in metres or as "5mm". By default from the data.
        max_offset: The longest, likewise.
        resolution: The step to which depth is rounded. The range is 65,534 steps.
        random_state: The seed.
        device: "auto", "cuda", "cpu" or "numpy". All give the same model.
        threads: By default, one for each core.
    """

    method = "forest"

    def __init__(
        self,
        n_estimators: int = 3,
        max_depth: int = 20,
        *,
        pixels: int | None = None,
        n_candidates: int = 128,
        n_bins: int = 32,
        screening: bool = True,
        criterion: str = "entropy",
        min_samples_leaf: int = 1,
        max_leaf_nodes: int | None = None,
        bootstrap: str = "auto",
        balanced: bool = False,
        smoothing: float = 1.0,
        min_offset: float | str | None = None,
        max_offset: float | str | None = None,
        resolution: float | str = "1mm",
        random_state: int = 0,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        super().__init__(device, threads)
        whole = checks.whole_number
        growth = GrowthSettings(
            max_depth=whole("max_depth", max_depth, 1, MAX_TREE_DEPTH),
            min_samples_leaf=whole("min_samples_leaf", min_samples_leaf, 1, 2**24),
            max_leaf_nodes=None
            if max_leaf_nodes is None
            else whole("max_leaf_nodes", max_leaf_nodes, 2, 2**30),
            n_candidates=whole("n_candidates", n_candidates, 1, 2**14),
            n_bins=whole("n_bins", n_bins, 4, 128),
            screening=checks.switch("screening", screening),
        )
        if n_bins % 4:
            raise InputError(f"n_bins is {n_bins}; it must be a multiple of 4")
        self.settings = ForestSettings(
            growth,
            n_estimators=whole("n_estimators", n_estimators, 1, MAX_TREES),
            pixels=None if pixels is None else whole("pixels", pixels, 1, 2**26),
            criterion=checks.choice("criterion", criterion, _CRITERIA),
            bootstrap=checks.choice("bootstrap", bootstrap, ("auto", "frames", "pixels", "none")),
            balanced=checks.switch("balanced", balanced),
            smoothing=checks.number("smoothing", smoothing, 0, 1e6),
            min_offset=None if min_offset is None else checks.length_m("min_offset", min_offset),
            max_offset=None if max_offset is None else checks.length_m("max_offset", max_offset),
            resolution=checks.length_m("resolution", resolution),
            random_state=whole("random_state", random_state, 0, 2**64 - 1),
        )
        if (self.settings.min_offset or 0) > (self.settings.max_offset or np.inf):
            raise InputError(f"min_offset ({min_offset}) is above max_offset ({max_offset})")
        self.out_of_bag: Report | None = None
        self.bootstrapped: str | None = None

    def fit(
        self, data: Dataset, *, sample_weight: Sequence[Any] | Array | None = None, progress: bool = False
    ) -> "RandomForest":
        """Train, and return this model. `sample_weight` gives each frame a number or an (H, W) map."""
        if not isinstance(data, Dataset):
            raise InputError("fit takes a Dataset; make one with open_dataset or Dataset.from_arrays")
        settings, backend = self.settings, self.backend
        with stage("Reading frames", len(data), progress) as advance:
            store = FrameStore.read(data, settings.resolution, self._threads, advance)
        n_labelled = int(store.class_counts.any(axis=1).sum())
        if not n_labelled:
            raise InputError(
                f"{data.origin} has no pixel with both depth and a label, so there is nothing to learn"
            )
        if renumbering := store.classes.describe_renumbering():
            _log.info(renumbering)
        weights = None if sample_weight is None else check_weights(store, sample_weight)
        scales = ProbeScales.choose(store, settings.min_offset, settings.max_offset)
        per_frame = settings.pixels or max(_FEWEST_PIXELS, _DEFAULT_SAMPLES // n_labelled)
        quota = quotas(store.class_counts, per_frame, settings.balanced)
        bags = Bags(store, derive(settings.random_state), quota, scales.reach, settings.bootstrap)

        backend.plan_memory(_DEVICE_BYTES_PER_SAMPLE * int(quota.sum()), store.depth.nbytes)
        grower = Grower(backend, place_frames(store, backend), scales, settings.growth)
        with stage("Growing trees", settings.n_estimators, progress) as advance:
            trees = [
                self._grow(i, store, bags, grower, weights, advance) for i in range(settings.n_estimators)
            ]
        self._set_fitted(Fitted(Profile.of(store), Trees.join(trees), scales))
        self._set_out_of_bag(bags.bootstrap, *bags.out_of_bag())
        return self

    def _grow(
        self,
        i: int,
        store: FrameStore,
        bags: Bags,
        grower: Grower,
        maps: list[Array] | None,
        advance: Callable[[float], None],
    ) -> Trees:
        settings, backend = self.settings, self.backend
        key = derive(settings.random_state, Purpose.TREE, i)
        drawn, weights, unseen = bags.draw(key)
        if maps is not None:
            weights = weights * weights_at(store, maps, drawn.pixels)
            drawn, weights = drawn[weights > 0], weights[weights > 0]
            if not len(weights):
                raise InputError(f"every sample of tree {i} has weight zero; give more pixels a weight")
        unit = 1 if maps is None else WEIGHT_UNIT
        gain = _CRITERIA[settings.criterion]
        targets = ClassTargets(drawn.labels, weights, len(store.classes), gain, unit, settings.smoothing)
        tree = grower.grow(
            key, drawn.pixels, targets, lambda depth: advance(i + depth / settings.growth.max_depth)
        )
        if len(unseen):
            forest = backend.put_forest(tree.nodes, tree.roots, tree.values[:, :1], np.zeros(1))
            leaves = backend.find_leaves(forest, grower.chunks, bags.scored_pixels(unseen))
            bags.add_votes(unseen, tree.values[leaves[0]])
        advance(i + 1)
        return tree

    def _set_out_of_bag(self, bootstrapped: str, confusion: Array, n_frames: int) -> None:
        self.bootstrapped = bootstrapped
        self.out_of_bag = Report(self.classes.names, confusion, n_frames) if confusion.any() else None

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "settings": self.settings.to_dict(),
            "bootstrapped": self.bootstrapped,
            "out_of_bag": self.out_of_bag.to_dict() if self.out_of_bag else None,
        }

    def _to_member(self) -> Member:
        score = self.out_of_bag
        facts = {
            "settings": self.settings.to_dict(),
            "bootstrapped": self.bootstrapped,
            "out_of_bag_frames": score.n_frames if score else 0,
        }
        confusion = score.confusion if score else np.zeros((len(self.classes),) * 2, np.int64)
        return Member(self.method, facts, {"out_of_bag": confusion}, (self.fitted.trees_member(),))

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Model:
        model = cls(**member.facts["settings"], device=device, threads=threads)
        (trees,) = member.members
        model._set_fitted(Fitted.from_members(profile, trees))
        if model.fitted.trees.values.min() < 1:
            raise ValueError("a probability is not positive")
        confusion = member.array("out_of_bag", np.int64, (len(profile.classes),) * 2)
        model._set_out_of_bag(
            str(member.facts["bootstrapped"]), confusion, int(member.facts["out_of_bag_frames"])
        )
        return model
