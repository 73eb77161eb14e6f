"""`--disable-pass`"""

import numpy as np
import onnx.parser
import pytest

from rosec.driver.pipeline import REQUIRED, passes_for
from rosec.options import Options

IMAGE = """
<ir_version: 8, opset_import: ["" : 17]>
image (float[1, 2, 6, 6] x) => (float[1, 3] y) <float two = {2}> {
    doubled = Mul(filters, two)
    a = Conv<pads = [1, 1, 1, 1]>(x, doubled)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Flatten(c)
    y = MatMul(d, w)
}
"""


def optional(target):
    return [step.name for step in passes_for(Options(target)) if step.name not in REQUIRED]


@pytest.fixture
def check_without(check_model):
    model, generator = onnx.parser.parse_model(IMAGE), np.random.default_rng(0)
    for name, shape in {"filters": (4, 2, 3, 3), "w": (36, 3)}.items():
        weights = generator.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    x = generator.standard_normal((1, 2, 6, 6), np.float32)
    return lambda way, names: check_model(model, [x], way, disabled_passes=names)


@pytest.mark.parametrize("name", optional("llvm"))
def test_no_pass_needs_an_optional_one_before_it(check_without, name):
    check_without("jit", [name])


@pytest.mark.parametrize(("target", "way"), [("fortran", "fortran"), ("mcu", "mcu-host")])
def test_the_required_passes_are_enough(check_without, target, way):
    check_without(way, optional(target))


def test_the_pass_does_not_run(rosec):
    words = ["affine.onnx", "--target=mcu", "--remarks", "--print-pipeline"]
    assert "tile-batch: " in rosec(*words).err
    result = rosec(*words, "--disable-pass=fuse,tile-batch", "--disable-pass=pack-weights")
    assert "tile-batch" not in result.err
    assert not any(name in result.out for name in (",fuse,", "tile-batch", "pack-weights"))


@pytest.mark.parametrize(("name", "fault"), [("plan-memory", "is needed"), ("fuze", "is not a")])
def test_only_an_optional_pass_can_be_switched_off(rosec, name, fault):
    result = rosec("affine.onnx", "--target=llvm", f"--disable-pass={name}")
    assert result.status == 2
    assert f"'{name}' {fault}" in result.err and "fold-views" in result.err
