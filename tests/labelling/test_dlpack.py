"""Other libraries' arrays, played by classes that behave as PyTorch's tensors do."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.base import on_host
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.labelling.frames import as_frames, borrowing
from tests.backends.cases import file_bytes

DEPTH, LABELS = draw_shapes(3, 3)


class HostTensor:
    def __init__(self, array, requires_grad=False):
        self.array = array
        self.requires_grad = requires_grad
        self.ndim = array.ndim

    def __len__(self):
        return len(self.array)

    def __getitem__(self, key):
        return type(self)(self.array[key])

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class GpuTensor(HostTensor):
    """`array` is CuPy's, and is written on the stream `owner`."""

    owner = None

    @property
    def __cuda_array_interface__(self):
        raise AssertionError("this interface does not keep stream order")

    def detach(self):
        return GpuTensor(self.array)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, dl_device=None, **options):
        if self.requires_grad:
            raise BufferError("detach it first")
        if dl_device == (1, 0):
            return self.array.get().__dlpack__(**options)
        with self.owner or nullcontext():  # CuPy makes `stream` wait for the current one
            return self.array.__dlpack__(stream=stream, **options)


class OldGpuTensor(GpuTensor):
    def __dlpack__(self, stream=None):
        if stream is None:
            raise BufferError("not on the host")
        return super().__dlpack__(stream)


def test_a_host_tensor_gives_arrays_that_jax_need_not_copy(forest, forest_file, backend):
    labeller = gf.load(forest_file, backend).labeller(DEPTH.shape[1:])
    labels, proba = labeller.labels_and_proba(HostTensor(DEPTH))
    assert np.array_equal(labels, forest.predict(DEPTH))
    analysis = labeller.analyse(HostTensor(DEPTH[0]))
    for result in (labels, proba, analysis.labels, analysis.confidence, labeller(DEPTH[0])):
        assert result.ctypes.data % 64 == 0
    counts, _ = labeller.measure(HostTensor(DEPTH[0]), HostTensor(labels[0]))
    assert np.array_equal(counts, analysis.pixel_counts)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_gpu_tensor_is_not_copied_and_is_done_with_on_return(
    plain_forest, plain_file, card, new_cuda, requires_grad
):
    backend = new_cuda()
    model = gf.load(plain_file, backend)
    tensor = GpuTensor(backend.put(DEPTH), requires_grad)
    labeller = model.labeller(DEPTH.shape[1:], rotate=0)
    card.reset_counts()
    labels = labeller(tensor)
    assert (card.kernels, card.counts["waits"]) == ({"label_frames": 1}, 1)
    assert card.counts["uploads"] == card.counts["downloads"] == 0
    assert np.array_equal(backend.get(labels), plain_forest.predict(DEPTH))
    assert np.array_equal(backend.get(model.predict_proba(tensor)), plain_forest.predict_proba(DEPTH))


def test_a_model_on_the_cpu_refuses_a_gpu_tensor(forest, new_cuda):
    with pytest.raises(gf.InputError, match="device='cuda'"):
        forest.predict(GpuTensor(new_cuda().put(DEPTH)))


def test_work_follows_the_owners_stream_and_ends_before_the_owner_goes_on(new_cuda):
    backend = new_cuda()
    owner = backend.xp.cuda.Stream(non_blocking=True)
    with owner:
        tensor = GpuTensor(backend.xp.asarray(DEPTH))
    tensor.owner = owner
    with borrowing(backend, tensor):
        seen = as_frames(tensor, backend).copy()
    with owner:
        tensor.array.fill(0)
    owner.synchronize()
    assert np.array_equal(seen.get(), DEPTH)


def test_an_owner_that_cannot_copy_to_the_host_leaves_it_to_cupy(new_cuda):
    assert np.array_equal(on_host(OldGpuTensor(new_cuda().put(DEPTH))), DEPTH)


def test_tensors_train_the_same_model_without_cupy(new_cuda, monkeypatch):
    backend = new_cuda()
    monkeypatch.setitem(sys.modules, "cupy", None)

    def trained(wrap):
        data = gf.Dataset.from_arrays(wrap(DEPTH), wrap(LABELS), FOCAL_PX)
        return file_bytes(gf.RandomForest(1, 3, pixels=50, device="cpu").fit(data))

    assert trained(HostTensor) == trained(lambda array: GpuTensor(backend.put(array))) == trained(np.asarray)
