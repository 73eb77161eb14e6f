"""A small graph for each operator and type, with random scales and settings.

A case takes a `Maker` and gives the outputs. Its inputs have `m.rows` samples on their first axis.
"""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from lite_files import File, Graph

ALL = ("float32", "int8", "int16")
FLOAT, QUANTIZED = ALL[:1], ALL[1:]
SAME, VALID = 0, 1
INT32, INT64 = 2, 4


@dataclass(frozen=True)
class Case:
    name: str
    family: str
    build: Any
    dtype: str
    runtimes: tuple[str, ...]
    """Those that can run it."""

    @property
    def steps_from_litert(self):
        """The two runtimes round these differently."""
        is_different = self.name.startswith(("FULLY_CONNECTED", "SOFTMAX-int16"))
        return int(is_different and self.dtype != "float32")


CASES = []


def case(family, *names, on=ALL, only=None):
    """`only` names the one runtime to compare with, where the other lacks the form."""

    def define(build):
        for name in names:
            for dtype in on:
                runtimes = (only,) if only else ("micro", "litert")
                CASES.append(Case(f"{name}-{dtype}", family, build, dtype, runtimes))
        return build

    return define


class Maker:
    def __init__(self, graph, case, rows, dice, settings=None):
        """`settings` draws what belongs to the architecture, if `dice` should draw only values."""
        self.g, self.rows, self.dice, self.dtype = graph, rows, dice, case.dtype
        self.settings = settings or dice
        self.operator = case.name.partition("-")[0].partition(".")[0]
        self.is_float = case.dtype == "float32"
        self.is_dynamic = ".dynamic" in case.name
        graph.prefix = f"{case.name}/"

    def pick(self, *choices):
        return choices[self.settings.integers(len(choices))]

    def grid(self, reach=4.0, dtype=None):
        """One that covers about `reach` on each side."""
        dtype = dtype or self.dtype
        if dtype not in ("int8", "uint8", "int16"):
            return None
        scale = float(np.float32(reach * self.dice.uniform(0.5, 2)))
        if dtype == "int16":
            return scale / 2**15, 0
        return scale / 128, int(self.dice.integers(-60, 60)) + 128 * (dtype == "uint8")

    def input(self, *shape, reach=4.0, like=None):
        return self.g.input(
            (self.rows, *shape), self.dtype, like.grid if like else self.grid(reach)
        )

    def result(self, shape, reach=4.0):
        return self.g.tensor(shape, self.dtype, self.grid(reach))

    def node(self, inputs, outputs, kind=None, **options):
        return self.g.node(self.operator, inputs, outputs, kind, **options)

    def activation(self):
        return {"fused_activation_function": self.pick(0, 0, 1, 2, 3)}

    def symmetry(self):
        return {"asymmetric_quantize_inputs": self.is_dynamic and "symmetric" not in self.g.prefix}

    def weights(self, shape, axis=None, dtype="int8"):
        """With a scale for each position along `axis`, if that is given."""
        size = 1 / math.sqrt(math.prod(shape) / shape[axis or 0])
        if self.is_float and not self.is_dynamic:
            return self.g.constant(self.dice.normal(0, size, shape), "float32")
        if self.dtype == "uint8":
            grid = float(np.float32(self.dice.uniform(1, 2) * size / 128)), self.grid()[1]
            return self.g.constant(self.dice.integers(0, 256, shape), "uint8", grid)
        most = np.iinfo(dtype).max
        scales = self.dice.uniform(1, 2, 1 if axis is None else shape[axis]) * size / most
        values = self.dice.integers(-most, most + 1, shape)
        return self.g.constant(values, dtype, (scales.astype(np.float32), 0), axis or 0)

    def bias(self, count, x, weight, dtype=None):
        values = self.dice.standard_normal(count)
        if self.is_float:
            return self.g.constant(values, "float32")
        scales = x.scale * weight.scale
        dtype = dtype or ("int64" if self.dtype == "int16" else "int32")
        return self.g.constant(values / scales, dtype, (scales, 0))


@case("arithmetic", "ADD", "SUB", "MUL", on=(*ALL, "int32"))
def _(m):
    a, b = m.input(2, 5), m.input(*m.pick((2, 5), (1, 5), (2, 1)), reach=m.pick(0.3, 4, 9))
    kind = m.operator.title()
    options = {"pot_scale_int16": False} if kind != "Mul" else {}
    return m.node([a, b], m.result(a.shape, 8), kind, **m.activation(), **options)


