"""proa.Optimizer, in one process."""

import numpy as np
import pytest

import proa
from oracle import Child, error_of
from proa import ops
from training_cases import BIASES, LAYERS, PROBLEMS, WORDS, layers, seeded, sentences

SCHEDULE = {"warmup_steps": 4, "cosine_steps": 16, "final_rate": 1e-3}
DECAY = {"weight_decay": 0.1, "skip_decay": BIASES}


@pytest.fixture(scope="module")
def oracle():
    with Child("training_cases") as child:
        yield child


def optimizer_for(problem, **options):
    loss, shapes = PROBLEMS[problem]
    return proa.Optimizer(loss, seeded(shapes), **options)


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        ("layers", {"method": "momentum"}),
        ("layers", {"method": "momentum", "momentum": 0.5, "clip_norm": 0.3} | SCHEDULE | DECAY),
        ("layers", {}),
        ("layers", {"momentum": 0.8, "beta2": 0.9, "epsilon": 1e-3, "clip_norm": 0.3} | DECAY),
        ("layers", {"bucket_bytes": 64} | SCHEDULE | DECAY),
        ("encoder", {}),
        ("encoder", {"clip_norm": 0.5} | SCHEDULE),
    ],
    ids=str,
)
def test_twenty_steps_follow_paddles(oracle, problem, options):
    options, batches = {"learning_rate": 0.02} | options, sentences(20)
    losses, rates, parameters = oracle.trained_by_paddle(problem, batches, options)
    optimizer = optimizer_for(problem, **options)
    steps = [optimizer.step(*batch) for batch in batches]
    assert [step.loss for step in steps] == pytest.approx(losses, 1e-5)
    assert [step.learning_rate for step in steps] == pytest.approx(rates, 1e-6)
    if limit := options.get("clip_norm"):
        assert max(step.gradient_norm for step in steps) > limit
    for name, value in optimizer.parameters().items():
        assert error_of(value, parameters[name]) < 1e-4, name


def test_an_encoder_learns_and_its_rate_then_stays_at_the_last():
    optimizer = optimizer_for(
        "encoder", learning_rate=0.03, warmup_steps=5, cosine_steps=200, final_rate=1e-3
    )
    steps = [optimizer.step(*batch) for batch in sentences(220, 32)]
    assert steps[-1].loss < 0.02 < 1 < steps[0].loss
    assert (optimizer.steps, steps[-1].learning_rate) == (220, 1e-3)


@pytest.mark.parametrize("method", ["adamw", "momentum"])
def test_only_the_rows_that_a_batch_reads_are_updated(method):
    optimizer = optimizer_for("encoder", method=method, weight_decay=0.1)
    for rows in ([3, 7, 7, 9], [1, 1, 3, WORDS - 1]):
        before = optimizer.parameters()["table"]
        optimizer.step(np.array([rows]), np.array([2]))
        changed = (optimizer.parameters()["table"] != before).any(1)
        assert set(np.flatnonzero(changed)) == set(rows)


def test_a_table_that_is_also_a_layer_or_is_not_used_trains_like_any_other():
    def loss(builder, p):
        words = builder.input("words", "int64", [None])
        return ops.mse_loss(
            ops.embedding(words, p["tied"]) @ p["tied"][0], 1 + 0 * words.astype("f4")
        )

    start = seeded({"tied": (6, 3), "spare": (2,)})
    optimizer = proa.Optimizer(loss, start, "momentum", 0.1)
    optimizer.step(np.array([4]))
    table, wanted = start["tied"], start["tied"].copy()
    wanted[[0, 4]] -= 0.2 * (table[4] @ table[0] - 1) * table[[4, 0]]
    np.testing.assert_allclose(optimizer.parameters()["tied"], wanted, 1e-6)
    np.testing.assert_array_equal(optimizer.parameters()["spare"], start["spare"])


def test_outputs_come_from_before_the_update():
    p, (words, classes) = seeded(LAYERS), sentences(1)[0]
    logits = np.tanh(words / WORDS @ p["w1"] + p["b1"]) * p["gain"] @ p["w2"] + p["b2"]
    outputs = proa.Optimizer(layers, p, learning_rate=1).step(words, classes).outputs
    assert list(outputs) == ["guesses"]
    np.testing.assert_array_equal(outputs["guesses"], logits.argmax(-1))


# ---- Fused buffers ----


@pytest.mark.parametrize(("method", "buffers"), [("adamw", 3), ("momentum", 2)])
@pytest.mark.parametrize(("options", "buckets"), [({}, 1), (DECAY, 2), ({"bucket_bytes": 1}, 5)])
def test_an_update_is_one_kernel_for_each_buffer(method, buffers, options, buckets):
    steps = optimizer_for("layers", method=method, **options).placement()["update"]["steps"]
    assert [step["kernel"] for step in steps] == ["map"] * buffers * buckets


