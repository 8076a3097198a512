"""The `proa predict` command, which must give what proa.Predictor does. It runs sanitized too."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import proa
from predict_models import (
    CLASSIFIER_PROBE,
    DETECTOR_PROBE,
    classifier_settings,
    classifier_that_gives,
    detector_settings,
    write_folder,
)
from project import command, complaint
from test_predict import DETECTORS, EACH_FILTER, ROWS, TO_CHW, UPRIGHT, fixed_detector, noise


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise("a.png", 200, 100)


@pytest.fixture
def detector(tmp_path):
    return fixed_detector(tmp_path / "detector", UPRIGHT)


def classifier(folder, labels):
    settings = classifier_settings([TO_CHW], Topk={"topk": 2, "label_list": labels})
    return write_folder(folder, classifier_that_gives([0.25, 0.125, 0.625]), settings)


def pages_of(*words, **options):
    lines = command("predict", *words, "--json", **options).stdout.splitlines()
    return list(map(json.loads, lines))


def assert_as_in_python(model, *files):
    expected = proa.Predictor(model).pages(files)
    for page, prediction in zip(pages_of(model, *files), expected, strict=True):
        place = prediction.path, prediction.number, prediction.width, prediction.height
        assert (page["file"], page["page"], page["width"], page["height"]) == place
        assert len(page["items"]) == len(prediction.items)
        for got, item in zip(page["items"], prediction.items, strict=True):
            assert (got["class_id"], got["label"]) == (item.class_id, item.label)
            assert got["score"] == pytest.approx(item.score, rel=1e-5)
            assert got.get("box") == (item.box and list(item.box))
            assert got.get("corners") == (item.corners and list(map(list, item.corners)))


def test_text(detector, tmp_path):
    assert command("predict", detector, "a.png").stdout == (
        "a.png\t1\t表格\t0.9000\t0.0\t0.0\t200.0\t100.0\n"
        "a.png\t1\timage\t0.7000\t0.0\t0.0\t160.0\t100.0\n"
        "a.png\t1\ttext\t0.6000\t10.0\t20.0\t30.0\t40.0\n"
    )
    model = classifier(tmp_path / "classifier", ["cat", "dog"])
    assert (
        command("predict", model, "a.png").stdout == "a.png\t1\t2\t0.6250\na.png\t1\tcat\t0.2500\n"
    )


@pytest.mark.parametrize("name", ROWS)
def test_json(tmp_path, name):
    assert_as_in_python(fixed_detector(tmp_path / "model", ROWS[name][0]), "a.png")


def test_every_step_on_awkward_sizes(tmp_path):
    files = [noise(f"{w}x{h}.png", w, h) for w, h in [(1, 1), (90, 2), (3, 50), (9, 7)]]
    for steps in DETECTORS.values():
        assert_as_in_python(
            write_folder(tmp_path, DETECTOR_PROBE, detector_settings(steps)), *files
        )
    for backend, name in EACH_FILTER:
        resize = "ResizeImage", {"size": [9, 7], "backend": backend, "interpolation": name}
        settings = classifier_settings([resize, ("CropImage", {"size": 4})], Topk={"topk": 48})
        assert_as_in_python(write_folder(tmp_path, CLASSIFIER_PROBE, settings), *files)


def test_names_stay_text(tmp_path):
    label, name = 'a\t"b"\n\\\x1b', os.fsdecode(b"caf\xe9\t.png")
    model = classifier(tmp_path / "模型", ["", "", label])
    os.rename("a.png", name)
    (page,) = pages_of(model, name)
    assert (page["file"], page["items"][0]["label"]) == ("caf\\xE9\t.png", label)
    line = command("predict", model, name, "--top=1", errors="surrogateescape").stdout
    assert line == 'caf\udce9\\x09.png\t1\ta\\x09"b"\\x0A\\x5C\\x1B\t0.6250\n'


def test_top_and_threshold(detector):
    options = ["--top=1", "--threshold=0", "--threshold=1"]
    assert [len(pages_of(detector, "a.png", each)[0]["items"]) for each in options] == [1, 4, 0]


def test_folders_pages_and_standard_input(detector, tmp_path):
    os.mkdir("scans")
    frame = Image.open("a.png")
    frame.save("scans/b.tif", save_all=True, append_images=[frame.resize((50, 60))])
    with open("a.png", "rb") as stream:
        pages = pages_of(detector, "scans", "-", "--draw=drawn", stdin=stream)
    assert [(page["file"], page["page"], page["width"]) for page in pages] == [
        ("scans/b.tif", 1, 200),
        ("scans/b.tif", 2, 50),
        ("-", 1, 200),
    ]
    assert sorted(os.listdir("drawn")) == ["b.tif-1.png", "b.tif-2.png", "stdin-1.png"]


def test_the_picture(tmp_path):
    model = classifier(tmp_path / "model", ["cat", "dog", "lemon"])
    Image.new("RGB", (200, 100), "white").save("white.png")
    command("predict", model, "white.png", "--draw", "drawn.png")
    inked = (np.array(Image.open("drawn.png")) != 255).any(axis=2)
    assert inked[:24, 0].all() and not inked[24:].any() and not inked[:, 100:].any()
    assert inked[0].sum() > inked[23].sum()  # "lemon" is above "cat"
    assert "overwrite" in complaint("predict", model, "a.png", "--draw", "./a.png", status=2)


def test_the_other_files_still_finish(tmp_path):
    settings = classifier_settings([("CropImage", {"size": 50})], Topk={"topk": 1})
    model = write_folder(tmp_path / "model", CLASSIFIER_PROBE, settings)
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    bad = ["missing.png", "cut.png", noise("small.png", 9, 9)]
    done = command("predict", model, *bad, "a.png", status=1)
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == ["a.png"]
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == bad


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs a FILE"),
        (["a.png", "--top=0"], "--top takes a number"),
        (["a.png", "--threshold=nan"], "--threshold takes a number"),
        (["a.png", "a.png", "--draw=x.png"], "takes a folder"),
    ],
)
def test_misuse(detector, words, message):
    assert message in complaint("predict", detector, *words, status=2)


def test_an_unknown_step(tmp_path):
    write_folder(tmp_path, DETECTOR_PROBE, detector_settings([("Mosaic", None)]))
    assert "the step 'Mosaic' is not" in complaint("predict", tmp_path, "a.png", status=1)
