"""Fixtures that several test files share."""

import signal

import pytest

pytest.register_assert_rewrite("oracle", "six_kinds")

import peers  # noqa: E402
from oracle import Child  # noqa: E402
from wheels import DownloadError  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except DownloadError as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def paddle():
    """Calls a function of `exporting.py` in the one process that has imported Paddle."""
    with Child("exporting") as child:
        yield child


@pytest.fixture(scope="session")
def peer():
    """PaddleOCR, PaddleX and RapidOCR on their own engines."""
    if not peers.PYTHON.exists():
        pytest.skip("PaddleOCR and RapidOCR are not installed; see `make peers-venv`")
    with peers.Peer() as process:
        yield process


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def each_isa(request, monkeypatch):
    """Caps the instruction set of the models that a test loads."""
    monkeypatch.setenv("PROA_ISA", request.param)


@pytest.fixture
def record_property(record_property):
    """Figures cross from one process to another, which NumPy's numbers cannot."""
    return lambda name, figure: record_property(name, str(figure))


@pytest.fixture(scope="session", autouse=True)
def hear_ctrl_c():
    """A shell starts its background jobs deaf to it, and the tests that send it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
