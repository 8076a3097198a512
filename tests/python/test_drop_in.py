"""PaddleOCR and RapidOCR must read on proa as they do on their own engines."""

import os

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from peers import Peer, PeerError
from wheels import v6_folder
from zoo import MODELS, PAGES, needs_models

NO_SUCH_GPU = r"proa\.\w*Error: .*cuda"
TEXT = ["Invoice 20418 of 3 March", "Twelve crates of lemons", "Total: 96.50"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    image = Image.new("RGB", (352, 160), "white")
    for row, line in enumerate(TEXT):
        ImageDraw.Draw(image).text((16, 16 + 48 * row), line, "black", ImageFont.load_default(24))
    path = tmp_path_factory.mktemp("drop-in") / "page.png"
    image.save(path)
    return path


@pytest.fixture(scope="module")
def tiny():
    return {stage: v6_folder("tiny", stage) for stage in ("det", "rec")}


@pytest.fixture(scope="module")
def session(peer):
    with Peer() as process:
        process.hide("onnxruntime")
        yield process


@pytest.fixture
def on_proa(session):
    """Both peers, in a process that has no engine but proa."""
    session.install("paddleocr")
    session.install("rapidocr")
    session.take_loads()
    return session


def assert_same_lines(actual, expected):
    assert [text for text, *_ in actual] == [text for text, *_ in expected]
    for (_, score, box), (_, their_score, their_box) in zip(actual, expected, strict=True):
        assert score == pytest.approx(their_score, abs=1e-3)
        np.testing.assert_allclose(box, their_box, atol=1)


@pytest.fixture(scope="module")
def paddleocr_answer(peer, page, tiny):
    (lines,) = peer.read("paddleocr", [page], **tiny, engine="onnxruntime")
    assert [text for text, *_ in lines] == TEXT
    return lines


@pytest.mark.parametrize(
    "options",
    [
        {"cpu_threads": 1},
        {"cpu_threads": 1, "engine": "proa", "device": "cpu"},
        {"engine": "proa", "engine_config": {"cpu_threads": 1}},
        {"engine": "onnxruntime", "engine_config": {"intra_op_num_threads": 1}},
    ],
    ids=str,
)
def test_paddleocr(on_proa, page, tiny, paddleocr_answer, options):
    assert_same_lines(*on_proa.read("paddleocr", [page], **tiny, **options), paddleocr_answer)
    assert on_proa.take_loads() == [{"file": "inference.onnx", "threads": 1}] * 2


@pytest.mark.parametrize("options", [{"cpu_threads": 1000}, {"enable_hpi": True}], ids=str)
def test_threads_are_no_more_than_cpus(on_proa, tiny, options):
    on_proa.read("paddleocr", [], **tiny, **options)
    threads = [load["threads"] for load in on_proa.take_loads()]
    assert len(threads) == 2 and max(threads) <= len(os.sched_getaffinity(0))


def test_a_device_is_passed_on_unless_install_names_one(on_proa, tiny):
    with pytest.raises(PeerError, match=NO_SUCH_GPU):
        on_proa.read("paddleocr", [], **tiny, device="gpu:97")
    on_proa.install("paddleocr", device="cpu", threads=3)
    on_proa.read("paddleocr", [], **tiny, device="gpu:97", cpu_threads=1)
    assert [load["threads"] for load in on_proa.take_loads()] == [3, 3]


def test_an_unknown_engine_setting_is_refused(on_proa, tiny):
    with pytest.raises(PeerError, match="proa's engine_config has no run_mode"):
        on_proa.read("paddleocr", [], **tiny, engine="proa", engine_config={"run_mode": "mkldnn"})


def test_the_named_engine_can_leave_the_others_alone(peer, page, tiny, paddleocr_answer):
    peer.install("paddleocr", take_over=False)
    peer.take_loads()
    peer.read("paddleocr", [], **tiny, engine="onnxruntime")
    assert not peer.take_loads()
    assert_same_lines(*peer.read("paddleocr", [page], **tiny, engine="proa"), paddleocr_answer)
    assert len(peer.take_loads()) == 2


@needs_models
def test_a_paddlex_model_from_paddles_files(on_proa):
    turned = [PAGES / f"rotated-{angle}.png" for angle in (90, 180)]
    results = on_proa.predict(MODELS / "PP-LCNet_x1_0_doc_ori", turned)
    assert [result["label_names"] for result in results] == [["90"], ["180"]]
    assert [load["file"] for load in on_proa.take_loads()] == ["inference.json"]


SMALL_PAGE = {"Det.limit_side_len": 160}


def test_rapidocr_with_its_bundled_models(peer, on_proa, page):
    params = SMALL_PAGE | {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    (expected,) = peer.read("rapidocr", [page], params=params)
    assert [text for text, *_ in expected] == TEXT
    assert_same_lines(*on_proa.read("rapidocr", [page], params=params), expected)
    assert [load["threads"] for load in on_proa.take_loads()] == [1, 1, 1]


@pytest.mark.parametrize(
    ("engine", "key"),
    [("openvino", "inference_num_threads"), ("paddle", "cpu_math_library_num_threads")],
)
def test_rapidocr_with_another_engines_settings(peer, on_proa, page, tiny, engine, key):
    params = SMALL_PAGE | {f"EngineConfig.{engine}.{key}": 1, "Global.use_cls": False}
    (expected,) = peer.read("rapidocr", [page], **tiny, params=params)
    assert len(expected) == len(TEXT)
    actual = on_proa.read("rapidocr", [page], **tiny, engine=engine, params=params)
    assert_same_lines(*actual, expected)
    assert [load["threads"] for load in on_proa.take_loads()] == [1, 1]


def test_rapidocr_passes_its_device_on(on_proa, page):
    engine = "EngineConfig.onnxruntime"
    params = {f"{engine}.use_cuda": True, f"{engine}.cuda_ep_cfg.device_id": 97}
    with pytest.raises(PeerError, match=NO_SUCH_GPU):
        on_proa.read("rapidocr", [page], params=params)


# ---- Real pages: `make test-drop-in` -------------------------------------------------------------

FILES = sorted(path.name for path in PAGES.glob("*") if path.suffix not in (".md", ".txt"))

# On these the peers find no text, on any engine.
UNREAD = {
    "paddleocr": ["transparent-black-text.png"],
    "rapidocr": [
        "chinese-tiny-image.png",
        "english-brochure-300dpi.png",
        "map-cmyk.jpg",
        "rotated-180.png",
        "rotated-90.png",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("package", "file"),
    [("paddleocr", file) for file in FILES]
    + [("rapidocr", file) for file in FILES if not file.endswith(".pdf")],
)
def test_a_real_page(peer, on_proa, tiny, package, file):
    (expected,) = peer.read(package, [PAGES / file], **tiny, engine="onnxruntime")
    assert expected or file in UNREAD[package]
    assert_same_lines(
        *on_proa.read(package, [PAGES / file], **tiny, engine="onnxruntime"), expected
    )


@pytest.mark.slow
@needs_models
@pytest.mark.parametrize("package", ["paddleocr", "rapidocr"])
def test_beside_paddles_own_engine(on_proa, package):
    """Paddle 3.3 cannot run this detector with oneDNN."""
    files = ["chinese-advert.jpg", "rotated-180.png", "scene-japanese-sign.jpg"]
    paths = [PAGES / file for file in files]
    options = {stage: MODELS / f"PP-OCRv5_mobile_{stage}" for stage in ("det", "rec")}
    if package == "paddleocr":
        options["page"] = MODELS / "PP-LCNet_x1_0_doc_ori"
        options["line"] = MODELS / "PP-LCNet_x0_25_textline_ori"
        options["enable_mkldnn"] = False
    else:
        options["engine"] = "paddle"
    with Peer(borrows=True) as with_paddle:
        answers = with_paddle.read(package, paths, **options)
    assert sum(map(len, answers)) > 20
    for actual, expected in zip(on_proa.read(package, paths, **options), answers, strict=True):
        assert_same_lines(actual, expected)
