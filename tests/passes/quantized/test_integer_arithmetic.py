"""`use-integers` and `remove-dead-channels`, against ONNX Runtime and exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from quantized_networks import Network, after, in_integers
from xdsl.ir import Block

from rosec.dialects import functions, nn
from rosec.dialects.interpreter import Interpreter, interpret
from rosec.dialects.types import TensorType
from rosec.onnx_runtime import OnnxRuntime
from rosec.passes.nn.quantized.scaling import Scaling
from rosec.passes.nn.remove_dead_channels import RemoveDeadChannels


def floats_in(module):
    tensors = (op for op in module.walk() if isinstance(op, nn.TensorOp))
    return [op for op in tensors if op.type.dtype.kind == "f"]


def reference(model, inputs):
    return OnnxRuntime(model).run({f"x{i}": array for i, array in enumerate(inputs)})


def requantized(sums, scaling):
    operands = Block(arg_types=[TensorType.of(np.int32, [len(sums)])] * 3).args
    op = nn.RequantizeOp(*operands, scaling.rounding, scaling.zero, scaling.low, scaling.high)
    return Interpreter().run(op, [np.array(sums), scaling.multiplier, scaling.shift])[0].tolist()


@pytest.mark.parametrize("rounding", ["even", "up", "double"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_requantize_gives_the_same_with_settings_that_it_loads(rounding, dtype):
    def apply(function, *values, dtype=None):
        return functions.compute(function, values, np.dtype(dtype or values[0].dtype))

    dice, limits = np.random.default_rng(0), np.iinfo(dtype)
    sums = dice.integers(-(2**31), 2**31, (4000, 1)) >> dice.integers(0, 32, (4000, 1))
    sums = np.append(sums, [[-(2**31)], [2**31 - 1]], 0).astype(np.int32)
    pairs = np.meshgrid([0, 2**20, 2**30, 1234567891, 2**31 - 1], range(2, 63))
    arrays = [sums, *(each.ravel().astype(np.int32) for each in pairs)]
    operands = (nn.ConstantOp(each).result for each in arrays)
    op = nn.RequantizeOp(*operands, rounding, -100, limits.min, limits.max - 1, np.dtype(dtype))
    loaded = op.formula(apply, np.array, *arrays, settings=[*np.array(op.settings, np.int32)])
    assert np.array_equal(loaded, Interpreter().run(op, arrays)[0])


@pytest.mark.parametrize("rounding", ["even", "up"])
@pytest.mark.parametrize(("multiplier", "shift"), [(1, 1), (3, 3), (2**30, 33), (2**31 - 1, 62)])
def test_requantize_rounds_the_exact_product(rounding, multiplier, shift):
    sums = [*range(-300, 300), -(2**31), 2**31 - 1]
    nearest = round if rounding == "even" else lambda x: math.floor(x + Fraction(1, 2))
    wanted = [min(max(nearest(Fraction(x * multiplier, 2**shift)) + 7, -100), 90) for x in sums]
    scaling = Scaling(np.array(multiplier), np.array(shift), rounding, 7, -100, 90)
    assert requantized(sums, scaling) == wanted


@pytest.mark.parametrize(
    ("multiplier", "shift"),
    [(2**30, 30), (2**30, 31), (2**30, 32), (3 * 2**29, 34), (1_518_500_250, 33), (2**31 - 1, 62)],
)
def test_double_rounding_goes_up_and_then_away_from_zero(multiplier, shift):
    def twice(x):
        first = math.floor(Fraction(x * multiplier, 2 ** min(shift, 31)) + Fraction(1, 2))
        size = math.floor(Fraction(abs(first), 2 ** max(shift - 31, 0)) + Fraction(1, 2))
        return size if first >= 0 else -size

    sums = [*range(-300, 300), -(2**31), 2**31 - 1]
    scaling = Scaling(np.array(multiplier), np.array(shift), "double", 7, -100, 90)
    assert requantized(sums, scaling) == [min(max(twice(x) + 7, -100), 90) for x in sums]


@pytest.mark.parametrize(
    ("factor", "rounding"),
    [(1 / 64, "even"), (509 / 2**12, "even"), (515 / 2**12, "up"), (0.01, "up")],
)
def test_ties_go_up_only_where_there_are_none(factor, rounding):
    scaling, sums = Scaling.by(np.array(factor), -128, -128, 127), range(-100, 30_000)
    exact = Fraction(int(scaling.multiplier), 2 ** int(scaling.shift))
    assert scaling.rounding == rounding
    assert requantized(sums, scaling) == [min(max(round(x * exact) - 128, -128), 127) for x in sums]


def single_layers(net):
    image, other, rows = net.input(1, 6, 9, 8), net.input(1, 6, 9, 8, scale=0.031), net.input(5, 33)
    pool = {"kernel_shape": [3, 3], "pads": [1] * 4}
    turned = net.node("Transpose", net.real(rows))
    return [
        *(net.random_conv(image, depthwise=i % 3 == 0) for i in range(6)),
        net.conv(image, 4, [2, 2], groups=2),
        net.dense(rows, 17),
        net.quantize(net.node("MatMul", net.real(rows), turned), (5, 5), 0.7),
        *(net.binary(operator, image, other) for operator in ("Add", "Sub", "Mul")),
        net.unary("MaxPool", image, **pool),
        net.unary("AveragePool", image, **pool),
        net.unary("GlobalAveragePool", image, (1, 6, 1, 1), 0.011),
        net.unary("Softmax", rows, scale=1 / 256, zero=-128),
    ]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("seed", range(3))
def test_layers_need_no_floats_and_differ_only_beside_ties(seed, dtype):
    net = Network(seed, dtype)
    model, inputs = net.model(*single_layers(net)), net.sample()
    assert not floats_in(after(model))
    pairs = zip(in_integers(model, inputs), reference(model, inputs), strict=True)
    errors = np.concatenate([abs(got.astype(int) - want).ravel() for got, want in pairs])
    assert errors.max() <= 1
    assert errors.mean() < 1e-3


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("kernel", "space", "attributes"),
    [
        ((2, 2), (10, 8), {"strides": [2, 2]}),
        ((3, 3), (10, 8), {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}),
        ((4, 1), (15, 8), {"strides": [3, 2], "pads": [1, 0, 0, 0], "output_padding": [0, 1]}),
        ((3, 4), (10, 4), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
        ((3,), (10,), {"strides": [2], "output_shape": [10]}),
    ],
)
def test_a_transposed_convolution_needs_no_floats(kernel, space, attributes, dtype):
    net = Network(0, dtype)
    x, scales = net.input(2, 3, *(5, 4)[: len(kernel)]), net.random.uniform(0.002, 0.004, 6)
    weight = net.constant(net.random.integers(-128, 128, (3, 6, *kernel)) + net.middle, dtype)
    zeros = net.constant(np.arange(6) + net.middle, dtype)
    weight = net.node("DequantizeLinear", weight, net.constant(scales, "f"), zeros, axis=1)
    bias = net.constant(net.random.integers(-2000, 2000, 6) * scales * x.scale, "f")
    y = net.node("Relu", net.node("ConvTranspose", net.real(x), weight, bias, **attributes))
    model, inputs = net.model(net.quantize(y, (2, 6, *space))), net.sample()
    assert not floats_in(after(model))
    (got,), (want,) = in_integers(model, inputs), reference(model, inputs)
    errors = abs(got.astype(int) - want)
    assert errors.max() <= 1 and errors.mean() < 0.01


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_functions_of_a_byte_are_exact_tables(dtype):
    net = Network(0, dtype)
    x = net.input(256)
    functions = ("Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "Relu", "Identity")
    outputs = [net.unary(name, x, scale=0.0123) for name in functions]
    outputs.append(net.unary("Relu", x, scale=x.scale, zero=x.zero - net.middle))
    model, inputs = net.model(*outputs), [np.arange(256).astype(dtype)]
    assert not floats_in(after(model))
    np.testing.assert_array_equal(in_integers(model, inputs), reference(model, inputs))


def test_powers_of_two_keep_their_ties():
    net = Network(1)
    model = net.model(net.dense(net.input(200, 2, scale=0.5), 9, scales=(1 / 64, 1)))
    inputs = net.sample()
    assert not floats_in(after(model))
    np.testing.assert_array_equal(in_integers(model, inputs), reference(model, inputs))


def test_a_sum_that_int32_cannot_hold_stays_in_floats():
    net = Network(0)
    weight = net.node(
        "DequantizeLinear", net.constant(np.full((140_000, 1), 127), "b"), *net.grid(1, 0)
    )
    x = net.input(1, 140_000, scale=1)
    model = net.model(net.quantize(net.node("MatMul", net.real(x), weight), (1, 1), 1e8))
    inputs = [np.full(x.shape, -128, np.int8)]
    assert floats_in(after(model))
    np.testing.assert_array_equal(in_integers(model, inputs), reference(model, inputs))


def weights_in(module):
    products = (op for op in module.walk() if isinstance(op, nn.ConvOp | nn.ContractOp))
    return sum(op.operands[1].type.size for op in products)


@pytest.mark.parametrize("seed", range(8))
def test_dead_channels_go_with_no_change_in_results(seed):
    net = Network(seed)
    y = net.input(1, 3, 6, 5)
    for depthwise in (False, True, False, False, True, True, False):
        y = net.random_conv(y, depthwise, most_stride=1, dead_share=0.4)
    y = net.dense(net.dense(net.flatten(y), 9, dead=(1, 4)), 30)
    model, inputs = net.model(y), net.sample()
    pruned = after(model, RemoveDeadChannels())
    assert weights_in(pruned) < weights_in(after(model))
    np.testing.assert_array_equal(interpret(pruned, inputs), in_integers(model, inputs))


def test_a_dead_channel_stays_where_something_else_reads_it():
    net = Network(0)
    hidden = net.dense(net.input(1, 8), 9, dead=(1, 4))
    model = net.model(hidden, net.dense(hidden, 3))
    assert weights_in(after(model, RemoveDeadChannels())) == weights_in(after(model))
