"""What each rank does in test_collectives.py. All the ranks' data comes from one seed, so each can
work out with NumPy what it should get."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
import traceback
from functools import reduce
from pathlib import Path

import numpy as np

import proa

COMBININGS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}
DTYPES = ["float16", "bfloat16", "float32", "float64", "int32", "int64"]


def to_bfloat16(x):
    """The nearest, as float32, with a tie to even."""
    fraction, exponent = np.frexp(x.astype(np.float64))
    return np.ldexp(np.round(fraction * 256) / 256, exponent).astype(np.float32)


def draw(random, dtype, shape):
    """A part for each rank. Those of bfloat16 are held as float32."""
    numbers = random.normal(0, 9, (proa.job().size, *shape))
    return to_bfloat16(numbers) if dtype == "bfloat16" else numbers.astype(dtype)


def combined(parts, dtype, combining="sum"):
    """In the order of the ranks, and rounded to 16 bits only once."""
    wide = parts.astype(np.float32) if dtype == "float16" else parts
    total = np.asarray(reduce(COMBININGS[combining], wide))
    return to_bfloat16(total) if dtype == "bfloat16" else total.astype(parts.dtype)


def model_of(function, x, dtype=None, **options):
    builder = proa.Builder()
    given = builder.input("x", x.dtype, [None] * x.ndim)
    results = function(builder.op("paddle.cast", given, dtype=dtype) if dtype else given)
    for index, y in enumerate(results):
        builder.output(f"y{index}", builder.op("paddle.cast", y, dtype=x.dtype.name))
    return builder.compile(**{"threads": 1} | options)


def assert_same(got, wanted):
    for a, b in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def all_four(x, combining="sum"):
    return [
        proa.ops.all_reduce(x, reduce_type=combining),
        proa.ops.reduce_scatter(x, reduce_type=combining),
        proa.ops.all_gather(x),
        proa.ops.broadcast(x, root=proa.job().size - 1),
    ]


def answers(parts, dtype, combining="sum"):
    total = combined(parts, dtype, combining)
    return [total, np.split(total, len(parts))[proa.job().rank], np.concatenate(parts), parts[-1]]


# ---- Jobs that succeed ----


def each_dtype_and_combining(**options):
    job, random = proa.job(), np.random.default_rng(0)
    for dtype in DTYPES:
        for combining in COMBININGS:
            parts = draw(random, dtype, (job.size * 2, 5))
            model = model_of(lambda x, c=combining: all_four(x, c), parts[0], dtype, **options)
            assert_same(model(parts[job.rank]), answers(parts, dtype, combining))
    return model


def any_size():
    """Empty, odd, and over several of the pieces in which the plug-in works."""
    job, random = proa.job(), np.random.default_rng(1)
    for dtype in "float32", "float16":
        model = model_of(all_four, np.zeros(1, dtype))
        whole = model_of(lambda x: [proa.ops.all_reduce(x + x)], np.zeros(1, dtype))
        for count in 0, 1, *random.integers(2, 9000, 6), 400_001:
            parts = draw(random, dtype, (job.size * count,))
            assert_same(model(parts[job.rank]), answers(parts, dtype))
            assert_same(whole(parts[job.rank, 1:]), [combined(2 * parts[:, 1:], dtype)])


def views_scalars_means_and_other_dtypes():
    job = proa.job()
    parts = draw(np.random.default_rng(2), "float32", (6, 4 * job.size))
    model = model_of(lambda x: all_four(x.T[::2]), parts[0])
    assert_same(model(parts[job.rank]), answers(parts.transpose(0, 2, 1)[:, ::2], "float32"))
    mean = proa.ops.all_reduce(parts[job.rank], reduce_type="mean")
    np.testing.assert_allclose(mean, parts.mean(0), atol=1e-5)
    for dtype in "bool", "uint8", "complex128":
        gathered = proa.ops.all_gather(np.asarray(job.rank, dtype))
        assert_same(gathered, [np.arange(job.size).astype(dtype)])


def none_is_folded_merged_or_dropped():
    job, builder = proa.job(), proa.Builder()
    mine = builder.constant(np.float32([job.rank + 1]))
    builder.op("all_gather", mine)
    builder.output("twice", builder.op("all_reduce", mine) + builder.op("all_reduce", mine))
    model = builder.compile()
    ops = [step["op"] for step in model.placement()["steps"] if step["kernel"] == "collective"]
    assert ops == ["all_gather", "all_reduce", "all_reduce"]
    assert model().tolist() == [job.size * (job.size + 1)]


def ranks_that_compile_differently_keep_one_order():
    job, random = proa.job(), np.random.default_rng(3)
    weights = random.integers(-2, 3, (16, 16)).astype(np.float32)
    parts = random.integers(-2, 3, (job.size, 16, 16)).astype(np.float32)

    def function(x):
        early = x @ weights
        with proa.stream("comm" if job.rank % 2 else None):
            first = proa.ops.all_reduce(early @ weights)
            second = proa.ops.all_reduce(x)
        return [first + early, second @ weights]

    has_engine = job.rank == 0 and any(e["name"] == "onednn" for e in proa.devices()["engines"])
    skipped = proa.passes() if job.rank == 2 else ()
    model = model_of(
        function, weights, engine="onednn" if has_engine else None, skip_passes=skipped
    )
    total = parts.sum(0) @ weights
    assert_same(model(parts[job.rank]), [total @ weights + parts[job.rank] @ weights, total])


def xpu_sim_uses_its_own_table():
    report = each_dtype_and_combining(device="xpu-sim:1", placement="device").placement()
    places = [step["place"] for step in report["steps"] if step["kernel"] == "collective"]
    assert (places, report["streams"], report["events"]) == (["xpu-sim"] * 4, 0, 0)


def a_job_goes_on_after_all_fail_alike():
    model = model_of(lambda x: [proa.ops.all_reduce(x)], np.zeros(1, np.int32))
    try:
        model(np.zeros((1, 1), np.int32))
    except proa.InputError:
        assert model(np.int32([1])).tolist() == [proa.job().size]
    else:
        raise AssertionError("a matrix was taken for a vector")


def a_fork_is_no_rank():
    if not (child := os.fork()):
        try:
            proa.job()
        except proa.ArgumentError:
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == (0 if proa.job().size > 1 else 256)


SUCCESSES = [
    each_dtype_and_combining,
    any_size,
    views_scalars_means_and_other_dtypes,
    none_is_folded_merged_or_dropped,
    ranks_that_compile_differently_keep_one_order,
    xpu_sim_uses_its_own_table,
    a_job_goes_on_after_all_fail_alike,
    a_fork_is_no_rank,
]


def succeed(folder):
    """Saves each case's traceback, or None. One job serves them all, as starting it is slow."""
    outcomes = {}
    for case in SUCCESSES:
        try:
            case()
            outcomes[case.__name__] = None
        except Exception:
            outcomes[case.__name__] = traceback.format_exc()
    (Path(folder) / f"{proa.job().rank}.json").write_text(json.dumps(outcomes))


