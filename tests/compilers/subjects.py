"""What the matrix builds. Each subject takes a `Build` and a folder, and checks the results."""

import shlex
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.parser import parse_model

from rosec import api
from rosec.dialects import functions as scalar_functions
from rosec.harness.build import built
from rosec.harness.program import Checks, ExecutionError
from rosec.harness.tools import find_tool, run_tool
from rosec.machine import MACHINES, host_architecture
from rosec.onnx_runtime import OnnxRuntime
from scripts.measure_ulps import SUBJECTS, Call, compile_calls, inputs_of
from tests.passes.arithmetic import math_cases
from tests.passes.arithmetic.test_element_types import convertible
from tests.passes.arithmetic.test_traps import raised
from tests.passes.quantized.quantized_networks import Network, in_integers


def _options(build, **more):
    settings = {"fortran_compiler": build.toolchain.spelling} | build.options | more
    return api.Options(build.toolchain.target, **settings)


_ARTIFACTS = {}


@contextmanager
def _program(build, key, compile_with, function="run", **more):
    """rosec compiles a subject once for all the rows with the same options."""
    options = _options(build, **more)
    if (key := (key, repr(options))) not in _ARTIFACTS:
        _ARTIFACTS[key] = compile_with(options)
    checks = Checks(flags=build.flags)
    with built(_ARTIFACTS[key], options, build.toolchain.place, checks, function) as program:
        yield program


def _is_tiny(values):
    """A denormal, or so near one that a step of a formula is."""
    if values.dtype.kind != "f" or values.dtype == np.float16:
        return np.zeros(values.shape, bool)
    return (values != 0) & (abs(values) < 2 * np.finfo(values.dtype).smallest_normal)


def _check_calls(build, key, calls):
    with _program(build, key, lambda options: compile_calls(calls, options)) as program:
        results = program.run(inputs_of(calls))
    faults = {}
    for number, (call, actual) in enumerate(zip(calls, results, strict=True)):
        if call.function in SUBJECTS:
            is_wrong = math_cases.misses_bound(call.function, call.dtype.type, actual)
        else:
            is_wrong = math_cases.misses_bits(call, actual)
        if build.flushes_denormals:
            expected = scalar_functions.compute(call.function, call.operands, call.dtype)
            for values in (*call.operands, expected):
                is_wrong &= ~_is_tiny(values)
        if is_wrong.any():
            label = f"{number}: {call.function} of {call.operands[0].dtype} to {call.dtype}"
            faults[label] = math_cases.failures(call, actual, is_wrong)
    assert not faults, "\n".join(f"{label} {cases}" for label, cases in faults.items())


def functions(build, _):
    """Every function of floats keeps its documented bound and its special values."""
    _check_calls(build, "functions", [*math_cases.CALLS.values()])


def inline_functions(build, _):
    """Without `pow`, which on `mcu` is the C library's and has its accuracy."""
    calls = [call for call in math_cases.CALLS.values() if call.function != "pow"]
    _check_calls(build, "inline_functions", calls)


@cache
def _conversions():
    with np.errstate(all="ignore"):
        half, *floats = (convertible(np.dtype(code)) for code in ("f2", "f4", "f8"))
    targets = ("?", "i1", "u1", "i4", "u4", "i8", "u8", "f2")
    calls = [Call("cast", [x], target) for x in floats for target in targets]
    calls += [Call("cast", [half], "f4"), Call("mul", [half, half[::-1].copy()])]
    for x in floats:
        three, zero, infinity = (np.array(value, x.dtype) for value in (3, 0, np.inf))
        calls += [Call("eq", [x, x]), Call("eq", [x, infinity]), Call("lt", [x, infinity])]
        calls += [Call("div", [x, three]), Call("div", [three, x]), Call("max", [x, zero])]
        calls += [Call("sub", [x, infinity]), Call("mul", [x, infinity]), Call("div", [x, zero])]
    return calls


def conversions(build, _):
    """Saturation, float16, tests for NaN and infinity, and arithmetic with constants."""
    _check_calls(build, "conversions", _conversions())


def _model(text, **shapes):
    model = parse_model('<ir_version: 9, opset_import: ["" : 20]>' + text)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.standard_normal(shape) / np.sqrt(shape[-1])
        model.graph.initializer.append(numpy_helper.from_array(weights.astype("f"), name))
    return model


def _check_model(build, key, model, inputs, **more):
    names = [each.name for each in model.graph.input]
    expected = OnnxRuntime(model).run(dict(zip(names, inputs, strict=True)))
    if build.toolchain.target == "mcu":
        more["shapes"] = {name: array.shape for name, array in zip(names, inputs, strict=True)}
    with _program(build, key, lambda options: api.compile_model(model, options), **more) as program:
        results = program.run(inputs)
    for output, actual, wanted in zip(model.graph.output, results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-6, err_msg=output.name)


_NETWORK = _model(
    """
    net (float[n, 8] x, float[n, 8] gaps) => (
        float[n, 8] gated, float[n, 8] attention, float[n, 8] masked, float[n, 8] smooth,
        float[n, 8] filled, float[n, 8] passed_on, float[n, 8] poles, int64[n, 1] best
    ) <float zero = {0}, float never = {-inf}, float[8] mask = {0, 0, -inf, 0, 0, 0, -inf, 0}> {
        a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, v)  gated = Sigmoid(c)
        scores = Add(c, mask)  attention = Softmax(scores)
        negative = Less(x, zero)  kept = Where(negative, never, c)  masked = Exp(kept)
        normal = LayerNormalization(c, scale)  soft = Softplus(normal)  smooth = Gelu(soft)
        missing = IsNaN(gaps)  filled = Where(missing, x, gaps)
        rectified = Relu(gaps)  squashed = Tanh(rectified)  passed_on = Sigmoid(squashed)
        whole = Ceil(x)  poles = Reciprocal(whole)
        best = ArgMax<axis = 1>(scores)
    }""",
    w=(8, 40),
    v=(40, 8),
    scale=(8,),
)


