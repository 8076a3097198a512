"""`proa train` and `proa.train`, on tiny models. Paddle runs what they save."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import zlib
from contextlib import suppress

import numpy as np
import onnx
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import proa
import train_cases as cases
from onnx_tools import parse, run_onnxruntime
from oracle import MODEL_TOLERANCE, assert_agrees
from project import COMMAND, LINE_READER, command, complaint, contents, execute, full_disk
from ranks import SETTINGS, mpirun, needs_mpi

COLOURS = ["red", "green", "blue"]
BRIEF = {"epochs": 2, "batch": 5, "threads": 1, "progress": False}
BRIEFLY = ["--epochs", 2, "--batch", 5, "--threads", 1]
ENDLESSLY = ["--epochs", 10000, "--batch", 5, "--threads", 1]


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    return cases.write_lines(tmp_path_factory.mktemp("lines"), 20)


@pytest.fixture(scope="module")
def finished(lines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    proa.train(LINE_READER, lines, folder, **BRIEF)
    return folder


@pytest.fixture(scope="module")
def export(paddle, tmp_path_factory):
    def export(kind, legacy):
        return paddle.export_trainee(kind, legacy, tmp_path_factory.mktemp(kind))

    return export


@pytest.fixture(scope="module")
def classifier(export):
    return cases.write_classifier_settings(export("classifier", False), COLOURS)


def settings_of(folder):
    return yaml.safe_load((folder / "inference.yml").read_text("utf-8"))


def program_of(folder):
    (program,) = [*folder.glob("*.json"), *folder.glob("*.pdmodel")]
    return program


def paddles_outputs(paddle, folder, inputs):
    """proa must give the same."""
    model = proa.load(folder)
    feeds = [{model.inputs[0].name: x} for x in inputs]
    answers = paddle.run(program_of(folder), feeds)
    assert_agrees(model, feeds, answers, MODEL_TOLERANCE)
    return [next(iter(answer.values())) for answer in answers]


def paddles_accuracy(paddle, folder, rows):
    characters = ["", *settings_of(folder)["PostProcess"]["character_dict"], " "]
    scores = paddles_outputs(paddle, folder, [cases.line_input(path) for path, _ in rows])
    return np.mean(
        [cases.spell(s, characters) == text for s, (_, text) in zip(scores, rows, strict=True)]
    )


def weights_of(paddle, folder):
    return paddle.read_weights(program_of(folder))


# ---- Learning


def test_a_recognizer_learns_and_its_scores_are_paddles(paddle, lines, tmp_path):
    data, rows = cases.write_lines(tmp_path / "data", 96), cases.rows_of(lines)
    out = tmp_path / "out"
    done = command("train", LINE_READER, "--data", data, "--validation", lines, "-o", out,
                   "--epochs", 4, "--threads", 1, "--json")  # fmt: skip
    result = json.loads(done.stdout)
    assert (result["steps"], result["training_rows"], result["validation_rows"]) == (48, 96, 20)
    before, after = result["history"][0]["validation"], result["history"][4]["validation"]
    assert after["error_rate"] < before["error_rate"] / 2
    assert "4/4" in done.stderr

    characters = ["", *settings_of(out)["PostProcess"]["character_dict"], " "]
    labels = [[characters.index(c) for c in text] for _, text in rows]
    for folder, score in [(LINE_READER, before), (out, after)]:
        assert score["accuracy"] == pytest.approx(paddles_accuracy(paddle, folder, rows))
        scores = paddles_outputs(paddle, folder, [cases.line_input(path) for path, _ in rows])
        assert score["loss"] == pytest.approx(np.mean(paddle.ctc_losses(scores, labels)), 1e-3)
    for name in ["inference.json", "inference.yml"]:
        assert (out / name).read_bytes() == (LINE_READER / name).read_bytes()
    colours = {colour for _, colour in Image.open(out / "loss.png").getcolors()}
    assert {(0x1B, 0x6C, 0xA8), (0xD7, 0x26, 0x3D)} < colours


def test_new_characters_are_learnt(paddle, tmp_path):
    data = cases.write_lines(tmp_path / "data", 64, "abc€Ω")
    result = proa.train(LINE_READER, data, tmp_path / "out", add_classes=True, epochs=12, threads=1)
    assert (result.classes, result.new_classes) == (98, 2)
    old, new = settings_of(LINE_READER), settings_of(tmp_path / "out")
    characters = new["PostProcess"]["character_dict"]
    assert {characters.pop(), characters.pop()} == {"€", "Ω"}
    assert new == old
    assert paddle.declared_shapes(program_of(tmp_path / "out"))[-1][-1] == 98
    assert paddles_accuracy(paddle, tmp_path / "out", cases.rows_of(data)) > 0.9


def test_a_file_of_characters_keeps_what_the_model_knew_of_them(paddle, lines, tmp_path):
    (tmp_path / "dict.txt").write_text("\ufeffh\r\ng\r\nf\r\ne\r\n\r\nd\r\nc\r\nb\r\na\r\n")
    options = BRIEF | {"learning_rate": 1e-20, "classes": tmp_path / "dict.txt"}
    assert proa.train(LINE_READER, lines, tmp_path / "out", **options).new_classes == 0
    assert settings_of(tmp_path / "out")["PostProcess"]["character_dict"] == list("hgfedcba")
    line = cases.line_input(lines.parent / "0.png")
    kept = proa.load(LINE_READER)(line)[..., [0, *(ord(c) - 32 for c in "hgfedcba"), 95]]
    (scores,) = paddles_outputs(paddle, tmp_path / "out", [line])
    np.testing.assert_allclose(scores, kept / kept.sum(-1, keepdims=True), atol=1e-4)


def test_a_legacy_recognizer_gets_settings_with_its_dictionary(paddle, export, tmp_path):
    model = export("recognizer", True)
    (model / "keys.txt").write_text("a\nb\n")
    data = cases.write_lines(tmp_path / "data", 6, "ab0", height=48)
    proa.train(model, data, tmp_path / "out", add_classes=True, **BRIEF)
    assert settings_of(tmp_path / "out")["PostProcess"]["character_dict"] == ["a", "b", "0"]
    line = cases.line_input(data.parent / "0.png")
    assert paddles_outputs(paddle, tmp_path / "out", [line])[0].shape[2] == 5
    assert paddle.declared_shapes(program_of(tmp_path / "out"))[-1][-1] == 5
    proa.train(tmp_path / "out", data, tmp_path / "again", **BRIEF)


def test_right_to_left_labels_are_learnt_as_they_are_displayed(tmp_path):
    data = cases.write_lines(tmp_path, 8, "abc")
    rows, hebrew = cases.rows_of(data), str.maketrans("abc", "אבג")
    data.write_text("".join(f"{p}\t{t.translate(hebrew)[::-1]}\n" for p, t in rows), "utf-8")
    characters = settings_of(LINE_READER)["PostProcess"]["character_dict"]
    (tmp_path / "dict.txt").write_text("\n".join(characters).translate(hebrew), "utf-8")
    options = BRIEF | {"validation": data, "dictionary": tmp_path / "dict.txt"}
    mirrored = proa.train(LINE_READER, data, tmp_path / "a", **options)
    data.write_text("".join(f"{p}\t{t}\n" for p, t in rows))
    plain = proa.train(LINE_READER, data, tmp_path / "b", validation=data, **BRIEF)
    assert mirrored.history[0] == plain.history[0]


@pytest.mark.parametrize("legacy", [False, True])
def test_a_classifier_takes_other_classes(paddle, export, tmp_path, legacy):
    model = cases.write_classifier_settings(export("classifier", legacy), COLOURS)
    names = ["grey", "blue", "red", "green"]
    (tmp_path / "label.txt").write_text("".join(f"{i} {name}\n" for i, name in enumerate(names)))
    data, out = cases.write_patches(tmp_path / "data", names), tmp_path / "out"
    result = proa.train(model, data, out, classes=tmp_path / "label.txt", learning_rate=3e-3)
    assert (result.classes, result.new_classes, result.history[-1].training.accuracy) == (4, 1, 1)
    images = [data.parent / f"{i}.png" for i in range(4)]
    scores = paddles_outputs(paddle, out, [cases.patch_input(image) for image in images])
    assert [row.argmax() for row in scores] == [0, 1, 2, 3]
    assert [proa.Predictor(out)(image).items[0].label for image in images] == names
    assert paddle.declared_shapes(program_of(out))[-3:] == [[-1, 4]] * 3


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        (b"red\ngreen\nred\n", "label.txt, line 3: 'red' is there twice"),
        (b"0 red\n\n2 blue\n", "label.txt, line 3: it must be the number 1 and then a name"),
        (b"1 red\n2 blue\n", "label.txt, line 1: it must be the number 0"),
        (b"red\n", "label.txt: a classifier needs at least 2 classes"),
        ("red\ngreen\nblue\n".encode("utf-16"), "label.txt: this is UTF-16"),
        (b"red\ngreen\n", "line 3: the classes go from 0 to 1, so there is no 2"),
    ],
)
def test_a_file_of_classes_that_will_not_do(classifier, tmp_path, listed, words):
    (tmp_path / "label.txt").write_bytes(listed)
    data = cases.write_patches(tmp_path / "data", COLOURS, 3)
    with pytest.raises(proa.InputError, match=words):
        proa.train(classifier, data, tmp_path / "out", classes=tmp_path / "label.txt", **BRIEF)


def test_classes_go_by_number_or_name(classifier, tmp_path):
    forms = ["{path} {number}", "{path}\t{number}", "{path} {name}", "{path}\t{name}"]
    for i, row in enumerate(forms):
        data = cases.write_patches(tmp_path / "data", COLOURS, 9, row)
        proa.train(classifier, data, tmp_path / str(i), **BRIEF)
    assert len({contents(tmp_path / str(i))["inference.pdiparams"] for i in range(4)}) == 1
    data = cases.write_patches(tmp_path / "data", ["red", "grey"], 4, "{path} {name}")
    with pytest.raises(proa.InputError, match="line 4: the class 'grey' is unknown"):
        proa.train(classifier, data, tmp_path / "grown", **BRIEF)
    proa.train(classifier, data, tmp_path / "grown", add_classes=True, **BRIEF)
    assert settings_of(tmp_path / "grown")["PostProcess"]["Topk"]["label_list"] == [
        *COLOURS,
        "grey",
    ]


def test_paddleocr_2s_line_classifier_goes_by_degrees(paddle, export, tmp_path):
    data = cases.write_patches(tmp_path / "data", ["red", "blue"], 8, "{path}\t{name}")
    data.write_text(data.read_text().replace("red", "0").replace("blue", "180"))
    result = proa.train(export("line_classifier", True), data, tmp_path / "out", **BRIEF)
    assert result.classes == 2
    assert not (tmp_path / "out" / "inference.yml").exists()
    paddles_outputs(paddle, tmp_path / "out", [np.ones((1, 3, 48, 192), np.float32)])


def test_an_onnx_model_is_saved_as_onnx(tmp_path):
    model = parse("""net (float[N,3,16,16] x) => (float[N,3] y)
        <float[3,3] w = {0,0,0,0,0,0,0,0,0}, float[3] b = {0,0,0}, float half = {0.5}> {
            means = GlobalAveragePool(x)
            flat = Flatten(means)
            halves = Mul(flat, half)
            y = Gemm<transB=1>(halves, w, b)
        }""")
    source = cases.write_classifier_settings(tmp_path / "model", COLOURS)
    onnx.save(model, source / "model.onnx")
    data, out = cases.write_patches(tmp_path / "data", COLOURS, 6), tmp_path / "out"
    assert proa.train(source, data, out, **BRIEF).trained_weights == 12
    feeds = [{"x": cases.patch_input(data.parent / f"{i}.png")} for i in range(3)]
    assert [run["y"].argmax() for run in run_onnxruntime(out / "inference.onnx", feeds)] == [
        0,
        1,
        2,
    ]
    data.write_text("0.png red\n1.png mauve\n")
    with pytest.raises(proa.UnsupportedError, match="classes cannot be changed, as it is ONNX"):
        proa.train(source, data, tmp_path / "grown", add_classes=True, **BRIEF)


def test_probabilities_that_no_softmax_gives_are_not_taken_for_logits(tmp_path):
    model = parse(
        """net (float[N,3,16,16] x) => (float[N,3] y) {
            means = GlobalAveragePool(x)
            flat = Flatten(means)
            logits = MatMul(flat, w)
            odds = Exp(logits)
            total = ReduceSum(odds, last)
            y = Div(odds, total)
        }""",
        w=np.eye(3, dtype=np.float32) / 4,
        last=[1],
    )
    source = cases.write_classifier_settings(tmp_path / "model", COLOURS)
    onnx.save(model, source / "model.onnx")
    data = cases.write_patches(tmp_path / "data", COLOURS, 3)
    feeds = [{"x": cases.patch_input(data.parent / f"{i}.png")} for i in range(3)]
    losses = [-np.log(run["y"][0, i]) for i, run in enumerate(run_onnxruntime(model, feeds))]
    before, *_, after = proa.train(source, data, tmp_path / "out", validation=data, **BRIEF).history
    assert before.validation.loss == pytest.approx(np.mean(losses), 1e-5)
    assert after.validation.loss < before.validation.loss


def test_a_mask_of_infinities_is_no_weight(tmp_path):
    text = """net (float[N,3,16,16] x) => (float[N,3] y) {
        means = GlobalAveragePool(x)
        flat = Flatten(means)
        masked = Add(flat, mask)
        shares = Softmax(masked)
        y = MatMul(shares, head)
    }"""
    weights = {"mask": np.float32([0, 0, -np.inf]), "head": np.eye(3, dtype=np.float32) * 2}
    source = cases.write_classifier_settings(tmp_path / "model", COLOURS)
    onnx.save(parse(text, **weights), source / "model.onnx")
    data = cases.write_patches(tmp_path / "data", COLOURS, 6)
    assert proa.train(source, data, tmp_path / "out", **BRIEF).trained_weights == 9


def test_a_weight_behind_rounding_is_refused_unless_it_is_frozen(tmp_path):
    text = """net (float[N,3,16,16] x) => (float[N,3] y) <float step = {0.1}> {
        features = Conv(x, filters)
        bytes = QuantizeLinear(features, step)
        rounded = DequantizeLinear(bytes, step)
        means = GlobalAveragePool(rounded)
        flat = Flatten(means)
        y = MatMul(flat, head)
    }"""
    weights = {"filters": np.ones((8, 3, 1, 1), np.float32), "head": np.eye(8, 3, dtype=np.float32)}
    source = cases.write_classifier_settings(tmp_path / "model", COLOURS)
    onnx.save(parse(text, **weights), source / "model.onnx")
    data, out = cases.write_patches(tmp_path / "data", COLOURS, 6), tmp_path / "out"
    with pytest.raises(proa.UnsupportedError, match="no gradient reaches the weight 'filters'"):
        proa.train(source, data, out, **BRIEF)
    assert proa.train(source, data, out, freeze="filters", **BRIEF).trained_weights == 24


@pytest.mark.parametrize(
    ("freeze", "moved"),
    [
        ((), "bn.bias bn.scale conv.w fc.b fc.w"),
        ("body", "fc.b fc.w"),
        ("20%", "bn.bias bn.scale fc.b fc.w"),
        (["bn.*", "fc.b"], "conv.w fc.w"),
    ],
)
def test_frozen_weights_and_statistics_stay(paddle, classifier, tmp_path, freeze, moved):
    data = cases.write_patches(tmp_path / "data", COLOURS, 6)
    proa.train(classifier, data, tmp_path / "out", freeze=freeze, **BRIEF)
    old, new = weights_of(paddle, classifier), weights_of(paddle, tmp_path / "out")
    assert sorted(name for name in old if (old[name] != new[name]).any()) == moved.split()


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 40), st.integers(1, 9), st.integers(0, 99))
def test_an_epoch_meets_each_row_once(classifier, tmp_path_factory, count, batch, seed):
    folder = tmp_path_factory.mktemp("epoch")
    data = cases.write_patches(folder, COLOURS, count)
    model = proa.load(classifier)
    losses = [
        -np.log(model(cases.patch_input(folder / f"{i}.png"))[0, i % 3]) for i in range(count)
    ]
    options = BRIEF | {"batch": batch, "seed": seed, "learning_rate": 1e-20}
    result = proa.train(classifier, data, folder / "out", validation_share=0.3, **options)
    assert result.validation_rows == max(int(0.3 * count + 0.5), 1)
    for training, validation in result.history[1:]:
        total = training.loss * result.training_rows + validation.loss * result.validation_rows
        assert total == pytest.approx(sum(losses), 1e-5)


# ---- Lists


def test_lists_as_people_save_them(lines, finished, tmp_path):
    rows = [(path.name, text) for path, text in cases.rows_of(lines)]
    (tmp_path / "図 1").symlink_to(lines.parent)
    forms = {
        "windows": "\ufeff" + "".join(f"図 1\\{p}\t{t}\r\n" for p, t in rows),
        "blanks": "\n \n" + "\n\t\n".join(f" 図 1/{p}\t{t} " for p, t in rows),
        "old mac": "".join(f"{lines.parent / p}\t{t}\r" for p, t in rows),
        "joined": "".join(f"\ufeff図 1/{p}\t{t}\t64\t32\n" for p, t in rows),
        "json": "".join(f"{json.dumps([f'図 1/{p}'])}\t{t}\n" for p, t in rows),
    }
    for name, text in forms.items():
        (tmp_path / "list.txt").write_bytes(text.encode())
        proa.train(LINE_READER, tmp_path / "list.txt", tmp_path / name, **BRIEF)
        assert contents(tmp_path / name) == contents(finished), name
    shutil.copy(lines, tmp_path / "list.txt")
    proa.train(LINE_READER, tmp_path / "list.txt", tmp_path / "o", images=lines.parent, **BRIEF)
    assert contents(tmp_path / "o") == contents(finished)


def test_bad_rows_are_listed_by_line_before_training(lines, tmp_path):
    shutil.copy(lines.parent / "0.png", tmp_path)
    (tmp_path / "cut.png").write_bytes((tmp_path / "0.png").read_bytes()[:200])
    faults = {
        b"gone.png\tab": "gone.png: No such file",
        b"cut.png\tab": "cut.png",
        b"0.png ab": "there is no tab",
        b"0.png\t": "it needs both a path and a label",
        b"0.png\ta\tb": "there is a tab in the label",
        "0.png\taé".encode(): "the character 'é' (U+00E9) is unknown",
        b"0.png\ta\xe9": "not UTF-8",
        b'["0.png", "lost.png"]\tab': "lost.png: No such file",
        b"0.png\t" + b"a" * 200: "the label needs a width of 1596 pixels",
        b"0.png\t" + b"a" * 9000: "over 8191 bytes",
    }
    (tmp_path / "list.txt").write_bytes(b"0.png\tab\r\n\r\n" + b"\r\n".join([*faults, b"x", b"y"]))
    words = ["train", LINE_READER, "--data", "list.txt", "-o", "out"]
    first, *listed, last = complaint(*words, status=1, cwd=tmp_path).splitlines()
    assert (first, last) == ("proa: 12 of the 13 rows cannot be used:", "  and 2 more")
    for number, (message, words) in enumerate(zip(listed, faults.values(), strict=True), 3):
        assert message.startswith(f"  list.txt, line {number}: ")
        assert words in message
    assert not (tmp_path / "out").exists()


def test_a_long_list_keeps_its_line_numbers_and_takes_no_memory(classifier, tmp_path):
    cases.write_patches(tmp_path, COLOURS, 1)
    code = """if True:
        import sys, proa
        try: proa.train(*sys.argv[1:], progress=False, threads=1)
        except proa.InputError as error: print(error)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    peaks = []
    for count in [10, 200_000]:
        (tmp_path / "list.txt").write_text("0.png 0\n\n" * 5 + f"{'x' * 50}\n" * count)
        done = execute(
            sys.executable, "-c", code, classifier, tmp_path / "list.txt", tmp_path / "o"
        )
        assert f"{count} of the {count + 5} rows" in done.stdout
        assert "line 20: it needs both" in done.stdout
        peaks.append(int(done.stdout.split()[-1]))
    assert peaks[1] - peaks[0] < 1024  # KiB


