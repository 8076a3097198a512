"""ONNX's own node tests, at their own tolerances: those that have plain numeric tensors, and that
ONNX Runtime passes."""

import copy
import re
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import proa
from onnx_tools import run_onnxruntime


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    feed: dict
    expected: list
    rtol: float
    atol: float

    def is_met_by(self, outputs):
        return all(
            (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            and np.allclose(actual, expected, self.rtol, self.atol, equal_nan=True)
            for actual, expected in zip(outputs.values(), self.expected, strict=True)
        )


def plain_array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    is_array = isinstance(value, np.ndarray | np.generic)
    is_plain = is_array and value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1
    return np.asarray(value) if is_plain else None


def passes_in_onnxruntime(case):
    try:
        return case.is_met_by(*run_onnxruntime(case.model, [case.feed]))
    except Exception:  # its errors have no common base
        return False


@pytest.fixture(scope="module")
def plain_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    cases = []
    for test in tests:
        inputs, outputs = (list(map(plain_array, values)) for values in test.data_sets[0])
        if all(array is not None for array in inputs + outputs):
            feed = {port.name: x for port, x in zip(test.model.graph.input, inputs, strict=True)}
            case = Case(test.name, test.model, feed, outputs, test.rtol, test.atol)
            cases.append((case, passes_in_onnxruntime(case)))
    return cases


def as_given(model, feed):
    return feed


def with_constant_arguments(model, feed):
    """The tests feed axes and sizes as inputs, but in real models they are constants."""
    names = list(feed)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(feed[n], n) for n in names[1:])
    return {name: feed[name] for name in names[:1]}


def with_varying_sizes(model, feed):
    for port in model.graph.input[:1]:
        for dim in port.type.tensor_type.shape.dim[:-1]:
            dim.dim_param = "n"
    return with_constant_arguments(model, feed)


def outcome_of(case, rewrite):
    model = copy.deepcopy(case.model)
    feed = rewrite(model, case.feed)
    try:
        outputs = proa.load_bytes(model.SerializeToString(), threads=1).run(feed)
    except proa.UnsupportedError:  # only loading raises this
        return "refused"
    except proa.Error as error:
        return str(error)
    return "passed" if case.is_met_by(outputs) else "wrong"


def share_passed(cases, rewrite):
    outcomes = {case.name: outcome_of(case, rewrite) for case in cases}
    assert {name: why for name, why in outcomes.items() if why not in ("passed", "refused")} == {}
    return list(outcomes.values()).count("passed") / len(outcomes)


@pytest.mark.parametrize("rewrite", [as_given, with_constant_arguments, with_varying_sizes])
def test_nearly_all_pass_and_the_rest_are_refused(plain_cases, rewrite, record_property):
    cases = [case for case, is_counted in plain_cases if is_counted]
    assert len(cases) > 1000
    share = share_passed(cases, rewrite)
    record_property("passed", f"{round(share * len(cases))} of {len(cases)}")
    assert share > (0.9 if rewrite is with_varying_sizes else 0.97)


UNMATCHABLE = [
    "bernoulli|training_dropout",  # they expect NumPy's random numbers
    "dft_inverse",  # it expects the reference's rounding errors, where the answer is 0
    "small_log_probability|small_loss",  # they want log(1 + x) for an x that the sum loses
    "large_count_include_pad_is_1_ceil_mode_is_True",  # proa sides with ONNX Runtime
]


def test_those_that_onnxruntime_does_not_pass(plain_cases):
    """Most are of an opset that it lacks."""
    others = [case for case, is_counted in plain_cases if not is_counted]
    cases = [case for case in others if not re.search("|".join(UNMATCHABLE), case.name)]
    assert share_passed(cases, as_given) > 0.6
