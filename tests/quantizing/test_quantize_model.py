"""The int8 model that `--quantize` makes, and what the report says of it."""

import logging
import tempfile

import numpy as np
import onnx
import pytest

import rosec
from rosec.onnx_runtime import OnnxRuntime
from tests.quantizing.networks import mlp, network, normal

X = normal(100, 8)


def quantize(model, samples=None, **options):
    return rosec.quantize_model(
        model, rosec.Options("mcu", quantize=samples or {"x": X}, **options)
    )


def count(result, kind):
    return sum(node.op_type == kind for node in result.model.graph.node)


def scale(result, tensor):
    (found,) = (x for x in result.model.graph.initializer if x.name == f"{tensor}_scale")
    return onnx.numpy_helper.to_array(found)


def test_a_cnn_with_batch_normalisation_reaches_the_microkernels():
    model = network(
        """(float[1, 4, 8, 8] x) => (float[1, 4] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w)
            b = BatchNormalization(a, gain, shift, mean, variance)
            c = Relu(b)
            d = Conv<pads = [1, 1, 1, 1], group = 8>(c, depthwise)
            e = Add(c, d)
            f = Relu(e)
            g = GlobalAveragePool(f)
            h = Flatten(g)
            i = MatMul(h, v)
            j = Add(i, bias)
            k = BatchNormalization<epsilon = 0.5>(j, gain, shift, mean, variance)
            l = Relu(k)
            y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(l, u, row)
        }""",
        opset=9,
        w=(8, 4, 3, 3),
        depthwise=(8, 1, 3, 3),
        v=(8, 8),
        u=(4, 8),
        row=(1, 4),
        bias=(8,),
        gain=(8,),
        shift=(8,),
        mean=(8,),
        variance=np.linspace(0.5, 2, 8),
    )
    samples = {"x": normal(60, 4, 8, 8)}
    result = quantize(model, samples)
    assert count(result, "BatchNormalization") == count(result, "Relu") == 0
    assert result.outputs[0].snr > 30
    layers = rosec.inspect_model(model, rosec.Options("mcu", quantize=samples)).layers
    routines = [layer.microkernel for layer in layers if layer.microkernel]
    assert routines == ["conv", "depthwise", "add", "dense", "dense"]


def test_the_report_is_the_error_of_the_compiled_code_on_samples_that_set_no_scale():
    x = X[:5]
    whole = quantize(mlp(), {"x": x})
    assert (whole.calibration_samples, whole.held_out_samples) == (4, 1)
    steps = [np.ptp(np.delete(x, n, 0)) / 255 for n in range(5)]
    got = rosec.jit(mlp(), rosec.Options("llvm", quantize={"x": x}))(x)
    (want,) = OnnxRuntime(mlp()).run({"x": x})
    errors, (output,) = np.abs(got - want), whole.outputs
    held_out = np.abs(errors.max(axis=1) - output.max_error).argmin()
    assert output.max_error == pytest.approx(errors[held_out].max(), rel=1e-3)
    assert output.rms_error == pytest.approx(np.sqrt(np.mean(errors[held_out] ** 2)), rel=1e-3)
    ratio = np.linalg.norm(want[held_out]) / np.linalg.norm(errors[held_out])
    assert output.snr == pytest.approx(20 * np.log10(ratio), abs=0.01)
    assert scale(whole, "x") == pytest.approx(steps[held_out])


def test_exactly_the_held_out_samples_are_missing_from_the_ranges():
    # Each sample has a feature to itself, and so a hidden tensor whose scale gives it away.
    outputs = ", ".join(f"float[n, 1] y{n}" for n in range(10))
    body = "\n".join(f"y{n} = MatMul(x, w{n})" for n in range(10))
    weights = {f"w{n}": np.eye(10)[:, n : n + 1] for n in range(10)}
    result = quantize(
        network(f"(float[n, 10] x) => ({outputs}) {{ {body} }}", **weights), {"x": np.eye(10)}
    )
    unseen = [n for n in range(10) if scale(result, f"y{n}") != pytest.approx(1 / 255)]
    assert len(unseen) == 2
    assert [n for n, output in enumerate(result.outputs) if output.max_value] == unseen


