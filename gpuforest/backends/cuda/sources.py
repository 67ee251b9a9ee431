"""Finding the kernels' source, in a wheel, an editable install or a bare checkout."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

# A fused multiply-add rounds once where the other backends round twice.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")


def kernel_names() -> list[str]:
    """Each file holds the one kernel that it is named after."""
    return sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu"))


def kernel_source(name: str) -> str:
    """A kernel with its headers written in, so that CuPy's cache, keyed on the text, sees them change.

    It is plain ASCII, because CuPy writes it to a file in the locale's encoding, whatever that lacks.
    """
    seen: set[str] = set()

    def text_of(file: str) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = (KERNEL_FOLDER / file).read_text(encoding="utf-8").replace("#pragma once", "")
        return re.sub(r'^#include "(.+)"', lambda found: text_of(found[1]), text, flags=re.MULTILINE)

    return text_of(f"{name}.cu").encode("ascii", "backslashreplace").decode("ascii")
