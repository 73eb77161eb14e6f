"""Weights images: any training of an architecture fits its code, and nothing else does."""

import zlib

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from quantized_networks import Network, in_integers

from rosec import api
from rosec.artifact import Artifact
from rosec.cli.main import main
from rosec.dialects.status import Status
from rosec.harness.build import Place, built
from rosec.harness.program import Checks, StatusError
from rosec.harness.tools import STRICT_C, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime

OPTIONS = api.Options("mcu", weights="file")
SHAPES = {"w": (8, 2, 3, 3), "b": (8,), "d": (8, 1, 3, 3), "e": (8,), "m": (5, 8), "c": (5,)}


def trained(seed, prefix=""):
    """`prefix` stands for the other names that a new export gives."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[1, 2, 6, 6] x) => (float[1, 5] y) {{
            sums = Conv<pads = [1, 1, 1, 1]>(x, {prefix}w, {prefix}b)
            first = Relu(sums)
            second = Conv<pads = [1, 1, 1, 1], group = 8>(first, {prefix}d, {prefix}e)
            gate = Sigmoid(second)
            gated = Mul(gate, second)
            both = Add(first, gated)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(both)
            means = GlobalAveragePool(pooled)
            row = Flatten(means)
            scores = Gemm<transB = 1>(row, {prefix}m, {prefix}c)
            y = Softmax(scores)
        }}""")
    dice = np.random.default_rng(seed)
    for name, shape in SHAPES.items():
        values = dice.normal(0, dice.uniform(0.1, 0.5), shape).astype("f")
        if name in "wb" and seed:
            values[seed] = 0  # A dead channel.
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, prefix + name))
    return model


def samples(seed):
    return np.random.default_rng(seed).normal(seed, 1 + seed, (8, 1, 2, 6, 6)).astype("f")


class Calibration:
    def __init__(self, seed):
        self.feeds = ({"x": each} for each in samples(seed))

    def get_next(self):
        return next(self.feeds, None)


def exported(folder, form, seed):
    model, path = trained(seed, "p" * seed), folder / "model.onnx"
    if form == "float":
        return model
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QInt8)
    else:
        kind = quantization.QuantType.QInt8 if form == "QDQ" else quantization.QuantType.QUInt8
        layout, per_channel = quantization.QuantFormat[form], form == "QDQ"
        types = {"activation_type": kind, "weight_type": kind, "per_channel": per_channel}
        quantization.quantize_static(model, path, Calibration(seed), layout, **types)
    return onnx.load(path)


def updated(old, new, options=OPTIONS):
    code, image = (api.compile_model(model, options).files for model in (old, new))
    return Artifact("net", {**code, "net.weights": image["net.weights"]})


@pytest.mark.parametrize("form", ["float", "QDQ", "QOperator", "dynamic"])
def test_the_code_of_one_training_runs_the_image_of_another(tmp_path, form):
    old, new = (exported(tmp_path, form, seed) for seed in (0, 2))
    with built(updated(old, new), OPTIONS, Place.TARGET, Checks(strict=True)) as program:
        results = program.stream([[x] for x in samples(2)])
    for x, (got,) in zip(samples(2), results, strict=True):
        is_static = form.startswith("Q")
        (wanted,) = in_integers(new, [x]) if is_static else OnnxRuntime(new).run({"x": x})
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_derivatives_read_the_same_image():
    options = api.Options("mcu", weights="file", derivatives=("jvp",))
    x, tangent = samples(0)[:2]
    with built(updated(trained(0), trained(1), options), options, function="jvp") as program:
        _, slope = program.run([x, tangent])
    embedded = api.Options("llvm", derivatives=("jvp",))
    with built(
        api.compile_model(trained(1), embedded), embedded, Place.JIT, function="jvp"
    ) as host:
        np.testing.assert_allclose(slope, host.run([x, tangent])[1], atol=1e-6)


def test_a_model_that_needs_other_code_is_rejected():
    other = trained(1)
    other.graph.node[3].op_type = "Tanh"
    with built(updated(trained(0), other), OPTIONS) as program, pytest.raises(StatusError) as fault:
        program.run([samples(0)[0]])
    assert fault.value.status == Status.ERROR_OTHER_MODEL


def test_the_command_writes_the_image_of_a_compilation(tmp_path):
    onnx.save(trained(1), tmp_path / "new.onnx")
    command = ["weights", str(tmp_path / "new.onnx"), "--target=mcu", "-o", str(tmp_path / "image")]
    assert main(command) == 0
    image = (tmp_path / "image").read_bytes()
    assert image == api.compile_model(trained(1), OPTIONS).files["net.weights"]
    assert int.from_bytes(image[-4:], "little") == zlib.crc32(image[:-4])
    assert main([*command[:-1], str(tmp_path / "back.onnx"), "--from", command[-1]]) != 0


