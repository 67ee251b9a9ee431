"""Refusing an output's name whose suffix would promise another format than the one that is written."""

from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.core.provenance import Kind

_FORMATS = {
    "another library's model": "onnx pt pth ckpt pb tflite keras engine trt mlmodel pkl pickle joblib pmml",
    "arrays": "npy npz mat h5 hdf5",
    "a table": "csv tsv xls xlsx ods parquet feather sqlite",
    "a document": "json jsonl yaml yml xml html htm pdf",
    "a picture": "png jpg jpeg tif tiff bmp gif webp exr svg",
    "a video": "mp4 avi mov mkv webm",
    "motion": "bvh fbx c3d trc",
    "a mesh or a point cloud": "ply pcd obj stl las glb gltf usd usdz",
    "a recording": "bag mcap db3 rrd",
    "an archive": "zip tar gz tgz 7z",
    "code": "py c cpp h hpp so dll",
}
_FORMAT_OF_SUFFIX = {f".{suffix}": name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
_INSTEAD = {
    "another library's model": "`gpuforest export` writes a model as a C++ library, and in no other form",
    "code": "`gpuforest export` writes a model as a C++ library",
    "motion": "`gpuforest track --bvh DIR` writes BVH",
}


def _refuse(path: Path, written: str, advice: str) -> None:
    if promised := _FORMAT_OF_SUFFIX.get(path.suffix.lower()):
        instead = f". {_INSTEAD[promised]}" if promised in _INSTEAD else ""
        raise InputError(f"{path} is named as {promised}, but {written} would be written; {advice}{instead}")


def check_suffix(path: Path, kind: Kind) -> None:
    """A suffix that names no well-known format is allowed, as is none."""
    if kind.suffix and path.suffix.lower() != kind.suffix:
        _refuse(path, f"a {kind.suffix} file", f"give {path.with_suffix(kind.suffix)}")


def check_folder_name(folder: Path) -> None:
    if not folder.exists():
        _refuse(folder, "a folder of files", f"give a folder's name, such as {folder.with_suffix('')}")
