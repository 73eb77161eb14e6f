"""The weights of a retrained model give that model's results, or they are refused."""

import numpy as np
import onnx
import pytest
from onnx import helper

import rosec
from rosec import weights_file
from rosec.driver import weights
from rosec.frontend import parameters_of

onnxruntime = pytest.importorskip("onnxruntime")

X = np.array([[0.5, 2], [3, 0.25]], np.float32)


def model(body, stored="", functions=""):
    opsets = '<ir_version: 10, opset_import: ["" : 17, "ai.onnx.ml" : 3, "own" : 1]>'
    graph = f"g (float[2, 2] x) => (float[2, 2] y) {f'<{stored}>' * bool(stored)} {{ {body} }}"
    return onnx.parser.parse_model(f"{opsets} {graph} {functions}")


def from_torch(source, *arguments):
    """With the note that `torch.onnx.export` leaves on each node."""
    for node, names in zip(source.graph.node, arguments, strict=True):
        call = f"%out = call_function[target=torch.ops.aten.f](args = (%x, {names}), kwargs = {{}})"
        helper.set_metadata_props(node, {"pkg.torch.onnx.fx_node": call})
    return source


def jit(source):
    return rosec.jit(source, rosec.Options("llvm", weights="file"))


def expected(source):
    return onnxruntime.InferenceSession(source.SerializeToString()).run(None, {"x": X})[0]


def branches(first, second):
    return model(f"""total = ReduceSum <keepdims = 0> (x) which = Cast <to = 9> (total)
        y = If (which) <
          then_branch = a () => (float[2, 2] s) <float[2] w = {{{first}}}> {{ s = Mul(x, w) }},
          else_branch = b () => (float[2, 2] s) <float[2] w = {{{second}}}> {{ s = Add(x, w) }}>""")


def pipeline(offset, scale, coefficients, intercepts):
    return model(f"""s = ai.onnx.ml.Scaler <offset = {offset}, scale = {scale}> (x)
        y = ai.onnx.ml.LinearRegressor
            <coefficients = {coefficients}, intercepts = {intercepts}, targets = 2> (s)""")


def classifier(coefficients):
    return model(f"""label, y = ai.onnx.ml.LinearClassifier <coefficients = {coefficients},
        intercepts = [1.0, 2.0], classlabels_ints = [0, 1], post_transform = "SOFTMAX"> (x)""")


W, V = "float[2, 2] w = {1, 2, 3, 4}", "float[2, 2] v = {5, 6, 7, 8}"
LAYERS = "%p_layers_0_weight", "%p_layers_1_weight"
NORM = "%p_weight, %p_bias, %b_mean, %b_var"
ONES_AND_ZEROS = "float[2] a = {1, 1}, float[2] b = {0, 0}"
PAIRS = {
    "layers that were copies": (
        from_torch(model("p = MatMul(x, w) y = MatMul(p, w)", W), *LAYERS),
        from_torch(model("p = MatMul(x, w) y = MatMul(p, v)", f"{W}, {V}"), *LAYERS),
    ),
    "a bias of zeros that was dropped": (
        from_torch(model("y = Gemm(x, w)", W), "%p_weight, %p_bias"),
        from_torch(model("y = Gemm(x, v, b)", V + ", float[2] b = {1, 2}"), "%p_weight, %p_bias"),
    ),
    "one tensor twice in a node": (
        from_torch(model("y = BatchNormalization(x, a, b, b, a)", ONES_AND_ZEROS), NORM),
        model(
            "y = BatchNormalization(x, a, b, c, d)",
            ", ".join(f"float[2] {name} = {{{n}, 2}}" for n, name in enumerate("abcd", 3)),
        ),
    ),
    "one name in two branches": (branches("1, 2", "3, 4"), branches("5, 6", "7, 8")),
    "a learned exponent": (
        model("y = Pow(x, p)", "float[1] p = {3}"),
        model("y = Pow(x, p)", "float[1] p = {2.5}"),
    ),
    "scaler and regressor": (
        pipeline([0.0, 0.0], [1.0, 1.0], [1.0, 1.0, 0.0, 0.0], [0.0, 0.0]),
        pipeline([1.0, 2.0], [3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [9.0, 0.5]),
    ),
    "classifier": (classifier([0.0, 0.0, 0.0, 0.0]), classifier([0.5, -1.0, 0.25, 2.0])),
}


@pytest.mark.parametrize(("fresh", "trained"), PAIRS.values(), ids=PAIRS)
def test_a_trained_model_fits_the_code_of_a_fresh_one(fresh, trained, tmp_path):
    function = jit(fresh)
    np.testing.assert_allclose(function(X), expected(fresh), rtol=1e-6)
    np.testing.assert_allclose(function.with_weights(trained)(X), expected(trained), rtol=1e-6)
    (tmp_path / "file").write_bytes(weights.file_of(trained))
    rewritten = onnx.load_from_string(weights.model_with(fresh, tmp_path / "file"))
    assert np.array_equal(expected(rewritten), expected(trained))
    weights_file.matched(parameters_of(trained), parameters_of(fresh))


@pytest.mark.parametrize("notes", [None, ("%p_weight", "%p_weight, %p_other_bias")])
def test_tied_weights_stay_one_parameter(notes):
    source = model("p = MatMul(x, w) y = MatMul(p, w)", W)
    assert parameters_of(from_torch(source, *notes) if notes else source).names == ("w",)


def machine(rho):
    return model(f"""s = ai.onnx.ml.SVMRegressor <coefficients = [1.0, 2.0], rho = [{rho}],
        kernel_params = [0.0, 0.0, 0.0], n_supports = 0, one_class = 0> (x)
        y = Add(x, s)""")


def function_with(default=1.0, inner=1, index=0):
    """Its own names are those of the graph's tensors too."""
    function = f"""<domain: "own", opset_import: ["" : 17]> f <slope: float = {default}> (at) => (r)
        {{ w = Constant <value = float[1] {{{inner}}}> () s = Mul(at, w)
           r = LeakyRelu <alpha: float = @slope> (s) }}"""
    body = "p = MatMul(x, w) q = Gather(p, at) y = own.f(q)"
    return model(body, f"{W}, int64[2] at = {{{index}, 1}}", function)


def resized(scales):
    body = 'y = Resize <mode = "linear"> (x, , s)'
    return model(body, f"float[2] s = {{1, {scales}}}")


@pytest.mark.parametrize(
    ("compiled", "others", "message"),
    [
        (machine(1.0), [machine(2.0)], "other nodes"),
        (
            function_with(),
            [function_with(default=2.0), function_with(inner=2), function_with(index=1)],
            "other nodes",
        ),
        (resized(1), [resized(1.25)], "'s' has other values, and they are in the code"),
    ],
    ids=["support vectors", "functions", "scales"],
)
def test_numbers_that_are_part_of_the_code_cannot_change_unseen(compiled, others, message):
    function = jit(compiled)
    np.testing.assert_allclose(function.with_weights(compiled)(X), expected(compiled), rtol=1e-6)
    for other in others:
        with pytest.raises(rosec.RosecError, match=message):
            function.with_weights(other)
