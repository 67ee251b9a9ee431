"""Raw little-endian 16-bit frames, piped in by another program."""

import itertools
import sys
from io import FileIO

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import numbered_name
from gpuforest.streams.sources.base import (
    Describer,
    Frames,
    FrameSource,
    Kind,
    Name,
    Options,
    parse_size,
)


def _frames(width: int, height: int, description: Description) -> Frames:
    describe = Describer(description)
    # Unbuffered, because Python cannot exit cleanly while a thread waits inside a buffered read.
    with FileIO(sys.stdin.fileno(), closefd=False) as pipe:
        for number in itertools.count():
            depth = np.empty((height, width), "<u2")
            room = depth.data.cast("B")
            filled = 0
            while filled < len(room) and (count := pipe.readinto(room[filled:])):
                filled += count
            if filled == 0:
                return
            if filled < len(room):
                raise InputError(
                    f"frame {number} of stdin ends after {filled:,} of {len(room):,} bytes; either it "
                    f"was cut short, or the frames are not {width}×{height} and `size` is wrong"
                )
            yield describe(Frame(depth, name=numbered_name("", number), origin=f"frame {number} of stdin"))


def _open(_: Name, overrides: Overrides, options: Options) -> FrameSource:
    if options.size is None:
        raise InputError("raw frames on stdin do not say their size; give it, as in `size='640x480'`")
    size = parse_size(options.size)
    description = overrides.describe(None)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped to stdin; pipe raw 16-bit frames in, or name a file")
    return FrameSource("stdin", lambda _: _frames(*size, description), options.live)


STDIN = Kind(lambda name: name == "-", _open, ("size", "live"), is_path=False)
