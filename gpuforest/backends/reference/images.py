"""The NumPy backend's operations on whole images."""

from gpuforest.backends.coarse import Projection
from gpuforest.backends.images import Images
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.reference import coarse, labelling, refinement, shape
from gpuforest.backends.reference.appearance import Picture, fill_planes
from gpuforest.backends.refinement import Refinement
from gpuforest.backends.shape import Optics
from gpuforest.core.arrays import Array


class ReferenceImages(Images):
    def fill_shape_planes(self, depth: Array, focal_px: float, slots: Array, planes: Array) -> None:
        optics = Optics.of(depth.shape[1], depth.shape[2], focal_px)
        for frame, own in zip(depth, planes, strict=True):
            own[slots[slots >= 0]] = shape.shape_planes(frame, optics)[slots >= 0]

    def fill_appearance_planes(
        self, depth: Array, image: Array, focal_px: float, slots: Array, planes: Array
    ) -> None:
        fill_planes(Picture(image, focal_px), depth, slots, planes)

    def project_maps(self, maps: Array, projection: Projection) -> Array:
        return coarse.project_maps(maps, projection)

    def enlarge_maps(self, maps: Array, depth: Array, first_slot: int, planes: Array) -> None:
        coarse.enlarge_maps(maps, depth, planes[:, first_slot:][:, : maps.shape[1]])

    def pick_pixels(self, depth: Array, stride: int) -> Array:
        return refinement.pick_pixels(depth, stride)

    def refine(
        self, grid: Grid, proba: Array, how: Refinement, codes: Array, min_confidence: float, answer: Answer
    ) -> Decision:
        evidence = refinement.refined_evidence(grid, proba, how)
        chosen = Grid(grid.depth, grid.focal_px).chosen
        if answer == Answer.LABELS:
            return Decision(labelling.decide(evidence, chosen, codes, None, 0, False).labels, None, None)
        return labelling.decide(evidence, chosen, codes, None, min_confidence, answer == Answer.PROBABILITIES)
