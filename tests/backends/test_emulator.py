"""The emulated card computes as a card does, counts truly, and catches a planted fault of each kind."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest

from emulator import CardFault
from emulator.building import FOLDER
from gpuforest.backends import select_backend

# `out` and `in` have 64 values. Each kernel is right when `wrong` is 0.
PARAMETERS = "int* out, const int* __restrict__ in, int wrong"
KERNELS = {
    "read_past": "out[i] = in[i + wrong];",
    "write_before": "out[i - wrong] = in[i];",
    "misalign": "out[i] = *(int*)((char*)in + 2 * wrong);",
    "shared_past": "shared[i + wrong] = 1; __syncthreads(); out[i] = shared[i];",
    "shared_fresh": "if (i >= wrong) shared[i] = 1; __syncthreads(); out[i] = shared[63 - i];",
    "no_barrier": "shared[i] = 0; __syncthreads(); shared[i] = i + 1; if (!wrong) __syncthreads();"
    "out[i] = shared[i ^ 32];",
    "no_syncwarp": "shared[i] = 0; __syncthreads(); shared[i] = i + 1; if (!wrong) __syncwarp();"
    "out[i] = shared[i ^ 1];",
    "no_atomic": "if (wrong) out[0] += 1; else atomicAdd(out, 1);",
    "blocks_clash": "if (!i) out[wrong ? 0 : blockIdx.x] = blockIdx.x + 1;",
    "part_barrier": "if (i >= wrong) __syncthreads();",
    "part_vote": "if (i >= wrong) out[i] = __ballot_sync(~0u, i & 1); __syncthreads();",
    "copy": "out[i] = in[i];",
    "warp": """
        const int value = in[i], lane = i % 32;
        const int results[] = {
            __shfl_up_sync(~0u, value, 3), __shfl_down_sync(~0u, value, 3, 8), __shfl_sync(~0u, value, 5),
            __shfl_xor_sync(~0u, value, 9), (int)__ballot_sync(~0u, value % 3 == 0),
            (int)__match_any_sync(~0u, value / 4), __reduce_add_sync(~0u, value),
            __syncthreads_count(value > 9), lane < 4 ? __all_sync(15, value < 4) : 7,
        };
        out[i] = results[wrong];""",
}
OPENING = "extern __shared__ int shared[]; const int i = threadIdx.x;"
SOURCE = "".join(
    f'extern "C" __global__ void {name}({PARAMETERS}) {{ {OPENING} {body} }}\n'
    for name, body in KERNELS.items()
)
VALUES = np.arange(64, dtype=np.int32)


@pytest.fixture
def cupy(card):
    import cupy

    return cupy


def launch(cupy, name, out, source, wrong=0, blocks=1, threads=64, shared_bytes=256):
    arguments = out, source, np.int32(wrong) if isinstance(wrong, int) else wrong
    cupy.RawKernel(SOURCE, name)((blocks,), (threads,), arguments, shared_mem=shared_bytes)


def pinned(cupy):
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(VALUES.nbytes), np.int32, len(VALUES))


def test_cupys_own_kernels_give_numpys_answers(cupy):
    values = np.random.default_rng(0).normal(0, 1000, 3001).astype(np.float32)
    for compute in (
        lambda xp, a: a.astype(np.int64).cumsum() // 7 % 11,
        lambda xp, a: a[(a > 5).nonzero()[0]].argmax(),
        lambda xp, a: xp.rint(a / 3),
    ):
        assert np.array_equal(compute(cupy, cupy.asarray(values)).get(), compute(np, values))


def test_lanes_exchange_values(cupy):
    lanes = VALUES % 32
    warps = VALUES.reshape(2, 32)
    expected = [
        np.where(lanes < 3, VALUES, VALUES - 3),
        np.where(lanes % 8 > 4, VALUES, VALUES + 3),
        VALUES - lanes + 5,
        VALUES ^ 9,
        ((warps % 3 == 0) << np.arange(32)).sum(axis=1).repeat(32),
        15 << (lanes // 4 * 4).astype(np.int64),
        warps.sum(axis=1).repeat(32),
        np.full(64, 54),
        np.where(lanes < 4, VALUES < 4, 7),
    ]
    out = cupy.empty(64, np.int32)
    for which, values in enumerate(expected):
        launch(cupy, "warp", out, cupy.asarray(VALUES), which)
        assert np.array_equal(out.get(), values.astype(np.int32)), which


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("read_past", "a read out of bounds at byte 256 of pointer argument 2, which has 256"),
        ("write_before", "a write out of bounds at byte -4"),
        ("misalign", "a misaligned access"),
        ("shared_past", "a write out of bounds at byte 256 of shared memory"),
        ("shared_fresh", "a read of fresh memory at byte 0 of shared memory"),
        ("no_barrier", "a race"),
        ("no_syncwarp", "a race"),
        ("no_atomic", "a race"),
        ("blocks_clash", "a race with another thread's write"),
        ("part_barrier", "diverged at a barrier"),
        ("part_vote", "a warp diverged"),
    ],
)
def test_a_fault_in_a_kernel_is_caught(cupy, card, name, fault):
    """The arrays are slices of one workspace, so what lies beside each is allocated and written."""
    workspace = cupy.zeros((4, 64), np.int32)
    blocks = 2 if name == "blocks_clash" else 1
    launch(cupy, name, workspace[1], workspace[2], 0, blocks)
    card.synchronize()
    workspace.fill(0)
    launch(cupy, name, workspace[1], workspace[2], 1, blocks)
    with pytest.raises(CardFault, match=f"{name}: .*{fault}"):
        cupy.cuda.Device().synchronize()


def test_memory_is_fresh_again_when_the_pool_reuses_it(cupy):
    address = cupy.asarray(VALUES).data.ptr
    fresh = cupy.empty(64, np.int32)
    assert fresh.data.ptr == address
    assert (fresh.get().view(np.uint8) == 0xA5).all()
    with pytest.raises(CardFault, match="fresh memory"):
        (fresh + 1).get()


def test_writing_what_was_promised_to_be_constant_is_a_race(cupy):
    values = cupy.asarray(np.arange(65, dtype=np.int32))
    launch(cupy, "copy", values[1:], values[:-1])
    with pytest.raises(CardFault, match="a race"):
        values.get()


def test_a_copy_out_of_bounds_is_caught(cupy):
    with pytest.raises(CardFault, match="4 bytes out of bounds"):
        cupy.empty(63, np.int32).data.copy_from_host(VALUES.ctypes.data, VALUES.nbytes)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda cupy: {"threads": 1056}, "past the limits"),
        (lambda cupy: {"blocks": 1 << 31}, "past the limits"),
        (lambda cupy: {"shared_bytes": (48 << 10) + 1}, "past the limits"),
        (lambda cupy: {"wrong": np.int64(0)}, "argument 2 has the wrong type"),
        (lambda cupy: {"wrong": np.float32(0)}, "argument 2 has the wrong type"),
        (lambda cupy: {"source": cupy.zeros(64, np.float32)}, "argument 1 has the wrong type"),
        (lambda cupy: {"source": cupy.zeros(128, np.int32)[::2]}, "not contiguous"),
    ],
)
def test_a_launch_is_held_to_its_limits_and_types(cupy, change, fault):
    arrays = {"out": cupy.zeros(64, np.int32), "source": cupy.zeros(64, np.int32)}
    with pytest.raises(CardFault, match=fault):
        launch(cupy, "copy", **arrays | change(cupy))


def test_too_few_arguments_are_caught(cupy):
    with pytest.raises(CardFault, match="takes 3 arguments, and was given 1"):
        cupy.RawKernel(SOURCE, "copy")((1,), (1,), (np.int32(0),))


@pytest.mark.parametrize("order", ["an event", "the default stream", "nothing"])
def test_a_missing_wait_between_streams_is_caught(cupy, card, order):
    source, middle, out = (cupy.asarray(VALUES * scale) for scale in (1, 0, 0))
    card.synchronize()
    is_ordinary = order == "the default stream"
    writer = cupy.cuda.Stream.null if is_ordinary else cupy.cuda.Stream(non_blocking=True)
    with writer:
        launch(cupy, "copy", middle, source)
    with cupy.cuda.Stream(non_blocking=not is_ordinary) as reader:
        if order == "an event":
            reader.wait_event(writer.record())
        launch(cupy, "copy", out, middle)
        assert np.array_equal(out.get(), VALUES * (order != "nothing"))
    if order == "nothing":
        with pytest.raises(CardFault, match="a missing wait"):
            writer.synchronize()


def test_a_host_that_does_not_wait_gets_wrong_bytes(cupy):
    up, down = pinned(cupy), pinned(cupy)
    up[:], down[:] = VALUES, -1
    stream = cupy.cuda.Stream()
    array = cupy.empty(64, np.int32)
    array.set(up, stream)
    array.get(stream, out=down, blocking=False)
    assert (down == -1).all()
    up[:] = 7
    stream.synchronize()
    assert (down == 7).all()


@pytest.fixture
def capturing(cupy):
    with cupy.cuda.Stream() as stream:
        yield stream


def test_a_graph_is_one_launch_and_reads_its_inputs_afresh(cupy, card, capturing):
    up, down = pinned(cupy), pinned(cupy)
    source, out = cupy.empty((2, 64), np.int32)
    copy = cupy.cuda.runtime.memcpyAsync  # CuPy's arrays refuse to copy to or from the host in a capture
    capturing.begin_capture()
    copy(source.data.ptr, up.ctypes.data, up.nbytes, cupy.cuda.runtime.memcpyHostToDevice, capturing.ptr)
    out.data.memset_async(0, out.nbytes, capturing)
    launch(cupy, "copy", out, source, threads=32)
    copy(down.ctypes.data, out.data.ptr, out.nbytes, cupy.cuda.runtime.memcpyDeviceToHost, capturing.ptr)
    graph = capturing.end_capture()
    assert not card.kernels
    for scale in (1, 3):
        card.reset_counts()
        up[:] = VALUES * scale
        graph.launch()
        capturing.synchronize()
        assert np.array_equal(down, VALUES * scale * (VALUES < 32))
    once = dict.fromkeys(["launches", "graph_launches", "waits", "fills", "uploads", "downloads"], 1)
    assert card.counts == once | {"uploaded_bytes": 256, "downloaded_bytes": 256}
    assert card.kernels == {"copy": 1}


@pytest.mark.parametrize(
    ("mode", "action", "error"),
    [
        ("Relaxed", lambda cupy, stream: stream.synchronize(), "Unsupported"),
        ("Relaxed", lambda cupy, stream: cupy.cuda.Device().synchronize(), "Unsupported"),
        ("Relaxed", lambda cupy, stream: stream.record().synchronize(), "CapturedEvent"),
        ("Relaxed", lambda cupy, stream: cupy.cuda.Stream.null.record(), "Implicit"),
        (
            "Relaxed",
            lambda cupy, stream: stream.wait_event(cupy.cuda.Stream(non_blocking=True).record()),
            "Isol",
        ),
        ("Global", lambda cupy, stream: cupy.cuda.runtime.malloc(8), "Unsupported"),
        ("ThreadLocal", lambda cupy, stream: cupy.cuda.runtime.hostAlloc(8, 0), "Unsupported"),
    ],
)
def test_what_is_illegal_in_a_capture_ends_it(cupy, capturing, mode, action, error):
    capturing.begin_capture(getattr(cupy.cuda.runtime, f"streamCaptureMode{mode}"))
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match=error):
        action(cupy, capturing)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="Invalidated"):
        capturing.end_capture()


def test_another_thread_may_allocate_during_a_thread_local_capture(cupy, card, capturing):
    capturing.begin_capture(cupy.cuda.runtime.streamCaptureModeThreadLocal)
    thread = threading.Thread(target=cupy.cuda.Memory, args=[8])
    thread.start()
    thread.join()
    capturing.end_capture()
    assert card.counts["allocations"] == 1


def test_branches_of_a_graph_must_join_and_not_race(cupy, capturing):
    source, out = cupy.zeros((2, 64), np.int32)
    branch = cupy.cuda.Stream()

    def capture(is_joined):
        capturing.begin_capture()
        branch.wait_event(capturing.record())
        with branch:
            launch(cupy, "copy", out, source)
        launch(cupy, "copy", source, out)
        if is_joined:
            capturing.wait_event(branch.record())
        return capturing.end_capture()

    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="Unjoined"):
        capture(False)
    capture(True).launch()
    with pytest.raises(CardFault, match="a missing wait"):
        capturing.synchronize()


def test_a_graph_whose_array_has_gone_to_another_is_caught(cupy, capturing):
    source = cupy.zeros(64, np.int32)
    capturing.begin_capture()
    launch(cupy, "copy", cupy.empty(64, np.int32), source)
    graph = capturing.end_capture()
    graph.launch()
    _other = cupy.empty(64, np.int32)
    with pytest.raises(CardFault, match="freed after its capture"):
        graph.launch()


def test_instructions_are_counted_as_the_ptx_lists_them(cupy, card):
    program = cupy.cuda.nvrtc.createProgram(SOURCE, "kernels.cu", [], [])
    cupy.cuda.nvrtc.compileProgram(program, ["-arch=compute_90"])
    body = cupy.cuda.nvrtc.getPTX(program).decode().partition(".entry copy(")[2].partition("}")[0]
    launch(cupy, "copy", *cupy.zeros((2, 64), np.int32))
    card.synchronize()
    assert card.instructions == {"copy": 64 * (body.count(";") - body.count(".reg"))}


def emulate(folder, *words):
    command = [sys.executable, "-m", "emulator", "--counts", folder / "counts.json", *words]
    done = subprocess.run(command, cwd=FOLDER.parent, capture_output=True, text=True)
    return done, json.loads((folder / "counts.json").read_text())


def test_a_command_and_its_children_have_cards_larger_than_the_machine(card, tmp_path):
    upload = "import cupy, numpy; cupy.empty(79 * 10**9, 'u1')[-9:].set(numpy.ones(9, 'u1'))"
    upload += "; cupy.cuda.Device().synchronize()"
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {upload!r}]); {upload}; exit(3)"
    done, counts = emulate(tmp_path, "--card-memory", "80GB", "--run", sys.executable, "-c", script)
    assert (done.returncode, done.stderr) == (3, "")
    assert (counts["uploaded_bytes"], counts["waits"], counts["launches"]) == (18, 2, 0)
    assert counts["peak_bytes"] == pytest.approx(79e9, abs=512)


def test_a_command_labels_as_the_cpu_does(card, command, plain_file, shapes_folder, tmp_path):
    words = "label", plain_file, shapes_folder / "00_depth.png", "--focal", "70", "-o"
    done, counts = emulate(tmp_path, *words, tmp_path / "cuda")
    assert "Device: cuda" in done.stderr
    assert counts["instructions"]["label_frames"] > 0
    assert command(*words, tmp_path / "cpu").code == done.returncode == 0
    labels = [[path.read_bytes() for path in (tmp_path / name).glob("*.png")] for name in ("cuda", "cpu")]
    assert labels[0] == labels[1] != []


def test_dask_workers_have_cards_and_are_counted(card, tmp_path):
    pytest.importorskip("distributed")
    script = (
        "import cupy, distributed\n"
        "local = dict.fromkeys(['dashboard_address', 'worker_dashboard_address'], '127.0.0.1:0')\n"
        "with distributed.Client(n_workers=1, host='127.0.0.1', **local) as client:\n"
        "    print(client.submit(lambda: cupy.zeros(5, 'u1').get().tolist()).result())"
    )
    done, counts = emulate(tmp_path, "--run", sys.executable, "-c", script)
    assert (done.stdout, counts["downloaded_bytes"]) == ("[0, 0, 0, 0, 0]\n", 5), done.stderr


def test_other_tests_still_find_no_gpu(card):
    assert select_backend("auto").name == "cpu"
    with card.visible():
        assert select_backend("auto").name == "cuda"