@case("arithmetic", "ADD.powers_of_two", "SUB.powers_of_two", on=("int16",), only="micro")
def _(m):
    a, b = (m.g.input((m.rows, 5), "int16", (2.0**-bits, 0)) for bits in (12, 15))
    return m.node([a, b], m.g.like(a), m.operator.title(), pot_scale_int16=True)


@case("arithmetic", "SQUARED_DIFFERENCE", on=("float32", "int8"))
@case("arithmetic", "SQUARED_DIFFERENCE", on=("int16",), only="micro")
def _(m):
    return m.node([m.input(5), m.input(1)], m.result((m.rows, 5), 40))


@case("arithmetic", "DIV", "FLOOR_DIV", "FLOOR_MOD", on=FLOAT)
@case("arithmetic", "DIV", "FLOOR_DIV", "FLOOR_MOD", on=("int32",), only="litert")
def _(m):
    x = m.g.node("SUB", [m.input(4), m.g.constant([-9, 0, 5, 9], m.dtype)], m.result((m.rows, 4)))
    return m.node([x, m.g.constant([-2, 4, -4, 2], m.dtype)], m.g.like(x))


@case("arithmetic", "DIV", on=("int8",))
@case("arithmetic", "DIV", on=("int16",), only="litert")
def _(m):
    def beyond(x, steps):
        limit = m.g.constant(x.grid[1] + steps, m.dtype, x.grid)
        return m.g.node("MAXIMUM" if steps > 0 else "MINIMUM", [x, limit], m.g.like(x))

    # The runtimes stop at a divisor of 0, and shift by more than 31 bits where the result is 0.
    a, b = beyond(m.input(5), m.pick(-60, 60)), beyond(m.input(5), m.pick(-1, 1))
    return m.node([a, b], m.result(a.shape, 8), "Div", **m.activation())


@case("arithmetic", "MAXIMUM", "MINIMUM")
@case("arithmetic", "ADD_N", on=FLOAT)
def _(m):
    a = m.input(5)
    return m.node([a, m.input(5, like=a)], m.g.like(a))


@case("arithmetic", "NEG", "ABS", "SQUARE", "EXP", "SIN", "COS", on=FLOAT)
@case("arithmetic", "SIGN", on=("float32", "int32"), only="litert")
@case("arithmetic", "FLOOR", "CEIL", "ROUND", "ELU", "ZEROS_LIKE", on=FLOAT)
def _(m):
    return m.node([m.input(5)], m.result((m.rows, 5)))


@case("arithmetic", "SQRT", "RSQRT", "LOG", on=FLOAT)
@case("arithmetic", "POW", on=FLOAT, only="litert")
def _(m):
    x = m.g.node("EXP", [m.input(5)], m.result((m.rows, 5)))
    return m.node([x, *[m.g.constant(0.3, "float32")] * (m.operator == "POW")], m.g.like(x))


_COMPARISONS = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL")


@case("arithmetic", *_COMPARISONS, on=("float32", "int8", "int32"))
def _(m):
    return m.node([m.input(5), m.input(1)], m.g.tensor((m.rows, 5), "bool"))


@case("arithmetic", "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", on=("bool",))
def _(m):
    return m.node([m.input(5) for _ in range(2 - ("NOT" in m.operator))], m.result((m.rows, 5)))


@case("arithmetic", "SELECT_V2")
@case("arithmetic", "SELECT", on=FLOAT, only="litert")
def _(m):
    a, shape = m.input(5), (m.rows,) if m.operator == "SELECT" else (5,)
    return m.node([m.g.input(shape, "bool"), a, m.input(5, like=a)], m.g.like(a))


@case("arithmetic", "CAST", on=(*ALL, "int32", "bool"))
def _(m):
    x = m.input(5)
    return [m.node([x], m.g.tensor(x.shape, dtype)) for dtype in ("float32", "int32")]


@case("arithmetic", "QUANTIZE", on=(*ALL, "uint8"))
def _(m):
    x, types = m.input(9), {"int8": ("int8", "uint8", "int16"), "uint8": ("int8",)}
    return [
        m.node([x], m.g.tensor(x.shape, dtype, m.grid(4, dtype)))
        for dtype in types.get(m.dtype, ("int8", "int16"))
    ]


@case("arithmetic", "QUANTIZE.ties", on=FLOAT)
def _(m):
    whole = m.g.node("ROUND", [m.input(9)], m.result((m.rows, 9)))
    return m.node([whole], m.g.tensor(whole.shape, "int8", (2.0, 3)))