CALLER = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "net.h"
#define CHECK(c) do { if (!(c)) { fprintf(stderr, "failed: %s\\n", #c); exit(1); } } while (0)

static unsigned char image[NET_IMAGE_BYTES + 1];
static net_weights *weights;

/* In a block of just that size, so that the sanitizer sees a read past its end. */
static int status_of(size_t size, size_t offset) {
    unsigned char *block = malloc(size + offset + !size);
    net_weights *const before = weights;
    const int status = net_weights_from_bytes(&weights, memcpy(block + offset, image, size), size);
    CHECK(weights == before && net_init_from_bytes(block + offset, size) == status);
    free(block);
    return status;
}

int main(void) {
    int8_t x[NET_INPUT_0_SIZE] = {1, 2, 3}, y[NET_OUTPUT_0_SIZE], z[NET_OUTPUT_0_SIZE];
    float scales[2];
    int32_t zeros[2];
    unsigned char *const flash = malloc(NET_IMAGE_BYTES);
    FILE *file = fopen("net.weights", "rb");
    CHECK(fread(image, 1, sizeof image, file) == NET_IMAGE_BYTES);
    fclose(file);
    memcpy(flash, image, NET_IMAGE_BYTES);

    CHECK(net_weights_from_bytes(NULL, flash, NET_IMAGE_BYTES) == NET_OK);
    CHECK(net_weights_from_bytes(&weights, flash, NET_IMAGE_BYTES) == NET_OK);
    CHECK((uintptr_t)weights - (uintptr_t)flash < NET_IMAGE_BYTES);
    CHECK(net_run_with(weights, NULL, x, y) == NET_OK);
    CHECK(net_run(x, z) == NET_ERROR_NOT_LOADED);
    CHECK(net_weights_quantization(NULL, scales, zeros) == NET_ERROR_NOT_LOADED);
    CHECK(net_init_from_bytes(flash, NET_IMAGE_BYTES) == NET_OK);
    CHECK(net_weights_quantization(NULL, scales, zeros) == NET_OK);
    printf("%.9g %d", scales[1], zeros[1]);

    CHECK(net_weights_from_bytes(&weights, NULL, NET_IMAGE_BYTES) == NET_ERROR_FORMAT);
    CHECK(net_weights_from_bytes(&weights, flash, -1) == NET_ERROR_FORMAT);
    CHECK(status_of(NET_IMAGE_BYTES, 2) == NET_ERROR_FORMAT);
    CHECK(status_of(NET_IMAGE_BYTES + 1, 0) == NET_ERROR_DAMAGED);
    for (size_t at = 0; at < NET_IMAGE_BYTES; at++) {
        const int wanted = at < 8 ? NET_ERROR_FORMAT : NET_ERROR_DAMAGED;
        CHECK(status_of(at, 0) == wanted);
        image[at] ^= 1 << at % 8;
        CHECK(status_of(NET_IMAGE_BYTES, 0) == wanted);
        image[at] ^= 1 << at % 8;
    }
    CHECK(net_run(x, z) == NET_OK && !memcmp(y, z, sizeof y));

    /* Whatever an image holds, a run stays within its arrays. */
    for (int trial = 0; trial < 200; trial++) {
        for (size_t at = 0; at < NET_IMAGE_BYTES; at++)
            flash[at] = (unsigned char)rand();
        CHECK(net_run(x, z) == NET_OK);
    }
    net_weights_free(weights);
    free(flash);
    return 0;
}
"""


def test_an_image_is_checked_and_a_failure_changes_nothing(tmp_path):
    net = Network(0)
    x = net.conv(net.input(1, 3, 4, 4), 5, [3, 3], pads=[1] * 4)
    x = net.binary("Add", x, net.conv(x, 5, [3, 3], groups=5, pads=[1] * 4))
    y = net.dense(net.flatten(net.unary("Tanh", x)), 3)
    api.compile_model(net.model(y), OPTIONS).write(tmp_path)
    (tmp_path / "caller.c").write_text(CALLER)
    flags = [*STRICT_C, "-Wno-sign-conversion", "-O1", "-fsanitize=address"]
    run_tool("cc", [find_tool("cc"), *flags, "caller.c", "net.c", "-lm", "-o", "caller"], tmp_path)
    scale, zero = run_tool("the caller", [tmp_path / "caller"], tmp_path).split()
    assert (np.float32(scale), int(zero)) == (np.float32(y.scale), y.zero)
