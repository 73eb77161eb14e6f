"""Far from 0, where a careless formula gives infinity times zero."""

import numpy as np
from derived import parse

from rosec import api
from rosec.harness.build import built_together

SLOPES = {
    **dict.fromkeys(["Tanh", "Sigmoid", "Erf", "Softsign", "HardSigmoid", "Atan"], (0, 0)),
    **dict.fromkeys(["Softplus", "Mish", "Elu", "Celu", "HardSwish", "Gelu"], (0, 1)),
    'Gelu <approximate = "tanh">': (0, 1),
}
"""Far below 0, and far above."""
FAR = np.float32([1e4, 1e10, 1e15, 1e30])


def slopes(target, text, x):
    options = api.Options(target, derivatives=("jvp", "vjp"))
    with built_together(api.compile_model(parse(text), options), options, ["jvp", "vjp"]) as built:
        return [program.run([x, np.ones_like(x)])[1] for program in built.values()]


def activations():
    x = np.tile([*-FAR, *FAR], (len(SLOPES), 1))
    xs, ys = (", ".join(f"{letter}{k}" for k in range(len(SLOPES))) for letter in "xy")
    nodes = "".join(f"y{k} = {node} (x{k})\n" for k, node in enumerate(SLOPES))
    text = f"""g (float{[*x.shape]} x) => (y) {{
        {xs} = Split <num_outputs = {len(SLOPES)}> (x)  {nodes}  y = Concat <axis = 0> ({ys}) }}"""
    return text, x


def test_second_derivatives_vanish():
    text, x = activations()
    function = api.jit(parse(text), api.Options("llvm", derivatives=("hvp",)))
    np.testing.assert_allclose(function.hvp(x, np.ones_like(x), np.ones_like(x))[1], 0, atol=1e-6)


def test_second_derivatives_beside_a_side_that_is_not_chosen():
    text = """g (float[n] x) => (y) <float zero = {0}> {
        is_positive = Greater(x, zero)  root = Sqrt(x)  ratio = Div(root, x)  logs = Log(x)
        chosen = Add(ratio, logs)  square = Mul(x, x)  y = Where(is_positive, chosen, square) }"""
    function = api.jit(parse(text), api.Options("llvm", derivatives=("hvp", "hessian")))
    x, ones = np.float32([-1, 0, 4]), np.ones(3)
    for _, found in (function.hvp(x, ones, ones), function.hessian(x)):
        np.testing.assert_allclose(found, [2, 2, 3 / 128 - 1 / 16], rtol=1e-6)


def test_activations(target):
    for found in slopes(target, *activations()):
        np.testing.assert_allclose(found, np.repeat([*SLOPES.values()], len(FAR), 1), atol=1e-6)


def test_softmax_with_a_mask():
    x = np.float32([[1e30, -1e30, 0], [-np.inf, 200, -200]])
    tangent, gradient = slopes("llvm", "g (float[2, 3] x) => (y) { y = Softmax(x) }", x)
    assert not tangent.any() and not gradient.any()
