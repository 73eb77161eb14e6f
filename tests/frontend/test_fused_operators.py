"""What ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from small_models import Input, agrees, normal, one_node, parse, reference, refusal

from rosec.frontend.onnx.table import MICROSOFT

ROWS, IMAGE = Input(normal(4, 3, 6), ["batch", 3, 6]), Input(normal(2, 3, 5, 5))


def fused(op_type, *operands, **attributes):
    return one_node(op_type, *operands, domain=MICROSOFT, opset=1, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
@pytest.mark.parametrize("residual", [None, Input(normal(2, 4, 3, 3))], ids=["alone", "added"])
def test_convolution(activation, parameters, residual):
    settings = {"activation": activation, "activation_params": parameters or None}
    agrees(*fused("FusedConv", IMAGE, normal(4, 3, 3, 3), normal(4), residual, **settings))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, {}) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")),
        *((name, {"alpha": 0.3}) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("Selu", {"alpha": 1.2, "gamma": 0.7}),
    ],
)
def test_dense_layer(activation, parameters):
    settings = {f"activation_{name}": value for name, value in parameters.items()}
    operands = Input(normal(5, 3)), normal(4, 3), normal(4)
    agrees(*fused("FusedGemm", *operands, activation=activation, transB=1, beta=0.5, **settings))


@pytest.mark.parametrize("flags", range(16))
def test_product(flags):
    names = "transA", "transB", "transBatchA", "transBatchB"
    settings = {name: flags >> bit & 1 for bit, name in enumerate(names)}
    a, b = (Input(normal(3, 3, 3, 3, seed=seed)) for seed in (0, 1))
    agrees(*fused("FusedMatMul", a, b, alpha=0.5, **settings))


def test_a_vector_is_not_transposed():
    agrees(*fused("FusedMatMul", ROWS, normal(6), transB=1))


def test_forms_of_gelu():
    for op_type, *bias in [
        ["Gelu"],
        ["QuickGelu"],
        ["FastGelu"],
        ["FastGelu", normal(6)],
        ["BiasGelu", normal(6)],
    ]:
        agrees(*fused(op_type, ROWS, *bias))


@pytest.mark.parametrize("skip", [(4, 3, 6), (3, 6)])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_normalisation_of_a_sum(skip, count):
    operands = Input(ROWS.array), normal(*skip, seed=1), *(normal(6, seed=k) for k in range(count))
    model, inputs = fused("SkipLayerNormalization", *operands, outputs=4, epsilon=0.1)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    agrees(model, inputs)


def test_simplified_normalisation():
    agrees(*one_node("SimplifiedLayerNormalization", ROWS, normal(6), epsilon=0.1))


def test_products_of_bytes():
    weight, scales, bias = (40 * normal(6, 5)).astype("i1"), abs(normal(5)), normal(5)
    # Small enough that x86's sums of two products do not saturate.
    weight, zeros = np.clip(weight, -60, 60), np.int8([0, 1, -2, 0, 3])
    agrees(*fused("DynamicQuantizeMatMul", ROWS, weight, scales, zeros, bias))
    x = Input(abs(50 * normal(4, 6)).astype("u1"))
    agrees(*fused("MatMulIntegerToFloat", x, weight, np.float32(0.1), scales, np.uint8(9), zeros))


def test_a_file_that_the_optimiser_saved(tmp_path, check_model):
    model = parse("""g (float[batch, 2, 4, 4] x) => (float[batch, batch] y)
        <float low = {0}, float high = {6}, float half = {0.5}> {
        c = Conv(x, w)  r = Clip(c, low, high)  f = Flatten(r)  d = Gemm(f, v)  e = Selu(d)
        s = Sigmoid(e)  q = Mul(e, s)  t = Transpose(q)  p = MatMul(q, t)  y = Mul(p, half)
    }""")
    weights = {"w": normal(3, 2, 3, 3), "v": normal(12, 5) / 9}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), settings)
    saved, x = onnx.load(tmp_path / "fused.onnx"), normal(3, 2, 4, 4)
    assert {"FusedConv", "FusedGemm", "FusedMatMul"} <= {node.op_type for node in saved.graph.node}
    check_model(saved, [x], expected=reference(model, [x]))


def test_refusals():
    weight = normal(4, 3, 3, 3)
    assert "'Odd' is not supported" in refusal(
        fused("FusedConv", IMAGE, weight, activation="Odd")[0]
    )
    assert "2 parameters" in refusal(fused("FusedConv", IMAGE, weight, activation="Clip")[0])
    blocked, _ = one_node("Conv", IMAGE, weight, domain="com.microsoft.nchwc", opset=1)
    assert "ORT_ENABLE_EXTENDED" in refusal(blocked)
