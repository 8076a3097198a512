"""The packages as users get them, outside the checkout. `make test-packages` runs these."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from mock_hub import Hub, make_certificate
from onnx_tools import run_onnxruntime
from oracle import assert_varies
from project import BUILD, ROOT, contents, execute
from rendering import RECEIPT, receipt
from wheels import v6_folder

pytestmark = pytest.mark.slow

OCR = ["--det", "det", "--rec", "rec"]
PYTHONS = os.environ.get("PYTHONS", "python3.10 python3.11 python3.12 python3.13 python3.14")
PIP = ["--quiet", "--disable-pip-version-check"]

CERTIFICATES = [
    "etc/ssl/certs/ca-certificates.crt",
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/pki/tls/certs/ca-bundle.crt",
    "etc/ssl/ca-bundle.pem",
    "etc/ssl/cert.pem",
]

USE = """
import numpy, proa
numpy.testing.assert_allclose(proa.load("det")(numpy.load("x.npy")), numpy.load("y.npy"), 0, 1e-4)
assert proa.jit(lambda x: x.clip(max=1))(numpy.arange(3)).tolist() == [0, 1, 1]
try:
    proa.jit(lambda x: x.sum(1))(numpy.arange(3))
except proa.ArgumentError as error:
    assert "at <string>:" in str(error), error
