"""Several ranks train as one process does on the whole batch."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import proa
from ranks import needs_mpi, run_on_ranks
from training_cases import BIASES, PROBLEMS, seeded, sentences

pytestmark = needs_mpi

COMMON = {"learning_rate": 0.02, "clip_norm": 1, "weight_decay": 0.1, "bucket_bytes": 256}
COMMON |= {"warmup_steps": 2, "cosine_steps": 8, "threads": 1}
CASES = [
    {"problem": problem, "method": method, "shard": shard}
    for problem, method in [("layers", "adamw"), ("encoder", "adamw"), ("encoder", "momentum")]
    for shard in (False, True)
]
ON_DEVICE = [
    {"problem": problem, "shard": True, "gradient_dtype": dtype, "device": device}
    for problem, chip in [
        ("layers", "xpu-sim:0"),
        ("layers", "xpu-sim:1"),
        ("encoder", "xpu-sim:1"),
    ]
    for dtype in ("float16", "bfloat16")
    for device in (chip, "cpu")
]
ROUNDING = 1e-5  # of weights whose size is about 1


# ---- What each rank does ----


def optimizer_for(problem, **options):
    """Only rank 0's first values should count."""
    loss, shapes = PROBLEMS[problem]
    skipped = [name for name in BIASES if name in shapes]
    return proa.Optimizer(
        loss, seeded(shapes, proa.job().rank), skip_decay=skipped, **COMMON | options
    )


def share_of(batch, step):
    """Parts of any size. Each rank in turn has an empty one, or none at all."""
    job = proa.job()
    owners = np.random.default_rng(step).integers(0, job.size, len(batch[0]))
    idle = step % job.size if job.size > 1 and step % 3 else None
    if idle is not None:
        owners[owners == idle] = (idle + 1) % job.size
    return [] if job.rank == idle and step % 3 == 1 else [x[owners == job.rank] for x in batch]


def train(case):
    optimizer, found = optimizer_for(**case), {"reports": []}
    for step, batch in enumerate(sentences(8)):
        if step == 5:
            found["state"] = optimizer.state()
            optimizer = optimizer_for(**case | {"shard": not case["shard"]})
            optimizer.restore(found["state"])
        report = optimizer.step(*share_of(batch, step))
        found["reports"].append((report.loss, report.gradient_norm))
        found.setdefault("placement", optimizer.placement())
    return found | {"parameters": optimizer.parameters()}


def measure_memory(shard):
    shapes = {"table": (4001, 32), "layer": (32, 999), "bias": (999,)}

    def loss(builder, p):
        return p["table"][builder.input("words", "int64", [None])] @ p["layer"] + p["bias"]

    return proa.Optimizer(loss, seeded(shapes), shard=shard).memory


def meet_a_nan(shard):
    def loss(builder, p):
        return builder.input("x", "float32", [None]) * p["w"]

    optimizer = proa.Optimizer(loss, {"w": 1.0}, shard=shard)
    before = optimizer.state()
    with pytest.raises(proa.InputError, match="the loss is NaN"):
        optimizer.step(np.float32([np.nan if proa.job().rank == proa.job().size - 1 else 1]))
    return optimizer.state() == before and optimizer.step(np.float32([3])).loss == 3


def findings(cases):
    return {
        "cases": [train(case) for case in cases],
        "memory": [measure_memory(shard) for shard in (False, True)],
        "survives": [meet_a_nan(shard) for shard in (False, True)],
    }


def save_findings(folder, cases):
    Path(folder, str(proa.job().rank)).write_bytes(pickle.dumps(findings(json.loads(cases))))


def findings_of(ranks, cases, folder, **environment):
    done = run_on_ranks(ranks, save_findings, folder, json.dumps(cases), **environment)
    assert done.returncode == 0, done.stderr
    return [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(ranks)]


# ---- Comparisons ----


@pytest.fixture(scope="module")
def alone():
    return findings(CASES)


def assert_alike(got, wanted, tolerance):
    np.testing.assert_allclose(got["reports"], wanted["reports"], tolerance)
    for name, value in wanted["parameters"].items():
        np.testing.assert_allclose(got["parameters"][name], value, 0, tolerance, err_msg=name)
    states = [np.frombuffer(found["state"], np.float32, offset=16) for found in (got, wanted)]
    np.testing.assert_allclose(*states, 0, tolerance)
    assert got["state"][:16] == wanted["state"][:16]


def assert_as_one(everyone, alone):
    for found in everyone:
        assert found["survives"] == [True, True]
        for got, first, wanted in zip(
            found["cases"], everyone[0]["cases"], alone["cases"], strict=True
        ):
            assert_alike(got, first, 0)
            assert_alike(got, wanted, ROUNDING)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return findings_of(2, CASES, tmp_path_factory.mktemp("two"))


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    return findings_of(4, CASES, tmp_path_factory.mktemp("four"))


