"""Released module paths whose modules have moved. Importing an old path gives the module at the new one."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "gpuforest.body.scores": "gpuforest.body.pose.scores",
    "gpuforest.body.simulator": "gpuforest.body.simulation.simulator",
    "gpuforest.body.writing": "gpuforest.body.simulation.writing",
    "gpuforest.comparison": "gpuforest.reports.comparison",
    "gpuforest.errors": "gpuforest.base.errors",
    "gpuforest.metrics": "gpuforest.evaluation.metrics",
}


class _Aliases:
    """Both the finder and the loader, in the terms of Python's import system."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an empty module, which `exec_module` then replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def install() -> None:
    sys.meta_path.append(_Aliases())
