"""Small problems to train on, and what Paddle makes of them in a process of its own."""

import numpy as np

WIDTH, WORDS, CLASSES = 8, 50, 5


def seeded(shapes, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: (random.standard_normal(shape) / np.sqrt(shape[0] if shape else 1)).astype("float32")
        for name, shape in shapes.items()
    }


def sentences(count, size=12, seed=1):
    """Batches of words, with classes that follow from the first word of each sentence."""
    words = np.random.default_rng(seed).integers(0, WORDS - 5, (count, size, 4))
    return [(batch, batch[:, 0] % CLASSES) for batch in words]


# ---- A network of two layers ----

LAYERS = {"w1": (4, 33), "b1": (33,), "gain": (), "w2": (33, CLASSES), "b2": (CLASSES,)}
BIASES = ("b1", "b2", "gain")


def layers(builder, p):
    from proa import ops

    x = builder.input("words", "int64", [None, 4]).astype("float32") / WORDS
    logits = np.tanh(x @ p["w1"] + p["b1"]) * p["gain"] @ p["w2"] + p["b2"]
    builder.output("guesses", logits.argmax(-1))
    return ops.cross_entropy(logits, builder.input("classes", "int64", [None]))


# ---- A transformer encoder, with an embedding ----

ENCODER = {"table": (WORDS, WIDTH), "places": (4, WIDTH), "qkv": (WIDTH, 3 * WIDTH)}
ENCODER |= {"up": (WIDTH, 20), "down": (20, WIDTH), "scale": (WIDTH,), "shift": (WIDTH,)}
ENCODER |= {"head": (WIDTH, CLASSES)}


def encoder(builder, p):
    from proa import ops

    x = ops.embedding(builder.input("words", "int64", [None, 4]), p["table"]) + p["places"]
    q, k, v = (x @ p["qkv"]).reshape(-1, 4, 3, 2, WIDTH // 2).transpose(2, 0, 3, 1, 4)
    x = x + (ops.softmax(q @ k.mT / 2) @ v).transpose(0, 2, 1, 3).reshape(-1, 4, WIDTH)
    x = ops.layer_norm(x, p["scale"], p["shift"], begin_norm_axis=2)
    x = x + ops.gelu(x @ p["up"]) @ p["down"]
    return ops.cross_entropy(x[:, 0] @ p["head"], builder.input("classes", "int64", [None]))


PROBLEMS = {"layers": (layers, LAYERS), "encoder": (encoder, ENCODER)}


# ---- Paddle's answers ----


def _layers_in_paddle(paddle, p, words):
    hidden = paddle.tanh(words.astype("float32") / WORDS @ p["w1"] + p["b1"])
    return hidden * p["gain"] @ p["w2"] + p["b2"]


def _encoder_in_paddle(paddle, p, words):
    F = paddle.nn.functional
    x = F.embedding(words, p["table"], sparse=True) + p["places"]
    q, k, v = (x @ p["qkv"]).reshape([-1, 4, 3, 2, WIDTH // 2]).transpose([2, 0, 3, 1, 4])
    heads = F.softmax(paddle.matmul(q, k, transpose_y=True) / 2) @ v
    x = x + heads.transpose([0, 2, 1, 3]).reshape([-1, 4, WIDTH])
    x = F.layer_norm(x, [WIDTH], p["scale"], p["shift"])
    x = x + F.gelu(x @ p["up"]) @ p["down"]
    return x[:, 0] @ p["head"]


def trained_by_paddle(problem, batches, options):
    """The losses, the rates and the last parameters, for the options of proa.Optimizer."""
    import paddle
    from paddle import optimizer as optimizers

    decay, skipped = options.get("weight_decay", 0.0), options.get("skip_decay", ())
    p = {}
    for name, value in seeded(PROBLEMS[problem][1]).items():
        p[name] = paddle.create_parameter(value.shape, "float32")
        p[name].set_value(np.asarray(value))
    rate = options["learning_rate"]
    if steps := options.get("cosine_steps"):
        cosine = optimizers.lr.CosineAnnealingDecay(rate, steps, options["final_rate"])
        rate = optimizers.lr.LinearWarmup(cosine, options["warmup_steps"], 0, rate)
    limit = options.get("clip_norm")
    common = {"grad_clip": limit and paddle.nn.ClipGradByGlobalNorm(limit)}
    if options.get("method") == "momentum":
        for name in p.keys() - skipped:
            p[name].regularizer = paddle.regularizer.L2Decay(decay)
        optimizer = optimizers.Momentum(rate, options.get("momentum", 0.9), p.values(), **common)
    elif problem == "encoder":  # Paddle's AdamW takes no SelectedRows
        optimizer = optimizers.Adam(rate, parameters=p.values(), lazy_mode=True, **common)
        # Its CPU kernel for those raises the betas' powers before it uses them, and not after.
        block = paddle.static.default_main_program().global_block()
        optimizer._create_accumulators(block, list(p.values()))
        for power in ("beta1_pow_acc", "beta2_pow_acc"):
            optimizer._get_accumulator(power, p["table"]).set_value(np.ones(1, "float32"))
    else:
        decaying = {x.name for name, x in p.items() if name not in skipped}
        betas = options.get("momentum", 0.9), options.get("beta2", 0.999)
        optimizer = optimizers.AdamW(
            rate,
            *betas,
            options.get("epsilon", 1e-8),
            list(p.values()),
            decay,
            apply_decay_param_fun=decaying.__contains__,
            **common,
        )
    losses, rates = [], []
    for words, classes in batches:
        network = _encoder_in_paddle if problem == "encoder" else _layers_in_paddle
        logits = network(paddle, p, paddle.to_tensor(words))
        loss = paddle.nn.functional.cross_entropy(logits, paddle.to_tensor(classes))
        losses.append(float(loss))
        rates.append(optimizer.get_lr())
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        if steps:
            rate.step()
    return losses, rates, {name: x.numpy() for name, x in p.items()}


def ctc_by_paddle(logits, labels, label_lengths, lengths, blank):
    """The losses, and the gradient of their sum."""
    import paddle

    x = paddle.to_tensor(logits.transpose(1, 0, 2), stop_gradient=False)
    rest = map(paddle.to_tensor, (labels.astype("int32"), lengths, label_lengths))
    losses = paddle.nn.functional.ctc_loss(x, *rest, blank, "none")
    losses.sum().backward()
    return losses.numpy(), x.grad.numpy().transpose(1, 0, 2)
