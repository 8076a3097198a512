"""Published ONNX models against ONNX Runtime. They are fetched once, into build/models."""

import os

import numpy as np
import onnx
import pytest

import proa
from onnx_tools import run_onnxruntime
from oracle import MODEL_TOLERANCE, OP_TOLERANCE, assert_agrees, assert_varies, error_of
from test_models import DETECTOR, RECOGNISER
from wheels import CACHE, LAYOUT_WHEEL, OCR_WHEEL, SILERO_WHEEL, V4_WHEEL, wheel_file
from zoo import LINES, PAGES, WHOLE_PAGES, batch_of

large = pytest.mark.skipif(not os.environ.get("PROA_LARGE_MODELS"), reason="see `make test-models`")

ORIENTATION = WHOLE_PAGES, [(1, 224, 224), (3, 224, 224)]
LINE_CLASSIFIER = LINES, [(1, 48, 192), (5, 48, 192)]
WHEELS = {
    OCR_WHEEL: {
        "ppocrv6/tiny/det/det.onnx": DETECTOR,
        "ppocrv6/tiny/rec/rec.onnx": RECOGNISER,
        "ppocrv6/small/det/det.onnx": DETECTOR,
        "ppocrv6/small/rec/rec.onnx": RECOGNISER,
        "ppocrv5/det/det.onnx": DETECTOR,
        "ppocrv5/rec/rec.onnx": RECOGNISER,
        "ppocrv5/cls/cls.onnx": LINE_CLASSIFIER,
        "orientation/rapid_orientation.onnx": ORIENTATION,
        "pp-ocrv4_mobile_seal_det.onnx": DETECTOR,
    },
    V4_WHEEL: {
        "ch_PP-OCRv4_det_infer.onnx": DETECTOR,
        "ch_PP-OCRv4_rec_infer.onnx": RECOGNISER,
        "ch_ppocr_mobile_v2.0_cls_infer.onnx": LINE_CLASSIFIER,
    },
    LAYOUT_WHEEL: {"layout_cdla.onnx": (WHOLE_PAGES, [(1, 800, 608)])},
}


@pytest.fixture
def from_hub(monkeypatch):
    monkeypatch.setenv("PROA_CACHE", str(CACHE))

    def pull(name):
        try:
            return proa.pull(name)
        except proa.FileError as error:
            pytest.skip(f"{name} cannot be downloaded: {error}")

    return pull


def with_outputs(model, names):
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def logits_of(model):
    """What each softmax or sigmoid reads whose result is an output, though perhaps reshaped."""
    producers = {name: node for node in model.graph.node for name in node.output}
    for output in model.graph.output:
        node = producers[output.name]
        while node.op_type in ("Identity", "Reshape", "Transpose"):
            node = producers[node.input[0]]
        if node.op_type in ("Sigmoid", "Softmax"):
            yield node.input[0]


@pytest.mark.skipif(not PAGES.is_dir(), reason=f"there are no pages in {PAGES}")
@pytest.mark.parametrize(("wheel", "file"), [(w, f) for w in WHEELS for f in WHEELS[w]])
def test_vision_model(wheel, file):
    model = onnx.load(wheel_file(wheel, file))
    logits = list(logits_of(model))
    pictures, sizes = WHEELS[wheel][file]
    feeds = [{model.graph.input[0].name: batch_of(pictures, *size)} for size in sizes]
    answers = run_onnxruntime(with_outputs(model, logits), feeds)
    assert logits
    assert_varies([{name: answer[name] for name in logits} for answer in answers])
    results = list(map(proa.load_bytes(model.SerializeToString()).run, feeds))
    for name in answers[0]:  # the runs go together, since a detector finds nothing in some
        actual, expected = ([run[name] for run in runs] for runs in (results, answers))
        assert [x.shape for x in actual] == [x.shape for x in expected]
        assert (
            error_of(np.concatenate(actual, None), np.concatenate(expected, None)) < MODEL_TOLERANCE
        )


def test_a_recogniser_carries_its_dictionary():
    data = wheel_file(V4_WHEEL, "ch_PP-OCRv4_rec_infer.onnx").read_bytes()
    expected = {entry.key: entry.value for entry in onnx.load_from_string(data).metadata_props}
    assert len(expected["character"].splitlines()) > 6000
    assert proa.load_bytes(data).metadata == expected


def sentences(count, length):
    """Later ones are shorter, and are padded."""
    mask = np.arange(length) < length - 2 * np.arange(count)[:, None]
    tokens = np.random.default_rng(length).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask * 1, "token_type_ids": tokens * 0}


