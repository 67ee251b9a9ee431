"""An emulated card, on which the real CuPy runs NVRTC's own PTX with no GPU. See docs/gpu.md.

`install()` puts it under CuPy in this process, and gives the `Card`, which has the counts.
"""

from typing import TYPE_CHECKING

from emulator.memory import CardFault

if TYPE_CHECKING:
    from emulator.card import Card

__all__ = ["CardFault", "install"]

DEFAULT_MEMORY_BYTES = 16 << 30
_installed: list["Card"] = []


def install(memory_bytes: int = DEFAULT_MEMORY_BYTES) -> "Card":
    """Call it before CuPy is imported. A later call gives the same card, as it is."""
    if not _installed:
        from emulator.card import Card
        from emulator.hooks import put_under_cupy

        card = Card(memory_bytes)
        put_under_cupy(card)
        _installed.append(card)
    return _installed[0]
