"""Trains the people model's U-Net and its decoder with PyTorch."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from unet_examples import Examples, Round, UNetSettings

from gpuforest.backends import bodies, unet
from gpuforest.backends.unet import CONVOLUTIONS, CROP_CELLS, MAP_SIDES, PATCH_SIDE
from gpuforest.body.tracking.annotations import TWIN_PARTS
from gpuforest.body.tracking.mlp import DEGREES, JOINT_WEIGHTS
from gpuforest.body.tracking.votes import N_CLASSES, N_JOINTS, N_OUTPUTS, UNet
from gpuforest.core.progress import stage
from gpuforest.core.skeleton import TWINS

Batch = dict[str, Tensor]

_MUON_RATE = 0.004
_ADAM_RATE = 0.003
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 50
_SETTLED_WEIGHT_RMS = 0.15  # about where Muon's steps and the decay balance
_MEASURED_CROPS = 512
_SPARE_ROOM = 1.1  # as lots differ in size
_COOLING_SHARE = 0.8  # of the steps, over which the rates fall to nothing
_TWIN_PATCH = 3 + np.arange(PATCH_SIDE**2).reshape(PATCH_SIDE, -1)[:, ::-1].ravel()
_TWIN_FEATURES = np.r_[:3, _TWIN_PATCH, 3 + PATCH_SIDE**2 : unet.N_OWN_FEATURES]


class _Convolution(nn.Module):
    """Its weights are a matrix, as Muon needs and as the model's file keeps them."""

    def __init__(self, n_inputs: int, n_outputs: int, stride: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_outputs, 9 * n_inputs) * (9 * n_inputs) ** -0.5)
        self.norm = nn.BatchNorm2d(n_outputs)
        self.stride = stride

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return self.norm(functional.conv2d(maps, weight, None, self.stride, 1))

    def folded(self) -> Tensor:
        """As a layer whose last row is its bias."""
        norm = self.norm
        scales = norm.weight / (norm.running_var + norm.eps).sqrt()
        return torch.vstack([self.weight.T * scales, norm.bias - norm.running_mean * scales])

    def unfold(self, layer: Tensor) -> None:
        """Takes on what `folded` gave. The next batch tells the norm what to undo."""
        scales = layer[:-1].square().mean(0).sqrt().clamp(min=1e-8) / _SETTLED_WEIGHT_RMS
        self.weight.copy_((layer[:-1] / scales).T)

        def measure(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
            variances, means = torch.var_mean(inputs[0], (0, 2, 3), correction=0)
            norm.weight.copy_(scales * (variances + norm.eps).sqrt())
            norm.bias.copy_(layer[-1] + scales * means)
            hook.remove()

        hook = self.norm.register_forward_pre_hook(measure)


class Network(nn.Module):
    def __init__(self, settings: UNetSettings) -> None:
        super().__init__()
        widths = unet.N_CHANNELS, *settings.widths
        self.convolutions = nn.ModuleList(
            _Convolution(widths[how.source], width, how.stride)
            for how, width in zip(CONVOLUTIONS, settings.widths, strict=True)
        )
        code_length = unet.N_OWN_FEATURES + sum(widths[number] for number in unet.CODED_MAPS)
        sizes = code_length, settings.decoder_width, settings.decoder_width, N_OUTPUTS
        self.decoder = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, batch: Batch) -> Tensor:
        """(crops, samples, N_OUTPUTS)."""
        maps = [batch["images"].permute(0, 3, 1, 2)]
        for convolution, how in zip(self.convolutions, CONVOLUTIONS, strict=True):
            sums = convolution(maps[how.source])
            if how.added:
                added = maps[how.added]
                is_smaller = added.shape != sums.shape
                sums = sums + (functional.interpolate(added, scale_factor=2) if is_smaller else added)
            maps.append(sums.relu_())
        codes = [batch["own_features"].to(maps[-1].dtype)]
        crops = torch.arange(len(maps[0]))[:, None]
        for number in unet.CODED_MAPS:
            rows, columns = (batch["cells"].long() * MAP_SIDES[number] // CROP_CELLS).unbind(2)
            places = (crops * MAP_SIDES[number] + rows) * MAP_SIDES[number] + columns
            codes.append(functional.embedding(places, maps[number].permute(0, 2, 3, 1).flatten(0, 2)))
        first, second, last = self.decoder
        return last(second(first(torch.cat(codes, 2)).relu()).relu())

    @torch.no_grad()
    def restore(self, stored: UNet, batch: Batch) -> None:
        for convolution, layer in zip(self.convolutions, stored.convolutions, strict=True):
            convolution.unfold(torch.tensor(layer).float())
        for linear, layer in zip(self.decoder, stored.layers, strict=True):
            linear.weight.copy_(torch.tensor(layer[:-1].T))
            linear.bias.copy_(torch.tensor(layer[-1]))
        self(batch | {"images": batch["images"].float()})

    @torch.no_grad()
    def stored(self) -> UNet:
        convolutions = [each.folded() for each in self.convolutions]
        decoder = [torch.vstack([each.weight.T, each.bias]) for each in self.decoder]
        return UNet(*(tuple(each.half().numpy() for each in some) for some in (convolutions, decoder)))


def _mirrored(batch: Batch) -> Batch:
    mirrored = {
        "images": batch["images"].flip(2),
        "cells": batch["cells"].clone(),
        "own_features": batch["own_features"][..., _TWIN_FEATURES],
        "parts": torch.tensor(TWIN_PARTS)[batch["parts"].long()],
        "points_m": batch["points_m"].clone(),
        "joints_m": batch["joints_m"][:, TWINS],
    }
    mirrored["cells"][..., 1] = CROP_CELLS - 1 - batch["cells"][..., 1]
    for name in ("images", "own_features", "points_m", "joints_m"):
        mirrored[name][..., 0] *= -1
    return mirrored


def _loss(outputs: Tensor, batch: Batch) -> Tensor:
    """That of `tracking/mlp.py`, whose gradients are written out by hand there."""
    scores, offsets, log_spreads = outputs.float().split([N_CLASSES, 3 * N_JOINTS, N_JOINTS], 2)
    parts = batch["parts"].long()
    votes_m = batch["points_m"][:, :, None] + bodies.OFFSET_UNIT_M * offsets.unflatten(2, (N_JOINTS, 3))
    spreads_m = bodies.SPREAD_UNIT_M * log_spreads.clamp(max=bodies.LARGEST_LOG_SPREAD).exp()
    spreads_m = spreads_m + bodies.LEAST_SPREAD_M
    errors = (votes_m - batch["joints_m"][:, None]).square().sum(3) / spreads_m.square()
    votes = 3 * spreads_m.log() + (DEGREES + 3) / 2 * (errors / DEGREES).log1p()
    of_votes = (votes * torch.tensor(JOINT_WEIGHTS)[parts]).sum(2).mean()
    return of_votes + functional.cross_entropy(scores.flatten(0, 1), parts.flatten())


def _pooled(lots: Iterable[Examples], n_lots: int) -> Batch:
    """The lots joined, without holding them all twice."""
    pool: Batch = {}
    room = count = 0
    for lot in lots:
        room = room or round(_SPARE_ROOM * n_lots * len(lot["images"]))
        taken = min(len(lot["images"]), room - count)
        for name, array in lot.items():
            rows = torch.from_numpy(array[:taken])
            if name not in pool:
                pool[name] = rows.new_empty((room, *rows.shape[1:]))
            pool[name][count : count + taken] = rows
        count += taken
    return {name: rows[:count] for name, rows in pool.items()}


def _draw(pool: Batch, count: int) -> Batch:
    chosen = torch.randint(len(pool["images"]), (count,))
    return {name: rows[chosen] for name, rows in pool.items()}


def train(lots: Iterable[Examples], shape: UNetSettings, settings: Round, so_far: UNet | None) -> UNet:
    pool = _pooled(lots, settings.n_lots)
    torch.manual_seed(0)
    network = Network(shape)
    if so_far:
        network.restore(so_far, _draw(pool, _MEASURED_CROPS))
    matrices = [each for each in network.parameters() if each.ndim == 2]
    vectors = [each for each in network.parameters() if each.ndim == 1]
    optimisers = (
        torch.optim.Muon(matrices, _MUON_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(vectors, _ADAM_RATE, fused=True),
    )

    def rate(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / settings.steps) / _COOLING_SHARE)

    schedules = [torch.optim.lr_scheduler.LambdaLR(each, rate) for each in optimisers]
    with stage("Training the U-Net", settings.steps, shown=True) as advance:
        for step in range(settings.steps):
            plain = _draw(pool, settings.batch // 2)
            mirrored = _mirrored(_draw(pool, settings.batch // 2))
            batch = {name: torch.cat([plain[name], mirrored[name]]) for name in plain}
            with torch.autocast("cpu", torch.bfloat16):
                outputs = network(batch | {"images": batch["images"].bfloat16()})
            _loss(outputs, batch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            advance(step + 1)
    return network.stored()
