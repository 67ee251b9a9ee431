"""Image networks from the Hugging Face hub or a folder, run by transformers and PyTorch.

A model file names its network, and may come from anyone. So only settings and safetensors are ever fetched,
the architecture is one of those below, and no setting that could name code reaches transformers.
"""

import copy
import hashlib
import json
import math
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# With the mean and the standard deviation of the red, green and blue that each was trained on.
_ARCHITECTURES = {
    "dinov2": _IMAGENET,
    "dinov2_with_registers": _IMAGENET,
    "vit": ((0.5,) * 3,) * 2,
    "resnet": _IMAGENET,
}
_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_CONVOLUTION_STRIDE_PX = 32
_SMALLEST_PATCH_PX = 4  # of the frame; enlarging a small picture further would show nothing more
_BLOCK_BYTES = 1 << 20

_LOCK = threading.RLock()  # PyTorch's threads are the whole process's, and one frame keeps them all busy


def _library(name: str) -> Any:
    return import_extra(name, "pretrained", "a pretrained family of `features`")


def open_network(source: str, revision: str) -> "HubNetwork":
    with _LOCK:
        folder = Path(source) if Path(source).is_absolute() else _downloaded(source, revision)
        files = folder / _CONFIG, folder / _WEIGHTS
        if not all(each.is_file() for each in files):
            raise InputError(
                f"{source} has no {_CONFIG} and {_WEIGHTS}; as `backbone`, give a folder that has them, as "
                "`save_pretrained` writes it, or a network's name on the Hugging Face hub"
            )
        return _loaded(source, folder, tuple(each.stat().st_mtime_ns for each in files))


@lru_cache
def _downloaded(name: str, revision: str) -> Path:
    """The hub is asked only for what is not in its cache on the disk."""
    for library in "torch", "transformers":  # before a download that would be of no use
        _library(library)
    hub = _library("huggingface_hub")
    try:
        cached = hub.try_to_load_from_cache(name, _WEIGHTS, revision=revision or None)
        if isinstance(cached, str) and Path(cached).with_name(_CONFIG).is_file():
            return Path(cached).parent
        return Path(
            hub.snapshot_download(name, revision=revision or None, allow_patterns=[_CONFIG, _WEIGHTS])
        )
    except Exception as error:  # which type depends on the hub's version and its HTTP library
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} is no folder here, and could not be downloaded ({reason}). Check its name and the "
            f"connection; or fetch its {_CONFIG} and {_WEIGHTS} from the Hugging Face hub on another "
            "machine, and give their folder as `backbone`"
        ) from error


@lru_cache(2)
def _loaded(source: str, folder: Path, times_ns: tuple[int, ...]) -> "HubNetwork":
    try:
        return HubNetwork(folder, "" if Path(source).is_absolute() else folder.name)
    except (SafetensorError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{source} is damaged ({error}); download it again") from error


def _architecture(folder: Path) -> dict[str, Any]:
    """Those of a network's settings that say what its layers are."""
    transformers = _library("transformers")
    given = json.loads((folder / _CONFIG).read_bytes())
    if (kind := given.get("model_type")) not in _ARCHITECTURES:
        raise InputError(f"`backbone` is a {kind} network; give one of the kinds {', '.join(_ARCHITECTURES)}")
    own = {*transformers.AutoConfig.for_model(kind).to_dict()} - {*transformers.PretrainedConfig().to_dict()}
    return {"model_type": kind} | {name: given[name] for name in sorted(own & {*given})}


def _load_weights(folder: Path, architecture: dict[str, Any]) -> Any:
    transformers = _library("transformers")
    config = transformers.AutoConfig.for_model(**architecture)
    weights = _library("safetensors.torch").load_file(folder / _WEIGHTS)
    logging = transformers.utils.logging
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # it would list the layers of a classifier's head as unused
    logging.disable_progress_bar()
    try:
        model, notes = transformers.MODEL_MAPPING[type(config)].from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True
        )
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
    if missing := [name for name in notes["missing_keys"] if not name.startswith("pooler.")]:
        raise ValueError(f"it has no weights for {min(missing)}")
    return model.eval().requires_grad_(False)


class HubNetwork:
    """A `backbones.Network` whose maps are the last layer's."""

    def __init__(self, folder: Path, revision: str) -> None:
        self._torch = _library("torch")
        self._model = _load_weights(folder, _architecture(folder))
        kind = self._model.config.model_type
        self._mean_and_std = _ARCHITECTURES[kind]
        self._patch_px = getattr(self._model.config, "patch_size", None)
        self._keywords = {"interpolate_pos_encoding": True} if kind == "vit" else {}
        self._copies: dict[Any, Any] = {}
        self.revision = revision
        total = hashlib.sha256()
        with (folder / _WEIGHTS).open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                total.update(block)
        self.digest = total.hexdigest()

    def runs_on_gpu(self) -> bool:
        return bool(self._torch.cuda.is_available())

    def _on(self, device: Any) -> Any:
        """In bfloat16 on a CPU that has instructions for it, where it is over twice as quick."""
        torch = self._torch
        if device not in self._copies:
            abilities = torch.cpu.get_capabilities()
            is_quick = device.type == "cpu" and any(map(abilities.get, ("avx512_bf16", "amx_bf16")))
            dtype = torch.bfloat16 if is_quick else torch.float32
            self._copies[device] = copy.deepcopy(self._model).to(device, dtype)
        return self._copies[device]

    def __call__(self, image: Any, patches: int, threads: int) -> Any:
        torch = self._torch
        height, width, _ = image.shape
        side_px = max(math.sqrt(height * width / patches), _SMALLEST_PATCH_PX)
        rows = min(max(round(height / side_px), 1), patches)
        columns = min(max(round(width / side_px), 1), patches)
        with _LOCK, torch.inference_mode():
            users_threads = torch.get_num_threads()
            torch.set_num_threads(threads)
            try:
                return self._maps(image, rows, columns)
            finally:
                torch.set_num_threads(users_threads)

    def _maps(self, image: Any, rows: int, columns: int) -> Any:
        torch = self._torch
        # CuPy's pool knows nothing of PyTorch's stream, so this must outlast `torch.tensor`, which waits.
        floats = image.astype(np.float32, order="C")
        pixels = torch.from_dlpack(floats).permute(2, 0, 1)[None]
        white = 255 if image.dtype == np.uint8 else pixels.max().clamp(min=1)  # few use all of 16 bits
        size = [count * (self._patch_px or _CONVOLUTION_STRIDE_PX) for count in (rows, columns)]
        pixels = torch.nn.functional.interpolate(pixels / white, size, mode="bicubic", antialias=True)
        mean, std = torch.tensor(self._mean_and_std, device=pixels.device)[..., None, None]
        model = self._on(pixels.device)
        last = model(((pixels - mean) / std).to(model.dtype), **self._keywords).last_hidden_state[0]
        maps = last[-rows * columns :].reshape(rows, columns, -1) if self._patch_px else last.permute(1, 2, 0)
        return maps.to(torch.float16).contiguous()
