"""Single operators against ONNX Runtime, or against numpy where that has no such case."""

import math

import numpy as np
import pytest
from random_nodes import MAKERS, Dice
from small_models import Input, agrees, floats, imported, normal, one_node, operations, refusal

from rosec.dialects import index, nn
from rosec.dialects.interpreter import interpret


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_random_nodes(make):
    for seed in range(20):
        agrees(*make(Dice(seed)))


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_random_nodes_compiled(make, check_model):
    check_model(*make(Dice(3)))


def as_parts(numbers):
    return np.stack([numbers.real, numbers.imag], axis=-1)


# Direct, split once and twice, a small prime factor, and large prime factors.
LENGTHS = [1, 2, 12, 65, 256, 8192, 127, 2 * 67, 131, 3 * 257]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("inverse", [0, 1])
def test_complex_transform(length, inverse):
    x = normal(2, length, 3, 2, dtype=np.float64)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x[..., 0] + 1j * x[..., 1], axis=1)
    agrees(*one_node("DFT", Input(x), None, 1, inverse=inverse), [as_parts(expected)])


@pytest.mark.parametrize("length", LENGTHS[1:])
@pytest.mark.parametrize("shape", [None, ["batch", "n", 1]], ids=["fixed", "symbolic"])
def test_real_transform_of_a_padded_or_cut_signal(length, shape):
    x = normal(2, 100, 1, dtype=np.float64)
    expected = as_parts(np.fft.rfft(x[..., 0], length))
    agrees(*one_node("DFT", Input(x, shape), length, onesided=1), [expected])


@pytest.mark.parametrize("length", [None, 7, 8, 40, 131, 200])
def test_transform_back_to_real(length):
    x = normal(2, 9, 2, dtype=np.float64)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None]
    agrees(*one_node("DFT", Input(x), length, inverse=1, onesided=1), [expected])


@pytest.mark.parametrize("inverse", [0, 1])
def test_transform_of_a_symbolic_length(inverse):
    agrees(*one_node("DFT", Input(normal(2, 10, 2), ["batch", "n", 2]), inverse=inverse))


@pytest.mark.parametrize("length", [2**16, 3**10, 10007])
def test_the_work_of_a_transform_is_n_log_n(length):
    model, _ = one_node("DFT", Input(np.zeros((1, length, 2), np.float32)))
    products = [op for op in imported(model).walk() if isinstance(op, nn.ContractOp)]
    work = sum(index.product(op.extents.values()) for op in products)
    assert work < 300 * length * math.log2(length) < length**2


def test_short_time_transform():
    signal = Input(normal(2, 50, 1), ["batch", "time", 1])
    agrees(*one_node("STFT", signal, 3, np.hanning(16).astype(np.float32)))


@pytest.mark.parametrize("count", [6, 24], ids=["selected", "sorted"])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_puts_nan_above_infinity_and_keeps_zeros_in_order(count, largest):
    x = np.tile(floats(0.0, np.inf, np.nan, -0.0, -np.inf, -np.nan), 4)
    ranks = np.tile([1, 2, 3, 1, 0, 3], 4)
    order = np.argsort(-ranks if largest else ranks, kind="stable")[:count]
    agrees(*one_node("TopK", Input(x), [count], outputs=2, largest=largest), [x[order], order])