def cosine(a, b):
    assert a.shape == b.shape
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_minilm(from_hub, record_property):
    path = from_hub("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    feeds = [sentences(1, 7), sentences(3, 41)]
    answers = run_onnxruntime(path, feeds)
    assert_varies(answers)
    record_property("error", assert_agrees(proa.load(path), feeds, answers, MODEL_TOLERANCE))


def test_quantised_minilm_stage_by_stage(from_hub, record_property):
    """A last bit can round an activation the other way, and that grows from layer to layer. So here
    each layer quantises ONNX Runtime's activations, and must give its next ones."""
    model = onnx.load(from_hub("Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"))
    stages = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    feeds = [sentences(3, 41)]
    answers = run_onnxruntime(with_outputs(model, [node.input[0] for node in stages]), feeds)
    for node in stages:
        given = onnx.numpy_helper.from_array(answers[0][node.input[0]], f"given {node.input[0]}")
        model.graph.initializer.append(given)
        node.input[0] = given.name
    assert_varies(answers)
    loaded = proa.load_bytes(model.SerializeToString())
    record_property("error", assert_agrees(loaded, feeds, answers, OP_TOLERANCE))


def test_fast_minilm_keeps_each_embedding(from_hub):
    path, feed = from_hub("Xenova/all-MiniLM-L6-v2/onnx/model.onnx"), sentences(3, 41)
    fast = proa.load(path, precision="fast").run(feed)["last_hidden_state"]
    exact = run_onnxruntime(path, [feed])[0]["last_hidden_state"]
    assert min(map(cosine, fast.reshape(-1, 384), exact.reshape(-1, 384))) > 0.9999


def test_quantised_minilm_loses_no_more_than_in_onnxruntime(from_hub):
    """ONNX Runtime's answers with and without its optimiser have cosines as low as 0.996."""
    exact, path = (
        from_hub(f"Xenova/all-MiniLM-L6-v2/onnx/{name}.onnx")
        for name in ["model", "model_quantized"]
    )
    feeds = [sentences(1, 7), sentences(3, 41)]
    runs = (
        map(proa.load(path).run, feeds),
        run_onnxruntime(path, feeds),
        run_onnxruntime(exact, feeds),
    )
    for outputs in zip(*runs, strict=True):
        ours, theirs, truth = (output["last_hidden_state"] for output in outputs)
        assert cosine(ours, theirs) > 0.99
        assert 1 - cosine(ours, truth) < 1.2 * (1 - cosine(theirs, truth))


# "Hello world", in Piper's phonemes with a pad after each.
PIPER_PHONEMES = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 3, 0, 35, 0, 120, 0, 62, 0, 122,
                  0, 24, 0, 17, 0, 2]  # fmt: skip


def piper_feed(count, noise=0.0):
    return {
        "input": np.array([PIPER_PHONEMES[:count]]),
        "input_lengths": np.array([count]),
        "scales": np.array([noise, 1, noise], np.float32),
    }


def test_piper(from_hub, record_property):
    path = from_hub("rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    feeds = [piper_feed(29), piper_feed(13)]
    answers = run_onnxruntime(path, feeds)
    assert_varies(answers)
    model = proa.load(path)
    record_property("error", assert_agrees(model, feeds, answers, MODEL_TOLERANCE))
    loudness = model.run(piper_feed(29, noise=0.667))["output"].std()
    assert 0.5 < loudness / answers[0]["output"].std() < 2


def test_silero_vad():
    path, random = wheel_file(SILERO_WHEEL, "silero_vad.onnx"), np.random.default_rng(0)
    feeds = [
        {
            "input": random.normal(0, 0.1, (batch, samples)).astype(np.float32),
            "state": random.normal(0, 1, (2, batch, 128)).astype(np.float32),
            "sr": np.array(rate),
        }
        for batch, samples, rate in [(1, 576, 16000), (3, 576, 16000), (2, 288, 8000)]
    ]
    assert_agrees(proa.load(path), feeds, run_onnxruntime(path, feeds), MODEL_TOLERANCE)


@large
def test_kokoro(from_hub, monkeypatch):
    """The vocoder reads the phases of a spectrum that is mostly rounding noise. So the model is
    compared up to that spectrum, and then from ONNX Runtime's phases on."""
    path = from_hub("onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx")
    model, generator = onnx.load(path), "/decoder/decoder/generator"
    nodes = {node.name: node for node in model.graph.node}
    (spectrum,), (phases,) = (nodes[f"{generator}/{name}"].output for name in ["STFT", "Where_1"])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    phonemes = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]
    feed = {"input_ids": np.array([phonemes]), "style": style, "speed": np.ones(1, np.float32)}
    (expected,) = run_onnxruntime(with_outputs(model, [spectrum, phases]), [feed])
    assert_varies([expected])

    for isa in ["baseline", "avx2", "avx512"]:
        monkeypatch.setenv("PROA_ISA", isa)
        assert 0.5 < proa.load(path).run(feed)["waveform"].std() / expected["waveform"].std() < 2

    model.graph.node.remove(nodes[f"{generator}/Where_1"])
    model.graph.initializer.append(onnx.numpy_helper.from_array(expected[phases], phases))
    actual = proa.load_bytes(model.SerializeToString()).run(feed)
    for name in [spectrum, "waveform"]:
        assert cosine(actual[name], expected[name]) > 0.9999
