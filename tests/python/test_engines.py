"""Real models through the oneDNN engine, against proa's own kernels."""

import json
import multiprocessing
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import proa
import six_kinds
from oracle import MODEL_TOLERANCE, assert_agrees, assert_varies
from project import LINE_READER, command, execute
from slanet import SLANETS, slanets_that_agree
from test_onnx_models import logits_of, with_outputs
from wheels import OCR_WHEEL, V4_WHEEL, wheel_file
from zoo import needs_models

PAGES = [(1, 3, 64, 96), (2, 3, 96, 32)]
LINES = [(1, 3, 48, 131), (3, 3, 48, 40)]


def noise(shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def assert_agrees_in_one_subgraph(load, shapes, varying):
    cpu, model = load(), load(engine="onednn")
    feeds = [{cpu.inputs[0].name: noise(shape)} for shape in shapes]
    answers = [cpu.run(feed) for feed in feeds]
    assert_varies([{varying: answer[varying]} for answer in answers])
    assert_agrees(model, feeds, answers, MODEL_TOLERANCE)
    assert_agrees(model, feeds, answers, MODEL_TOLERANCE)  # from the cache
    steps = [step["kernel"] for step in model.placement()["steps"] if step["op"] != "copy"]
    assert steps == ["onednn"]


@pytest.mark.parametrize(
    ("wheel", "file", "shapes"),
    [
        (OCR_WHEEL, "ppocrv6/tiny/det/det.onnx", PAGES),
        (OCR_WHEEL, "ppocrv6/tiny/rec/rec.onnx", LINES),
        (OCR_WHEEL, "ppocrv6/small/det/det.onnx", PAGES),
        (OCR_WHEEL, "ppocrv6/small/rec/rec.onnx", LINES),
        (OCR_WHEEL, "ppocrv5/det/det.onnx", PAGES),
        (OCR_WHEEL, "ppocrv5/rec/rec.onnx", LINES),
        (V4_WHEEL, "ch_ppocr_mobile_v2.0_cls_infer.onnx", LINES),
    ],
)
def test_ocr_model(wheel, file, shapes):
    model = onnx.load(wheel_file(wheel, file))
    (logits,) = logits_of(model)
    data = with_outputs(model, [logits]).SerializeToString()
    assert_agrees_in_one_subgraph(lambda **given: proa.load_bytes(data, **given), shapes, logits)


def test_resnet_50(paddle, tmp_path):
    program = paddle.export_network("resnet50", (None, 3, None, None), tmp_path)
    name = proa.load(program).outputs[0].name
    assert_agrees_in_one_subgraph(lambda **given: proa.load(program, **given), PAGES, name)
    program.with_suffix(".pdiparams").unlink()


def ops_of(model):
    return [op for step in model.placement()["steps"] for op in step["op"].split("+")]


@needs_models
@pytest.mark.parametrize("name", SLANETS)
def test_slanet_with_its_loop(paddle, tmp_path, name):
    (model,) = slanets_that_agree(paddle, name, tmp_path, [{"engine": "onednn"}])
    ops = ops_of(model)
    assert "engine" in ops[ops.index("while") :] and not {"conv", "matmul"} & set(ops)


@pytest.mark.parametrize("device", ["cpu", "xpu-sim:1"])
def test_six_kinds_of_value(tmp_path, device):
    model = proa.load(six_kinds.write(tmp_path), device, engine="onednn")
    assert "conv" not in ops_of(model)
    six_kinds.check(model)


def masked_attention_and_best_score(q, k, mask):
    softmax = proa.ops.paddle.softmax
    return softmax(softmax(q @ k + mask) @ q @ noise((8, 50))).max(-1)


def test_patterns_keep_no_product_from_the_engine():
    arrays = noise((2, 6, 8)), noise((2, 8, 6)), noise((6, 6))
    builder = proa.Builder()
    inputs = [builder.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(arrays)]
    builder.output("y", masked_attention_and_best_score(*inputs))
    model = builder.compile(engine="onednn")
    assert ops_of(model) == ["engine", "reduce"]
    expected = proa.jit(masked_attention_and_best_score)(*arrays)
    np.testing.assert_allclose(model(*arrays), expected, rtol=1e-5)


def test_threads_share_a_model_over_many_shapes():
    model, cpu = proa.load(LINE_READER, engine="onednn", threads=1), proa.load(LINE_READER)
    lines = [noise((1, 3, 32, 16 + 4 * (i % 20))) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for line, actual in zip(lines, pool.map(model, lines), strict=True):
            np.testing.assert_allclose(actual, cpu(line), atol=MODEL_TOLERANCE)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_on_threads_of_its_own():
    model, cpu = proa.load(LINE_READER, engine="onednn", threads=2), proa.load(LINE_READER)

    def check(*widths):
        for line in (noise((2, 3, 32, width)) for width in widths):
            np.testing.assert_allclose(model(line), cpu(line), atol=MODEL_TOLERANCE)

    check(200)
    child = multiprocessing.get_context("fork").Process(target=check, args=(200, 120))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
    check(200, 80)


COUNT_THREADS = """
import os, sys, numpy, proa
model = proa.load(sys.argv[1], engine="onednn", threads=int(sys.argv[2]))
before = len(os.listdir("/proc/self/task"))
model(numpy.zeros((4, 3, 32, 400), "float32"))
print(len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_the_model_decides_the_thread_count(threads):
    env = {**os.environ, "OMP_NUM_THREADS": "16"}
    started = int(
        execute(sys.executable, "-c", COUNT_THREADS, LINE_READER, threads, env=env).stdout
    )
    assert threads - 1 <= started <= 2 * (threads - 1)  # proa has a pool too


def test_the_conformance_suite_passes():
    report = json.loads(command("check", "--engine", "onednn", "--json").stdout)
    assert report["device"] == "onednn" and report["passed"]
    outcomes = {check["name"]: check["outcome"] for check in report["checks"]}
    assert outcomes["conv float32"] == "passed" and "failed" not in outcomes.values()


def test_the_graph_shows_what_lies_in_a_subgraph():
    graph = command("inspect", LINE_READER, "--engine", "onednn", "--after", "partition").stdout
    assert re.search(r"= engine\(.*\n  onednn\(%\d+.*\)\n    %\d+ = conv\(", graph)
