"""The crops that the U-Net learns from. They are made as the finder makes them, faults and all."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.bodies import MOST_PEOPLE
from gpuforest.body.parts import BACKGROUND
from gpuforest.body.tracking.annotations import AnnotatedFrame
from gpuforest.body.tracking.finder import PERSON_SAMPLES, PeopleFinder
from gpuforest.body.tracking.fitting import DENSITIES
from gpuforest.body.tracking.votes import N_JOINTS, Voter, reducing_step, sampling, votes_of
from gpuforest.models.model import Model

#: Arrays by name, each with a row for each crop.
Examples = dict[str, np.ndarray]

_KEPT_SAMPLES = 96  # of a crop
_LEAST_OWNER_M2 = 0.02
_DECOYS_KEPT = 0.7  # of the crops of no one
_NO_JOINTS = np.zeros((N_JOINTS, 3), np.float32)  # which no vote of the background is held to


@dataclass(frozen=True)
class UNetSettings:
    widths: tuple[int, ...]  #: the channels that each convolution gives
    decoder_width: int


@dataclass(frozen=True)
class Round:
    """Of training, on as many new crops as memory holds."""

    rooms: Mapping[str, int]  #: how many frames of each scene are in a lot
    n_lots: int
    batch: int  #: crops
    steps: int


def _crops(
    finder: PeopleFinder, backend: Backend, frame: AnnotatedFrame, rng: np.random.Generator
) -> Iterator[Examples]:
    """A zone is of whoever has most of it. To the U-Net, anyone else in it is background."""
    camera = frame.camera
    zones = finder.zones(frame.depth_mm, camera)
    samples = backend.bodies.sample_zones(
        frame.depth_mm, zones, MOST_PEOPLE, sampling(camera, PERSON_SAMPLES)
    )
    crops = backend.bodies.crop_zones(frame.depth_mm, zones, Voter.rays_of(camera), camera.fx, samples)
    for zone in np.flatnonzero(samples.counts):
        count = samples.counts[zone]
        places = samples.places[zone, :count]
        people = frame.people.take(places)
        areas_m2 = np.bincount(people, samples.areas_m2[zone, :count])
        areas_m2[0] = _LEAST_OWNER_M2
        owner = areas_m2.argmax()
        if not owner and rng.random() > _DECOYS_KEPT:
            continue
        parts = np.where((people == owner) & (owner > 0), frame.parts.take(places), BACKGROUND)
        kept = np.resize(np.argsort(rng.exponential(size=count) / DENSITIES[parts]), _KEPT_SAMPLES)
        rows, columns = np.divmod(places[kept], camera.width)
        yield {
            "images": crops.images[zone].astype(np.float16),
            "cells": crops.cells[zone, kept].astype(np.uint8),
            "own_features": crops.own_features[zone, kept].astype(np.float16),
            "parts": parts[kept].astype(np.uint8),
            "points_m": camera.points(columns, rows, frame.depth_mm[rows, columns] / 1000).astype(np.float32),
            "joints_m": frame.joints_m[owner - 1].astype(np.float32) if owner else _NO_JOINTS,
        }


def examples_of(model: Model, frames: Iterable[AnnotatedFrame], seed: int) -> Examples:
    """`model` has a detector and votes, and is on the CPU."""
    finder = PeopleFinder(model, votes_of(model))
    rng = np.random.default_rng(seed)
    reduced = (frame.reduced(reducing_step(frame.camera)) for frame in frames)
    crops = [crop for frame in reduced for crop in _crops(finder, model.backend, frame, rng)]
    return {name: np.stack([crop[name] for crop in crops]) for name in crops[0]}
