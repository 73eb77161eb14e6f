"""`rosec weights` goes from a model to a file and back, bit for bit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from rosec import weights_file
from rosec.dialects.arrays import Blob

BRANCHES = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[1, 2] x, bool which) => (float[1, 3] y)
<float[2, 3] w = {0, 0, 0, 0, 0, 0}, float16[3] half = {0, 0, 0}, int64[2] shape = {1, 3}>
{
    bias = Constant <value = float[3] {0, 0, 0}> ()
    p = Gemm(x, w, bias)
    wide = Cast <to = 1> (half)
    q = Mul(p, wide)
    r = If (which) <
        then_branch = a () => (float[1, 3] s) <float[3] up = {0, 0, 0}> { s = Add(q, up) },
        else_branch = b () => (float[1, 3] t) <float[3] down = {0, 0, 0}> { t = Sub(q, down) }
    >
    y = Reshape(r, shape)
}
"""
NORMS = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[1, 2] x) => (float[1, 2] y) <{}> {{ p = Mul(x, a) y = Add(p, {}) }}
"""


def trained(seed):
    """Any bits at all, with NaNs' payloads and negative zeros."""
    model, rng = onnx.parser.parse_model(BRANCHES), np.random.default_rng(seed)
    constant, *_, branches, _ = model.graph.node
    inner = [each.g.initializer[0] for each in branches.attribute]
    for tensor in [*model.graph.initializer[:2], constant.attribute[0].t, *inner]:
        old = numpy_helper.to_array(tensor)
        new = np.frombuffer(rng.bytes(old.nbytes), old.dtype).reshape(old.shape).copy()
        new.flat[0] = -0.0
        new.ravel().view(f"u{old.itemsize}")[1] = 0x7FC00123 if old.itemsize == 4 else 0x7E23
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    return model


def test_the_file_is_the_one_that_a_compilation_writes(rosec):
    assert rosec("weights", "affine.onnx", "-o", "alone.weights").status == 0
    assert rosec("affine.onnx", "--target=c", "--weights=file", "-o", "out").status == 0
    assert Path("alone.weights").read_bytes() == Path("out/affine.weights").read_bytes()


def test_a_tensorflow_lite_model_gives_a_file_and_takes_none(rosec):
    model = Path(__file__).parents[1] / "frontend/tflite/exported/image_float.tflite"
    assert rosec("weights", model, "-o", "net.weights").status == 0
    tensors = weights_file.decoded(Path("net.weights").read_bytes()).tensors
    assert tensors
    assert all(each.array.tobytes() in model.read_bytes() for each in tensors)
    assert "needs an ONNX" in rosec("weights", model, "--from", "net.weights", "-o", "new").err


@pytest.mark.parametrize("is_external", [False, True])
def test_one_training_goes_into_the_model_of_another(rosec, is_external):
    for seed in (0, 1):
        external = {"location": f"{seed}.data", "size_threshold": 0, "convert_attribute": True}
        onnx.save(trained(seed), f"{seed}.onnx", save_as_external_data=is_external, **external)
    assert rosec("weights", "1.onnx", "-o", "1.weights").status == 0
    assert rosec("weights", "0.onnx", "--from", "1.weights", "-o", "other/new.onnx").status == 0
    assert Path("other/new.onnx").read_bytes() == trained(1).SerializeToString()


def test_a_models_own_weights_give_the_model_and_merged_tensors_come_apart(rosec):
    for name, tensors, last in [
        ("fresh", "float[2] a = {1, 1}", "a"),
        ("trained", "float[2] a = {2, 3}, float[2] b = {4, 5}", "b"),
    ]:
        onnx.save(onnx.parser.parse_model(NORMS.format(tensors, last)), f"{name}.onnx")
        rosec("weights", f"{name}.onnx", "-o", f"{name}.weights")
        rosec("weights", "fresh.onnx", "--from", f"{name}.weights", "-o", f"new_{name}.onnx")
    assert Path("new_fresh.onnx").read_bytes() == Path("fresh.onnx").read_bytes()
    session = pytest.importorskip("onnxruntime").InferenceSession("new_trained.onnx")
    assert session.run(None, {"x": np.ones((1, 2), np.float32)})[0].tolist() == [[6, 8]]


def file_with(rosec, array):
    rosec("weights", "affine.onnx", "-o", "own.weights")
    own = weights_file.decoded(Path("own.weights").read_bytes())
    return weights_file.encoded(replace(own, tensors=(Blob(array),)))


@pytest.mark.parametrize(
    ("array", "length", "message"),
    [
        (np.ones((3, 2), np.float32), None, "'w' is [2, 3] in the model, and [3, 2] in the file"),
        (np.full((2, 3), 1e300), None, "'w' is float32 in the model, and a number in the file is"),
        (np.ones((2, 3), np.float32), -1, "truncated or damaged"),
        (np.ones((2, 3), np.float32), 0, "not a weights file"),
    ],
)
def test_a_rejection_says_what_differs_and_writes_nothing(rosec, array, length, message):
    Path("bad.weights").write_bytes(file_with(rosec, array)[:length])
    result = rosec("weights", "affine.onnx", "--from", "bad.weights", "-o", "new.onnx")
    assert (result.status, Path("new.onnx").exists()) == (1, False)
    assert "bad.weights: " in result.err
    assert message in result.err


def test_lost_digits_are_pointed_out(rosec, caplog):
    Path("wide.weights").write_bytes(file_with(rosec, np.full((2, 3), 0.1)))
    assert rosec("weights", "affine.onnx", "--from", "wide.weights", "-o", "new.onnx").status == 0
    assert "more digits than the model's type keeps of 'w'" in caplog.text


def test_an_output_that_is_named_as_weights_is_no_model(rosec):
    Path("saved").write_bytes(saved := file_with(rosec, np.full((2, 3), 0.1)))
    assert rosec("weights", "affine.onnx", "--from", "saved", "-o", "new.weights").status == 0
    assert Path("new.weights").read_bytes() == saved
    options = "--target=mcu", "--train", "--from", "saved"
    assert "writes an ONNX" in rosec("weights", "affine.onnx", *options, "-o", "a.weights").err


def test_only_its_own_results_are_replaced(rosec):
    Path("saved.weights").write_bytes(saved := file_with(rosec, np.ones((2, 3), np.float32)))
    assert "not written by rosec" in rosec("weights", "affine.onnx", "-o", "saved.weights").err
    assert Path("saved.weights").read_bytes() == saved
    for source in ("own.weights", "saved.weights"):
        assert rosec("weights", "affine.onnx", "--from", source, "-o", "new.onnx").status == 0
    for output in ("new.onnx", "own.weights"):
        result = rosec("weights", "new.onnx", "--from", "own.weights", "-o", output)
        assert "is an input of this command" in result.err


def test_a_model_without_real_parameters_gets_no_empty_file(rosec):
    text = "g (int32[2] x) => (int32[2] y) <int32[2] w = {3, 4}> { y = Mul(x, w) }"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + text), "q.onnx")
    result = rosec("weights", "q.onnx", "-o", "q.weights")
    assert result.status == 1 and "--target=mcu" in result.err and not Path("q.weights").exists()