def test_rows_are_found_between_the_marks_of_a_long_list(classifier, tmp_path):
    cases.write_patches(tmp_path, COLOURS, 3)
    counts = np.random.default_rng(1).integers(0, 3, 4200)
    (tmp_path / "list.txt").write_text("".join(f"{i}.png {i}\n" for i in counts))
    model = proa.load(classifier)
    losses = [-np.log(model(cases.patch_input(tmp_path / f"{i}.png"))[0, i]) for i in range(3)]
    options = {"epochs": 1, "batch": 600, "validation_share": 0, "learning_rate": 1e-20}
    result = proa.train(classifier, tmp_path / "list.txt", tmp_path / "out", threads=1, **options)
    assert result.history[1].training.loss == pytest.approx(np.take(losses, counts).mean(), 1e-5)
    assert result.history[1].validation is None


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--freeze", "nothing"], 2, "there is no weight 'nothing'"),
        (["--freeze", "100%"], 2, "freezes every weight"),
        (["--freeze", "150%"], 2, "150% of the weights cannot be frozen"),
        (["--max-width", "8"], 2, "max-width must be from 16 to 16384"),
        (["--batch", "0"], 2, "--batch takes a number"),
        (["--optimizer", "lion"], 2, "adamw or sgd"),
        (["--max-memory", "100K"], 1, "budget"),
        (["--validation", "gone.txt"], 1, "gone.txt: No such file"),
        (["--validation", "/dev/null"], 1, "not a regular file"),
    ],
)
def test_wrong_options_are_refused(lines, tmp_path, options, status, words):
    usual = ["train", LINE_READER, "--data", lines, "-o", tmp_path / "out"]
    assert words in complaint(*usual, *options, status=status)
    assert not (tmp_path / "out").exists()