@case("arithmetic", "DEQUANTIZE", on=("int8", "uint8", "int16"))
def _(m):
    return m.node([m.input(9)], m.g.tensor((m.rows, 9)))


@case("arithmetic", "DEQUANTIZE.weights", on=FLOAT, only="litert")
def _(m):
    halves = m.g.constant(m.dice.standard_normal((2, 3)), "float16")
    bytes_ = m.g.constant([[1, -128, 3], [127, 5, 6]], "int8", ([0.5, 0.25, 3], [0, 1, -2]), 1)
    return [m.node([x], m.result((2, 3))) for x in (halves, bytes_)]


@case("activations", "RELU", "LEAKY_RELU")
@case("activations", "HARD_SWISH", on=("float32", "int8"))
@case("activations", "RELU_N1_TO_1", "RELU_0_TO_1", on=("float32", "int8"), only="litert")
def _(m):
    options = {"kind": "LeakyRelu", "alpha": m.dice.uniform(0, 1.5)}
    x = m.input(9, reach=m.pick(0.5, 4, 30))
    y = m.result(x.shape, m.pick(1, 4))
    return m.node([x], y, **(options if m.operator == "LEAKY_RELU" else {}))


@case("activations", "RELU6")
def _(m):
    x = m.input(9, reach=8)
    return m.node([x], m.g.like(x))


@case("activations", "PRELU", on=("float32", "int8"))
@case("activations", "PRELU", on=("int16",), only="micro")
def _(m):
    return m.node([m.input(2, 3), m.weights((1, 3))], m.result((m.rows, 2, 3)))


@case("activations", "ELU", on=("int8",))
@case("activations", "ABS", on=QUANTIZED)
@case("activations", "EXP", on=QUANTIZED, only="litert")
def _(m):
    return m.node([m.input(9, reach=m.pick(1, 3))], m.result((m.rows, 9), m.pick(2, 20)))


@case("activations", "RSQRT", on=("int8",))
@case("activations", "RSQRT", on=("int16",), only="micro")
@case("activations", "SQRT", "LOG", on=QUANTIZED, only="litert")
def _(m):
    x = m.input(9, reach=m.pick(0.2, 4, 50))
    # Both runtimes stop at a negative number.
    least = m.g.constant(x.grid[1] + 200 * (m.dtype == "int16"), m.dtype, x.grid)
    return m.node([m.g.node("MAXIMUM", [x, least], m.g.like(x))], m.result(x.shape, 6))


@case("activations", "GELU", only="litert")
def _(m):
    x = m.input(9)
    return [m.node([x], m.result(x.shape), "Gelu", approximate=each) for each in (False, True)]


@case("activations", "LOGISTIC", "TANH")
def _(m):
    grid = {"int8": (1 / 256, -128) if m.operator == "LOGISTIC" else (1 / 128, 0)}
    grid["uint8"] = grid["int8"][0], grid["int8"][1] + 128
    grid = None if m.is_float else grid.get(m.dtype, (2**-15, 0))
    inputs = [m.input(9, reach=m.pick(1, 6, 30))]
    if m.dtype == "int16":
        inputs += [m.g.input((m.rows, 9), "int16", (2.0**-places, 0)) for places in (11, 12)]
    return [m.node([x], m.g.tensor(x.shape, m.dtype, grid)) for x in inputs]


@case("activations", "SOFTMAX")
def _(m):
    x = m.input(m.pick(2, 10, 70), reach=m.pick(1, 6, 30))
    results = {
        "float32": [("float32", None)],
        "int8": [("int8", (2**-8, -128)), ("int16", (2**-16, -32768))],
        "uint8": [("uint8", (2**-8, 0))],
        "int16": [("int16", (2**-15, 0))],
    }
    return [
        m.node([x], m.g.tensor(x.shape, *result), "Softmax", beta=m.pick(1.0, 0.7))
        for result in results[m.dtype]
    ]


@case("activations", "LOG_SOFTMAX", "L2_NORMALIZATION", on=("float32", "int8"))
def _(m):
    kind, grid = ("L2Norm", (1 / 128, 0)) if "L2" in m.operator else (None, (1 / 16, 127))
    grid = grid[0], grid[1] + 128 * (m.dtype == "uint8")
    x = m.input(m.pick(1, 7, 40), reach=m.pick(1, 6, 30))
    return m.node([x], m.g.tensor(x.shape, m.dtype, None if m.is_float else grid), kind)


