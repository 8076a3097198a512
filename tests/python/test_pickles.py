"""Models and pipelines in other processes."""

import copy
import multiprocessing
import os
import pickle
import shutil

import numpy as np
import pytest

import proa
from predict_models import classifier_settings, classifier_that_gives, write_folder
from project import LINE_READER, ROOT, random_line

LINE = ROOT / "examples" / "line.png"


@proa.jit
def doubled(x):
    return x + x


def call(function, argument):
    return function(argument)


@pytest.fixture
def classifier(tmp_path):
    settings = classifier_settings(
        [("ToCHWImage", None)], Topk={"topk": 2, "label_list": ["a", "b"]}
    )
    return write_folder(tmp_path / "classifier", classifier_that_gives([0.25, 0.75]), settings)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_pool_gives_what_the_parent_does(method, classifier):
    files = [(LINE_READER / f"inference.{end}").read_bytes() for end in ("json", "pdiparams")]
    tasks = [
        (proa.load(LINE_READER), random_line()),
        (proa.load_bytes(*files, threads=1), random_line()),
        (proa.OCR(rec=LINE_READER, words=True), LINE),
        (proa.Predictor(classifier), LINE),
        (doubled, np.arange(3.0)),
    ]
    wanted = [call(*task) for task in tasks]
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_equal(pool.starmap(call, tasks), wanted)


def test_a_pickle_keeps_the_options_and_works_from_any_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    model = proa.load("examples/line_reader", device="xpu-sim:1", threads=3, cpu_ops="softmax")
    monkeypatch.chdir(tmp_path)
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert (again.threads, again.placement()) == (3, model.placement())


@pytest.mark.parametrize("name", ["", "inference.json", "inference"])
@pytest.mark.parametrize("changed", ["inference.pdiparams", "inference.yml"])
@pytest.mark.parametrize("make", [proa.load, lambda path: proa.OCR(rec=path), proa.Weights])
def test_a_model_whose_files_have_changed_is_not_pickled(tmp_path, make, changed, name):
    folder = shutil.copytree(LINE_READER, tmp_path / "model")
    loaded = make(folder / name)
    (folder / "notes.json").write_text("{}")
    pickle.dumps(loaded)
    os.utime(folder / changed, (0, 0))
    with pytest.raises(proa.FileError, match=f"{changed} has changed"):
        pickle.dumps(loaded)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_weights_are_copied_as_they_are_now(clone):
    weights = proa.Weights(LINE_READER)
    first = weights.parameters()
    halves = {name: x / 2 for name, x in first.items()}
    weights.update(halves)
    again = clone(weights)
    weights.update(first)
    np.testing.assert_equal(again.parameters(), halves)


def test_weights_make_their_folder_or_say_why_not(tmp_path):
    weights = proa.Weights(LINE_READER)
    weights.save(tmp_path / "a/b")
    with pytest.raises(proa.FileError, match="Not a directory"):
        weights.save(tmp_path / "a/b/inference.json")


def test_a_built_model_says_what_to_pickle_instead():
    builder = proa.Builder()
    builder.output("y", builder.input("x", "float32", [1]) + 1)
    with pytest.raises(proa.UnsupportedError, match="pickle the function that builds it"):
        pickle.dumps(builder.compile())