# ---- The output folder


def test_the_source_is_never_overwritten(lines, tmp_path):
    model = shutil.copytree(LINE_READER, tmp_path / "model")
    (tmp_path / "link").symlink_to(model)
    shutil.copytree(model, tmp_path / "hard", copy_function=os.link)
    shutil.copytree(model, tmp_path / "soft", copy_function=os.symlink)
    (tmp_path / "curve").mkdir()
    (tmp_path / "curve" / "loss.png").symlink_to(model / "inference.pdiparams")
    pairs = [
        ("model", out) for out in ["model/", "link", "link/../model/.", "hard", "soft", "curve"]
    ]
    for source, out in [*pairs, ("soft", "model"), ("link/inference.json", "model")]:
        with pytest.raises(proa.Error, match=r"overwritten|is a link"):
            proa.train(tmp_path / source, lines, f"{tmp_path}/{out}", resume=True, **BRIEF)
    proa.train(model, lines, model / "inside", **BRIEF)
    shutil.rmtree(model / "inside")
    assert contents(model) == contents(LINE_READER)


def test_two_runs_cannot_share_a_folder(lines, tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with pytest.raises(proa.FileError, match="another run is using this folder"):
        proa.train(LINE_READER, lines, tmp_path, **BRIEF)
    os.close(descriptor)


# ---- Checkpoints


def stop_at(last):
    def on_step(step, _steps, _score):
        if step == last:
            raise KeyboardInterrupt

    return on_step


@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "add_classes": True}])
def test_a_run_resumes_bit_for_bit(tmp_path, options):
    data = cases.write_lines(tmp_path / "data", 20, "abc€" if options else "abc")
    whole = proa.train(LINE_READER, data, tmp_path / "whole", **BRIEF | options)
    options = BRIEF | options | {"resume": True}
    for step in [1, 4, 7]:  # an epoch has four
        with pytest.raises(KeyboardInterrupt):
            proa.train(LINE_READER, data, tmp_path / "parts", on_step=stop_at(step), **options)
        assert set(contents(tmp_path / "parts")) == {"checkpoint", "loss.png"}
    steps = []
    options |= {"threads": 2, "on_step": lambda step, *_: steps.append(step)}
    assert proa.train(LINE_READER, data, tmp_path / "parts", **options) == whole
    assert steps == [8]
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")


