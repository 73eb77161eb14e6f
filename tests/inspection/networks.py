"""Networks whose work and memory can be counted by hand."""

import numpy as np
from onnx.numpy_helper import from_array
from onnx.parser import parse_model


def network(signature, body, **weights):
    """Each weight is given by its shape."""
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model, dice = parse_model(f"{header} net {signature} {{ {body} }}"), np.random.default_rng(0)
    for name, shape in weights.items():
        model.graph.initializer.append(from_array(dice.standard_normal(shape, np.float32), name))
    return model


def residual():
    """`skip` waits while `wide` and `narrow` run, which have nearly all of the work."""
    return network(
        "(float[batch, 4] x) => (float[batch, 1, 2] y)",
        """
        [first] a = Gemm(x, w1, b1)
        [skip] s = Relu(a)
        [wide] b = MatMul(s, w2)
        [bend] c = Relu(b)
        [narrow] d = MatMul(c, w3)
        [join] e = Add(d, s)
        axes = Constant <value_ints = [1]> ()
        [lift] f = Unsqueeze(e, axes)
        [last] y = MatMul(f, w4)
        """,
        w1=(4, 64),
        b1=(64,),
        w2=(64, 256),
        w3=(256, 64),
        w4=(64, 2),
    )


def unsupported():
    return network(
        "(float[2] x) => (float[2] y, float[2] z)",
        "[odd] a = Frobnicate(x) [fine] y = Relu(a) [dice] z = RegexFullMatch(x)",
    )
