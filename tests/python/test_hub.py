"""`proa pull` and hf: names, against local servers."""

import fcntl
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import proa
from mock_hub import REPOSITORY, Hub, entry, make_certificate
from project import (
    COMMAND,
    LINE_READER,
    command,
    complaint,
    contents,
    execute,
    full_disk,
    random_line,
)

MODEL = contents(LINE_READER)
CLUTTER = {"README.md": b"#", "config.json": b"{}", "model.safetensors": b"0", "docs/a.yml": b""}
WEIGHTS = "inference.pdiparams"
NAME = f"hf:{REPOSITORY}"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Hub() as server:
        server.push(CLUTTER | MODEL)
        server.stand_in(monkeypatch)
        yield server


@pytest.fixture
def other(hub):
    with Hub() as server:
        server.push(CLUTTER | MODEL)
        yield server


@pytest.fixture
def secure(tmp_path, monkeypatch):
    pem = make_certificate(tmp_path / "hub.pem")
    with Hub(pem) as server:
        server.push(MODEL)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("CURL_CA_BUNDLE", str(pem))
        yield server


def pull(name=REPOSITORY, **options):
    done = command("pull", name, **options)
    assert not done.stderr
    return Path(done.stdout.removesuffix("\n"))


def refusal(name=REPOSITORY, status=1, **options):
    return complaint("pull", name, status=status, **options)


def assert_pulls(files=MODEL, name=REPOSITORY):
    assert contents(pull(name).parent) == files


def assert_no_program():
    assert not list(Path("cache").rglob("inference.json"))


def ranges(hub):
    return [span for name, span in hub.downloads() if name == WEIGHTS]


def on_weights(hub, *faults):
    """Answers the next requests for the weights with these, and later ones properly."""
    faults = list(faults)

    def send_file(request, data):
        is_hit = faults and data == MODEL[WEIGHTS]
        (faults.pop(0) if is_hit else type(request).reply_with_file)(request, data)

    hub.send_file = send_file


def cut_after(count):
    return lambda request, data: request.reply_with_file(data, count)


def status(code, **headers):
    return lambda request, *_: request.reply(code, b"no", headers)


def redirect(url):
    return lambda request, *_: request.reply(302, b"moved", {"Location": url + request.path})


def stall(then=lambda: None):
    def fault(request, data):
        request.reply_with_file(data, 1000)
        then()
        request.rfile.read()  # until the client hangs up

    return fault


# ---- Names and the cache


def test_only_the_model_is_fetched(hub):
    assert_pulls()
    assert sorted(hub.downloads()) == [(name, None) for name in sorted(MODEL)]
    assert json.loads(command("pull", NAME, "--json").stdout) == {"path": str(pull())}
    assert len(hub.downloads()) == len(MODEL)


def test_every_command_takes_a_name():
    np.save("line.npy", random_line())
    command("run", NAME, "-i", "line.npy", "-o", "out")
    expected = proa.load(LINE_READER)(random_line())
    np.testing.assert_array_equal(np.load("out/fetch_name_0.npy"), expected)
    assert "conv2d" in command("inspect", NAME).stdout
    assert "median" in command("bench", NAME, "-i", "line.npy", "--runs", "1").stdout


def test_python_takes_a_name():
    expected = proa.load(LINE_READER)(random_line())
    np.testing.assert_array_equal(proa.load(NAME)(random_line()), expected)
    assert "conv2d" in proa.inspect(NAME)
    assert proa.pull(REPOSITORY) == str(pull())
    with pytest.raises(proa.FileError, match="hf:acme/nothing: HTTP 404"):
        proa.load("hf:acme/nothing")


def test_a_cached_model_needs_no_network_by_any_of_its_names(hub):
    pull(f"{REPOSITORY}/inference.json")
    hub.log.clear()
    for rest in ["", "/", "/inference", "/inference.json", "@main", f"@{hub.branches['main']}"]:
        command("inspect", NAME + rest)
    assert not hub.log


def test_libcurl_is_opened_only_to_download():
    script = """if True:
        import proa, sys
        proa.load(sys.argv[1])
        print("curl.so" in open("/proc/self/maps").read())"""
    assert execute(sys.executable, "-c", script, NAME).stdout == "True\n"
    assert execute(sys.executable, "-c", script, NAME).stdout == "False\n"
    assert "curl.so" not in command("inspect", NAME, env=os.environ | {"LD_DEBUG": "files"}).stderr


def test_offline(hub, monkeypatch):
    path = pull()
    hub.log.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "True")
    assert pull() == path
    assert "HF_HUB_OFFLINE" in refusal("acme/writer")
    assert not hub.log


