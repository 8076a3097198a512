"""Saves an image classifier as a Paddle program: classifiers.py NAME PATH."""

import sys
from typing import Any

import paddle
from paddle import nn


class VitBase(nn.Layer):  # type: ignore[misc]
    """ViT-B/16, which paddle.vision lacks."""

    WIDTH, PATCHES = 768, 196

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2D(3, self.WIDTH, 16, stride=16)
        self.token = self.create_parameter([1, 1, self.WIDTH])
        self.places = self.create_parameter([1, 1 + self.PATCHES, self.WIDTH])
        block = nn.TransformerEncoderLayer(
            self.WIDTH, 12, 4 * self.WIDTH, dropout=0, activation="gelu", normalize_before=True
        )
        self.blocks = nn.TransformerEncoder(block, 12, nn.LayerNorm(self.WIDTH))
        self.head = nn.Linear(self.WIDTH, 1000)

    def forward(self, x: Any) -> Any:
        x = self.patches(x).flatten(2).transpose([0, 2, 1])
        x = paddle.concat([self.token.expand([x.shape[0], 1, self.WIDTH]), x], axis=1)
        return self.head(self.blocks(x + self.places)[:, 0])


if __name__ == "__main__":
    name, path = sys.argv[1:]
    network = VitBase() if name == "vit_base" else getattr(paddle.vision.models, name)()
    network.eval()
    paddle.jit.save(network, path, [paddle.static.InputSpec([None, 3, 224, 224], name="x")])
