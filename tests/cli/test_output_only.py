"""Nodes that no output needs, and `--output-only`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from lite_files import File

from rosec import api
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import interpret

X = np.array([[-1, 2]], np.float32)


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
    return onnx.parser.parse_model(header + text)


HEADS = parse("""
heads (float[batch, 2] x) => (float[batch, 2] odd, float[batch, 2] y, float[batch, 2] drawn)
<float[2, 2] v = {5, 6, 7, 8}, float[2, 2] w = {1, 2, 3, 4}>
{
    hidden = MatMul(x, v)
    odd = local.Mystery(hidden)
    y = MatMul(x, w)
    drawn = RandomNormalLike(y)
}""")


def names(arguments):
    return [each["name"] for each in arguments]


def test_unused_nodes_are_skipped_at_every_depth():
    model = parse("""
    net (float[1, 2] x, bool c) => (y) {
        unused = local.Mystery(x)
        noise = RandomNormalLike(x)
        positive, other = local.Both(x)
        y = If(c) <
            then_branch = a () => (r) { inner = local.Mystery(unused) r = Neg(positive) },
            else_branch = b () => (s) { s = Identity(x) }
        >
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Both (x) => (p, q) { p = Relu(x) q = local.Mystery(x) }""")
    (y,) = interpret(api.import_module(model, api.Options("c")), [X, np.array(True)])
    assert y.tolist() == [[0, -2]]


def test_only_what_is_kept_is_compiled_and_verified(rosec):
    onnx.save(HEADS, "heads.onnx")
    assert "Mystery" in rosec("heads.onnx", "--target=c").err
    result = rosec("verify", "heads.onnx", "--target=llvm", "--output-only", "y")
    assert (result.status, "reference: ONNX Runtime" in result.out) == (0, True)
    for kept, inputs in ((["y"], ["x"]), (["drawn", "y"], ["x", "seed"])):
        flags = [f"--output-only={name}" for name in kept]
        assert rosec("heads.onnx", "--target=c", "-o", "out", *flags).status == 0
        run = json.loads(Path("out/heads.json").read_text())["functions"]["run"]
        assert (names(run["inputs"]), names(run["outputs"])) == (inputs, kept[::-1])


def test_an_unknown_output_is_named(rosec):
    result = rosec("affine.onnx", "--target=c", "--output-only", "product")
    assert result.status == 1
    assert "--output-only: the model has no output 'product'; it has 'y'" in result.err


def test_the_weights_file_is_that_of_the_whole_model(rosec):
    onnx.save(HEADS, "heads.onnx")
    rosec("weights", "heads.onnx", "-o", "whole.weights")
    rosec("heads.onnx", "--target=c", "--weights=file", "--output-only=y", "-o", "out")
    assert Path("out/heads.weights").read_bytes() == Path("whole.weights").read_bytes()


def test_the_state_is_kept():
    model = parse("""
    net (float[2] x, float[2] h) => (a, next, b) { a = Neg(x) next = Add(h, x) b = Abs(h) }""")
    options = api.Options("c", output_only=["b"], state={"h": "next"})
    interface = Interface.of(api.import_module(model, options))
    assert [each.name for each in interface.outputs] == ["b", "next"]


def test_quantize_sees_only_what_is_kept():
    samples = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    options = api.Options("c", output_only=["y"], quantize={"x": samples})
    assert [each.name for each in api.quantize_model(HEADS, options).outputs] == ["y"]


@pytest.mark.parametrize("first", ["NEG", "CUSTOM"])
def test_tflite(rosec, first):
    graph = File().main
    x = graph.input((1, 2))
    a = graph.node(first, [x], graph.like(x), custom="Mystery" if first == "CUSTOM" else None)
    Path("two.tflite").write_bytes(graph.give(a, graph.node("ABS", [x], graph.like(x))).content())
    np.save("x.npy", X)
    assert rosec("run", "two.tflite", "x.npy", "--output-only=t2").out.split() == [
        *("t2:", "float32[1,", "2]", "[[1.", "2.]]")
    ]
    if first == "NEG":
        assert rosec("verify", "two.tflite", "--target=llvm", "--output-only=t2").status == 0