def test_only_a_pull_updates_and_it_fetches_what_changed(hub):
    old_commit, old = hub.branches["main"], pull()
    changed = MODEL | {"inference.yml": b"new"}
    hub.push(changed)
    hub.log.clear()
    assert str(old) in proa.inspect(NAME)
    assert_pulls(changed)
    assert hub.downloads() == [("inference.yml", None)]
    assert str(old) not in proa.inspect(NAME)
    assert str(old) in proa.inspect(f"{NAME}@{old_commit}")
    assert contents(old.parent) == MODEL


def test_revision(hub):
    hub.push({"next.onnx": b"1"}, branch="refs/pr/1")
    assert_pulls({"next.onnx": b"1"}, f"{REPOSITORY}@refs%2Fpr%2F1")
    assert_pulls()
    assert "404" in refusal(f"{REPOSITORY}@v9")


def test_a_pull_repairs_the_cache():
    folder = pull().parent
    (folder / WEIGHTS).write_bytes(bytes(len(MODEL[WEIGHTS])))
    (folder / "inference.yml").unlink()
    assert_pulls()
    (folder / "inference.json").unlink()
    command("inspect", NAME)


@pytest.mark.parametrize(
    ("variable", "below"), [("XDG_CACHE_HOME", "proa"), ("HOME", ".cache/proa")]
)
def test_cache_folder(hub, tmp_path, variable, below):
    settings = os.environ | {"PROA_CACHE": "", "XDG_CACHE_HOME": "", variable: str(tmp_path)}
    assert pull(env=settings).parent == tmp_path / below / "hub" / REPOSITORY / hub.branches["main"]


@pytest.mark.parametrize(
    "name", ["acme", "acme/", "../a", "a/..", "a/b/../c", "a/b//c", "a/b@", "a/b@..", "a/b?c", ""]
)
def test_bad_name(hub, name):
    assert "OWNER/NAME" in refusal(name, status=2)
    assert not hub.log


# ---- Choosing files

ZOO = [
    "onnx/model.onnx",
    "onnx/model_quantized.onnx",
    "voices/é 100%#?/amy.onnx",
    "voices/é 100%#?/amy.onnx.json",
    "v2/det.pdmodel",
    "v2/det.pdiparams",
    "v2/det.pdiparams.info",
    "v2/det.yml",
    "v1/__model__",
    "v1/__params__",
    "pir/rec.json",
    "pir/rec.pdiparams",
    "pir/config.json",
]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("onnx", ["model.onnx"]),
        ("onnx/model_quantized.onnx", ["model_quantized.onnx"]),
        ("voices", ["amy.onnx", "amy.onnx.json"]),
        ("v2/det", ["det.pdmodel", "det.pdiparams", "det.yml"]),
        ("v2/det.yml", ["det.yml"]),
        ("v1/", ["__model__", "__params__"]),
        ("pir", ["rec.json", "rec.pdiparams"]),
    ],
)
def test_a_path_in_the_repository(hub, path, expected):
    hub.push({name: name.encode() for name in ZOO})
    program = pull(f"{REPOSITORY}/{path}")
    assert program.name == expected[0]
    assert sorted(contents(program.parent)) == sorted(expected)
    assert len(hub.downloads()) == len(expected)


def test_several_models_are_listed(hub):
    hub.push(dict.fromkeys(ZOO, b""))
    choices = [line.strip() for line in refusal(status=2).splitlines() if NAME in line]
    assert choices == [f"{NAME}/{ZOO[i]}" for i in (0, 1, 2, 4, 8, 10)]
    hub.push({f"{i}.onnx": b"" for i in range(20)})
    assert "and 4 more" in refusal(status=2)
    assert not hub.downloads()


def test_no_model(hub):
    assert "no such file" in refusal(f"{REPOSITORY}/onnx/model.onnx")
    hub.push(CLUTTER)
    assert "no Paddle or ONNX model" in refusal()


def onnx_with_data_in(*locations):
    graph = onnx.GraphProto()
    for location in locations:
        tensor = graph.initializer.add(data_location=onnx.TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value=location)
    return onnx.helper.make_model(graph).SerializeToString()


def test_external_data(hub):
    long = "w" * 200
    program = onnx_with_data_in("a.bin", "a.bin", "./parts/b", long, "../secret", "missing")
    needed = {"model.onnx": program, "a.bin": b"a", "parts/b": b"", long: b"w"}
    files = needed | {"model.onnx_data": b"of another model"}
    hub.push({f"onnx/{name}": data for name, data in files.items()} | {"secret": b"s"})
    assert_pulls(needed)
    assert not any(path.is_symlink() for path in pull().parent.rglob("*"))
    assert "secret" not in dict(hub.downloads())


@pytest.mark.parametrize("path", ["../" * 5 + "out.onnx", "{}/out.onnx", "a\x1b[2J/out.onnx"])
def test_a_listed_name_cannot_leave_the_cache(hub, tmp_path, path):
    path = path.format(tmp_path)
    hub.push({path: b"1"})
    assert "no Paddle or ONNX model" in refusal()
    hub.push({path: b"1", "model.onnx": onnx_with_data_in(path)})
    pull()
    assert not list(tmp_path.rglob("out.onnx"))


