"""Where there is no derivative, the message names the node, and no zeros stand in for it."""

import numpy as np
import pytest
from derived import interpreted, parse

from rosec import api
from rosec.errors import RosecError, UsageError
from rosec.options import FIRST_DERIVATIVES

QUANTISED = """
g (float[2] x) => (y, z) <float scale = {0.1}, int8 zero = {0}> {
    [coarse] q = QuantizeLinear(x, scale, zero)
    back = DequantizeLinear(q, scale, zero)
    y = Add(back, x)
    z = Mul(x, x)
}"""

UNBOUNDED = """
g (float[2] x) => (y) <bool yes = {1}, float half = {0.5}> {
    [halving] y = Loop("", yes, x) <body = b (int64 i, bool on, float[2] old) => (bool more, new) {
        new = Mul(old, half)
        size = ReduceL2 <keepdims = 0> (new)
        more = Greater(size, half)
    }>
}"""

WHOLE = "g (float[2] x) => (y) { [whole] n = Cast <to = 6> (x)  y = Cast <to = 1> (n) }"


@pytest.mark.parametrize("function", FIRST_DERIVATIVES)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUANTISED, "node 'coarse' has no derivative: it quantises"),
        (UNBOUNDED, "node 'halving' has no derivative: it is a loop"),
        (WHOLE, "node 'whole' has no derivative: it rounds"),
        ("g (int32[2] x) => (y) { y = Cast <to = 1> (x) }", "no floating-point input"),
        ("g (float[2] x) => (y) { y = ArgMax(x) }", "no floating-point output"),
    ],
    ids=["quantised", "unbounded", "whole", "input", "output"],
)
def test_no_derivative(text, message, function):
    with pytest.raises(RosecError, match=message):
        api.compile_model(parse(text), api.Options("llvm", derivatives=(function,)))


def test_the_remedy_that_the_message_gives():
    x = np.float32([1, 2])
    *_, tangent = interpreted(parse(QUANTISED), "jvp", derivatives_of=("z",))([x, x])
    np.testing.assert_array_equal(tangent, [2, 8])


def test_a_table_has_the_slope_of_its_cell():
    text = """g (float[2] x) => (y) <float[3] slopes = {2, 3, 5}> {
        cell = Cast <to = 7> (x)  slope = Gather(slopes, cell)  y = Mul(slope, x) }"""
    _, tangent = interpreted(parse(text), "jvp")([np.float32([0.5, 2.5]), np.ones(2, np.float32)])
    np.testing.assert_array_equal(tangent, [2, 5])
    assert not interpreted(parse(text), "hessian")([np.float32([0.5, 2.5])])[1].any()


def test_wrong_names():
    with pytest.raises(RosecError, match=r"'w' is no floating-point output .* has 'y', 'z'"):
        interpreted(parse(QUANTISED), "jvp", derivatives_of=("w",))
    with pytest.raises(UsageError, match="unknown derivative 'curl'"):
        api.Options("llvm", derivatives=("curl",))
    with pytest.raises(UsageError, match="need --derivatives"):
        api.Options("llvm", derivatives_by=("x",))
