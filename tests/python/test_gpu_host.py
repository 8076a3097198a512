"""The GPU drivers: against the vendors' headers, on a test driver and on PoCL, and their cache."""

import ctypes
import importlib.util
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import classics
import proa
import rank_cases
from project import BUILD, LINE_READER, ROOT, command, complaint, contents, execute
from ranks import needs_mpi, run_on_ranks
from rendering import Sheet
from test_onnx_models import from_hub  # noqa: F401
from wheels import v6_folder

GPU = ROOT / "tests" / "gpu"


def compile_cpp(vendor, *words):
    flags = ["-DHIP"] * (vendor == "hip")
    if vendor == "cuda":
        folders = importlib.util.find_spec("nvidia").submodule_search_locations
        flags = [f"-isystem{path}" for top in folders for path in Path(top).glob("cuda_*/include")]
    execute("c++", "-std=c++17", "-Wall", "-Werror", f"-I{ROOT / 'src'}", *flags, *words)


@pytest.mark.parametrize("vendor", ["cuda", "hip", "opencl"])
def test_the_declarations_agree_with_the_vendors_headers(vendor):
    source = "check_opencl_api.cpp" if vendor == "opencl" else "check_cuda_api.cpp"
    compile_cpp(vendor, "-fsyntax-only", GPU / source)


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    """For each vendor, the variables that put its test driver and compiler in place."""
    folder = tmp_path_factory.mktemp("drivers")
    names = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so.8"}

    def build(vendor):
        sources = GPU / "fake_driver.cpp", GPU / "fake_rtc.cpp"
        shim = f'-DSHIM="{GPU / "shim.hpp"}"'
        compile_cpp(vendor, shim, "-shared", "-fPIC", *sources, "-o", folder / names[vendor])
        return os.environ | {
            "LD_LIBRARY_PATH": str(folder),
            "PROA_CACHE": str(folder),
            "PROA_GPU_LIBRARIES": "never",  # this machine may have the real ones
            "PROA_NVRTC": str(folder / names["cuda"]),
            "PROA_TEST_DRIVER": str(folder / names[vendor]),
        }

    (folder / "libhiprtc.so.7").symlink_to(names["hip"])  # not the first name that is tried
    (folder / "libnvrtc.so.12").symlink_to(names["cuda"])
    with ThreadPoolExecutor() as pool:
        return dict(zip(names, pool.map(build, names), strict=True))


@pytest.mark.parametrize("vendor", ["cuda", "hip", "opencl"])
def test_the_cases_that_every_gpu_must_pass(vendor, environments, tmp_path):
    variables = environments.get(vendor, os.environ | {"PROA_CACHE": str(tmp_path)})
    # HIP's text is CUDA's but for a few words, and other tests run real models on OpenCL.
    chosen = [] if vendor == "cuda" else ["-k", "not real_model"]
    words = "-m", "pytest", "-q", "--capture=sys", GPU / "cases.py", *chosen
    execute(sys.executable, *words, env=variables | {"PROA_TEST_DEVICE": vendor}, timeout=1800)


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_conformance_on_the_test_driver(vendor, environments):
    command("check", "--device", vendor, env=environments[vendor], timeout=3000)


def test_the_command_runs_on_the_test_driver(environments, tmp_path):
    line = np.random.default_rng(0).uniform(-1, 1, (1, 3, 32, 24)).astype(np.float32)
    np.save(tmp_path / "x.npy", line)
    words = LINE_READER, "--device", "cuda", "-i", tmp_path / "x.npy"
    command("bench", *words, "--runs", 5, env=environments["cuda"])
    command("run", *words, "-o", tmp_path / "out", env=environments["cuda"])
    (output,) = (tmp_path / "out").iterdir()
    np.testing.assert_allclose(np.load(output), proa.load(LINE_READER)(line), atol=1e-4)


def test_nvrtc_is_found_with_no_setting(environments):
    """This command has no wheel beside it, which would hold the real one."""
    variables = {name: text for name, text in environments["cuda"].items() if name != "PROA_NVRTC"}
    words = "bench", LINE_READER, "--device", "cuda", "--shape", "1,3,32,24", "--runs", 1
    execute(BUILD / "bin" / "proa", *words, env=variables)