def test_nor_can_a_commit_or_a_hash(hub):
    hub.describe = lambda *file: entry(*file) | {"oid": "../" * 13 + "a"}
    assert "hash" in refusal()
    hub.branches["main"] = "../" * 13 + "a"
    assert "not a hub's" in refusal()
    assert not hub.downloads()


# ---- Faults


def test_a_cut_connection_is_resumed(hub):
    on_weights(hub, *[cut_after(1000)] * 5)
    assert_pulls()
    assert ranges(hub) == [None] + [f"bytes={i}000-" for i in range(1, 6)]


def test_a_later_pull_resumes(hub):
    on_weights(hub, cut_after(1000), *[cut_after(0)] * 3)
    assert WEIGHTS in refusal()
    assert_no_program()
    assert_pulls()
    assert ranges(hub) == [None] + ["bytes=1000-"] * 4


def test_a_server_that_ignores_the_range(hub):
    on_weights(hub, cut_after(1000), lambda request, data: request.reply(200, data))
    assert_pulls()
    assert ranges(hub) == [None, "bytes=1000-"]


def test_a_server_that_resumes_at_the_wrong_place(hub):
    on_weights(
        hub, cut_after(1000), lambda request, data: request.reply_with_file(b"?" + data[:-1])
    )
    assert_pulls()
    assert ranges(hub) == [None, "bytes=1000-", None]


def test_a_stalled_connection_is_resumed(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
    on_weights(hub, cut_after(1000), lambda request, _: request.rfile.read())
    assert_pulls()
    assert ranges(hub) == [None, "bytes=1000-", "bytes=1000-"]


def test_a_busy_server_is_asked_again(hub):
    on_weights(hub, status(503), status(429))
    assert_pulls()


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"RateLimit": '"resolvers";r=0;t=0'}])
def test_it_waits_as_long_as_it_is_told(hub, headers):
    times = []

    def refuse(request, data):
        times.append(time.monotonic())
        status(429, **headers)(request)

    def serve(request, data):
        times.append(time.monotonic())
        request.reply_with_file(data)

    on_weights(hub, refuse, serve)
    assert_pulls()
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("headers", [{"Retry-After": "3600"}, {"RateLimit": '"api";r=0;t=3599'}])
def test_a_long_wait_is_reported_at_once(hub, headers):
    hub.answer = status(429, **headers)
    assert "HTTP 429 (try again in 3600 s)" in refusal()
    assert len(hub.log) == 1


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (WEIGHTS, lambda data: data[::-1], "sha256 hash"),
        ("inference.yml", lambda data: data[::-1], "sha1 hash"),
        (WEIGHTS, lambda data: data[:-1], "bytes came"),
        (WEIGHTS, lambda data: data + b"!", "more came"),
    ],
)
def test_a_wrong_file_is_not_kept(hub, name, damage, message):
    hub.send_file = lambda request, data: request.reply(
        200, damage(data) if data == MODEL[name] else data
    )
    complained = refusal()
    assert name in complained
    assert message in complained
    assert_no_program()
    assert not list(Path("cache").rglob("*.part"))
    del hub.send_file
    assert_pulls()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (status(401), "set HF_TOKEN"),
        (status(403, **{"X-Error-Message": "Gated\x1b"}), "HTTP 403: Gated? ("),
        (status(404), "no such model"),
        (status(200), "not a hub's"),
        (redirect(""), "too many redirects"),
        (redirect("file://"), "refusing"),
    ],
)
def test_refusal(hub, answer, message):
    hub.answer = answer
    assert message in refusal()
    assert not Path("cache").exists()


def test_a_full_disk(hub):
    assert "File too large" in refusal(preexec_fn=full_disk(200_000))
    assert_no_program()
    assert_pulls()
    assert ranges(hub) == [None, "bytes=200000-"]


def test_a_file_in_place_of_the_cache():
    Path("cache").touch()
    assert "Not a directory" in refusal()


def test_a_killed_pull_leaves_no_lock(hub):
    stalled = threading.Event()
    on_weights(hub, stall(stalled.set))
    with subprocess.Popen([COMMAND, "pull", REPOSITORY]) as process:
        assert stalled.wait(60)
        process.kill()
    assert_no_program()
    assert_pulls()


