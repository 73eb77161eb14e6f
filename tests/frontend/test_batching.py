"""`--batch`, against ONNX Runtime on one sample after another."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

from rosec import api
from rosec.checking.verify import verify_on_random_inputs
from rosec.dialects.interface import Interface
from rosec.errors import RosecError
from rosec.onnx_runtime import OnnxRuntime


def model(text, **weights):
    result = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>\n' + text)
    generator = np.random.default_rng(0)
    for name, shape in weights.items():
        values = generator.normal(0, 0.5, shape).astype(np.float32)
        result.graph.initializer.append(numpy_helper.from_array(values, name))
    return result


MODELS = {
    "image": model(
        """g (float[1, 2, 6, 6] x) => (float[1, 4] y) <int64[2] flat = {1, 27}> {
            c = Conv<pads = [1, 1, 1, 1]>(x, k)
            p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            f = Reshape(p, flat)
            m = MatMul(f, w)
            y = Softmax(m) }""",
        k=(3, 2, 3, 3),
        w=(27, 4),
    ),
    "recurrent state": model(
        """g (float[4, 1, 3] x, float[1, 1, 5] h, float[1, 1, 5] c)
            => (float[4, 1, 1, 5] y, float[1, 1, 5] hn, float[1, 1, 5] cn)
            { y, hn, cn = LSTM<hidden_size = 5>(x, w, r, "", "", h, c) }""",
        w=(1, 20, 3),
        r=(1, 20, 5),
    ),
    "all axes, scalars and constants": model(
        """g (float[2, 3] x, float s) => (float total, float[3, 4] joined, float[3, 2] fixed) {
            scaled = Mul(x, s)
            total = ReduceSum<keepdims = 0>(scaled)
            t = Transpose(x)
            joined = Concat<axis = 1>(t, w)
            fixed = Neg(w) }""",
        w=(3, 2),
    ),
    "indices": model(
        """g (float[2, 4] x, int64[2, 1] i) => (float[2, 1] a, float[2, 1, 3] b, float[2, 4] c) {
            a = GatherElements<axis = 1>(x, i)
            b = Gather(table, i)
            n = Neg(a)
            c = ScatterElements<axis = 1>(x, i, n) }""",
        table=(2, 3),
    ),
    "a branch for each sample": model(
        """g (float[1, 3] x, bool flag) => (float[1, 3] y) {
            m = MatMul(x, w)
            y = If(flag) <then_branch = a () => (float[1, 3] p) { p = Tanh(m) },
                          else_branch = b () => (float[1, 3] q) { q = Neg(x) }> }""",
        w=(3, 3),
    ),
}


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "jit") for name in MODELS), ("recurrent state", "fortran")]
)
def test_each_sample_gets_what_it_would_alone(check_model, name, target):
    source, generator = MODELS[name], np.random.default_rng(1)
    arguments = Interface.of(api.import_module(source, api.Options("llvm"))).inputs

    def random(argument):
        values = generator.normal(size=argument.shape)
        return np.asarray(values if argument.dtype.kind == "f" else values > 0, argument.dtype)

    def stacked(arrays):
        return np.concatenate(arrays) if arrays[0].shape[:1] == (1,) else np.stack(arrays)

    samples = [{each.name: random(each) for each in arguments} for _ in range(37)]
    outputs = map(OnnxRuntime(source).run, samples)
    expected = [stacked(arrays) for arrays in zip(*outputs, strict=True)]
    inputs = {each.name: stacked([sample[each.name] for sample in samples]) for each in arguments}
    check_model(source, inputs, target, expected=expected, batch=True)


@pytest.mark.parametrize("name", MODELS)
def test_the_batch_is_tiled_unless_samples_branch(build_model, name):
    manifest = build_model(MODELS[name], batch=True).manifest
    assert manifest.batch == "batch"
    assert isinstance(manifest.scratch_bytes, int) or "branch" in name


@pytest.mark.parametrize("name", ["recurrent state", "all axes, scalars and constants"])
def test_verify_asks_the_reference_for_each_sample(name):
    report = verify_on_random_inputs(MODELS[name], api.Options("llvm", batch=True))
    assert report.passed and report.reference.endswith("a sample at a time")


def test_open_dimensions_are_refused():
    source = model("g (float[n, 3] x) => (float[n, 3] y) { y = Neg(x) }")
    with pytest.raises(RosecError, match="--dim n=N"):
        api.compile_model(source, api.Options("llvm", batch=True))
