"""Programs with complex numbers. A line is an expression, whose inputs are the names in it."""

import ast

import numpy as np

from api_table import flatten
from op_cases import Case, P, op


def spun(values):
    return values + 1j * np.random.default_rng(values.shape).normal(0, 2, values.shape)


def weight(values):
    if P.in_dynamic_mode():
        return P.to_tensor(values)
    initializer = P.nn.initializer.Constant()
    initializer.forward = lambda *_: P.assign(values) * 1.0  # Assign takes no complex numbers
    return P.nn.Layer().create_parameter(values.shape, None, "complex64", False, initializer)


INPUTS = {
    "x": ("n,h,w", None),
    "d": ("float64:n,h,w", None),
    "z": ("complex64:n,h,w", spun),
    "y": ("complex64:h,w", spun),
    "q": ("complex128:n,h,w", spun),
    "m": ("complex64:4,6", spun),
    "f": ("complex128:2,5,6", spun),
    "r": ("4,6,2", None),
    "s": ("2,50", None),
    "o": ("complex64:", spun),
    "e": ("complex64:2,0,3", spun),
    "at": ("int64:3", lambda values: np.abs(values * 7) % 4),
}

NAMES = {"P": P, "np": np, "weight": weight, "K": spun(np.eye(6, 3)).astype(np.complex64)}

# Paddle's exp of a complex128 is only as exact as a float32, so a power stands in for it.
LINES = """
z + y, z - y, z * y, z / y, -z, z * z + y * 2 - 1
q + q.flip(1), q * q.flip(1), q / q.flip(2), -q
z * x, x - z, z / x, z * d, z + q, z * (2 + 3j), o * z, o / o
z.abs(), z.angle(), z.conj(), z.real(), z.imag(), z.exp(), z.log(), z.sqrt(), z.square()
q.abs(), q.angle(), q.conj(), q.real(), q.imag(), q.log(), q.sqrt(), q.reciprocal()
(z * 1e30).abs() * 1e-30, (z * 1e-25) / (y * 1e-25), (z * 0).sqrt(), (z * 0).abs()
z**2, P.pow(q, q.flip(1) * 0.25)
z == y, z != y, z == z, z == z.conj(), z.isnan(), z.isfinite()
P.where(x > 0, z, y), P.where(x > 0, z * y, z.conj())
z.sum(), z.sum(1), z.mean([0, 2], True), q.sum(-1), q.mean(), z.cumsum(1), o.sum()
z @ y.T, q.mT @ q, m @ weight(K), m[0] @ m.T, m @ m[0], P.dot(m, m), P.trace(m)
P.einsum("ij,kj->ik", m, m), P.kron(m, m), P.linalg.norm(m)
x.astype("complex64").norm("fro", [1, 2])
z.astype("complex128"), q.astype("complex64"), z.astype("float32"), z.astype("bool")
x.astype("complex64"), d.astype("complex64"), at.astype("complex128"), q.astype("int32")
P.complex(x, x[0]), P.complex(d, d * 2), P.as_real(z), P.as_real(q.mT), P.as_complex(r)
P.as_complex(r.transpose([1, 0, 2])) * 2, P.as_complex(r.mT[:, :, 1:3].contiguous()), P.as_real(o)
P.as_complex(s.flatten()[1:9].reshape([4, 2]).clone()).flip(0)
m + P.full([6], 1 + 2j, "complex64"), m[:, :3] * P.assign(K[0]), P.zeros_like(q), P.ones_like(m)
z.transpose([2, 0, 1]), z.flatten(1), z[:, 1:5, ::2], q.flip([0, 2]), P.tile(m, [2, 3])
P.concat([z, z * y], 1), P.stack([q, q], 3), P.unbind(m, 1), m.expand([2, 4, 6]), P.roll(q, 2, 1)
P.gather(m, at), P.gather(q, at, 2), P.index_select(m, at, 1), P.tril(m), P.diagonal(f, 0, 1, 2)
P.nn.functional.pad(f, [0, 1, 2, 0, 1, 1]), P.nonzero(m * (m.real() > 0).astype("complex64"))
e * e, e.abs(), P.as_real(e)
[P.fft.fft(z, axis=axis) for axis in range(3)], P.fft.ifft(z), P.fft.fft(x), P.fft.ifft(x)
[P.fft.fftn(q, norm=norm) for norm in ("backward", "ortho", "forward")]
[P.fft.ifftn(z, axes=[2, 0], norm=norm) for norm in ("backward", "ortho", "forward")]
P.fft.rfft(x), P.fft.rfft2(d, norm="ortho"), P.fft.rfftn(x, norm="forward"), P.fft.fft2(d)
P.fft.ihfft(x), P.fft.ihfft2(d), P.fft.ihfftn(x, norm="ortho")
P.fft.irfft(z), P.fft.irfft2(q, norm="forward"), P.fft.hfft(z), P.fft.hfftn(q, norm="ortho")
P.fft.fft(m, 11), P.fft.rfft(s, 33), P.fft.irfft(m, 7), P.fft.irfftn(f, [3, 15]), P.fft.hfft(m, 4)
P.fft.fftshift(P.fft.fft2(m)), P.fft.irfft(P.fft.rfft(s) * P.fft.rfft(s).conj())
P.signal.frame(s, 8, 3), P.signal.frame(s.T, 5, 5, 0), P.signal.frame(s[0], 50, 2)
P.signal.frame(m, 3, 2), P.signal.frame(s[0], 4, 7, 0)
P.signal.overlap_add(x, 3), P.signal.overlap_add(d, 9, 0), P.signal.overlap_add(m, 2)
P.signal.stft(s, 16), P.signal.stft(s, 14, 3, 10, normalized=True, onesided=False)
P.signal.istft(P.signal.stft(s, 16), 16)
P._C_ops.stft(s, s[0, :16], 16, 5, False, True), P._C_ops.stft(s, s[0, :7], 7, 2, True, True)
"""