def run_programs(*programs):
    """Those of exporting.export_collectives; or old ones, which are named for how they combine."""
    job = proa.job()
    parts = draw(np.random.default_rng(4), "float32", (4, 3))
    for program in programs:
        combining = Path(program).stem if Path(program).stem in COMBININGS else "max"
        wanted = [combined(parts, "float32", combining), *answers(parts, "float32")[1:]]
        assert_same(proa.load(program)(parts[job.rank]), wanted)


def outlast_the_timeout():
    if proa.job().rank:
        time.sleep(2 * int(os.environ["PROA_JOB_TIMEOUT"]))
    assert proa.ops.all_reduce(np.int32([1])).tolist() == [proa.job().size]


def be_a_guest():
    mpi, thread_multiple = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL), 3
    assert not mpi.MPI_Init_thread(None, None, thread_multiple, ctypes.byref(ctypes.c_int()))
    assert proa.ops.all_reduce(np.int32([1])).tolist() == [2]
    time.sleep(0.2 * proa.ops.all_gather(np.int32([os.getpid()])).tolist().index(os.getpid()))
    assert not mpi.MPI_Finalize()  # which the first rank reaches well before the second


def on_gpus():
    """Collectives that name two streams, or none, all go on one."""
    each_dtype_and_combining(device="cuda:local", cpu_ops="cast")

    def function(x):
        with proa.stream("one"):
            first = proa.ops.all_reduce(x + x)
        with proa.stream("other"):
            return [first, proa.ops.all_gather(x), proa.ops.broadcast(first + first)]

    parts = draw(np.random.default_rng(5), "float32", (100,))
    model = model_of(function, parts[0], device="cuda:local", placement="strict")
    steps = [step for step in model.placement()["steps"] if step["kernel"] == "collective"]
    assert [(step["place"], step["stream"]) for step in steps] == [("cuda", "one")] * 3
    total = combined(2 * parts, "float32")
    for _ in range(3):
        assert_same(model(parts[proa.job().rank]), [total, np.concatenate(parts), 2 * total])


def reduce_on(device):
    x = np.ones(4, np.float32)
    model_of(lambda x: [proa.ops.all_reduce(x)], x, device=device)(x)


# ---- Jobs in which rank 1 goes wrong ----


def go_wrong(how):
    def function(x):
        with proa.stream("comm"):
            return [proa.ops.all_reduce(x)]

    x = np.ones(1000, np.float32)
    model = model_of(function, x)
    model(x)
    if proa.job().rank == 0:
        model(x)
    elif how in ("SIGKILL", "SIGSTOP"):
        os.kill(os.getpid(), getattr(signal, how))
    elif how == "raises":
        raise OSError("the disk is full")
    elif how == "differs":
        model(x[1:])
    elif how == "is empty":
        model(x[:0])
    elif how == "swallows":
        try:
            model(x[None])
        except proa.InputError:
            threading.Event().wait()
    elif how == "returns":
        sys.exit(0)