def test_the_hip_that_another_library_has_loaded_is_used(environments, tmp_path):
    """PyTorch brings its own, which may be older than the system's."""
    newest, older = environments["hip"]["PROA_TEST_DRIVER"], tmp_path / "libamdhip64.so.6"
    older.write_bytes(Path(newest).read_bytes())
    script = f"""if True:
        import ctypes, numpy, proa
        theirs = ctypes.CDLL("{older.name}")
        proa.to_device(numpy.zeros(1), "hip")
        assert theirs.fake_gpu_count(b"hipMalloc") == 1"""
    path = {"LD_LIBRARY_PATH": f"{Path(newest).parent}:{tmp_path}"}
    execute(sys.executable, "-c", script, env=environments["hip"] | path)


# ---- The vendors' libraries ----


@pytest.fixture(scope="module")
def toolkit():
    """The flag that finds the headers of cuBLAS, cuDNN and cuFFT, whose wheels take gigabytes."""
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not all((folder / name).exists() for name in ("cublas_v2.h", "cudnn.h", "cufft.h")):
        pytest.skip(f"the headers of cuBLAS, cuDNN and cuFFT are not in {folder}")
    return f"-isystem{folder}"


@pytest.mark.parametrize("maker", ["nvidia", "clblast"])
def test_the_declarations_agree_with_the_libraries_headers(maker, request):
    flag = request.getfixturevalue("toolkit") if maker == "nvidia" else "-DCLBLAST"
    compile_cpp(maker, flag, "-fsyntax-only", GPU / "check_library_api.cpp")


def nvrtc_takes(source):
    """`proa compile` leaves out the kernels that only go with a library."""
    folders = importlib.util.find_spec("nvidia").submodule_search_locations
    (folder,) = [path for top in folders for path in Path(top).glob("cuda_nvrtc/lib")]
    ctypes.CDLL(next(folder.glob("libnvrtc-builtins.so.*")))
    nvrtc, program = ctypes.CDLL(folder / "libnvrtc.so.12"), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    options = (ctypes.c_char_p * 2)(b"--std=c++17", b"--gpu-architecture=sm_90")
    return not nvrtc.nvrtcCompileProgram(program, len(options), options)


def run_library_cases(variables, *words):
    words = "-m", "pytest", "-q", "--capture=sys", GPU / "library_cases.py", *words
    return execute(sys.executable, *words, env=variables, timeout=1800).stdout


@pytest.mark.parametrize("chosen", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_the_libraries_of_nvidia_as_mocks(chosen, environments, toolkit, tmp_path):
    variables, mocks = environments["cuda"], tmp_path / "libmocks.so"
    sources = GPU / "fake_libraries.cpp", variables["PROA_TEST_DRIVER"]
    compile_cpp("nvidia", toolkit, "-O3", "-shared", "-fPIC", *sources, "-o", mocks)
    for name in "cublas.so.12", "cublasLt.so.12", "cudnn_cnn.so.9", "cufft.so.11":
        (tmp_path / f"lib{name}").symlink_to(mocks)
    variables = variables | {
        "LD_LIBRARY_PATH": f"{tmp_path}:{variables['LD_LIBRARY_PATH']}",
        "PROA_TEST_DEVICE": "cuda",
        "PROA_TEST_LIBRARIES": str(mocks),
    }
    assert "skipped" not in run_library_cases(variables, "-m", chosen)
    entries = contents(Path(variables["PROA_CACHE"]) / "kernels").values()
    for name in b"epilogue", b"fft_gather", b"fft_scatter":
        texts = [entry.split(b"\0")[1] for entry in entries if b"void proa_%s(" % name in entry]
        assert texts and all(map(nvrtc_takes, texts if chosen == "slow" else texts[:1]))


@pytest.mark.slow
def test_clblast(tmp_path):
    variables = os.environ | {"PROA_CACHE": str(tmp_path), "PROA_TEST_DEVICE": "opencl"}
    assert "clblast is not in use" not in run_library_cases(variables, "-m", "", "-rs")


# ---- NCCL ----


def test_the_declarations_agree_with_nccls_header():
    headers = [
        *Path("/usr/local").glob("cuda*/include/nccl.h"),
        *Path("/usr/include").glob("nccl.h"),
    ]
    if not headers:
        pytest.skip("NCCL's header is not installed")
    words = f"-I{ROOT / 'src'}", f"-isystem{headers[0].parent}", GPU / "check_nccl_api.cpp"
    execute("c++", "-std=c++17", "-fsyntax-only", *words)


@pytest.fixture(scope="module")
def with_nccl(environments):
    driver = Path(environments["cuda"]["PROA_TEST_DRIVER"])
    mpi = execute("pkg-config", "--cflags", "--libs", "ompi-c").stdout.split()
    words = GPU / "fake_nccl.cpp", driver, *mpi, "-o", driver.with_name("libnccl.so.2")
    compile_cpp("cuda", "-shared", "-fPIC", *words)
    return environments["cuda"]


@needs_mpi
def test_collectives_on_two_gpus(with_nccl):
    done = run_on_ranks(2, rank_cases.on_gpus, **with_nccl)
    assert done.returncode == 0, done.stderr


@needs_mpi
@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "variables", "message"),
    [
        ("cuda:local", {"FAKE_NCCL": "hangs", "PROA_JOB_TIMEOUT": "3"}, "not answered for 3 s"),
        ("cuda:local", {"FAKE_NCCL": "fails"}, "collectives nccl: the test's remote error"),
        ("cuda:local", {"PROA_NCCL": "absent.so"}, "install NCCL"),
        ("cuda", {}, "each rank needs a GPU of its own"),
    ],
)
def test_a_fault_in_nccl_ends_the_job(with_nccl, device, variables, message):
    done = run_on_ranks(2, rank_cases.reduce_on, device, **with_nccl | variables)
    assert done.returncode != 0
    assert message in done.stderr


