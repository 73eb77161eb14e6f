"""Single quantised layers of the kinds that firmware has, each added to a `Maker`'s graph."""

import numpy as np
from lite_files import File
from operator_cases import SAME, VALID, Case, Maker


def result(m, shape):
    """A fine grid saturates, but its factor is near 1, where the first rounding matters."""
    return m.result(shape, m.pick(4, 4, 0.1, 0.002))


def convolution(m, is_depthwise):
    height, width, channels, filters = map(int, m.dice.integers(1, (7, 7, 14, 20)))
    x, window = m.input(height, width, channels), m.pick((1, 1), (3, 3), (2, 3))
    operator, kind = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D")
    options = {"padding": SAME, "stride_h": 1, "stride_w": 1, **m.activation()}
    if is_depthwise:
        filters, options["depth_multiplier"] = channels, 1
        weight = m.weights((1, *window, channels), 3)
    else:
        operator, kind, weight = "CONV_2D", "Conv2D", m.weights((filters, *window, channels), 0)
    y = result(m, (1, height, width, filters))
    return m.g.node(operator, [x, weight, m.bias(filters, x, weight)], y, kind, **options)


def dense(m):
    inputs, filters = map(int, m.dice.integers(1, 70, 2))
    x, weight = m.input(inputs), m.weights((filters, inputs), m.pick(0, None))
    operands, y = [x, weight, m.bias(filters, x, weight)], result(m, (1, filters))
    return m.g.node("FULLY_CONNECTED", operands, y, "FullyConnected", **m.activation())


def sliding(m):
    strides = {"stride_h": m.pick(1, 2), "stride_w": m.pick(1, 2)}
    return {"padding": m.pick(SAME, VALID), **strides, **m.activation()}


def positions(x, window, options):
    steps = options["stride_h"], options["stride_w"]
    spans = window if options["padding"] == VALID else (1, 1)
    return [(n - k) // s + 1 for n, k, s in zip(x.shape[1:3], spans, steps, strict=True)]


def grouped(m, groups, channels, filters, x=None):
    """`channels` and `filters` are those of one group."""
    x, options = x or m.input(6, 7, groups * channels), sliding(m)
    window, count = m.pick((1, 1), (3, 3), (2, 4)), groups * filters
    y = result(m, (1, *positions(x, window, options), count))
    if channels == 1 and groups > 1:
        weight, options["depth_multiplier"] = m.weights((1, *window, count), 3), filters
        operator, kind = "DEPTHWISE_CONV_2D", "DepthwiseConv2D"
    else:
        operator, kind, weight = "CONV_2D", "Conv2D", m.weights((count, *window, channels), 0)
    return m.g.node(operator, [x, weight, m.bias(count, x, weight)], y, kind, **options)


def padded(m):
    x = m.input(5, 4, 6)
    return m.g.node("PAD", [x, [[0, 0], [1, 0], [2, 1], [0, 0]]], m.g.like(x, (1, 6, 7, 6)))


def transposed(m, taps, stride, padding):
    x, weight = m.input(3, 4, 5), m.weights((6, taps, taps, 5), 0)
    extra = max(taps - stride, 0) * (padding == VALID)
    shape = [1, 3 * stride + extra, 4 * stride + extra, 6]
    operands, steps = [shape, weight, x, m.bias(6, x, weight)], {"stride_h": stride}
    steps |= {"stride_w": stride, "padding": padding}
    return m.g.node("TRANSPOSE_CONV", operands, result(m, shape), "TransposeConv", **steps)


def pooled(m, operator, channels):
    x, options, (height, width) = m.input(9, 8, channels), sliding(m), m.pick((2, 2), (3, 3))
    y = m.g.like(x, (1, *positions(x, (height, width), options), channels))
    options |= {"filter_height": height, "filter_width": width}
    return m.g.node(operator, [x], y, "Pool2D", **options)


def elementwise(m, operator, channels):
    x = m.input(3, 5, channels)
    if operator == "PRELU":
        return m.g.node(operator, [x, m.weights((1, 1, channels))], result(m, x.shape))
    operands = [x, m.input(*m.pick((1, 1, channels), (3, 5, 1)))]
    return m.g.node(operator, operands, result(m, x.shape), operator.title(), **m.activation())


def matrices(m, heads, rows, terms, columns):
    a, b = m.input(heads, rows, terms), m.input(heads, terms, columns)
    return m.g.node("BATCH_MATMUL", [a, b], m.result((1, heads, rows, columns), 40), "BatchMatMul")


def of_nibbles(m, shape):
    values = m.dice.integers(-8, 8, shape).ravel().astype(np.uint8) & 15
    pairs = np.pad(values, (0, len(values) % 2)).reshape(-1, 2)
    data = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    weight, x = m.g.tensor(shape, "int4", (0.02, 0), data=data), m.input(*shape[1:])
    operands = [x, weight, m.bias(shape[0], x, weight)]
    if len(shape) == 2:
        return m.g.node("FULLY_CONNECTED", operands, result(m, (1, shape[0])), "FullyConnected")
    y, steps = result(m, (1, *shape[1:3], shape[0])), {"stride_h": 1, "stride_w": 1}
    return m.g.node("CONV_2D", operands, y, "Conv2D", padding=SAME, **steps)


def addition(m, operator):
    a, b = m.input(203), m.input(203, reach=m.pick(0.3, 4, 9))
    return m.g.node(operator, [a, b], m.result(a.shape, 8), operator.title(), **m.activation())


def beyond_int8_layers():
    file, dice = File(), np.random.default_rng(2)
    m, wide, whole = (
        Maker(file.main, Case(x, "", None, x, ()), 1, dice) for x in ("int8", "int16", "int32")
    )
    x = whole.input(4)
    return file.main.give(
        *(grouped(wide, 1, 16, 5), grouped(wide, 1, 3, 4), of_nibbles(m, (7, 37))),
        *(pooled(m, "MAX_POOL_2D", 19), elementwise(m, "PRELU", 3), matrices(m, 1, 3, 21, 6)),
        m.g.node("DIV", [x, m.g.constant([-2, 4, -1, 2])], m.g.like(x)),
    ).model()
