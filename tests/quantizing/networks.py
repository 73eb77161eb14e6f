"""Small float models with seeded weights."""

import numpy as np
import onnx.parser


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def network(text, opset=17, seed=1, **weights):
    """A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> net {text}')
    for number, (name, each) in enumerate(weights.items()):
        is_shape = isinstance(each, tuple)
        array = normal(*each, seed=100 * seed + number) / 2 if is_shape else np.float32(each)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def mlp(batch="batch", seed=1, opset=17):
    text = f"""(float[{batch}, 8] x) => (float[{batch}, 4] y) {{
        first = Gemm(x, w, b)
        hidden = Relu(first)
        y = Gemm(hidden, v, c)
    }}"""
    return network(text, opset, seed, w=(8, 16), b=(16,), v=(16, 4), c=(4,))