def test_log_softmax_keeps_the_digits_of_a_confident_class():
    model, inputs = one_node("LogSoftmax", Input(floats(0, -20, -20)))
    (y,) = interpret(imported(model), inputs)
    assert y[0] == pytest.approx(-2 * math.exp(-20), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_scatter_mean_of_integers_rounds_down_and_does_not_overflow(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    x, updates = np.array([high, low, 5], dtype), np.array([high, high - 1, low + 1], dtype)
    model = one_node("ScatterElements", Input(x), [0, 0, 1], updates, reduction="mean", opset=29)
    agrees(*model, [np.array([high - 1, low, 5], dtype)])


def test_a_negative_pad_may_reach_into_the_other_side():
    agrees(*one_node("Pad", Input(floats(1, 2, 3)), [-4, 3], np.float32(9)), [floats(9, 9)])


def test_gemm_keeps_leading_axes():
    a, b = normal(2, 4, 3), normal(5, 4)
    model = one_node("Gemm", Input(a), b, transA=1, transB=1, opset=29)
    agrees(*model, [a.transpose(0, 2, 1) @ b.T])


@pytest.mark.parametrize("scale", [0.6, 1 / 3, 2.5])
def test_resize_of_a_symbolic_extent_by_a_rounded_scale(scale):
    for extent in (15, 16):
        x = Input(normal(1, 1, 2, extent), [1, 1, 2, "width"])
        agrees(*one_node("Resize", x, None, floats(1, 1, 1, scale), mode="linear"))


def test_nan_spreads_only_to_the_neighbours_in_a_resize():
    x = normal(1, 1, 6, 6)
    x[0, 0, 3, 3] = np.nan
    agrees(*one_node("Resize", Input(x), None, floats(1, 1, 2, 2), mode="linear"))


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Gather", [[4, 2, 0]], {"axis": 2}),
        ("Resize", [None, floats(1, 1, 2, 3)], {}),
        *(("Pad", [[0, 0, 1, 2, 0, 0, 2, 1]], {"mode": m}) for m in ("edge", "reflect", "wrap")),
    ],
)
def test_regular_moves_need_no_gather(op_type, operands, attributes):
    x = Input(normal(2, 1, 5, 4), ["batch", 1, 5, 4])
    assert "nn.gather" not in operations(agrees(*one_node(op_type, x, *operands, **attributes)))


def test_selections_by_constants():
    x, mask = normal(2, 4), np.array([True, False, True, True])
    agrees(*one_node("Compress", Input(x), mask, axis=1))
    agrees(*one_node("NonZero", x > 0))
    agrees(*one_node("Unique", floats(2, 1, 1, 3, 2), outputs=4, sorted=0))


def test_dynamic_quantization():
    agrees(*one_node("DynamicQuantizeLinear", Input(normal(3, 9)), outputs=3))


def test_lstm_with_dynamic_quantization():
    dice = Dice(0)
    weights = [dice.integers(np.int8, 1, rows, 8) // 2 for rows in (3, 2)]
    steps = [floats(0.01), np.zeros(1, np.int8)] * 2
    operands = [Input(normal(4, 2, 3)), *weights, normal(1, 16), None, None, None, None, *steps]
    agrees(
        *one_node("DynamicQuantizeLSTM", *operands, hidden_size=2, domain="com.microsoft", opset=1)
    )


@pytest.mark.parametrize(
    ("op_type", "dtype", "operands", "attributes", "cause"),
    [
        ("Gather", "f", [[0, 1, 9]], {}, "index 9 is outside"),
        ("Gather", "f", [[1, 4, 7]], {"axis": 2}, "index 7 is outside"),
        ("Resize", "u1", [None, floats(1, 1, 2, 2)], {"mode": "linear"}, "rounded"),
        ("Resize", "f", [None, floats(1, 1, 2, 2)], {"mode": "area"}, "mode 'area'"),
        ("TopK", "f", [Input([2])], {}, "--bind x1="),
        ("TopK", "f", [[9]], {}, "k is 9"),
        ("LeakyRelu", "i4", [], {}, "floating-point"),
        ("Relu", "f", [], {"slope": 2.0}, "attribute 'slope'"),
        (
            *("AveragePool", "f", []),
            {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 2]}
            | {"ceil_mode": 1, "count_include_pad": 1},
            "differently",
        ),
    ],
)
def test_refused(op_type, dtype, operands, attributes, cause):
    model, _ = one_node(op_type, Input(np.zeros((2, 1, 6, 6), dtype)), *operands, **attributes)
    message = refusal(model)
    assert cause in message
    assert f"node 'it' ({op_type})" in message


WILD = floats(np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, 0.5, -7).reshape(2, 4)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_wild_points_are_sampled_within_bounds(padding, build_model):
    points = Input(WILD.reshape(1, 2, 2, 2))
    model, inputs = one_node("GridSample", Input(normal(1, 1, 3, 3)), points, padding_mode=padding)
    (y,) = build_model(model, "mcu-host").run(inputs)
    assert np.isnan(y[0, 0, 0, 0])
    assert np.isfinite(y[0, 0, 1, 1])
