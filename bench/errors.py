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


def of_directions(output: Array, expected: Array) -> float:
    """1 less the least cosine of two embeddings.

    A quantised model rounds between its layers, so a last bit can move an element by a whole step.
    """
    if output.shape != expected.shape or not np.isfinite(output).all():
        return math.inf
    lengths = np.linalg.norm(output, axis=-1) * np.linalg.norm(expected, axis=-1)
    return float(1 - ((output * expected).sum(axis=-1) / lengths).min())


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