def case_of(line):
    words = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    names = [name for name in INPUTS if name in words]

    def build(*inputs):
        return flatten(eval(line, NAMES | dict(zip(names, inputs, strict=True))))

    types, shapers = zip(*(INPUTS[name] for name in names), strict=True)
    return Case(build, *types, shapers=shapers)


CASES = {line: case_of(line) for line in LINES.strip().splitlines()}

REFUSED_CASES = {
    "tanh of complex64 is not supported": case_of("z.tanh()"),
    "needs real numbers, and not complex128": case_of("P.log2(q)"),
    "prod .*complex64": case_of("P._C_ops.prod(z, [1], False, False)"),
}


def legacy(x):
    norm = {"normalization": "ortho"}
    z = op("complex", X=x, Y=op("scale", X=x, bias=1.0))
    half = op("fft_r2c", X=x, axes=[0, 1], forward=True, onesided=True, **norm)
    frames = op("frame", X=x, frame_length=4, hop_length=3, axis=-1)
    window = op("fill_constant", shape=[6], dtype=5, value=0.5)
    complex_results = [
        op("fft_c2c", X=op("conj", X=z), axes=[1], forward=False, **norm),
        op("as_complex", X=op("as_real", X=z)),
        op("stft", X=x, Window=window, n_fft=6, hop_length=2, normalized=False, onesided=True),
        op("assign_value", shape=[2], dtype=23, values=[1 + 2j, -3j]),
    ]
    return [
        *(op("as_real", X=result) for result in complex_results),
        op("fft_c2r", X=half, axes=[0, 1], forward=False, last_dim_size=10, **norm),
        op("real", X=half),
        op("imag", X=half),
        op("overlap_add", X=frames, hop_length=2, axis=-1),
    ]


LEGACY_CASE = Case(legacy, "3,10")
