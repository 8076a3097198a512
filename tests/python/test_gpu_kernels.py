"""Models on the generated kernels: run on OpenCL, watched by Oclgrind, and compiled for GPUs."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import proa
from onnx_tools import parse, run_onnxruntime
from oracle import MODEL_TOLERANCE, assert_agrees
from project import BUILD, LINE_READER, PIR_TYPES, ROOT, command, execute, random_line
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


@pytest.fixture(autouse=True)
def have_pocl_compile_each_kernel_once(monkeypatch):
    monkeypatch.setenv("POCL_WORK_GROUP_SPECIALIZATION", "0")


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
    text = command(*words, "--device", "opencl", "--placement", "strict", timeout=1800).stdout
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


def test_the_kernels_that_the_line_reader_has_no_use_for(tmp_path):
    text = """g (float[n, 2, h, w] x, float[3, 2, 2, 2] filter, float[n, 3, 3, 2] grid,
                 int32[3, 3] square)
              => (float[?, ?, ?, ?] y, int32[3, 3] product) {
        product = MatMul(square, square)
        nearest = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (x, , twice)
        linear = Resize <mode = "linear"> (x, , twice)
        convolved = Conv(nearest, filter)
        first = GridSample(convolved, grid)
        second = GridSample(linear, grid)
        y = Concat <axis = 1> (first, second, first)
    }"""
    onnx.save(parse(text, 17, twice=np.float32([1, 1, 2, 2])), path := tmp_path / "model.onnx")
    draw = np.random.default_rng(0).uniform
    shapes = {"x": (2, 2, 5, 7), "filter": (3, 2, 2, 2), "grid": (2, 3, 3, 2)}
    feed = {name: draw(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    feed["square"] = draw(-99, 99, (3, 3)).astype(np.int32)
    model = proa.load(path, "opencl", placement="device")
    kernels = {step["kernel"] for step in model.placement()["steps"] if step["place"] != "cpu"}
    assert kernels >= {"plain_matmul", "plain_conv", "resize", "resample", "sample", "concat"}
    assert_agrees(model, [feed], run_onnxruntime(path, [feed]), MODEL_TOLERANCE)


def test_halves_round_as_in_numpy():
    x = np.array([0.1, -65520, 65519, 2**-25, 3 * 2**-25, 1 + 2**-11, np.inf, np.nan], np.float32)
    builder = proa.Builder()
    builder.output("y", builder.input("x", x.dtype, x.shape).astype("float16"))
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(builder.compile("opencl", placement="strict")(x), expected)


# ---- Compiling for GPUs --------------------------------------------------------------------------


@pytest.fixture(params=[*OCR_MODELS, MINILM, "resnet50"])
def any_model(request, tmp_path):
    if request.param in OCR_MODELS:
        return wheel_file(OCR_WHEEL, request.param)
    if request.param == MINILM:
        return request.getfixturevalue("from_hub")(MINILM)
    paddle = request.getfixturevalue("paddle")
    return paddle.export_network("resnet50", (None, 3, 224, 224), tmp_path)


def assert_compiles(model, target, precision, folder):
    words = ["--target", target, "--precision", precision, "--placement", "strict", "-o", folder]
    kernels = json.loads(command("compile", model, *words, "--json", timeout=900).stdout)["kernels"]
    binaries = [file for file in folder.iterdir() if file.read_bytes().startswith(b"\x7fELF")]
    assert 0 < kernels == len(binaries)
    sources = "".join(file.read_text() for file in folder.glob("*.cu"))
    assert ("mma.sync" in sources) == (precision == "fast")


@slow
def test_every_kernel_compiles(any_model, tmp_path):
    for target in "cuda:sm_75", "cuda:sm_90", "hip:gfx90a", "hip:gfx1030":
        assert_compiles(any_model, target, "fp32", tmp_path / target)
    assert_compiles(any_model, "cuda:sm_90", "fast", tmp_path / "fast")


@slow
@pytest.mark.parametrize("target", ["cuda:sm_90", "hip:gfx90a"])
def test_every_conformance_case_compiles(target, tmp_path):
    """The test driver's compiler is the host's, which has other functions and no limits."""
    (nvrtc,) = Path(proa.__file__).parents[1].glob("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    words = BUILD / "bin" / "test_gpu_kernels", "--compile", target, tmp_path, "all"
    execute(*words, env=os.environ | {"PROA_NVRTC": nvrtc}, timeout=3600)


def test_the_line_reader_compiles_for_tensor_cores(tmp_path):
    assert_compiles(LINE_READER, "cuda:sm_90", "fast", tmp_path)


# ---- Oclgrind ------------------------------------------------------------------------------------

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
DTYPES = [*PIR_TYPES, "uint16", "uint32", "uint64", "bfloat16"]


@pytest.mark.skipif(not OCLGRIND.exists(), reason="Oclgrind is not installed")
@pytest.mark.parametrize(
    "cases",
    [
        ["softmax", "float32", "layer_norm", "float32", "views", "float32", "chains", "float32"],
        pytest.param([], marks=slow, id="tiles"),
        *(pytest.param(["all", dtype], marks=slow, id=dtype) for dtype in DTYPES),
    ],
)
def test_oclgrind_finds_no_race_or_stray_access(cases, tmp_path):
    """It gets one core, since it crashes if two threads compile at once."""
    log = tmp_path / "log"
    settings = {"OCL_ICD_VENDORS": OCLGRIND, "OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": log}
    core = min(os.sched_getaffinity(0))
    program = ["taskset", "-c", core, BUILD / "bin" / "test_gpu_kernels"]
    if not cases:  # emulated fragments need more shared memory than the least that a device has
        settings["OCLGRIND_LOCAL_MEM_SIZE"] = "65536"
    execute(*program, *cases, env=os.environ | settings, timeout=3600)
    assert not log.exists() or not log.read_text()
