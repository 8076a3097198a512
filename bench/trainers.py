"""How each engine takes a step of SGD with momentum, on a feed of images and labels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from engines import Engine, Feed, Run

RATE = 1e-8  # so small that the steps which are timed all do alike


def first_losses(step: Callable[[], float]) -> Run:
    losses: list[float] = []

    def run() -> list[float]:
        losses.append(step())
        return losses[:3]

    return run


def proa_optimizer(model: Path, feed: Feed, **options: Any) -> Any:
    import proa

    weights = proa.Weights(model)

    def loss(builder: Any, parameters: dict[str, proa.Value]) -> Any:
        x, labels = (builder.input(name, a.dtype, [None, *a.shape[1:]]) for name, a in feed.items())
        logits = weights(parameters, x, logits=True)
        return (proa.ops.cross_entropy if logits.ndim == 2 else proa.ops.ctc_loss)(logits, labels)

    return proa.Optimizer(loss, weights.parameters(), "momentum", RATE, **options)


def train_proa(model: Path, threads: int, feed: Feed) -> Run:
    optimizer = proa_optimizer(model, feed, threads=threads)
    return first_losses(lambda: optimizer.step(*feed.values()).loss)


def train_paddle(model: Path, threads: int, feed: Feed, **settings: bool) -> Run:
    import paddle

    import paddle_training

    paddle.base.core.set_num_threads(threads)
    trainer = paddle_training.Trainer(model, tuple(feed.values()), RATE, **settings)
    return first_losses(lambda: trainer.step(*feed.values()))


def in_paddle(**settings: Any) -> Engine:
    return Engine("paddle", "paddle", partial(train_paddle, **settings))


# With its batch norms left as they are, Paddle's oneDNN fails in the backward pass.
TRAINERS = {
    "proa-step": Engine("proa", "native", train_proa),
    "paddle-eager": in_paddle(),
    "paddle-static": in_paddle(static=True),
    "paddle-onednn-folded": in_paddle(static=True, folds=True, onednn=True),
}