@pytest.mark.parametrize("ranks", ["two", "four"])
def test_ranks_reach_the_same_weights_sharded_or_not(ranks, alone, request):
    assert_as_one(request.getfixturevalue(ranks), alone)


def test_sharding_divides_the_memory(alone, two, four):
    assert alone["memory"][0] == alone["memory"][1] >= 2 * 4 * (4001 * 32 + 33 * 999)
    for everyone in (two, four):
        wanted = np.divide(alone["memory"], [1, len(everyone)])
        assert all(found["memory"] == pytest.approx(wanted, 0.02) for found in everyone)


@pytest.mark.parametrize(("case", "name"), [(0, "all_reduce"), (1, "reduce_scatter")])
def test_a_bucket_is_sent_while_the_backward_pass_goes_on(two, case, name):
    placement = two[0]["cases"][case]["placement"]["gradients"]
    steps = placement["steps"]
    sent = [i for i, step in enumerate(steps) if step["op"] == name]
    products = [i for i, step in enumerate(steps) if step["op"].startswith("matmul")]
    collectives = [i for i, step in enumerate(steps) if step["kernel"] == "collective"]
    assert collectives[0] < products[0], "the count would hold up the backward pass"
    assert any(products[1] < i < products[-1] for i in sent)
    assert {steps[i]["stream"] for i in sent} == {"comm"}
    assert placement["events"]


def test_xpu_sim_shards_16_bit_gradients_on_one_stream_as_the_cpu_does(alone, tmp_path):
    for found in findings_of(2, ON_DEVICE, tmp_path):
        results = found["cases"]
        for case, got, wanted in zip(ON_DEVICE[::2], results[::2], results[1::2], strict=True):
            unit = {"float16": 2**-10, "bfloat16": 2**-7}[case["gradient_dtype"]]
            assert_alike(wanted, alone["cases"][2 * (case["problem"] == "encoder")], unit)
            # A last bit that differs can turn a rounding, and so move a step by that share of it.
            assert_alike(got, wanted, 4 * COMMON["learning_rate"] * unit)
            gradients, update = got["placement"].values()
            assert [(each["streams"], each["events"]) for each in (gradients, update)] == [
                (0, 0)
            ] * 2
            scatters = {
                (s["place"], s["dtype"]) for s in gradients["steps"] if s["op"] == "reduce_scatter"
            }
            assert scatters == {("xpu-sim", case["gradient_dtype"])}
            assert {s["place"] for s in update["steps"] if s["op"] == "all_gather"} == {"xpu-sim"}
            assert case["problem"] == "encoder" or update["host_ops"] == update["downloads"] == 0


def fail_on_one_rank():
    words, classes = sentences(1)[0]
    optimizer_for("layers").step(words, classes + 9 * proa.job().rank)


def test_bad_input_on_one_rank_ends_the_job():
    done = run_on_ranks(2, fail_on_one_rank)
    assert done.returncode
    assert "out of range" in done.stderr


# ---- Two machines, as far as the network can tell ----

SUBNET = "192.0.2"  # reserved for examples, and here seen by nothing else


def ip(words):
    return subprocess.run(["ip", *words.split()], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def namespaces():
    """Two, joined by a cable and to nothing else."""
    names = [f"proa-{os.getpid()}-{side}" for side in (1, 2)]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add {SUBNET}.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        pytest.skip(f"network namespaces cannot be made here: {getattr(error, 'stderr', error)}")
    else:
        yield names
    finally:
        for name in names * bool(shutil.which("ip")):
            subprocess.run(["ip", "netns", "delete", name], capture_output=True, check=False)


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_ranks_reach_the_same_weights_across_two_networks(ranks, alone, namespaces, tmp_path):
    scripts = {
        "mpirun": f'exec ip netns exec {namespaces[0]} {shutil.which("mpirun")} "$@"',
        "login": f'shift; TMPDIR={tmp_path} exec ip netns exec {namespaces[1]} sh -c "$*"',
    }
    for name, line in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o700)
    (tmp_path / "hosts").write_text("".join(f"{SUBNET}.{i} slots={ranks // 2}\n" for i in (1, 2)))
    settings = {"plm": "rsh", "plm_rsh_agent": str(tmp_path / "login"), "rtc": "^hwloc"}
    settings |= {"orte_default_hostfile": str(tmp_path / "hosts")}
    settings |= dict.fromkeys(["btl_tcp_if_include", "oob_tcp_if_include"], "cable")
    environment = {f"OMPI_MCA_{key}": value for key, value in settings.items()}
    environment["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    assert_as_one(findings_of(ranks, CASES, tmp_path, **environment), alone)
    [cable] = json.loads(ip(f"-n {namespaces[1]} -json -stats link show cable"))
    assert cable["stats64"]["tx"]["bytes"] > 200_000
