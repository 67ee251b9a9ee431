import _thread
import signal
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.cpu.fork_join import share, task
from gpuforest.backends.cpu.threads import Threads, _Call
from gpuforest.core.parallel import usable_cores

PATIENCE_S = 20


def test_jobs_overlap_share_the_threads_and_give_their_results_in_order():
    threads, together, second_ended = Threads(4), threading.Barrier(2, timeout=PATIENCE_S), threading.Event()

    def job(number):
        together.wait()
        share = threads.count
        together.wait()
        if number == 0:
            assert second_ended.wait(PATIENCE_S)
        second_ended.set()
        return number, share

    with threads.side_by_side(job, range(2)) as results:
        assert list(results) == [(0, 2), (1, 2)]
    assert threads.count == 4


def test_a_failed_job_stops_the_others_at_their_next_kernel():
    threads, started, outcomes = Threads(2), threading.Event(), []

    def job(number):
        if number == 0:
            started.wait(PATIENCE_S)
            raise OSError("the disk is full")
        started.set()
        try:
            for _ in range(PATIENCE_S * 1000):
                threads.run(lambda start, stop: threading.Event().wait(0.001), [0, 1])
            outcomes.append("ran on")
        except CancelledError:
            outcomes.append("stopped")

    with pytest.raises(OSError, match="full"), threads.side_by_side(job, range(50)) as results:
        list(results)
    assert set(outcomes) == {"stopped"}
    assert len(outcomes) <= 2


def test_every_piece_runs_once_and_an_error_reaches_the_caller():
    threads, pieces = Threads(3), []
    threads.run(lambda *piece: pieces.append(piece), [0, 5, 5, 9, 20])
    assert sorted(pieces) == [(0, 5), (5, 9), (9, 20)]
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda start, stop: 1 / (start - 9), [0, 5, 9, 20])


def test_a_late_helper_does_not_end_the_wait_for_a_busy_one():
    started, may_end, done = threading.Event(), threading.Event(), []

    def work(start, stop):
        started.set()
        may_end.wait()
        done.append(start)

    call = _Call(work, [(0, 1)])
    threading.Thread(target=call.help, daemon=True).start()
    started.wait()
    threading.Timer(0.05, call.help).start()
    threading.Timer(0.2, may_end.set).start()
    call.finish()
    assert done == [0]


@inlined
def _note(visits, owners, start, stop, thread):
    for i in range(start, stop):
        visits[i] += 1
        owners[i] = thread


@kernel
def _visit(team, visits, owners, n_tasks):
    for _ in range(n_tasks):
        share(team, task(_note, (visits, owners)), len(visits), 1 << 20, 8)


@pytest.mark.parametrize("count", [1, 2, 4 * usable_cores()])
def test_a_kernel_shares_each_item_out_once_however_few_the_cores(count):
    threads, visits, owners = Threads(count), np.zeros(1001, np.int64), np.zeros(1001, np.int64)
    n_calls, deadline = 0, time.monotonic() + PATIENCE_S
    while n_calls < 20 or (count > 1 and not owners.any() and time.monotonic() < deadline):
        threads.lead(_visit, visits, owners, 500)
        n_calls += 1
    assert (visits == 500 * n_calls).all()
    assert min(count - 1, 1) <= owners.max() < count


def test_helpers_leave_a_team_that_is_idle():
    threads, together = Threads(2), threading.Barrier(2, timeout=PATIENCE_S)
    threads.lead(_visit, np.zeros(99, np.int64), np.zeros(99, np.int64), 9)
    # Another thread's call, which needs the one helper and cannot dismiss it.
    with ThreadPoolExecutor(1) as other:
        other.submit(threads.run, lambda start, stop: together.wait(), [0, 1, 2]).result()
    assert not together.broken


def test_ctrl_c_lets_a_shared_kernel_end_and_then_frees_its_helpers():
    threads, visits, owners = Threads(2), np.zeros(1001, np.int64), np.zeros(1001, np.int64)
    threads.lead(_visit, visits, owners, 1)

    def press_once_it_has_begun():
        while visits[0] == 1:
            time.sleep(0.001)
        _thread.interrupt_main()

    def lead_for_ever():
        threading.Thread(target=press_once_it_has_begun).start()
        while True:
            threads.lead(_visit, visits, owners, 20_000)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            lead_for_ever()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (visits == visits[0]).all()
    assert visits[0] % 20_000 == 1
    together = threading.Barrier(2, timeout=PATIENCE_S)
    with ThreadPoolExecutor(1) as other:
        other.submit(threads.run, lambda start, stop: together.wait(), [0, 1, 2]).result()