def network(build, _):
    """Functions fused into layers, with masks of infinity, missing values and signed zeros."""
    x, gaps = np.random.default_rng(1).standard_normal((2, 37, 8), np.float32)
    x[::3, 0], gaps[::2, ::3] = 0, np.nan
    _check_model(build, "network", _NETWORK, [x, gaps])


_IMAGES = _model(
    """
    net (float[1, 3, 21, 19] x) => (float[1, 20] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first)  b = Relu(a)
        c = Conv<pads = [1, 1, 1, 1]>(b, second)  d = Add(b, c)  e = Relu(d)
        f = MaxPool<kernel_shape = [3, 3], strides = [4, 4], pads = [1, 1, 1, 1]>(e)
        g = Flatten(f)  y = Gemm<transB = 1>(g, last)
    }""",
    first=(8, 3, 3, 3),
    second=(8, 8, 3, 3),
    last=(20, 240),
)


def convolutions(build, _):
    """On `mcu`, these are the float microkernels."""
    x = np.random.default_rng(2).random((1, 3, 21, 19), np.float32) / 50
    _check_model(build, "convolutions", _IMAGES, [x])


def quantized(build, _):
    """On `mcu`, these are the int8 microkernels."""
    net = Network(3)
    wide = net.conv(net.input(1, 3, 9, 7), 12, [3, 3], pads=[1] * 4)
    mixed = net.binary("Add", wide, net.conv(wide, 12, [3, 3], groups=12, pads=[1] * 4))
    model, inputs = net.model(net.dense(net.flatten(net.conv(mixed, 5, [1, 1])), 19)), net.sample()
    (wanted,) = in_integers(model, inputs)
    assert len(np.unique(wanted)) > 5, "the network has died out"
    with _program(build, "quantized", lambda options: api.compile_model(model, options)) as program:
        np.testing.assert_array_equal(program.run(inputs)[0], wanted)


def traps(build, folder):
    """A finite result raises nothing that `-ffpe-trap=invalid,zero,overflow` stops at."""
    calls = math_cases.calls_with_finite_results()
    compiler = build.toolchain.command()
    exceptions = raised(calls, _options(build), folder / "calls", compiler, build.flags)
    assert not exceptions, exceptions


_SMALL = _model(
    """
    net (float[n, 8] x) => (float[n, 8] y) {
        a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, v)  y = Softmax(c)
    }""",
    w=(8, 40),
    v=(40, 8),
)

_SOLVER = """\
program solver
  use, intrinsic :: iso_fortran_env, only: real32
  use net
  implicit none
  real(real32) :: x(8, 37), y(8, 37)
  integer :: stat
  character(200) :: message

  read (*, *) x
  call net_init("net.weights", stat, message)
  if (stat == net_ok) call net_self_test(stat, message)
  if (stat == net_ok) call net_run(x, y, stat, message)
  if (stat /= net_ok) error stop message
  print '(es16.8)', y
end program solver
"""


def solver(build, folder):
    """One command builds the module and a Fortran program, which loads the weights from a file."""
    options = _options(build, weights="file", self_test=True)
    api.compile_model(_SMALL, options).write(folder)
    (folder / "solver.f90").write_text(_SOLVER)
    command = [*build.toolchain.command(), *build.flags, "net.f90", "solver.f90", "-o", "solver"]
    run_tool("the build", command, folder)
    x = np.random.default_rng(4).standard_normal((37, 8), np.float32)
    text = "\n".join(map(str, x.ravel())) + "\n"
    printed = run_tool("the solver", [folder / "solver"], folder, text.encode())
    (wanted,) = OnnxRuntime(_SMALL).run({"x": x})
    np.testing.assert_allclose(np.float32(printed.split()), wanted.ravel(), rtol=2e-5)


def _reproducible(build):
    return _program(
        build, "small", lambda options: api.compile_model(_SMALL, options), reproducible=True
    )


def same_bits(build, _):
    """`--reproducible` gives a sample the same bits alone and in a batch."""
    x = np.random.default_rng(5).standard_normal((83, 8), np.float32)
    with _reproducible(build) as program:
        (together,), *alone = program.stream([[x], *([row[None]] for row in x)])
    np.testing.assert_array_equal(together, np.concatenate([y for (y,) in alone]))
    np.testing.assert_allclose(together, OnnxRuntime(_SMALL).run({"x": x})[0], rtol=2e-5)


def refuses_other_bits(build, _):
    """Flags that would break `--reproducible` stop the build, and the message says so."""
    with (
        pytest.raises(ExecutionError, match="--reproducible needs the flags"),
        _reproducible(build),
    ):
        pass


def every_cpu(build, folder):
    """The Makefile's flags for each `--cpu` are ones that the compiler knows."""
    compiler = build.toolchain.command()
    arch = "aarch64" if "aarch64" in " ".join(compiler) else host_architecture()
    model = _model("net (float[n] x) => (float[n] y) { y = Neg(x) }")
    for cpu in (name for name, machine in MACHINES.items() if machine.arch == arch):
        api.compile_model(model, _options(build, cpu=cpu)).write(folder / cpu)
        run_tool("make", [find_tool("make"), f"FC={shlex.join(compiler)}"], folder / cpu)
        assert (folder / cpu / "libnet.a").stat().st_size > 0