# ---- What is missing ----


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_a_driver_that_finds_no_gpu(vendor, environments):
    variables = environments[vendor] | {"FAKE_GPU_INIT_STATUS": "100"}
    message = complaint("check", "--device", vendor, status=1, env=variables)
    assert f"device {vendor}: the driver finds no GPU" in message
    absent = json.loads(command("devices", "--json", env=variables).stdout)["absent"]
    assert vendor in [entry["name"] for entry in absent]


def test_no_driver(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path)}
    for device, words in ("cuda", "no NVIDIA driver"), ("opencl", "no OpenCL driver"):
        assert words in complaint("bench", LINE_READER, "--device", device, status=1, env=variables)


def test_the_cpu_opens_no_library_of_a_gpu():
    script = (
        f"import numpy, proa; proa.load('{LINE_READER}')(numpy.zeros((1, 3, 32, 24), 'float32'))"
    )
    log = execute(sys.executable, "-c", script, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libproa" in log
    assert not [
        name for name in ("cuda", "nvrtc", "amdhip", "hiprtc", "OpenCL") if f"lib{name}" in log
    ]


# ---- The cache, and proa compile ----


@pytest.fixture
def compile_small(tmp_path, monkeypatch):
    """Compiles a model of two kernels with the real compilers, and gives the report."""
    text = """<ir_version: 8, opset_import: ["": 17]> small (float[n] x) => (float[n] y, float[n] z)
              { y = Exp(x) z = Abs(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "small.onnx")
    monkeypatch.setenv("PROA_CACHE", str(tmp_path))

    def run(target="cuda:sm_90", **options):
        words = "--target", target, "--placement", "strict", "-o", tmp_path / "out", "--json"
        done = command("compile", tmp_path / "small.onnx", *words, **options)
        return done.stderr if done.returncode else json.loads(done.stdout)

    return run


def test_the_cache_is_keyed_by_the_target(compile_small):
    counts = [compile_small(f"cuda:sm_{number}")["compiled"] for number in (90, 90, 75, 90, 75)]
    assert counts == [2, 0, 2, 0, 0]


DAMAGE = {
    "empty": lambda data, _: b"",
    "cut": lambda data, _: data[:-9],
    "longer": lambda data, _: data + b"\0",
    "a bit of the binary": lambda data, _: data[:-99] + bytes([data[-99] ^ 1]) + data[-98:],
    "another kernel": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again(compile_small, tmp_path, damage):
    compile_small()
    binaries = contents(tmp_path / "out", "*.cubin")
    entry, other = (tmp_path / "kernels").iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes(), other.read_bytes()))
    assert [compile_small()["compiled"] for _ in range(2)] == [1, 0]
    assert contents(tmp_path / "out", "*.cubin") == binaries


def test_a_cache_that_cannot_be_written_is_no_error(compile_small, tmp_path):
    (tmp_path / "kernels").write_text("a file is in the way")
    assert [compile_small()["compiled"] for _ in range(2)] == [2, 2]


def test_the_cache_drops_what_was_used_longest_ago(compile_small, tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    for age, name in enumerate(["new.kernel", "old.kernel", "notes.txt"]):
        (tmp_path / "kernels" / name).write_bytes(bytes(600_000))
        os.utime(tmp_path / "kernels" / name, (100 - age, 100 - age))
    monkeypatch.setenv("PROA_KERNEL_CACHE_MB", "1")
    compile_small()
    names = set(contents(tmp_path / "kernels"))
    assert len(names) == 4 and "old.kernel" not in names
    monkeypatch.setenv("PROA_KERNEL_CACHE_MB", "0")
    assert compile_small()["compiled"] == 2


@pytest.mark.parametrize(
    "target, source, binary, start",
    [
        ("cuda:sm_90", "cu", "cubin", b"\x7fELF"),
        ("cuda:sm_999", "cu", "ptx", b"//"),
        ("hip:gfx90a", "hip", "hsaco", b"\x7fELF"),
        ("opencl", "cl", "bin", b""),
    ],
)
def test_what_compile_writes(compile_small, tmp_path, target, source, binary, start):
    assert compile_small(target)["kernels"] == 2
    assert len(contents(tmp_path / "out", f"*.{source}")) == 2
    binaries = contents(tmp_path / "out", f"*.{binary}").values()
    assert len(binaries) == 2 and all(data and data.startswith(start) for data in binaries)


def test_opencl_with_no_device_gives_sources(compile_small, tmp_path):
    report = compile_small("opencl", env=os.environ | {"OCL_ICD_VENDORS": str(tmp_path)})
    assert report == {"kernels": 2, "compiled": 0, "compiler": None}


def test_nvrtc_comes_from_its_wheel(compile_small):
    (library,) = Path(proa._native.__file__).parents[1].glob("nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    assert f"({library.stat().st_size} bytes)" in compile_small()["compiler"]


def test_targets_that_are_refused(compile_small):
    for target in "metal", "cuda", "cuda:90", "cuda:sm_90 -G", "hip:gfx", "opencl:1":
        assert "a target is such as cuda:sm_90" in compile_small(target, status=2)
    assert "cannot compile for sm_20" in compile_small("cuda:sm_20", status=1)
    for target in "hip:gfx99999", "hip:gfx90a:nothing+", "hip:gfx1030:xnack+":
        assert " compile" in compile_small(target, status=1)


# ---- Real models ----


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    """Models have many of their kernels in common."""
    return os.environ | {"PROA_CACHE": str(tmp_path_factory.mktemp("cache"))}


@pytest.mark.parametrize("name", ["det", "rec", "resnet-50", "minilm"])
def test_every_kernel_compiles_for_each_vendor(name, shared_cache, request, tmp_path):
    """`make test-gpu-kernels` adds the larger OCR models, and tensor cores."""
    if name == "minilm":
        model = request.getfixturevalue("from_hub")("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    elif name == "resnet-50":
        model = classics.write_resnet_50(tmp_path / "resnet.onnx")
    else:
        model = v6_folder("tiny", name)

    def count_binaries(target):
        words = "--target", target, "--placement", "strict", "-o", tmp_path / target, "--json"
        report = json.loads(
            command("compile", model, *words, env=shared_cache, timeout=1800).stdout
        )
        files = contents(tmp_path / target).values()
        assert sum(data.startswith(b"\x7fELF") for data in files) == report["kernels"] > 10

    with ThreadPoolExecutor() as pool:
        list(pool.map(count_binaries, ["cuda:sm_75", "cuda:sm_90", "hip:gfx90a", "hip:gfx1030"]))
    (tmp_path / "resnet.onnx").unlink(missing_ok=True)


@pytest.mark.slow
def test_a_device_reads_lines_of_equal_width_together(environments, tmp_path):
    sheet = Sheet(190, 250, 20)
    for row in range(7):
        sheet.write(12, 8 + 34 * row, f"{1000 + 137 * row} {9871 - 210 * row}" if row else "Totals")
    sheet.image.save(tmp_path / "page.png")
    script = """if True:
        import ctypes, json, os, sys, proa
        page = proa.OCR(*sys.argv[2:], device="cuda", placement="strict")(sys.argv[1])
        copies = ctypes.CDLL(os.environ["PROA_TEST_DRIVER"]).fake_gpu_count(b"cuMemcpyDtoHAsync_v2")
        print(json.dumps([page.text, copies]))"""
    models = [v6_folder("tiny", stage) for stage in ("det", "rec")]
    words = sys.executable, "-c", script, tmp_path / "page.png", *models
    text, downloads = json.loads(execute(*words, env=environments["cuda"], timeout=900).stdout)
    assert text == proa.OCR(*models)(tmp_path / "page.png").text == "\n".join(sheet.lines)
    assert downloads < 2 + 3 * len(sheet.lines)  # each run's outputs, and its error word