def test_a_checkpoint_of_another_run_is_refused(lines, finished, tmp_path):
    out, data = shutil.copytree(finished, tmp_path / "out"), tmp_path / "data"
    shutil.copytree(lines.parent, data)
    shutil.copy(data / "0.png", data / "1.png")
    for model, rows, options, words in [
        (LINE_READER, lines, {"resume": False}, "holds an earlier run"),
        (finished, lines, {}, "of a run with other weights"),
        (LINE_READER, data / "list.txt", {}, "of a run with other data"),
        (LINE_READER, lines, {"freeze": "body"}, "of a run with other freezing"),
        (LINE_READER, lines, {"epochs": 3}, "of a run with 'epochs 2', not 'epochs 3'"),
        (LINE_READER, lines, {"learning_rate": 0.25}, "not 'learning-rate 0.25'"),
    ]:
        with pytest.raises(proa.Error, match=words):
            proa.train(model, rows, out, **BRIEF | {"resume": True} | options)
    assert contents(out) == contents(finished)


def assert_whole(checkpoint):
    data = checkpoint.read_bytes()
    assert data.startswith(b"proa checkpoint 1\n")
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")


def test_a_damaged_checkpoint_is_refused(lines, finished, tmp_path):
    assert_whole(finished / "checkpoint")
    good = (finished / "checkpoint").read_bytes()
    for data, words in [
        (b"", "not a checkpoint"),
        (good[:-1000], "damaged or truncated"),
        (good[:9000] + bytes([good[9000] ^ 1]) + good[9001:], "damaged or truncated"),
        (good.replace(b"checkpoint 1", b"checkpoint 12", 1), "its format is version 12"),
    ]:
        (tmp_path / "checkpoint").write_bytes(data)
        with pytest.raises(proa.Error, match=words):
            proa.train(LINE_READER, lines, tmp_path, resume=True, **BRIEF)


