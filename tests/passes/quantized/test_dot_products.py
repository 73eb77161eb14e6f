"""Every way to sum bytes gives the interpreter's bits, and bfloat16 gives what numpy's does."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import numpy_helper, parser
from quantized_networks import Network, in_integers

from rosec import api
from rosec.checking.verify import verify_on_random_inputs
from rosec.errors import UsageError
from rosec.harness.build import built
from rosec.harness.program import Checks
from rosec.machine import host_architecture

on_x86 = pytest.mark.skipif(host_architecture() != "x86_64", reason="it needs x86-64's tools")


def layers(seed, dtype=np.int8):
    """Sums of every length modulo 4, between weights and between tensors."""
    net = Network(seed, dtype)
    image, rows = net.input(1, 9, 9, 8), net.input(19, 33 + seed)
    turned = net.node("Transpose", net.real(rows))
    first = net.conv(image, 18, [3, 3], pads=[1] * 4)
    outputs = [
        net.binary("Add", first, net.conv(first, 18, [3, 3], pads=[1] * 4)),
        net.random_conv(image),
        net.random_conv(image, depthwise=True),
        net.conv(image, 6, [2, 2], groups=3),
        net.dense(net.dense(rows, 35), 3),
        net.quantize(net.node("MatMul", net.real(rows), turned), (19, 19), 0.7),
    ]
    limits = np.iinfo(dtype)
    extremes = (
        [np.full(x.shape, end, dtype) for x in net.inputs] for end in (limits.min, limits.max)
    )
    return net.model(*outputs), [net.sample(), *extremes]


def assert_exact(program, model, calls):
    for inputs in calls:
        for got, want in zip(program.run(inputs), in_integers(model, inputs), strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("way", "cpu", "seed", "dtype"),
    [
        ("jit", "native", 0, np.int8),
        ("jit", "native", 1, np.uint8),
        pytest.param("llvm", "x86-64", 2, np.int8, marks=on_x86),
        ("llvm", "neoverse-n1", 3, np.uint8),
        ("llvm", "cortex-a72", 0, np.int8),
        ("fortran", "native", 1, np.int8),
        ("c", "native", 2, np.uint8),
    ],
)
def test_bytes(build_model, way, cpu, seed, dtype):
    model, calls = layers(seed, dtype)
    assert_exact(build_model(model, way, cpu=cpu), model, calls)


def test_a_sum_that_float32_would_round_stays_in_integers(build_model):
    model = parsed(
        "g (int8[2,1201] x) => (int32[2,3] y) { y = MatMulInteger(x, w) }",
        w=np.full((1201, 3), 127, np.int8),
    )
    (y,) = build_model(model, "c").run([np.full((2, 1201), 127, np.int8)])
    assert (y == 1201 * 127 * 127).all()


_FIELDS = {
    "vpdpbusd": (8, "lshr", "ashr"),
    "pmadd": (16, "ashr", "ashr"),
    "dpbf16ps": (16, None, None),
}
"""The width of each, and how those of the two operands are widened, by Intel's manual."""


