"""Small networks with the structure of real ones. Only `exporting.py` imports this."""

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F


def conv_bn(inputs, outputs, size, stride=1, groups=1, activation=nn.Hardswish):
    conv = nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), activation())


class LearnedAffine(nn.Layer):
    def __init__(self):
        super().__init__()
        self.scale, self.bias = self.create_parameter([1]), self.create_parameter([1])

    def forward(self, x):
        return self.scale * x + self.bias


class SqueezeExcite(nn.Layer):
    def __init__(self, channels):
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Conv2D(channels // 4, channels, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x):
        return x * self.gate(x)


def separable(inputs, outputs, size, stride):
    return nn.Sequential(
        conv_bn(inputs, inputs, size, stride, groups=inputs),
        LearnedAffine(),
        SqueezeExcite(inputs),
        conv_bn(inputs, outputs, 1),
        LearnedAffine(),
    )


class Detector(nn.Layer):
    """A backbone, a feature pyramid and a head, as in PP-OCR's text detectors."""

    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 12, 3, 2)
        self.stages = nn.LayerList(
            [separable(12, 20, 3, 2), separable(20, 35, 5, 2), separable(35, 68, 5, 2)]
        )
        self.laterals = nn.LayerList([nn.Conv2D(channels, 24, 1) for channels in (20, 35, 68)])
        self.smoothers = nn.LayerList([nn.Conv2D(24, 6, 3, padding=1) for _ in range(3)])
        self.excite = SqueezeExcite(24)
        self.head = nn.Sequential(
            conv_bn(18, 9, 3, activation=nn.ReLU),
            nn.Conv2DTranspose(9, 9, 2, 2),
            nn.BatchNorm2D(9),
            nn.ReLU(),
            nn.Conv2DTranspose(9, 1, 2, 2),
        )

    def forward(self, x):
        fine = self.stages[0](self.stem(x))
        middle = self.stages[1](fine)
        coarse = self.laterals[2](self.stages[2](middle))
        coarse = coarse + self.excite(coarse)
        middle = self.laterals[1](middle) + F.interpolate(coarse, scale_factor=2)
        fine = self.laterals[0](fine) + F.interpolate(middle, scale_factor=2)
        levels = [
            F.interpolate(self.smoothers[2](coarse), scale_factor=4),
            F.interpolate(self.smoothers[1](middle), scale_factor=2),
            self.smoothers[0](fine),
        ]
        logits = self.head(paddle.concat(levels, 1))
        return F.sigmoid(logits), logits


class Recogniser(nn.Layer):
    """Convolutions, then attention along the line, as in PP-OCR's text recognisers."""

    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(
            conv_bn(3, 16, 3, 2), separable(16, 30, 3, (2, 1)), nn.AvgPool2D((4, 2))
        )
        self.norms = nn.LayerList([nn.LayerNorm(30), nn.LayerNorm(30)])
        self.qkv, self.project = nn.Linear(30, 90), nn.Linear(30, 30)
        self.mlp = nn.Sequential(nn.Linear(30, 50), nn.Swish(), nn.Dropout(), nn.Linear(50, 30))
        self.classify = nn.Linear(30, 37)

    def forward(self, x):
        x = self.backbone(x).flatten(2).transpose([0, 2, 1])
        qkv = self.qkv(self.norms[0](x)).reshape([0, -1, 3, 2, 15]).transpose([2, 0, 3, 1, 4])
        scores = (qkv[0] * 15**-0.5).matmul(qkv[1].transpose([0, 1, 3, 2]))
        mixed = F.softmax(scores).matmul(qkv[2]).transpose([0, 2, 1, 3]).reshape([0, -1, 30])
        x = x + self.project(mixed)
        logits = self.classify(x + self.mlp(self.norms[1](x)))
        return F.softmax(logits), logits


class Residual(nn.Layer):
    def __init__(self):
        super().__init__()
        block = paddle.vision.models.resnet.BasicBlock
        shortcut = conv_bn(16, 33, 1, 2, activation=nn.Identity)
        self.layers = nn.Sequential(
            conv_bn(3, 16, 7, 2, activation=nn.ReLU),
            nn.MaxPool2D(3, 2, 1),
            block(16, 16),
            block(16, 33, 2, shortcut),
            nn.AdaptiveAvgPool2D(1),
            nn.Flatten(),
            nn.Linear(33, 10),
        )

    def forward(self, x):
        return self.layers(x)


class Stepped(nn.Layer):
    """A layer around a cell exports as a loop, and an assignment as an op that works in place."""

    def __init__(self):
        super().__init__()
        self.gru = nn.RNN(nn.GRUCell(6, 5))
        self.lstm = nn.BiRNN(nn.LSTMCell(5, 3), nn.LSTMCell(5, 3))

    def forward(self, x):
        y = self.gru(x)[0] * 2
        y[:, 0] = 0.5
        y[y > 1] = 0
        return self.lstm(y)[0] * 2


BUILDERS = {
    "stepped": Stepped,
    "detector": Detector,
    "recogniser": Recogniser,
    "residual": Residual,
    "encoder": lambda: nn.TransformerEncoderLayer(24, 3, 40),
    "mobilenet_v3": lambda: paddle.vision.models.mobilenet_v3_small(scale=0.5, num_classes=10),
    "shufflenet_v2": lambda: paddle.vision.models.shufflenet_v2_x0_25(num_classes=10),
}


def build(name):
    """Paddle starts biases at 0 and scales at 1, which would hide a fault in folding them."""
    paddle.seed(0)
    random = np.random.default_rng(0)
    network = (BUILDERS.get(name) or getattr(paddle.vision.models, name))()
    for key, parameter in network.named_parameters():
        shape = parameter.shape
        if len(shape) > 1:
            fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
            values = random.normal(0, (1.5 / fan_in) ** 0.5, shape)
        elif key.endswith(("bias", "_mean")):
            values = random.normal(0, 0.1, shape)
        else:
            values = random.uniform(0.7, 1.3, shape)
        parameter.set_value(values.astype("float32"))
    network.eval()
    return network
