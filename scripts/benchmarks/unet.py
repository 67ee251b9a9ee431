"""A small U-Net, trained from nothing for a given time: what a user would try instead. It needs PyTorch.

It has five levels of 16 to 128 channels, and sees depth and any colour at about 160×120.
"""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.models.evaluation.scoring import KnownFrame

_WIDTHS = 16, 32, 64, 96, 128
_SIZE = 128, 160  # each level halves it
_BATCH = 8
_RATE = 3e-3
_WARMING_SHARE = 0.1  # of the time, in which the rate rises; it then falls to nothing


def _block(n_in: int, n_out: int) -> Any:
    def layer(n: int) -> list[Any]:
        return [nn.Conv2d(n, n_out, 3, padding=1, bias=False), nn.BatchNorm2d(n_out), nn.ReLU(inplace=True)]

    return nn.Sequential(*layer(n_in), *layer(n_out))


class UNet(nn.Module):
    def __init__(self, n_inputs: int, n_classes: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(_block(*sizes) for sizes in pairwise((n_inputs, *_WIDTHS)))
        self.up = nn.ModuleList(_block(wide + narrow, narrow) for wide, narrow in pairwise(_WIDTHS[::-1]))
        self.head = nn.Conv2d(_WIDTHS[0], n_classes, 1)

    def forward(self, x: Any) -> Any:
        skips: list[Any] = []
        for block in self.down:
            x = block(functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([functional.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x)


def _shrunk(image: Array, mode: str) -> Any:
    """From (channels, H, W)."""
    return functional.interpolate(torch.from_numpy(image.astype(np.float32))[None], _SIZE, mode=mode)[0]


def _inputs(frame: Frame) -> Any:
    depth = _shrunk(np.stack([frame.depth, frame.depth > 0]), "nearest-exact")
    return torch.cat([depth, *(_shrunk(image.transpose(2, 0, 1), "area") for image in frame.images.values())])


def train(
    known: Sequence[KnownFrame], n_classes: int, seconds: float, threads: int
) -> Callable[[Frame], Array]:
    """Returns a function that gives the class number of each of a frame's pixels."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    images = torch.stack([_inputs(each.frame) for each in known])
    truth = torch.cat([_shrunk(each.truth[None], "nearest-exact") for each in known]).long()
    spread, mean = torch.std_mean(images, dim=(0, 2, 3), keepdim=True)
    spread += 1e-3
    images = (images - mean) / spread
    net = UNet(images.shape[1], n_classes).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(net.parameters())
    started = time.perf_counter()
    while (done := (time.perf_counter() - started) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = _RATE * min(0.05 + done / _WARMING_SHARE, 1 - done)
        chosen = torch.randint(len(images), (_BATCH,))
        flips = [-1] * int(torch.randint(2, ()))
        batch = images[chosen].flip(flips).contiguous(memory_format=torch.channels_last)
        loss = functional.cross_entropy(net(batch), truth[chosen].flip(flips), ignore_index=NO_LABEL)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    net.eval()

    @torch.no_grad()
    def label(frame: Frame) -> Array:
        scores = net((_inputs(frame) - mean) / spread)
        return np.asarray(functional.interpolate(scores, frame.depth.shape, mode="bilinear")[0].argmax(dim=0))

    return label
