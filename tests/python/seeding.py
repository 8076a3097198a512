"""Weights for a program that comes with none. The benchmark uses them too."""

import json
import struct

import numpy as np

BOOL, FLOAT32 = 0, 5
CODES = {"0.t_bool": BOOL, "0.t_f32": FLOAT32}

# The operands that are not seeded as filters or biases are. Variances count as factors.
ROLES = {
    "1.batch_norm_": {2: "factor", 3: "factor"},
    "1.layer_norm": {1: "factor"},
    "1.multiply": {0: "factor", 1: "factor"},
    "1.embedding": {1: "table"},
}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def pir_ops(holder):
    """The ops in a program or in an op, at any depth."""
    for region in holder.get("regions", ()):
        for op in (op for block in region["blocks"] for op in block["ops"]):
            yield op
            yield from pir_ops(op)


def pir_weights(program):
    """For each weight's name: its dtype's code, its shape and its role."""
    ops = list(pir_ops(json.loads(program.read_text())["program"]))
    roles = {op["I"][i]["%"]: role for op in ops for i, role in ROLES.get(op["#"], {}).items()}
    weights = {}
    for op in (op for op in ops if op["#"] == "p"):
        dtype, shape, *_ = op["O"]["TT"]["D"]
        weights[op["A"][3]] = CODES[dtype["#"]], shape, roles.get(op["O"]["%"])
    return weights


def write_weights(weights, path, gain, matrix_gain=1.0):
    """Filters and matrices get a variance of their gain over their fan-in."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for name, (code, shape, role) in sorted(weights.items()):
            values = random.standard_normal(shape, np.float32)
            if code == BOOL:
                values = values > -2
            elif name.startswith("eager_tmp"):  # not learnt: anchors, strides and positions
                values = np.abs(values)
            elif role == "factor":
                values = 1 + np.tanh(values) / 4
            elif len(shape) == 1:
                values /= 10
            elif len(shape) > 2:
                values *= np.sqrt(gain / np.prod(shape[1:]))
            elif role != "table":
                values *= np.sqrt(matrix_gain / shape[0])
            header = bytes([8, code]) + b"".join(b"\x10" + varint(size) for size in shape)
            file.write(struct.pack("<IQIi", 0, 0, 0, len(header)) + header + values.tobytes())


def write_seeded_weights(program, path, gain):
    write_weights(pir_weights(program), path, gain)
