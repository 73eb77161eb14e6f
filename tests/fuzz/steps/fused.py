"""What ONNX Runtime's optimiser writes, and its CDist."""

import math

from tests.fuzz.graph import require
from tests.fuzz.steps.arithmetic import as_float
from tests.fuzz.steps.layers import WIDTHS, filters, fixed, image
from tests.fuzz.steps.views import with_rank


def node(g, operator, *operands, **attributes):
    return g.node(f"com.microsoft.{operator}", *operands, rounds=True, **attributes)


def dense(g, x):
    x = with_rank(g, as_float(g, x), 2)
    depth, width = fixed(x, 1), g.pick(*WIDTHS)
    weight, bias = g.weights(width, depth, fan_in=depth), g.weights(width)
    activation = g.pick("Relu", "Tanh", "Sigmoid", "Softsign")
    return node(g, "FusedGemm", x, weight, bias, transB=1, activation=activation)


def convolution(g, x):
    x = image(g, x)
    shape, attributes = filters(g, x)
    attributes |= g.pick(
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_params": [0.25]},
        {"activation": "Clip", "activation_params": [-0.5, 1.5]},
    )
    weight = g.weights(*shape, fan_in=math.prod(shape[1:]))
    return node(g, "FusedConv", x, weight, g.weights(shape[0]), **attributes)


def product(g, x):
    x = as_float(g, x)
    require(x.rank >= 2)
    return node(g, "FusedMatMul", x, x, alpha=0.25, **{g.pick("transA", "transB"): 1})


def gelu(g, x):
    x, operator = as_float(g, x), g.pick("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
    has_bias = operator in ("BiasGelu", "FastGelu")
    return node(g, operator, x, *([g.weights(fixed(x, -1))] if has_bias else []))


def skip_normalization(g, x):
    x = with_rank(g, as_float(g, x), 3)
    parameters = [g.weights(fixed(x, -1)) for _ in range(g.number(1, 3))]
    return node(g, "SkipLayerNormalization", x, g.node("Tanh", x), *parameters, epsilon=0.01)


def distances(g, x):
    x = with_rank(g, as_float(g, x), 2)
    return node(g, "CDist", x, g.weights(g.pick(*WIDTHS), fixed(x, 1)), metric="sqeuclidean")
