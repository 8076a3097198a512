"""How far an output is from the oracle's, as a share of the largest expected value."""

import math
from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from inputs import Array

FIRST_STEPS = 4
FRAME = 1024


def of_elements(output: Array, expected: Array) -> float:
    if output.shape != expected.shape or not np.isfinite(output).all():
        return math.inf
    return float(np.abs(output - expected).max() / np.abs(expected).max())


def of_detections(output: Array, expected: Array) -> float:
    """Rows match as sets. A near-tie in score may change a few of those that are kept."""
    if output.shape != expected.shape or not np.isfinite(output).all():
        return math.inf
    gaps = np.abs(output[:, None] - expected) / np.abs(expected).max(axis=0).clip(1e-30)
    return float(np.quantile(gaps.max(axis=2).min(axis=0), 0.9))


def of_added_loss(output: Array, expected: Array) -> float:
    """How much further from the float original's answer it is than the oracle's, as a share.

    In a quantised model a last bit can move an element by a whole step, and that grows from layer
    to layer, so two right answers need not be close. Distance is 1 less the mean cosine.
    """
    oracle, original = expected.astype(np.float64)
    if output.shape != oracle.shape or not np.isfinite(output).all():
        return math.inf
    both = np.stack([output, oracle])
    lengths = np.linalg.norm(both, axis=-1) * np.linalg.norm(original, axis=-1)
    ours, theirs = (1 - cosines.mean() for cosines in (both * original).sum(axis=-1) / lengths)
    return float(max(ours / theirs - 1, 0))


def of_spectra(output: Array, expected: Array) -> float:
    """Of a sound's short-time magnitudes.

    A vocoder adds up pitch into phase, so a small error shifts the later samples inaudibly.
    """
    if output.shape != expected.shape:
        return math.inf
    ours, theirs = (
        np.abs(
            np.fft.rfft(
                sliding_window_view(sound.ravel(), FRAME)[:: FRAME // 4] * np.hanning(FRAME)
            )
        )
        for sound in (output, expected)
    )
    return of_elements(ours, theirs)


def of_first_steps(output: Array, expected: Array) -> float:
    """A decoder feeds on its own choices, so after a near-tie two runs part for good."""
    if output.shape != expected.shape:
        return math.inf
    return of_elements(output[:, :FIRST_STEPS], expected[:, :FIRST_STEPS])


def of_characters(output: Array, expected: Array) -> float:
    """Of lines of text, as a share of all. Order and spaces do not count."""
    ours, theirs = (Counter("".join("".join(lines).split())) for lines in (output, expected))
    return max((ours - theirs).total(), (theirs - ours).total()) / max(theirs.total(), 1)
