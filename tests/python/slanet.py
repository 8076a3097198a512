"""SLANet, whose decoder is a loop, on devices and engines."""

import numpy as np

import proa
from oracle import MODEL_TOLERANCE, error_of
from zoo import WHOLE_PAGES, batch_of, with_weights

SLANETS = ["ch_ppstructure_mobile_v2.0_SLANet", "exported/SLANet_plus"]


def slanets_that_agree(paddle, name, folder, targets):
    """A model for each set of options, once it has given the CPU's answer.

    Each step feeds on the last one's choice, so nothing after a near tie need agree.
    """
    page = batch_of(WHOLE_PAGES, 1, 96, 96)
    with with_weights(paddle, name, folder) as program:
        expected = proa.load(program)(page)
        models = [proa.load(program, **options) for options in targets]
    second, best = np.sort(expected[1][0])[:, -2:].T
    steps = 1 + np.argmax(np.append(best - second < MODEL_TOLERANCE * best, True))
    assert steps > 10
    for model in models:
        for ours, theirs in zip(model(page), expected, strict=True):
            assert error_of(ours[0, :steps], theirs[0, :steps]) < MODEL_TOLERANCE
    return models