def test_the_worst_layer_is_the_one_at_fault_and_not_those_after_it(caplog):
    # One feature is so large that its steps swallow the others, and the next layer ignores it.
    model = network(
        """(float[n, 8] x) => (float[n, 8] y, int64[n] label) {
            spread = Gemm(x, w)
            swamped = Gemm(spread, v)
            y = Gemm(swamped, u)
            label = ArgMax<axis = 1, keepdims = 0>(y)
        }""",
        w=np.diag([300] + [1] * 7),
        v=np.diag([0] + [1] * 7),
        u=(8, 8),
    )
    result = quantize(model)
    layers = {layer.name: layer for layer in result.layers}
    assert result.layers[0].name == "swamped"
    assert layers["y"].snr > 25 and layers["y"].cumulative_snr < 10
    scores, label = result.outputs
    assert label.snr is None and scores.agreement == label.agreement < 0.9
    assert "int8 loses much of 'y'" in caplog.text


def test_scaling_at_the_ends_stays_float_and_an_activation_is_rounded_once():
    sizes = 10.0 ** np.arange(-4, 4)
    model = network(
        """(float[n, 8] x) => (float[n, 8] y) {
            scaled = Mul(x, inverse)
            a = Gemm(scaled, w)
            gate = Sigmoid(a)
            swish = Mul(a, gate)
            b = Gemm(swish, v)
            y = Mul(b, sizes)
        }""",
        inverse=1 / sizes,
        w=(8, 8),
        v=(8, 8),
        sizes=sizes,
    )
    result, feed = quantize(model, {"x": X * sizes}), {"x": np.float32(X * sizes)}
    assert count(result, "QuantizeLinear") == 4
    (got,), (want,) = (OnnxRuntime(each).run(feed) for each in (result.model, model))
    assert (np.std(got - want, axis=0) < 0.1 * np.std(want, axis=0)).all()


@pytest.mark.parametrize(
    ("node", "shape", "weights"),
    [
        ("MatMul(w, x)", (8, 3), {"w": (5, 8)}),
        ("MatMul(x, w)", (3, 8), {"w": (8,)}),
        ("MatMul(x, w)", (2, 3, 8), {"w": (2, 8, 5)}),
        ("Gemm<transA = 1>(x, w, b)", (8, 3), {"w": (8, 5), "b": ()}),
        ("Gemm<beta = -2.0>(x, w, b)", (3, 8), {"w": (8, 5), "b": (3, 1)}),
        ("Gemm<transB = 1, beta = 3.0>(x, x, b)", (3, 8), {"b": (3,)}),
        ("ConvTranspose<group = 2>(x, w, b)", (1, 4, 5), {"w": (4, 3, 2), "b": (6,)}),
    ],
)
def test_weights_whose_filters_lie_on_another_axis(node, shape, weights):
    model = network(f"(float{[*shape]} x) => (float[] y) {{ y = {node} }}", **weights)
    result = quantize(model, {"x": normal(60, *shape)})
    assert result.outputs[0].snr > 25 and not result.float_layers


def test_a_dead_filter_does_not_send_its_layer_back_to_float():
    w = normal(8, 16, 3, 3) / 10
    w[2] *= 1e-5
    text = "(float[1, 16, 6, 6] x) => (float[1, 8, 4, 4] y) { y = Conv(x, w, b) }"
    options = rosec.Options("mcu", quantize={"x": normal(60, 16, 6, 6)})
    layers = rosec.inspect_model(network(text, w=w, b=[2] * 8), options).layers
    assert "conv" in [layer.microkernel for layer in layers]


def test_a_transposed_convolution_reaches_the_microkernels():
    text = """(float[1, 8, 6, 6] x) => (float[1, 4, 13, 13] y) {
        y = ConvTranspose<strides = [2, 2]>(x, w, b) }"""
    options = rosec.Options("mcu", quantize={"x": normal(60, 8, 6, 6)})
    layers = rosec.inspect_model(network(text, w=(8, 4, 3, 3), b=(4,)), options).layers
    assert "conv" in [layer.microkernel for layer in layers]


def test_an_output_that_feeds_a_relu_keeps_its_negative_values():
    text = "(float[n, 8] x) => (float[n, 4] y, float[n, 4] z) { y = Gemm(x, w) z = Relu(y) }"
    assert min(each.snr for each in quantize(network(text, w=(8, 4))).outputs) > 20


