"""The command under QEMU, on CPUs that this machine is not. `make test-isa` runs these."""

import json
import os
import shlex

import numpy as np
import pytest

from onnx_tools import run_onnxruntime
from oracle import assert_varies
from project import BUILD, LINE_READER, ROOT, execute
from rendering import Sheet
from wheels import v6_folder

pytestmark = pytest.mark.slow

ARM = ROOT / "build" / "aarch64"


def x86(cpu):
    return ["qemu-x86_64", "-cpu", cpu, BUILD / "bin" / "proa"]


def arm(cpu):
    return ["qemu-aarch64", "-cpu", cpu, "-L", f"{ARM}-root", ARM / "bin" / "proa"]


# Each one's command, and the instruction set that it must choose.
MACHINES = {
    "plain x86-64": (x86("qemu64,-sse3"), "baseline"),
    "Nehalem": (x86("Nehalem"), "baseline"),
    "Haswell": (x86("Haswell"), "avx2"),
    "Cortex-A53": (arm("cortex-a53"), "neon"),
}
LACKING = ["f16c", "fma", "avx2", "xsave"]  # with no xsave, the system cannot save the registers
WRITING = "Hello, world 42"


@pytest.fixture(scope="module")
def sheet():
    sheet = Sheet(224, 64, size=22)
    sheet.write(16, 16, WRITING)
    return sheet.image


def device_of(command):
    done = execute(*command, "bench", LINE_READER, "--shape", "1,3,32,16", "--runs", "1", "--json")
    return json.loads(done.stdout)["device"]


@pytest.mark.parametrize("feature", LACKING)
def test_avx2_needs_all_its_features(feature):
    assert device_of(x86(f"Haswell,-{feature}")) == "cpu (baseline)"


@pytest.mark.parametrize("machine", MACHINES)
def test_the_best_set_is_chosen(machine):
    command, isa = MACHINES[machine]
    assert device_of(command) == f"cpu ({isa})"


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fast", 2e-2)])
@pytest.mark.parametrize(("stage", "height"), [("det", 64), ("rec", 48)])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_real_model_agrees(machine, stage, height, precision, tolerance, sheet, tmp_path):
    model = v6_folder("tiny", stage) / "inference.onnx"
    x = np.asarray(sheet, np.float32)[:height, :96].transpose(2, 0, 1)[None] / 127.5 - 1
    np.save(tmp_path / "x.npy", x)
    answers = run_onnxruntime(model, [{"x": x}])
    assert_varies(answers)
    words = ["run", model, "-i", tmp_path / "x.npy", "-o", tmp_path, "--precision", precision]
    done = execute(*MACHINES[machine][0], *words, "--threads", "2", "--json")
    (output,) = json.loads(done.stdout)["outputs"]
    np.testing.assert_allclose(np.load(output["file"]), answers[0][output["name"]], 0, tolerance)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_picture_is_read(machine, sheet, tmp_path):
    sheet.save(tmp_path / "sheet.jpg", quality=95)
    models = ["--det", v6_folder("tiny", "det"), "--rec", v6_folder("tiny", "rec")]
    done = execute(*MACHINES[machine][0], "ocr", tmp_path / "sheet.jpg", *models)
    assert done.stdout.strip() == WRITING


@pytest.mark.parametrize("library", ["proa-vision", "proa-vision-static"])
def test_the_arm_build_installs(library, sheet, tmp_path):
    execute("cmake", "--install", ARM, "--strip", "--prefix", tmp_path)
    qemu = arm("cortex-a53")[:-1]
    assert "xpu-sim" in execute(*qemu, tmp_path / "bin" / "proa", "devices").stdout

    folder = next(tmp_path.rglob("libproa.so")).parent
    env = os.environ | {"PKG_CONFIG_PATH": folder / "pkgconfig"}
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", library, env=env).stdout)
    compiler = ["aarch64-linux-gnu-gcc", f"--sysroot={ARM}-root", f"-Wl,-rpath,{folder}"]
    flags += [f"-Wl,-rpath-link,{folder}"]
    execute(*compiler, ROOT / "examples" / "read_pages.c", "-o", tmp_path / "user", *flags)
    sheet.save(tmp_path / "sheet.png")
    models = [v6_folder("tiny", "det"), v6_folder("tiny", "rec")]
    done = execute(*qemu, tmp_path / "user", *models, tmp_path / "sheet.png")
    assert done.stdout.strip() == WRITING