def test_gradients_are_computed_straight_into_their_bucket():
    def loss(builder, p):
        x = builder.input("x", "float32", [None, 16])
        return np.tanh(np.tanh(x @ p["a"] + p["b"]) @ p["c"])

    optimizer = proa.Optimizer(loss, seeded({"a": (16, 32), "b": (32,), "c": (32, 16)}))
    steps = optimizer.placement()["gradients"]["steps"]
    assert not [step for step in steps if step["from"].startswith(("coalesce", "optimizer: grad"))]


def test_a_table_is_not_copied():
    steps = optimizer_for("encoder").placement()["update"]["steps"]
    assert sorted({step["op"] for step in steps if step["kernel"] != "map"}) == [
        "gather",
        "scatter",
    ]


# ---- State ----


@pytest.mark.parametrize("method", ["adamw", "momentum"])
def test_a_restored_state_goes_on_exactly(method):
    options, batches = {"method": method, "clip_norm": 1} | SCHEDULE, sentences(8)
    first = optimizer_for("encoder", **options)
    for batch in batches[:5]:
        first.step(*batch)
    second = optimizer_for("encoder", **options, bucket_bytes=100, threads=1)
    second.restore(first.state())
    assert (second.steps, second.state()) == (5, first.state())
    third = optimizer_for("encoder", **options)
    third.restore(second.state())
    for batch in batches[5:]:
        assert first.step(*batch) == third.step(*batch)
    assert first.state() == third.state()


def test_a_state_that_does_not_fit_is_refused():
    optimizer = optimizer_for("layers")
    state = optimizer.state()
    for other in (optimizer_for("encoder"), optimizer_for("layers", method="momentum")):
        with pytest.raises(proa.InputError, match="other parameters, or for another method"):
            optimizer.restore(other.state())
    for damaged in (b"", state[:-1], state + b"\0", state[:8] + b"\xff" * 8 + state[16:]):
        with pytest.raises(proa.InputError, match="damaged"):
            optimizer.restore(damaged)
    assert optimizer.state() == state


def roots(builder, p):
    return np.sqrt(builder.input("x", "float32", [None]) * p["w"])


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        ([1, -1], {}, "step 2 was not taken: the loss is NaN"),
        ([np.inf], {}, "the loss is infinite"),
        ([0], {}, "a gradient is NaN"),
        ([1e12], {"gradient_dtype": "float16"}, "too large for float16"),
        ([], {}, "the batch is empty"),
        (None, {}, "the batch is empty"),
    ],
)
def test_a_step_that_is_not_finite_changes_nothing(x, options, words):
    optimizer = proa.Optimizer(roots, {"w": 1.0}, **options)
    optimizer.step(np.float32([2]))
    state = optimizer.state()
    with pytest.raises(proa.InputError, match=words):
        optimizer.step(*[] if x is None else [np.float32(x)])
    assert optimizer.state() == state
    assert optimizer.step(np.float32([2])).loss < 2**0.5


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"method": "sgd"}, "adamw or momentum"),
        ({"learning_rate": np.nan}, "learning_rate must be finite"),
        ({"momentum": 1}, "momentum must be .* below 1"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"warmup_steps": -1}, "warmup_steps must be"),
        ({"gradient_dtype": "float64"}, "float32, float16 or bfloat16"),
        ({"skip_decay": "v"}, "'v', which is no parameter"),
        ({"parameters": {}}, "needs parameters"),
        ({"parameters": {"w": [1]}}, "parameter 'w': it is int64"),
        ({"parameters": {"w": np.ones((0, 2))}}, "parameter 'w': it has no elements"),
        ({"loss": lambda builder, p: None}, "must be a Value, not NoneType"),
        ({"loss": lambda builder, p: p["w"] > 0}, "dense float32, but it is dense bool"),
        ({"device": "abacus"}, "abacus"),
        ({"outputs_on_device": True}, "cannot stay on a device"),
    ],
)
def test_a_mistake_is_named(changes, words):
    with pytest.raises(proa.Error, match=words):
        proa.Optimizer(**{"loss": roots, "parameters": {"w": 1.0}} | changes)


def test_the_losses_own_exception_is_passed_on_and_its_values_do_not_outlive_it():
    kept = []
    with pytest.raises(ZeroDivisionError):
        proa.Optimizer(lambda builder, p: kept.append(p["w"]) or 1 / 0, {"w": 1.0})
    with pytest.raises(proa.ArgumentError):
        kept[0] + 1


def test_inputs_are_checked():
    optimizer, (words, classes) = optimizer_for("layers"), sentences(1)[0]
    for inputs, message in [
        ((words,), "takes 2 inputs, and was given 1"),
        ((words, classes, classes), "was given 3"),
        ((words, classes * 1.0), "input 'classes' is float64"),
        ((words, classes[1:]), "the model cannot take 'words' of shape"),
    ]:
        with pytest.raises(proa.InputError, match=message):
            optimizer.step(*inputs)
    assert optimizer.steps == 0