print(proa.OCR("det", "rec")("page.tiff").text)
"""

# A shell in a root that has the wheel, with none of this machine's settings.
ENTER = """
mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc" &&
exec unshare --root "$0" --wd /work env -i PATH=/venv/bin:/usr/bin HOME=/work "$@"
"""


def made(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Two models, a page in several formats, and ONNX Runtime's answer for it."""
    folder = tmp_path_factory.mktemp("work")
    for stage in ("det", "rec"):
        shutil.copytree(v6_folder("tiny", stage), folder / stage)
    sheet = receipt()
    for suffix in ("png", "jpg", "webp", "bmp", "tiff", "pdf"):
        sheet.image.save(folder / f"page.{suffix}")
    for codec in ("tiff_lzw", "tiff_adobe_deflate", "jpeg", "lzma", "zstd"):
        sheet.image.save(folder / f"page.{codec}.tiff", compression=codec)
    sheet.image.convert("1", dither=0).save(folder / "page.fax.tiff", compression="group4")

    x = np.asarray(sheet.image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    answers = run_onnxruntime(folder / "det" / "inference.onnx", [{"x": x}])
    assert_varies(answers)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", *answers[0].values())
    return folder


def install(venv, *requirements, python=sys.executable):
    """A build from source finds what ccache has kept of the checkout's."""
    execute(python, "-m", "venv", venv)
    settings = {"TMPDIR": venv, "CCACHE_BASEDIR": venv, "SKBUILD_BUILD_DIR": "build/objects"}
    env = os.environ | settings
    execute(venv / "bin" / "pip", "install", *PIP, *requirements, env=env, cwd=venv, timeout=1800)
    return venv / "bin"


def assert_works(commands, work):
    for words in (["python", "-c", USE], ["proa", "ocr", "page.png", *OCR]):
        done = execute(*words, cwd=work, env={"PATH": str(commands)})
        assert done.stdout.splitlines() == RECEIPT


def plugins(paths):
    return {Path(path).stem for path in paths if re.search(r"proa-plugins/.+\.so$", str(path))}


# ---- From source


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_a_source_install(route, work, tmp_path):
    commands = install(tmp_path, made("*.tar.gz") if route == "sdist" else f"git+{ROOT.as_uri()}")
    assert_works(commands, work)
    assert plugins(tmp_path.rglob("*.so")) == plugins(BUILD.rglob("*.so"))


# ---- The wheel


def test_what_the_wheel_holds():
    path = made("*-cp310-abi3-manylinux_*.whl")
    assert path.stat().st_size < 12_000_000
    with zipfile.ZipFile(path) as wheel:
        assert wheel.getinfo("proa/libproa.so").file_size < 3_000_000
        assert plugins(wheel.namelist()) == {"xpu-sim"}
        (name,) = (name for name in wheel.namelist() if name.endswith("licenses/NOTICES.txt"))
        noted = re.findall(r"^=+\n([\w.-]+) \S+\n=+$", wheel.read(name).decode(), re.M)
    assert noted == re.findall(r"^\| `(.+?)`", (ROOT / "THIRD-PARTY.md").read_text(), re.M)


@pytest.mark.parametrize("python", PYTHONS.split())
def test_the_wheel_serves(python, work, tmp_path):
    if not shutil.which(python) or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip(f"there is no {python}; PYTHONS may name others")
    is_oldest = "3.10." in execute(python, "-V").stdout
    numpy = "numpy==1.24.*" if is_oldest else "numpy"
    assert_works(install(tmp_path, made("*.whl"), numpy, python=python), work)


class Root:
    """Debian with nothing but Python, and so with no pip either."""

    def __init__(self, folder, work):
        self.folder = folder
        execute("tar", "-x", "--no-same-owner", "-C", folder, "-f", ROOT / "build/bare-root.tar")
        shutil.copytree(work, folder / "work")
        self.run("python3", "-m", "venv", "--without-pip", "/venv")
        version = self.run("python", "-V").stdout.split()[1]
        options = ["--only-binary=:all:", "--python-version", version, "--dest", folder / "wheels"]
        execute(
            sys.executable, "-m", "pip", "download", *PIP, *options, "pip", f"{made('*.whl')}[pdf]"
        )
        self.install("proa")

    def run(self, *command, **options):
        alone = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        return execute(*alone, "sh", "-c", ENTER, self.folder, *command, **options)

    def install(self, requirement):
        (pip,) = self.folder.glob("wheels/pip-*.whl")
        options = ["--no-index", "--find-links", "/wheels"]
        self.run("python", f"/wheels/{pip.name}/pip", "install", *PIP, *options, requirement)


@pytest.fixture(scope="module")
def root(work, tmp_path_factory):
    root = Root(tmp_path_factory.mktemp("root"), work)
    system = " ".join(path.name for path in root.folder.glob("usr/lib/*/*.so*"))
    assert "libc.so" in system and not re.search("curl|tiff|jpeg|png|jansson", system)
    return root


def test_python_in_a_bare_root(root):
    assert root.run("python", "-c", USE).stdout.splitlines() == RECEIPT


def test_each_image_format_in_a_bare_root(root, work):
    for page in work.glob("page.*"):
        if page.suffix != ".pdf":
            assert root.run("proa", "ocr", page.name, *OCR).stdout.splitlines() == RECEIPT, page


def test_pdf_is_an_extra(root):
    assert "proa[pdf]" in root.run("proa", "ocr", "page.pdf", *OCR, status=1).stderr
    root.install("proa[pdf]")
    assert root.run("proa", "ocr", "page.pdf", *OCR).stdout.splitlines() == RECEIPT


@pytest.fixture(scope="module")
def hub(work):
    with Hub(make_certificate(work / "hub.pem")) as hub:
        for stage in ("det", "rec"):
            hub.publish(f"acme/{stage}", contents(work / stage))
        yield hub


@pytest.mark.parametrize("place", CERTIFICATES)
def test_https_in_a_bare_root(place, root, hub, work):
    trusted = root.folder / place
    trusted.parent.mkdir(parents=True, exist_ok=True)
    settings = [f"HF_ENDPOINT={hub.url}", f"PROA_CACHE=/tmp/{place}"]
    words = [*settings, "proa", "ocr", "page.tiff", "--det", "hf:acme/det", "--rec", "hf:acme/rec"]
    assert "ca-certificates" in root.run(*words, status=1).stderr
    shutil.copy(work / "hub.pem", trusted)
    try:
        assert root.run(*words).stdout.splitlines() == RECEIPT
        pull = "import proa; print(proa.pull('acme/det'))"
        assert root.run(*settings, "python", "-c", pull).stdout.endswith("/inference.onnx\n")
    finally:
        trusted.unlink()
