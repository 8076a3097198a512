"""Signals during a long run."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import proa

# It counts up to its input, so with -1 it never ends.
COUNTER = """
<ir_version: 10, opset_import: ["" : 21]>
counter (int64 last) => (int64 count) <bool yes = {1}, int64 zero = {0}, int64 one = {1}> {
    count = Loop("", yes, zero) <body = step (int64 i, bool was, int64 n) => (bool more, int64 m) {
        m = Add(n, one)
        done = Equal(m, last)
        more = Not(done)
    }>
}
"""


@pytest.fixture(scope="module")
def count_to():
    model = proa.load_bytes(onnx.parser.parse_model(COUNTER).SerializeToString())
    return lambda last: model(np.array(last, np.int64))


@pytest.fixture
def set_handler():
    """Gives a function that sets a handler, which is then called every 10 ms of computing."""

    def set_handler(handler):
        signal.signal(signal.SIGVTALRM, lambda *_: handler())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)

    yield set_handler
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, signal.SIG_IGN)


def test_ctrl_c_stops_an_endless_loop(count_to):
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        count_to(-1)
    assert time.monotonic() - start < 5
    assert count_to(5) == 5


def test_a_run_goes_on_until_a_handler_raises(count_to, set_handler):
    times = []

    def run_it_too_and_give_up_in_the_end():
        times.append(time.monotonic())
        assert count_to(3) == 3
        if len(times) == 4:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        set_handler(run_it_too_and_give_up_in_the_end)
        count_to(-1)
    assert times[3] - times[1] > 0.15  # the GIL was not taken for every signal


def test_other_threads_run_on(count_to):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            other = pool.submit(count_to, 1_000_000)
            os.kill(os.getpid(), signal.SIGINT)
            other.result()
        assert other.result() == 1_000_000
