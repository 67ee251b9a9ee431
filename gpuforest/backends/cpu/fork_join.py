"""Parallel loops inside a kernel, as OpenMP has them: threads meet in compiled code, and never take the GIL.

A team is a few shared words. The kernel that leads it posts a task there, and takes the task's pieces in turn
with any helpers that are in `serve`. It waits only for pieces that were begun, so it needs no helper to come.
"""

import inspect
import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.cpu.vectors import I32, I64, address, call
from gpuforest.core.arrays import Array

# A team's words. Python sets the first two. Each counter has a cache line to itself.
N_THREADS = 0  # a helper with this number or a higher one leaves
IS_LED = 1  # whether a kernel is running, which may post more tasks
_FUNCTION, _ARGUMENTS, _N_ITEMS, _N_PIECES = range(2, 6)
_UNCLAIMED = 16
_UNFINISHED = 32
TEAM_WORDS = 48

_SMALLEST_PIECE = 512  # rows, which take several microseconds
_SPINS = 8192  # a fraction of a millisecond; after it a waiting thread naps, and so gives up its core
_NAP_US = 50
_IDLE_NAPS = 8  # after which a helper that has no leader goes back to Python
_TASK = ir.FunctionType(ir.VoidType(), [I64] * 4)


@intrinsic
def task(typing: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments, start, stop)`, for `share`. A last parameter `thread` gets its number."""
    n_counts = 3 if "thread" in inspect.signature(function.dispatcher.py_func).parameters else 2
    signature = function.get_call_type(typing, (*arguments, *[types.int64] * n_counts), {})
    compiled = function.dispatcher.overloads[signature.args]
    result = types.UniTuple(types.int64, 2)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, args[1])
        outlined = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        outlined.linkage = "internal"
        inner = ir.IRBuilder(outlined.append_basic_block())
        given = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(outlined.args[0], stored.type)))
        values = [context.cast(inner, *each) for each in zip(given, arguments, signature.args, strict=False)]
        context.add_linking_libs([compiled.library])
        values += outlined.args[1 : 1 + n_counts]
        context.call_internal_no_propagate(inner, compiled.fndesc, signature, values)
        inner.ret_void()
        return context.make_tuple(builder, result, [builder.ptrtoint(p, I64) for p in (outlined, stored)])

    return result(function, arguments), lower


@intrinsic
def _run(typing: Any, function: Any, arguments: Any, start: Any, stop: Any, thread: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), args[1:])

    return types.void(*[types.int64] * 5), lower


@intrinsic
def _read(typing: Any, team: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, team, *args), "acquire", 8)

    return types.int64(team, types.int64), lower


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(typing: Any, team: Any, word: Any, value: Any) -> Any:
        """Returns what the word held before."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = address(context, builder, team, args[0], args[1])
            return builder.atomic_rmw(operation, place, args[2], "acq_rel")

        return types.int64(team, types.int64, types.int64), lower

    return change


_subtract = _atomic("sub")
_exchange = _atomic("xchg")


@intrinsic
def _wait(typing: Any, is_long: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with builder.if_then(args[0]):
            if sys.platform == "win32":
                call(builder, "SwitchToThread", I32)
            else:
                call(builder, "usleep", I32, I32(_NAP_US))
        if platform.machine() in ("x86_64", "AMD64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(types.boolean), lower


@inlined
def _take_pieces(team: Array, thread: int) -> None:
    """A task's words may be read only by a thread that holds one of its pieces, as it cannot end then."""
    while True:
        n_left = _subtract(team, _UNCLAIMED, 1)
        if n_left <= 0:
            return
        n_pieces = team[_N_PIECES]
        start = team[_N_ITEMS] * (n_pieces - n_left) // n_pieces
        stop = team[_N_ITEMS] * (n_pieces - n_left + 1) // n_pieces
        _run(team[_FUNCTION], team[_ARGUMENTS], start, stop, thread)
        _subtract(team, _UNFINISHED, 1)


@inlined
def share(team: Array, work: Any, n_items: int, n_rows: int, pieces_per_thread: int) -> None:
    """Run a `task` on ranges of `n_items`, which take about as long as `n_rows` rows of training do."""
    most = team[N_THREADS] * pieces_per_thread if team[N_THREADS] > 1 else 1
    n_pieces = min(min(most, n_items), n_rows // _SMALLEST_PIECE + 1)
    if n_pieces <= 1:  # a helper would only take it to a core that has none of its data
        _run(work[0], work[1], 0, n_items, 0)
        return
    team[_FUNCTION], team[_ARGUMENTS] = work
    team[_N_ITEMS] = n_items
    team[_N_PIECES] = team[_UNFINISHED] = n_pieces
    _exchange(team, _UNCLAIMED, n_pieces)
    _take_pieces(team, 0)
    n_waits = 0
    while _read(team, _UNFINISHED):
        _wait(n_waits > _SPINS)
        n_waits += 1


@kernel
def serve(team: Array, thread: int) -> None:
    """Help until the team has no place for this thread, or has been idle for a millisecond or so."""
    n_waits = 0
    while thread < _read(team, N_THREADS) and (n_waits < _SPINS + _IDLE_NAPS or _read(team, IS_LED)):
        if _read(team, _UNCLAIMED) > 0:
            _take_pieces(team, thread)
            n_waits = 0
        _wait(n_waits > _SPINS)
        n_waits += 1