# ---- Failures


def test_a_loss_that_blows_up_leaves_the_checkpoint(lines, tmp_path):
    words = ["train", LINE_READER, "--data", lines, "-o", tmp_path, *BRIEFLY]
    message = complaint(*words, "--learning-rate", 1e30, status=1)
    assert "try a lower learning rate; the checkpoint of step 0 is intact" in message
    assert set(contents(tmp_path)) == {"checkpoint", "loss.png"}
    assert_whole(tmp_path / "checkpoint")


def test_a_full_disk_leaves_the_checkpoint(lines, finished, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        proa.train(LINE_READER, lines, tmp_path, on_step=stop_at(2), **BRIEF)
    before = contents(tmp_path)
    words = ["train", LINE_READER, "--data", lines, "-o", tmp_path, *BRIEFLY, "--resume"]
    message = complaint(*words, status=1, preexec_fn=full_disk(len(before["checkpoint"]) // 2))
    assert "checkpoint: File too large; the checkpoint of step 2 is intact" in message
    assert contents(tmp_path) == before
    assert "Resuming after step 2" in command(*words).stderr
    assert contents(tmp_path) == contents(finished)


def test_ctrl_c_on_a_terminal_saves_and_stops(lines, tmp_path):
    ours, theirs = pty.openpty()
    words = [COMMAND, "train", LINE_READER, "--data", lines, "-o", tmp_path, *ENDLESSLY]
    with subprocess.Popen(
        list(map(str, words)),
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        os.close(theirs)
        shown = b""
        while b", accuracy" not in shown:
            shown += os.read(ours, 4096)
        run.send_signal(signal.SIGINT)
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    assert run.returncode == -signal.SIGINT
    assert b"of 40000 steps, from which it can resume" in shown
    assert set(contents(tmp_path)) == {"checkpoint", "loss.png"}
    assert_whole(tmp_path / "checkpoint")


# ---- Ranks


@needs_mpi
def test_ranks_share_each_batch_and_resume_one_ranks_run(paddle, lines, tmp_path):
    options = BRIEF | {"optimizer": "sgd"}  # AdamW would magnify rounding where gradients are tiny
    alone = proa.train(LINE_READER, lines, tmp_path / "alone", **options)
    with pytest.raises(KeyboardInterrupt):
        proa.train(LINE_READER, lines, tmp_path / "four", on_step=stop_at(1), **options)
    done = mpirun(4, COMMAND, "train", LINE_READER, "--data", lines, "-o", tmp_path / "four",
                  *BRIEFLY, "--optimizer", "sgd", "--shard", "--resume", "--json")  # fmt: skip
    assert done.returncode == 0, done.stderr
    last = json.loads(done.stdout)["history"][-1]
    assert last["training"] == pytest.approx(alone.history[-1].training._asdict(), 1e-4)
    assert last["validation"] == pytest.approx(alone.history[-1].validation._asdict(), 1e-4)
    one, four = weights_of(paddle, tmp_path / "alone"), weights_of(paddle, tmp_path / "four")
    for name, weight in one.items():
        np.testing.assert_allclose(four[name], weight, rtol=1e-5, atol=1e-6)


@needs_mpi
def test_a_fault_that_one_rank_finds_ends_them_all(lines, tmp_path):
    data = shutil.copytree(lines.parent, tmp_path / "data")
    (data / "1.png").write_bytes(b"text")
    done = mpirun(
        2, COMMAND, "train", LINE_READER, "--data", data / "list.txt", "-o", tmp_path / "o"
    )
    assert done.returncode == 1
    assert done.stderr.count("list.txt, line 2: ") == 1
    assert "proa: rank 1: 1 of the 20 rows" in done.stderr


@needs_mpi
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--learning-rate", 1e30], "proa: after 1 of 8 steps"),
        pytest.param(["--batch", 0], "Try 'proa train --help'", marks=pytest.mark.slow),
    ],
)
def test_a_fault_that_all_ranks_find_is_told_once(lines, tmp_path, words, message):
    usual = [COMMAND, "train", LINE_READER, "--data", lines, "-o", tmp_path, *BRIEFLY]
    done = mpirun(3, *usual, *words)
    assert done.returncode != 0
    assert done.stderr.count("proa: ") == done.stderr.count(message) == 1


@needs_mpi
def test_a_dead_rank_ends_the_job(lines, tmp_path):
    out = tmp_path / "out"
    note_pid = ["sh", "-c", f'echo $$ > {tmp_path}/$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
    words = [
        "mpirun",
        "--oversubscribe",
        "--bind-to",
        "none",
        "-np",
        2,
        *note_pid,
        COMMAND,
        "train",
    ]
    words += [LINE_READER, "--data", lines, "-o", out, *ENDLESSLY, "--checkpoint-every", 0]
    with subprocess.Popen(
        list(map(str, words)), env=os.environ | SETTINGS, stdin=subprocess.DEVNULL
    ) as job:
        while not (out / "loss.png").exists() and job.poll() is None:
            time.sleep(0.02)
        os.kill(int((tmp_path / "1").read_text()), signal.SIGKILL)
        assert job.wait(600) != 0
    assert_whole(out / "checkpoint")
    with pytest.raises(KeyboardInterrupt):
        options = BRIEF | {"epochs": 10000, "on_step": lambda step, *_: stop_at(step)(step, 0, 0)}
        proa.train(LINE_READER, lines, out, resume=True, **options)
    assert set(contents(out)) == {"checkpoint", "loss.png"}