@case("layers", "FULLY_CONNECTED", "FULLY_CONNECTED.channels", "FULLY_CONNECTED.unbiased")
@case("layers", "FULLY_CONNECTED.dynamic_channels", on=FLOAT, only="litert")
@case("layers", "FULLY_CONNECTED.dynamic_symmetric", on=FLOAT, only="litert")
def _(m):
    x, keeps = m.input(m.pick(1, 2), 11), m.pick(False, True)
    weight = m.weights((6, 11), 0 if "channels" in m.g.prefix else None)
    bias = None if "unbiased" in m.g.prefix else m.bias(6, x, weight)
    y = m.result((*x.shape[:2], 6) if keeps else (m.rows * x.shape[1], 6))
    options = {"keep_num_dims": keeps, **m.activation(), **m.symmetry()}
    return m.node([x, weight, bias], y, "FullyConnected", **options)


@case("layers", "FULLY_CONNECTED.narrow_bias", on=("int16",))
@case("layers", "FULLY_CONNECTED.deep", on=("int16",))
def _(m):
    depth, dtype = (900, "int64") if "deep" in m.g.prefix else (11, "int32")
    x, weight = m.input(depth), m.weights((3, depth))
    return m.node([x, weight, m.bias(3, x, weight, dtype)], m.result((m.rows, 3)), "FullyConnected")


@case("layers", "FULLY_CONNECTED.narrow_sums", "FULLY_CONNECTED.wide_sums", on=("int16",))
@case("layers", "CONV_2D.narrow_sums", "CONV_2D.wide_sums", on=("int16",), only="micro")
@case("layers", "TRANSPOSE_CONV.narrow_sums", on=("int16",), only="micro")
def _(m):
    """Without a bias, only an option says how many bits the sums have, and so how they round."""
    options = {"quantized_bias_type": INT32 if "narrow" in m.g.prefix else INT64}
    if m.operator == "FULLY_CONNECTED":
        inputs = [m.input(11), m.weights((6, 11), 0)]
        return m.node(inputs, m.result((m.rows, 6)), "FullyConnected", **options)
    x, weight = m.input(3, 3, 4), m.weights((4, 2, 2, 4), 0)
    is_plain = m.operator == "CONV_2D"
    inputs, kind = ([x, weight], "Conv2D") if is_plain else ([x.shape, weight, x], "TransposeConv")
    return m.node(inputs, m.result(x.shape), kind, stride_h=1, stride_w=1, **options)


@case("layers", "FULLY_CONNECTED.int4", on=("int8",))
def _(m):
    packed = m.dice.integers(0, 256, 8, np.uint8).tobytes()
    x, weight = m.input(5), m.g.tensor((3, 5), "int4", (0.05, 0), data=packed)
    return m.node([x, weight, m.bias(3, x, weight)], m.result((m.rows, 3)), "FullyConnected")


@case("layers", "BATCH_MATMUL")
@case("layers", "BATCH_MATMUL.dynamic", on=FLOAT, only="litert")
def _(m):
    flip_a, flip_b = m.pick(False, True), m.pick(False, True)
    a, shape = m.input(*(3, 4)[:: 1 - 2 * flip_a]), (4, 2)[:: 1 - 2 * flip_b]
    b = m.weights(shape) if m.is_dynamic else m.input(*shape)
    options = {"adj_x": flip_a, "adj_y": flip_b, **m.symmetry()}
    return m.node([a, b], m.result((m.rows, 3, 2), 16), "BatchMatMul", **options)