def _stand_in(declaration):
    """A function in an instruction's place, so that any x86-64 machine runs the rest."""
    type, name, parameters = declaration.groups()
    *accumulator, left, right = parameters.split(", ")
    words, is_float = type.replace("float", "i32"), "float" in type
    width, *shifts = next(each for key, each in _FIELDS.items() if key in name)
    lines = [f"%a = bitcast {left} %left to {words}", f"%b = bitcast {right} %right to {words}"]
    total, f = "%total" if accumulator else "zeroinitializer", "f" * is_float
    for n in range(32 // width):
        for x, shift in zip("ab", shifts, strict=True):
            lines.append(f"%{x}{n}.top = shl {words} %{x}, splat (i32 {n * width})")
            if is_float:
                lines.append(f"%{x}{n}.bits = and {words} %{x}{n}.top, splat (i32 -65536)")
                lines.append(f"%{x}{n} = bitcast {words} %{x}{n}.bits to {type}")
            else:
                lines.append(f"%{x}{n} = {shift} {words} %{x}{n}.top, splat (i32 {32 - width})")
        lines += [f"%p{n} = {f}mul {type} %a{n}, %b{n}", f"%s{n} = {f}add {type} {total}, %p{n}"]
        total = f"%s{n}"
    named = [*(f"{each} %total" for each in accumulator), f"{left} %left", f"{right} %right"]
    head = f"define {type} {name}({', '.join(named)}) {{"
    return "\n".join([head, *lines, f"ret {type} {total}", "}"])


def emulated(model, cpu, instruction, tmp_path, **options):
    options = api.Options("llvm", cpu=cpu, **options)
    files = dict(api.compile_model(model, options).files)
    (tmp_path / "net.o").write_bytes(files["net.o"])
    listing = subprocess.run(["objdump", "-d", tmp_path / "net.o"], capture_output=True, text=True)
    assert instruction in listing.stdout
    text = re.sub(r"attributes #0 = .*", "attributes #0 = { nounwind }", files["net.ll"].decode())
    text = text.replace("@llvm.x86.", "@x86.")
    text = re.sub(r"declare (<.*?>) (@x86\..*?)\((.*)\).*", _stand_in, text)
    files["net.ll"] = text.encode()
    return built(api.Artifact("net", files), options, checks=Checks(flags=("-O0", "-w")))


@on_x86
@pytest.mark.parametrize(("cpu", "seed"), [("cascadelake", 0), ("alderlake", 1)])
def test_vnni(tmp_path, cpu, seed):
    model, calls = layers(seed)
    with emulated(model, cpu, "vpdpbusd", tmp_path) as program:
        assert_exact(program, model, calls)


def parsed(text, **weights):
    proto = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return proto


def rounded(x):
    return x.astype(bfloat16).astype(np.float64)


_RANDOM = np.random.default_rng(0)
_W, _K = (_RANDOM.normal(size=shape).astype("f") for shape in [(37, 21), (5, 3, 3)])
_X, _IMAGE = (_RANDOM.normal(size=shape).astype("f") for shape in [(19, 37), (19, 3, 11)])
_FLOATS = parsed(
    """g (float[n,37] x, float[n,3,11] image) => (float[n,21] y, float[n,5,9] z) {
        y = MatMul(x, w)  z = Conv(image, k) }""",
    w=_W,
    k=_K,
)


def assert_rounds_its_operands(program):
    x = _X.copy()
    # The last of an odd number of terms shares its word with a repeat.
    x[3, 18], x[4, 0] = np.inf, np.nan
    y, z = program.run([x, _IMAGE])
    windows = np.lib.stride_tricks.sliding_window_view(rounded(_IMAGE), 3, axis=2)
    np.testing.assert_allclose(y, rounded(x) @ rounded(_W), atol=1e-5)
    np.testing.assert_allclose(z, np.einsum("ncpt,fct->nfp", windows, rounded(_K)), atol=1e-5)


@pytest.mark.parametrize(
    ("way", "options"),
    [
        ("jit", {}),
        ("jit", {"weights": "file"}),
        ("llvm", {"cpu": "neoverse-v1"}),
        ("llvm", {"cpu": "neoverse-v1", "weights": "file"}),
        ("fortran", {}),
        ("c", {}),
    ],
)
def test_bfloat16(build_model, way, options):
    assert_rounds_its_operands(build_model(_FLOATS, way, precision="bf16", **options))


@on_x86
def test_bfloat16_of_avx512(tmp_path):
    with emulated(_FLOATS, "sapphirerapids", "vdpbf16ps", tmp_path, precision="bf16") as program:
        assert_rounds_its_operands(program)


def test_verify_reports_the_error_of_bfloat16():
    options = api.Options("llvm", precision="bf16", self_test=True)
    rough, fine = (
        verify_on_random_inputs(_FLOATS, x) for x in (options, replace(options, precision=None))
    )
    assert rough.passed
    assert rough.worst.error > 100 * fine.worst.error


def test_firmware_refuses_bfloat16():
    with pytest.raises(UsageError, match="for hosts"):
        api.compile_model(_FLOATS, api.Options("mcu", precision="bf16"))


def test_bfloat16_rounds_no_integer(build_model):
    text = "g (int16[2,3] x) => (int32[2,1] y) { wide = Cast<to=6>(x)  y = MatMul(wide, w) }"
    model = parsed(text, w=np.array([[3], [-1], [7]], np.int32))
    (y,) = build_model(model, "c", precision="bf16").run([np.full((2, 3), 1001, np.int16)])
    assert (y == 9009).all()
