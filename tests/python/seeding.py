"""Weights for a PIR program that comes with none. The benchmark uses them too."""

import json
import struct

import numpy as np


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def write_seeded_weights(program, path, gain):
    ops = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    factors = {"1.batch_norm_": (2, 3), "1.layer_norm": (1,)}  # variances and scales
    near_one = {op["I"][i]["%"] for op in ops for i in factors.get(op["#"], ())}
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for op in sorted((op for op in ops if op["#"] == "p"), key=lambda op: op["A"][3]):
            shape = op["O"]["TT"]["D"][1]
            values = random.standard_normal(shape, np.float32)
            is_mask = op["O"]["TT"]["D"][0]["#"] == "0.t_bool"
            if is_mask:
                values = values > -2
            elif op["O"]["%"] in near_one:
                values = 1 + np.tanh(values) / 4
            elif len(shape) == 1:
                values /= 10
            else:
                values /= np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:]) / gain)
            header = b"\x08\x00" if is_mask else b"\x08\x05"
            header += b"".join(b"\x10" + varint(size) for size in shape)
            file.write(struct.pack("<IQIi", 0, 0, 0, len(header)) + header + values.tobytes())
