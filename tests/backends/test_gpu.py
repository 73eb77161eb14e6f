"""`--target=gpu` on the emulator, with sanitizers, and with the threads in each order."""

from dataclasses import replace

import numpy as np
import pytest
from callers import affine, model
from onnx import numpy_helper

from rosec import api
from rosec.dialects.status import Status
from rosec.errors import RosecError
from rosec.harness.build import Place, built
from rosec.harness.program import Checks, StatusError
from rosec.onnx_runtime import OnnxRuntime


def with_weights(text, **shapes):
    graph, random = model(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        array = random.normal(size=shape) / np.sqrt(np.prod(shape) / min(shape[0], shape[-1]))
        graph.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return graph


def dense(width):
    text = """g (float[n, 6] x) => (float[n, 5] y)
        { a = MatMul(x, u)  b = Tanh(a)  c = MatMul(b, v)  d = Relu(c)  y = MatMul(d, w) }"""
    return with_weights(text, u=(6, width), v=(width, width), w=(width, 5))


def draw(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def text_of(source, suffix=".cu", **options):
    artifact = api.compile_model(source, api.Options("gpu", name="net", **options))
    return artifact.files["net" + suffix].decode()


def test_a_thread_takes_a_sample_of_a_batch_on_any_axis(check_model):
    text = """g (float[2, n, 4] x, float[3] b) => (float[2, n, 3] y)
        { a = MatMul(x, w)  y = Add(a, b) }"""
    source = with_weights(text, w=(4, 3))
    assert "A thread takes one sample" in text_of(source)
    check_model(source, [draw(2, 131, 4), draw(3)], "gpu-host", thread_order="reverse")


def test_a_block_takes_a_tile_and_a_sample_has_the_same_bits_in_any(build_model):
    source, x = dense(96), draw(75, 6)
    assert "A block takes a tile" in text_of(source)
    program = build_model(source, "gpu-host", thread_order="random", reproducible=True)
    (y,), (alone,), (none,) = program.stream([[x], [x[70:71]], [x[:0]]])
    np.testing.assert_allclose(y, OnnxRuntime(source).run({"x": x})[0], rtol=1e-4, atol=1e-6)
    assert alone.tobytes() == y[70].tobytes() and none.shape == (0, 5)


def test_without_its_barriers_a_block_is_wrong():
    source, x, options = dense(96), draw(9, 6), api.Options("gpu", name="net")
    artifact = api.compile_model(source, options)
    text = artifact.files["net.cu"].replace(b"__syncthreads();", b"")
    artifact = replace(artifact, files={**artifact.files, "net.cu": text})
    with built(artifact, options, Place.HOST, Checks(flags=(), thread_order="forward")) as program:
        assert not np.allclose(program.run([x])[0], OnnxRuntime(source).run({"x": x})[0], atol=0.01)


def test_large_scratch_lies_in_slots_with_weights_from_a_file(check_model):
    text = """g (float[n, 1, 40, 40] x) => (float[n, 1, 38, 38] y)
        { a = Conv<pads = [1, 1, 1, 1]>(x, u)  b = Relu(a)  y = Conv(b, v) }"""
    source = with_weights(text, u=(8, 1, 3, 3), v=(1, 8, 3, 3))
    assert "rosec_lease<" in text_of(source)
    check_model(source, [draw(3, 1, 40, 40)], "gpu-host", thread_order="reverse", weights="file")


def test_one_block_scatters_in_order_and_reports_a_bad_index(build_model):
    source = model("""g (float[5, 3] x, int64[7, 1] at, float[7, 3] u) => (float[5, 3] y)
        { y = ScatterND<reduction = "add">(x, at, u) }""")
    x, at, u = draw(5, 3), np.array([[0], [4], [4], [1], [4], [0], [2]]), draw(7, 3)
    program, expected = build_model(source, "gpu-host", thread_order="random"), x.copy()
    np.add.at(expected, at[:, 0], u)
    np.testing.assert_array_equal(program.run([x, at, u])[0], expected)
    with pytest.raises(StatusError) as failure:
        program.run([x, at + 1, u])
    assert failure.value.status == Status.ERROR_INDEX


def test_only_a_model_that_a_thread_can_hold_has_a_function_for_one():
    assert "using Rosec_net::net_jvp_sample;" in text_of(affine(), ".cuh", derivatives=("jvp",))
    assert "no function for one thread" in text_of(affine(), ".cuh", weights="file")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "grows with 'n'; fix that with --dim n=N"),
        ({"dims": {"n": 9000}}, "the limit is 268,435,456"),
        ({"cpu": "znver4"}, "takes no --cpu"),
        ({"self_test": True}, "--self-test would have to allocate"),
        ({"parallel": True}, "only a host has"),
    ],
)
def test_refusals_name_their_cause(options, cause):
    source = model("""g (float[n, 4] x) => (float[n, 4] y)
        { t = Transpose(x)  s = MatMul(x, t)  p = Softmax(s)  y = MatMul(p, x) }""")
    with pytest.raises(RosecError, match=cause):
        text_of(source, **options)


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_the_crops_of_a_field_are_blocks_that_may_run_in_any_order(check_model, mode):
    text = f"""g (float[1, 1, 150, 203] x) => (float[1, 1, 150, 203] y)
        <int64[8] pads = {{0, 0, 1, 1, 0, 0, 1, 1}}>
        {{ a = Pad<mode = "{mode}">(x, pads)  b = Conv(a, u)  c = Relu(b)
           d = Pad<mode = "{mode}">(c, pads)  y = Conv(d, v) }}"""
    source = with_weights(text, u=(8, 1, 3, 3), v=(1, 8, 3, 3))
    source.opset_import[0].version = 19
    assert "blockIdx.x; crop < " in text_of(source)
    check_model(source, [draw(1, 1, 150, 203)], "gpu-host", thread_order="reverse")


def test_too_little_room_is_a_status_of_the_stream(build_model):
    source = model("""g (float[6] x) => (float[k] y) <float zero = {0}>
        { m = Greater(x, zero)  y = Compress(x, m) }""")
    program, x = build_model(source, "gpu-host", dims={"k": 3}), np.float32([1, -1, -1, 4, -1, -1])
    assert [each.tolist() for each in program.run([x])] == [[1, 4, 0], [2]]
    with pytest.raises(StatusError) as failure:
        program.run([-x])
    assert failure.value.status == Status.ERROR_ROOM


@pytest.mark.parametrize("reproducible", [False, True])
def test_blocks_add_each_sample_to_a_gradient_once(reproducible):
    source = with_weights("g (float[n, 6] x) => (float[n, 5] y) { y = MatMul(x, w) }", w=(6, 5))
    options = api.Options("gpu", name="net", derivatives=("gradient",), reproducible=reproducible)
    artifact, x, u, found = api.compile_model(source, options), draw(700, 6), draw(700, 5), set()
    for order in ("forward", "reverse"):
        checks = Checks(flags=(), thread_order=order)
        with built(artifact, options, Place.HOST, checks, "gradient") as program:
            (_, whole), (_, none) = program.stream([[x, u], [x[:0], u[:0]]])
        np.testing.assert_allclose(whole, (x.T.astype(float) @ u).ravel(), rtol=1e-5, atol=1e-4)
        assert not none.any()
        found.add(whole.tobytes())
    assert len(found) == (1 if reproducible else 2)
