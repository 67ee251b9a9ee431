"""Importing a library that only some inputs need."""

from importlib import import_module
from typing import Any

from gpuforest.core.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError):
            raise InputError(
                f'{purpose} needs {module.split(".")[0]}; run: pip install "gpuforest[{extra}]"'
            ) from error
        raise InputError(
            f"{purpose} needs {module}, which is installed but does not load: {error}"
        ) from error
