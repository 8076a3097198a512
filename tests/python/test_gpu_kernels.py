"""Models on the generated kernels: run through OpenCL, watched by Oclgrind, and compiled for GPUs."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import proa
from oracle import MODEL_TOLERANCE, assert_agrees
from project import BUILD, LINE_READER, ROOT, command, execute, random_line
from test_onnx_models import from_hub, logits_of, sentences, with_outputs  # noqa: F401
from test_xpu_sim import pictures
from wheels import OCR_WHEEL, v6_folder, wheel_file

slow = pytest.mark.slow
OCR_MODELS = [
    f"{family}/{stage}/{stage}.onnx"
    for family in ["ppocrv6/tiny", "ppocrv6/small", "ppocrv5"]
    for stage in ["det", "rec"]
]
MINILM = "Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def assert_agrees_on_the_device(load, feeds):
    model = load(device="opencl", placement="strict")
    report = model.placement()
    assert report["downloads"] == len(model.outputs)
    assert {step["op"] for step in report["steps"] if step["place"] == "cpu"} <= {"dims"}
    assert_agrees(model, feeds, list(map(load().run, feeds)), MODEL_TOLERANCE)


def test_line_reader():
    feeds = [{"x": random_line(96)}, {"x": random_line(40, batch=3)}]
    assert_agrees_on_the_device(lambda **given: proa.load(LINE_READER, **given), feeds)


@slow
@pytest.mark.parametrize("file", OCR_MODELS)
def test_ocr_model(file):
    model = onnx.load(wheel_file(OCR_WHEEL, file))
    data = with_outputs(model, list(logits_of(model))).SerializeToString()
    sizes = [(1, 64, 96), (2, 32, 64)] if "det" in file else [(1, 48, 120), (2, 48, 43)]
    feeds = [{"x": pictures(*size)} for size in sizes]
    assert_agrees_on_the_device(lambda **given: proa.load_bytes(data, **given), feeds)


@slow
def test_ocr_gives_the_text_of_the_cpu():
    models = ["--det", v6_folder("tiny", "det"), "--rec", v6_folder("tiny", "rec")]
    words = ["ocr", ROOT / "examples" / "line.png", *models]
    text = command(*words, "--device", "opencl", "--placement", "strict").stdout
    assert "ferry" in text and text == command(*words).stdout


@slow
def test_resnet_50(paddle, tmp_path):
    program = paddle.export_network("resnet50", (None, 3, None, None), tmp_path)
    name = proa.load(program).inputs[0].name
    feeds = [{name: pictures(1, 64, 64)}, {name: pictures(2, 33, 47)}]
    assert_agrees_on_the_device(lambda **given: proa.load(program, **given), feeds)
    program.with_suffix(".pdiparams").unlink()


@slow
def test_minilm(from_hub):  # noqa: F811
    path = from_hub(MINILM)
    feeds = [sentences(1, 7), sentences(2, 70)]
    assert_agrees_on_the_device(lambda **given: proa.load(path, **given), feeds)


def test_halves_round_as_in_numpy():
    x = np.array([0.1, -65520, 65519, 2**-25, 3 * 2**-25, 1 + 2**-11, np.inf, np.nan], np.float32)
    builder = proa.Builder()
    builder.output("y", builder.input("x", x.dtype, x.shape).astype("float16"))
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(builder.compile("opencl", placement="strict")(x), expected)


# ---- Oclgrind ------------------------------------------------------------------------------------

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


@pytest.mark.skipif(not OCLGRIND.exists(), reason="Oclgrind is not installed")
@pytest.mark.parametrize(
    "cases",
    [
        ["softmax", "float32", "layer_norm", "float32", "views", "float32", "chains", "float32"],
        pytest.param([], marks=slow, id="tiles"),
        *(
            pytest.param(["all", dtype.name], marks=slow, id=dtype.name)
            for dtype in map(np.dtype, "f4 f8 f2 i1 i2 i4 i8 u1 u2 u4 u8 c8 c16 ?".split())
        ),
        pytest.param(["all", "bfloat16"], marks=slow, id="bfloat16"),
    ],
)
def test_oclgrind_finds_no_race_or_stray_access(cases, tmp_path):
    """It gets one core, since it crashes if two threads compile at once."""
    log = tmp_path / "log"
    settings = {"OCL_ICD_VENDORS": OCLGRIND, "OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": log}
    core = min(os.sched_getaffinity(0))
    program = ["taskset", "-c", core, BUILD / "bin" / "test_gpu_kernels"]
    execute(*program, *cases, env=os.environ | settings | {"OCLGRIND_LOCAL_MEM_SIZE": "65536"})
    assert not log.exists() or not log.read_text()