def test_ctrl_c_stops_a_download_in_python(hub):
    on_weights(hub, stall(lambda: os.kill(os.getpid(), signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        proa.load(NAME)
    assert ranges(hub) == [None]
    assert_pulls()


def test_pulls_at_once_fetch_each_file_once(hub):
    lock = Path("cache/hub", REPOSITORY, "lock")
    lock.parent.mkdir(parents=True)
    with ThreadPoolExecutor(4) as pool, lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        pulls = [pool.submit(how, REPOSITORY) for how in (pull, pull, proa.pull, proa.pull)]
        while sum("cursor" in path for path, _ in hub.log) < 4 and not pulls[0].done():
            time.sleep(0.01)
        assert not hub.downloads()
    [path] = {Path(each.result()) for each in pulls}
    assert contents(path.parent) == MODEL
    assert len(hub.downloads()) == len(MODEL)


def test_progress_on_a_terminal():
    reader, terminal = pty.openpty()
    command("pull", REPOSITORY, stderr=terminal)
    lines = os.read(reader, 1 << 16).decode().split("\r")
    os.close(terminal)
    os.close(reader)
    assert any(line.startswith(WEIGHTS) and "#] 100%" in line for line in lines)
    assert max(map(len, lines)) < 80


# ---- Tokens, TLS and proxies


def save_token(path="token", text="secret\r\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


@pytest.mark.parametrize("setting", [("HF_TOKEN", "secret\n"), ("HF_TOKEN_PATH", "token")])
def test_the_token_goes_to_the_hub_alone(hub, other, monkeypatch, setting):
    save_token()
    monkeypatch.setenv(*setting)
    on_weights(hub, redirect(""), redirect(other.url), redirect(other.url))
    on_weights(other, cut_after(1000))
    assert_pulls()
    assert ranges(other) == [None, "bytes=1000-"]
    assert (hub.tokens(), other.tokens()) == ({"Bearer secret"}, {None})


def test_nor_to_a_next_page_elsewhere(hub, other, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    hub.url = other.url
    assert_pulls()
    assert other.tokens() == {None}


def test_a_refused_token_is_not_printed(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    hub.answer = status(401)
    complained = refusal()
    assert "HF_TOKEN gives no access" in complained
    assert "secret" not in complained


@pytest.mark.parametrize(
    ("settings", "file"),
    [
        ({}, "home/.cache/huggingface/token"),
        ({"XDG_CACHE_HOME": "xdg"}, "xdg/huggingface/token"),
        ({"XDG_CACHE_HOME": "xdg", "HF_HOME": "~/hf"}, "home/hf/token"),
    ],
)
def test_a_login_is_found_but_kept_from_a_mirror(hub, settings, file):
    save_token(file)
    hub.answer = status(401)
    usual = {"HOME": "home", "XDG_CACHE_HOME": "", "HF_HOME": ""}
    complained = refusal(env=os.environ | usual | settings)
    assert f"the token in {file} is sent to https://huggingface.co alone" in complained
    assert hub.tokens() == {None}


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({"HF_TOKEN": "given"}, "Bearer given"),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
        ({"HF_TOKEN_PATH": "missing"}, None),
    ],
)
def test_what_sets_a_saved_token_aside(hub, settings, sent):
    pull(env=os.environ | {"HF_TOKEN_PATH": save_token()} | settings)
    assert hub.tokens() == {sent}


def test_a_saved_token_that_has_expired_does_not_bar_a_public_model(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN_PATH", save_token())
    usual = hub.answer
    hub.answer = lambda asked: (
        asked.reply(401) if "Authorization" in asked.headers else usual(asked)
    )
    assert_pulls()
    assert hub.tokens() == {"Bearer secret", None}
    hub.answer = status(401)
    assert "the token in token gives no access" in refusal()


def test_a_token_file_that_holds_more_is_not_printed(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN_PATH", save_token(text="secret\nB: c"))
    assert "secret" not in refusal(status=2)
    assert not hub.log


@pytest.mark.parametrize(("variable", "value"), [("HF_TOKEN", "a\r\nB: c"), ("HF_ENDPOINT", "hub")])
def test_bad_setting(hub, variable, value):
    assert variable in refusal(status=2, env=os.environ | {variable: value})
    assert not hub.log


def test_https_is_never_left_for_http(secure, other, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    on_weights(secure, redirect(other.url))
    assert "not https" in refusal()
    assert not other.log
    assert_pulls()


def test_an_unknown_certificate(secure, monkeypatch):
    monkeypatch.delenv("CURL_CA_BUNDLE")
    assert "certificate" in refusal()
    assert not secure.log


def test_a_folder_of_certificates(secure, tmp_path, monkeypatch):
    monkeypatch.delenv("CURL_CA_BUNDLE")
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    execute("openssl", "rehash", tmp_path)
    assert_pulls()


def test_proxy(hub, other, monkeypatch):
    monkeypatch.setenv("http_proxy", other.url)
    other.url = hub.url
    assert_pulls()
    assert not hub.log
    assert all(path.startswith(hub.url) for path, _ in other.log)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert_pulls()
    assert hub.log
