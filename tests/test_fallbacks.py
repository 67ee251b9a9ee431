"""Where a private part of Numba or Pillow is gone, the public equivalent takes its place."""

import runpy
import sys

import numpy as np
import pytest
from PIL import Image

from gpuforest.backends.cpu import compiling
from gpuforest.core.errors import InputError
from gpuforest.data.depth.units import read_depth
from gpuforest.data.formats import images


def test_kernels_fall_back_to_numbas_public_cache(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "numba.core.caching", None)
        patch.delenv("GPUFOREST_LANES", raising=False)
        fallback = runpy.run_path(compiling.__file__)

    def double(x):
        return 2 * x

    compiled = fallback["kernel"](double)
    assert compiled(21) == 42
    assert compiled.stats.cache_path
    assert (fallback["LANES"], fallback["HAS_AVX2"]) == (8, False)


def test_pngs_are_read_and_checked_with_pillows_public_calls(monkeypatch, tmp_path):
    depth = np.arange(1000, 1600, dtype=np.uint16).reshape(20, 30)
    path = tmp_path / "a.png"
    Image.fromarray(depth).save(path)
    monkeypatch.setattr(images, "PngImagePlugin", object())
    monkeypatch.setattr(Image, "frombuffer", lambda *_: object())
    assert np.array_equal(read_depth(path), depth)

    content = bytearray(path.read_bytes())
    content[-13] ^= 1  # in the pixels' checksum, just before the 12 bytes of IEND
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_depth(path)