def test_layers_after_an_operator_without_shape_inference_in_the_newest_opset():
    model = network(
        """(float[n, 8] x) => (float[n, 4] y) {
            scaled = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)
            product = MatMul(scaled, w)
            y = Add(product, b)
        }""",
        opset=onnx.defs.onnx_opset_version(),
        w=(8, 4),
        b=(1, 4),
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    result = quantize(model)
    assert [(x.name, x.operator) for x in result.layers] == [("product", "Gemm")]
    assert result.outputs[0].snr > 20


def test_a_recurrent_layer_is_named_as_left_in_float():
    model = network(
        """(float[5, batch, 8] x) => (float[1, batch, 3] y) {
            steps, last = GRU<hidden_size = 4>(x, w, r)
            y = MatMul(last, v)
        }""",
        w=(1, 12, 8),
        r=(1, 12, 4),
        v=(4, 3),
    )
    result = quantize(model, {"x": normal(5, 60, 8)})
    assert result.float_layers == ("steps (GRU)",) and result.calibration_samples == 48
    assert "left in float: steps (GRU)" in str(result)


def test_order_copies_types_and_target_do_not_change_the_model():
    first = quantize(mlp()).model
    shuffled = np.concatenate([X[::-1], X[:30]]).astype(np.float64)
    other = rosec.quantize_model(mlp(), rosec.Options("fortran", quantize={"x": shuffled}))
    assert other.model.SerializeToString() == first.SerializeToString()
    assert other.calibration_samples == 80


def test_more_samples_than_the_quantiser_takes_at_once():
    x = np.random.default_rng(0).uniform(-1, 1, (1400, 8))
    result = quantize(mlp(), {"x": x})
    assert result.calibration_samples == 1120
    assert scale(result, "x") == pytest.approx(2 / 255, rel=1e-3)


@pytest.mark.parametrize(
    ("batch", "options"),
    [(1, {}), (7, {}), (1, {"batch": True}), ("?", {}), ("n", {"dims": {"n": 64}})],
)
def test_a_fixed_batch_takes_any_number_of_samples(batch, options):
    result, usual = quantize(mlp(batch), **options), quantize(mlp())
    assert (result.calibration_samples, result.held_out_samples) == (80, 20)
    assert result.outputs[0].snr == pytest.approx(usual.outputs[0].snr, abs=0.1)
    assert result.model.graph.input == mlp(batch).graph.input


def test_a_state_is_calibrated_as_it_builds_up():
    model = network(
        """(float[1, 8] x, float[1, 8] old) => (float[1, 4] y, float[1, 8] new) {
            new = Add(old, x)
            y = MatMul(new, w)
        }""",
        w=(8, 4),
    )
    result = quantize(model, {"x": np.ones((50, 8))}, state={"old": "new"})
    assert scale(result, "new") == pytest.approx(40 / 255)
    # The last ten calls go beyond what calibration saw.
    (output,) = result.outputs
    assert output.name == "y" and output.max_error > 0.15 * output.max_value


def test_a_bound_input_becomes_int8_weights():
    model = network("(float[n, 8] x, float[8, 4] w) => (float[n, 4] y) { y = MatMul(x, w) }")
    w = normal(8, 4).astype(np.float64)
    assert scale(quantize(model, bind={"w": w}), "w").shape == (4,)
    function = rosec.jit(model, rosec.Options("llvm", quantize={"x": X}, bind={"w": w}))
    x = X / 2  # so that nothing is clipped
    assert 1e-3 < np.std(function(x) - x @ w) / np.std(x @ w) < 0.05


def test_the_quantiser_leaves_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    model = mlp()
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 2
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "unused"))
    before = model.SerializeToString()
    quantize(model)
    assert capfd.readouterr() == ("", "") and [*tmp_path.iterdir()] == []
    assert logging.getLogger().handlers == logging.getLogger().filters == []
    assert model.SerializeToString() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[n, 8] x) => (float[n, 8] y) { y = Relu(x) }", "no float32 Conv"),
        ("(double[8] x) => (double y) { y = MatMul(x, x) }", "export this one in float32"),
        ("(float[8] x) => (float y) { l = Log(x) y = MatMul(l, x) }", "an infinity in '[ly]'"),
    ],
)
def test_models_that_have_no_int8_form(text, message):
    with pytest.raises(rosec.RosecError, match=message):
        quantize(network(text))


@pytest.mark.parametrize("samples", [X, "samples.npy", {}])
def test_samples_go_by_the_name_of_their_input(samples):
    with pytest.raises(rosec.UsageError, match='"x": array'):
        rosec.quantize_model(mlp(), rosec.Options("mcu", quantize=samples))