def _window(m, space, kernel, gaps=(1, 1)):
    """Random options, and the extents of the result."""
    strides, padding = (m.pick(1, 2, 3), m.pick(1, 2)), m.pick(SAME, SAME, VALID)
    lost = [(k - 1) * gap * (padding == VALID) for k, gap in zip(kernel, gaps, strict=True)]
    extents = [-((gone - n) // s) for n, gone, s in zip(space, lost, strides, strict=True)]
    return {"stride_h": strides[0], "stride_w": strides[1], "padding": padding}, extents


@case("layers", "CONV_2D", "CONV_2D.groups", "DEPTHWISE_CONV_2D", "DEPTHWISE_CONV_2D.twice")
@case("layers", "CONV_2D.dynamic", "DEPTHWISE_CONV_2D.dynamic", on=FLOAT, only="litert")
@case("layers", "CONV_2D.narrow_bias", on=("int16",))
def _(m):
    x, kernel, gaps = m.input(6, 5, 4), (m.pick(1, 2, 3), m.pick(1, 3)), m.pick((1, 1), (2, 1))
    options, space = _window(m, x.shape[1:3], kernel, gaps)
    options |= {"dilation_h_factor": gaps[0], "dilation_w_factor": gaps[1], **m.activation()}
    if m.operator == "CONV_2D":
        count, kind = 6, "Conv2D"
        weight = m.weights((6, *kernel, 2 if "groups" in m.g.prefix else 4), m.pick(0, 0, None))
    else:
        count, kind = 8 if "twice" in m.g.prefix else 4, "DepthwiseConv2D"
        weight, options["depth_multiplier"] = m.weights((1, *kernel, count), 3), count // 4
    bias = m.bias(count, x, weight, "int32" if "narrow" in m.g.prefix else None)
    return m.node([x, weight, bias], m.result((m.rows, *space, count)), kind, **options)


@case("layers", "TRANSPOSE_CONV", "TRANSPOSE_CONV.unbiased")
@case("layers", "TRANSPOSE_CONV.dynamic", on=FLOAT, only="litert")
def _(m):
    shape, kernel = (m.rows, 7, 6, 3), (m.pick(1, 2, 3), m.pick(2, 4))
    options, space = _window(m, shape[1:3], kernel)
    x, weight = m.input(*space, 2), m.weights((3, *kernel, 2), 0)
    bias = [] if "unbiased" in m.g.prefix else [m.bias(3, x, weight)]
    options |= m.activation()
    return m.node([shape, weight, x, *bias], m.result(shape, 2), "TransposeConv", **options)


@case("layers", "CONV_3D", "CONV_3D_TRANSPOSE", on=FLOAT, only="litert")
def _(m):
    options, space = _window(m, (4, 3), (2, 3))
    large, small = (m.rows, 3, 4, 3, 2), (m.rows, 3 - (options["padding"] == VALID), *space, 3)
    weight, is_plain = m.weights((2, 2, 3, 2, 3)), m.operator == "CONV_3D"
    x, y = m.input(*(large if is_plain else small)[1:]), m.result(small if is_plain else large)
    inputs = [*([x, weight] if is_plain else [large, weight, x]), m.bias(y.shape[-1], x, weight)]
    return m.node(inputs, y, "Conv3D", stride_d=1, **options, **m.activation())


@case("layers", "AVERAGE_POOL_2D", "MAX_POOL_2D")
def _(m):
    x, kernel = m.input(6, 5, 3), (m.pick(2, 3, 6), m.pick(1, 2, 3))
    options, space = _window(m, x.shape[1:3], kernel)
    options |= {"filter_height": kernel[0], "filter_width": kernel[1], **m.activation()}
    return m.node([x], m.g.like(x, (m.rows, *space, 3)), "Pool2D", **options)


@case("layers", "RESIZE_BILINEAR", on=("float32", "int8"))
@case("layers", "RESIZE_BILINEAR", on=("int16",), only="litert")
@case("layers", "RESIZE_NEAREST_NEIGHBOR")
def _(m):
    x, kind = m.input(4, 3, 2), m.operator.title().replace("_", "")
    return [
        m.node([x, size], m.g.like(x, (m.rows, *size, 2)), kind, **options)
        for options in ({}, {"align_corners": True}, {"half_pixel_centers": True})
        for size in [(m.pick(1, 3, 8, 9), m.pick(2, 6, 7))]
    ]


@case("layers", "MEAN", "SUM")
@case("layers", "REDUCE_MAX", "REDUCE_MIN", on=("float32", "int8"))
@case("layers", "REDUCE_MAX", "REDUCE_MIN", on=("int16",), only="litert")
@case("layers", "REDUCE_PROD", on=(*ALL, "int32"), only="litert")
def _(m):
    # LiteRT's product of int16 overflows where it is far outside the result's range.
    x, keeps = m.input(3, 2, 4, reach=0.6), m.pick(False, True)
    axes = m.pick([1, 2], [-1], [2, 1, 2])
    gone = {axis % 4 for axis in axes}
    shape = [
        1 if axis in gone else n for axis, n in enumerate(x.shape) if keeps or axis not in gone
    ]
    y = m.g.like(x, shape) if m.operator[-3:] in ("MAX", "MIN") else m.result(shape, 0.8)
    return m.node([x, axes], y, "Reducer", keep_dims=keeps)


@case("layers", "REDUCE_ALL", on=("bool",))
@case("layers", "REDUCE_ANY", on=("bool",), only="litert")
def _(m):
    return m.node([m.input(2, 3), [1]], m.result((m.rows, 3)), "Reducer")


@case("layers", "CUMSUM", on=FLOAT)
def _(m):
    x, options = m.input(4, 2), {"exclusive": m.pick(False, True), "reverse": m.pick(False, True)}
    return m.node([x, 1], m.g.like(x), "Cumsum", **options)


@case("layers", "TOPK_V2", on=("float32", "int8"), only="litert")
def _(m):
    x = m.input(20)
    return m.node([x, 3], [m.g.like(x, (m.rows, 3)), m.g.tensor((m.rows, 3), "int32")])


@case("layers", "ARG_MAX", "ARG_MIN", on=("float32", "int8"))
def _(m):
    kind = m.operator.title().replace("_", "")
    return m.node([m.input(40, 2), [1]], m.g.tensor((m.rows, 2), "int32"), kind, output_type=2)


def _moved(name, inputs, shape, kind=None, on=("int8",), only=None, **options):
    """Of a tensor `[rows, 4, 2, 4]`. In `shape`, the first extent counts rows."""

    @case("shapes", name, on=on, only=only)
    def _(m):
        x = m.input(4, 2, 4)
        others = inputs(m, x) if callable(inputs) else inputs
        return m.node([x, *others], m.g.like(x, (m.rows * shape[0], *shape[1:])), kind, **options)


_PADS = [[0, 0], [2, 1], [0, 1], [0, 0]]
_moved("RESHAPE", [[-1, 16]], (2, 16), on=ALL)
_moved("RESHAPE.options", [], (1, 32), "Reshape", new_shape=[-1, 32])
_moved("EXPAND_DIMS", [-2], (1, 4, 2, 1, 4))
_moved("TRANSPOSE", [[0, 3, 1, 2]], (1, 4, 4, 2), on=ALL)
_moved("PAD", [_PADS], (1, 7, 3, 4), on=ALL)
_moved("PADV2", lambda m, x: [_PADS, m.g.constant([7], "int8", x.grid)], (1, 7, 3, 4))
_moved("MIRROR_PAD", [_PADS], (1, 7, 3, 4), "MirrorPad", mode=0)
_moved("MIRROR_PAD.symmetric", [_PADS], (1, 7, 3, 4), "MirrorPad", mode=1)
_moved("SLICE", lambda m, x: [[0, 1, 0, 2], [m.rows, 2, -1, 1]], (1, 2, 2, 1), on=ALL)
_moved("REVERSE_V2", [[1]], (1, 4, 2, 4))
_moved("TILE", [[1, 2, 1, 3]], (1, 8, 2, 12), only="litert")
_moved("SPACE_TO_DEPTH", [], (1, 2, 1, 16), "SpaceToDepth", block_size=2)
_moved("DEPTH_TO_SPACE", [], (1, 8, 4, 1), "DepthToSpace", block_size=2)
_moved("SPACE_TO_BATCH_ND", [[2, 3], [[1, 1], [0, 1]]], (6, 3, 1, 4), only="litert")
_moved("GATHER", lambda m, x: [m.g.input((2, 3), "int32")], (1, 2, 3, 2, 4), "Gather", axis=1)
_moved(
    "GATHER.batched",
    lambda m, x: [m.g.input((m.rows, 3), "int32")],
    (1, 4, 2, 3),
    "Gather",
    on=FLOAT,
    axis=-1,
    batch_dims=1,
)
_moved(
    "CONCATENATION",
    lambda m, x: [m.input(4, 1, 4, like=x), x],
    (1, 4, 5, 4),
    "Concatenation",
    on=ALL,
    axis=-2,
)
_moved(
    "PACK", lambda m, x: [m.input(4, 2, 4, like=x)], (1, 4, 2, 2, 4), "Pack", axis=2, values_count=2
)
_moved(
    "DYNAMIC_UPDATE_SLICE",
    lambda m, x: [m.input(3, 1, 2, like=x), m.g.input((4,), "int32")],
    (1, 4, 2, 4),
)
_moved(
    "SLICE.at_run_time",
    lambda m, x: [
        m.g.node("MUL", [m.g.input((4,), "int32"), [0, 1, 0, 1]], m.g.tensor((4,), "int32"), "Mul"),
        [m.rows, 2, 2, 1],
    ],
    (1, 2, 2, 1),
)
_moved(
    "STRIDED_SLICE",
    [[0, -1, -1, 1], [0, 0, 0, 9], [1, -2, 1, 2]],
    (1, 2, 2),
    "StridedSlice",
    on=ALL,
    begin_mask=1,
    end_mask=3,
    shrink_axis_mask=4,
)
_moved(
    "STRIDED_SLICE.ellipsis",
    [[0, 0, -3], [0, 0, -1], [1, 1, 1]],
    (1, 4, 2, 1, 2),
    "StridedSlice",
    only="litert",
    ellipsis_mask=1,
    new_axis_mask=2,
)


@case("shapes", "SQUEEZE", on=("int8",))
def _(m):
    x = m.input(1, 3, 1)
    return m.node([x], m.g.like(x, (m.rows, 1, 3)), "Squeeze", squeeze_dims=[-1])


@case("shapes", "SPLIT", "SPLIT_V", "UNPACK")
def _(m):
    x = m.input(2, 6)
    if m.operator == "UNPACK":
        return m.node([x], [m.g.like(x, (m.rows, 6)) for _ in range(2)], "Unpack", num=2, axis=1)
    inputs, widths = (
        ([-1, x], [2] * 3) if m.operator == "SPLIT" else ([x, [1, -1, 2], 2], [1, 3, 2])
    )
    parts = [m.g.like(x, (m.rows, 2, width)) for width in widths]
    return m.node(inputs, parts, m.operator.title().replace("_", ""), num_splits=3)


@case("shapes", "BATCH_TO_SPACE_ND", on=("int8",))
def _(m):
    x = m.g.input((6 * m.rows, 3, 1, 2), "int8", m.grid())
    return m.node([x, [2, 3], [[1, 0], [0, 1]]], m.g.like(x, (m.rows, 5, 2, 2)))


@case("shapes", "SHAPE", on=("int8",))
def _(m):
    return m.node([m.input(2, 6)], m.g.tensor((3,), "int32"), "Shape", out_type=2)


@case("shapes", "FILL", "BROADCAST_TO", on=FLOAT, only="micro")
def _(m):
    inputs = [[3, 2], m.g.input(())] if m.operator == "FILL" else [m.g.input((2,)), [3, 2]]
    return m.node(inputs, m.result((3, 2)))


@case("shapes", "BROADCAST_ARGS", on=("int32",))
def _(m):
    return m.node([[4, 1, 3], [2, 1]], m.result((3,)))


@case("shapes", "ONE_HOT", on=("int32",), only="litert")
def _(m):
    return m.node([m.input(3), 2, 7, -1], m.result((m.rows, 3, 2)), "OneHot", axis=-1)


@case("shapes", "RANGE", on=("int32",), only="litert")
def _(m):
    return m.node([9, -1, -3], m.result((4,)))


@case("shapes", "GATHER_ND", "EMBEDDING_LOOKUP", on=FLOAT)
@case("shapes", "EMBEDDING_LOOKUP.dynamic", on=FLOAT, only="litert")
def _(m):
    table = m.weights((3, 3, 2), m.pick(0, None))
    if m.operator == "GATHER_ND":
        return m.node([table, m.g.input((m.rows, 2), "int32")], m.result((m.rows, 2)))
    return m.node([m.g.input((m.rows,), "int32"), table], m.result((m.rows, 3, 2)))


@case("state", "UNIDIRECTIONAL_SEQUENCE_LSTM", on=FLOAT)
@case("state", "UNIDIRECTIONAL_SEQUENCE_LSTM", on=("int8", "int16"), only="micro")
@case("state", "UNIDIRECTIONAL_SEQUENCE_LSTM.dynamic", on=FLOAT, only="litert")
def lstm(m, steps=3):
    is_time_major = m.pick(False, True)
    leading = (steps, m.rows) if is_time_major else (m.rows, steps)
    x, width = m.g.input((*leading, 5), m.dtype, m.grid()), 4
    weights = [m.weights((width, depth)) for depth in [5] * 4 + [width] * 4]
    biases = [m.bias(width, x, weight) for weight in weights[:4]]
    hidden = m.g.tensor((m.rows, width), m.dtype, m.grid(1), is_variable=True)
    kind = ("float32",) if m.is_float else ("int16", (2.0 ** -m.pick(10, 11, 12, 14), 0))
    cell = m.g.tensor((m.rows, width), *kind, is_variable=True)
    return m.node(
        [x, *weights, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4],
        m.g.like(hidden, (*leading, width)),
        "UnidirectionalSequenceLSTM",
        fused_activation_function=4,
        cell_clip=m.pick(0.0, 0.9, 10.0),
        time_major=is_time_major,
        **m.symmetry(),
    )


@case("state", "SVDF", on=("float32", "int8"))
@case("state", "SVDF.bytes", on=("int8",), only="micro")
def _(m):
    inner = "float32" if m.is_float else "int8" if "bytes" in m.g.prefix else "int16"
    x, features, filters = m.input(5), m.weights((6, 5)), m.weights((6, 3), dtype=inner)
    state = m.g.tensor((m.rows, 18), inner, m.grid(8, inner), is_variable=True)
    inputs = [x, features, filters, m.bias(3, state, filters, "int32"), state]
    return m.node(inputs, m.result((m.rows, 3)), "SVDF", rank=2, fused_activation_function=1)


def _subgraph(m, *like):
    graph = Graph(m.g.file)
    return graph, [graph.input(x.shape, x.dtype, x.grid) for x in like]


def _variable(m, g):
    return g.node("VAR_HANDLE", [], g.tensor((), "resource"), "VarHandle", shared_name=m.g.prefix)


def _accumulate(m, g, x):
    """Adds `x` to the case's variable, and gives the sum."""
    variable = _variable(m, g)
    total = g.node("ADD", [g.node("READ_VARIABLE", [variable], g.like(x)), x], g.like(x), "Add")
    g.node("ASSIGN_VARIABLE", [variable, total], [])
    return total


def _start(m, x):
    start, _ = _subgraph(m)
    first = start.constant(m.dice.integers(-9, 9, x.shape), x.dtype, x.grid)
    start.node("ASSIGN_VARIABLE", [_variable(m, start), first], [])
    m.g.node("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=start.number)


@case("state", "VAR_HANDLE+READ_VARIABLE+ASSIGN_VARIABLE+CALL_ONCE", on=("float32", "int8"))
def _(m):
    x = m.input(3)
    _start(m, x)
    return _accumulate(m, m.g, x)


@case("state", "IF", "IF.variable", on=("float32", "int8"))
def _(m):
    x, has_variable = m.input(3), "variable" in m.g.prefix
    (then, (a,)), (otherwise, (b,)) = _subgraph(m, x), _subgraph(m, x)
    if has_variable:
        _start(m, x)
    then.give(_accumulate(m, then, a) if has_variable else then.node("RELU", [a], then.like(a)))
    otherwise.give(otherwise.node("MUL", [b, b], otherwise.like(b), "Mul"))
    options = {"then_subgraph_index": then.number, "else_subgraph_index": otherwise.number}
    return m.node([m.g.input((1,), "bool"), x], m.g.like(x), "If", **options)


@case("state", "WHILE", "WHILE.data", "WHILE.variable", on=("float32", "int8"))
def _(m):
    """It counts down in twos, to a constant or to an input."""
    x, has_variable = m.input(3), "variable" in m.g.prefix
    limit = m.g.input((), "int32") if "data" in m.g.prefix else m.g.constant(m.pick(0, 1, 4))
    values = [m.g.constant(5), limit, x]
    (test, (count, bound, _)), (body, (old, same, y)) = _subgraph(m, *values), _subgraph(m, *values)
    test.give(test.node("GREATER", [count, bound], test.tensor((), "bool")))
    if has_variable:
        _start(m, x)
    half = body.constant(0.5, "float32") if m.is_float else body.constant(100, "int8", (0.008, 0))
    y = body.node(
        "MUL", [_accumulate(m, body, y) if has_variable else y, half], body.like(y), "Mul"
    )
    body.give(body.node("ADD", [old, -2], body.like(old), "Add"), same, y)
    options = {"cond_subgraph_index": test.number, "body_subgraph_index": body.number}
    return m.node(values, [*map(m.g.like, values)], "While", **options)


def unsigned_cases(operators):
    """The int8 cases of these operators in uint8, which only LiteRT runs."""
    return [
        Case(f"{name}-uint8", each.family, each.build, "uint8", ("litert",))
        for each in CASES
        if each.dtype == "int8" and (name := each.name.partition("-")[0]) in operators
    ]


def side_by_side(cases, rows, seed, training=None):
    """Models that differ only in `training` have one architecture."""
    file = File()
    for case in cases:
        dice = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
        values = (
            dice if training is None else np.random.default_rng([training, dice.integers(2**31)])
        )
        outputs = case.build(Maker(file.main, case, rows, values, dice))
        file.main.give(*(outputs if isinstance(outputs, list) else [outputs]))
    return file.model()
