"""Other libraries' arrays, played by classes that behave as PyTorch's tensors do."""

import sys

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.base import on_host
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.driver import CupyDriver
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.labelling.frames import as_frames, borrowing
from tests.backends.cases import file_bytes
from tests.hostcuda.driver import HostDriver
from tests.hostcuda.fake_cupy import FakeCupy, Stream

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
    """`array` is a stand-in's device array. `written` is an event that follows the kernel that fills it."""

    written = None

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
            return self.array.memory.copy().__dlpack__(**options)
        if self.written:
            stream.wait_event(self.written)
        return self.array


class OldGpuTensor(GpuTensor):
    def __dlpack__(self, stream=None):
        if stream is None:
            raise BufferError("not on the host")
        return super().__dlpack__(stream)


@pytest.fixture
def counted(host_kernels):
    return CudaBackend(HostDriver(host_kernels))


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
    plain_forest, plain_file, counted, requires_grad
):
    model = gf.load(plain_file, counted)
    tensor = GpuTensor(counted.put(DEPTH), requires_grad)
    labeller = model.labeller(DEPTH.shape[1:])
    counted.driver.counts.clear()
    labels = labeller(tensor)
    assert counted.driver.counts == {"launches": 1, "label_frames": 1, "synchronisations": 1}
    assert np.array_equal(counted.get(labels), plain_forest.predict(DEPTH))
    assert np.array_equal(counted.get(model.predict_proba(tensor)), plain_forest.predict_proba(DEPTH))


def test_a_model_on_the_cpu_refuses_a_gpu_tensor(forest, counted):
    with pytest.raises(gf.InputError, match="device='cuda'"):
        forest.predict(GpuTensor(counted.put(DEPTH)))


def test_work_follows_the_owners_stream_and_ends_before_the_owner_goes_on(monkeypatch):
    cupy = FakeCupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    backend = CudaBackend(CupyDriver())
    owners_stream = Stream(cupy)
    tensor = GpuTensor(cupy.empty(DEPTH.shape, DEPTH.dtype))
    tensor.array.set(DEPTH, owners_stream)
    tensor.written = cupy.cuda.Event(disable_timing=True)
    owners_stream.record(tensor.written)
    with borrowing(backend, tensor):
        seen = cupy.launch_copy(as_frames(tensor, backend))
    tensor.array.set(DEPTH * 0, owners_stream)
    owners_stream.synchronize()
    assert np.array_equal(seen.get(), DEPTH)


def test_an_owner_that_cannot_copy_to_the_host_leaves_it_to_cupy(monkeypatch):
    cupy = FakeCupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    tensor = OldGpuTensor(cupy.empty(DEPTH.shape, DEPTH.dtype))
    tensor.array.set(DEPTH, cupy.cuda.get_current_stream())
    assert np.array_equal(on_host(tensor), DEPTH)


def test_tensors_train_the_same_model_without_cupy(counted, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)

    def trained(wrap):
        data = gf.Dataset.from_arrays(wrap(DEPTH), wrap(LABELS), FOCAL_PX)
        return file_bytes(gf.RandomForest(1, 3, pixels=50, device="cpu").fit(data))

    assert trained(HostTensor) == trained(lambda array: GpuTensor(counted.put(array))) == trained(np.asarray)
