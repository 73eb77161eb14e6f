"""The side of a `Where` that is not chosen raises no exception, in optimised builds."""

import platform
import re
from dataclasses import replace

import numpy as np
import pytest
from networks_in_text import model, normal
from onnx import parser

from rosec import api
from rosec.building.builder import Builder
from rosec.building.tensor import Tensor, apply, concat, constant, contract, where
from rosec.dialects import make_context
from rosec.dialects.interface import Argument, Interface
from rosec.dialects.interpreter import interpret
from rosec.dialects.types import TensorType
from rosec.harness.build import WAYS, built
from rosec.harness.program import Checks, ExecutionError
from rosec.harness.tools import find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime
from rosec.passes import Canonicalize, GuardOperands
from rosec.targets import target_for

WATCHER = """
#include <fenv.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((destructor)) static void report(void) {
    if (fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW)) {
        fputs("an exception was raised", stderr);
        _exit(1);
    }
}
"""
"""Loaded into a program, it fails where `-ffpe-trap=invalid,zero,overflow` would stop."""

CPU = "x86-64-v3" if platform.machine() == "x86_64" else "native"
"""AVX-512 masks the lanes that are not chosen, which hides what they would raise."""

SIGNED = np.resize(np.float32([2, 0, -3, 0.5, 7, -0.25, 0, 1, 0.75]), (19, 8))
LAND = np.resize([False, True, False, False, False], (19, 1))
FILLED, MISSING = (np.where(LAND, np.float32(fill), SIGNED) for fill in (9.97e36, np.nan))

CASES = {
    "log": (SIGNED, "c = Greater(x, ZERO)  l = Log(x)  s = Mul(x, l)  y = Where(c, s, ZERO)"),
    "late_condition": (SIGNED, "s = Sqrt(x)  c = Less(x, ZERO)  y = Where(c, x, s)"),
    "quotient": (SIGNED, "e = Equal(x, ZERO) c = Not(e) s = Div(TWO, x)  y = Where(c, s, ZERO)"),
    "power": (SIGNED, "c = Greater(x, ZERO)  t = Sub(x, TWO) s = Pow(x, t)  y = Where(c, s, ONE)"),
    "root": (SIGNED, "c = Greater(x, ZERO)  s = Pow(x, HALF)  y = Where(c, s, ONE)"),
    "elu": (FILLED, "c = Less(x, ZERO)  e = Exp(x)  s = Sub(e, ONE)  y = Where(c, s, x)"),
    "square": (FILLED, "c = Less(x, HUGE)  s = Mul(x, x)  y = Where(c, s, ZERO)"),
    "scaling": (FILLED, "c = Greater(x, HUGE)  s = Mul(x, HUGE)  y = Where(c, x, s)"),
    "arcsine": (SIGNED, "a = Abs(x)  c = Less(a, ONE)  s = Asin(x)  y = Where(c, s, ZERO)"),
    "chain": (
        SIGNED,
        """c = Greater(x, ONE)  l = Log(x)  r = Sqrt(l)  s = Reciprocal(r)
        y = Where(c, s, ZERO)""",
    ),
    "nested": (
        SIGNED,
        """c = Greater(x, ZERO)  r = Sqrt(x)  d = Greater(r, ONE)  t = Sub(r, ONE)  s = Div(x, t)
        u = Where(d, s, r)  y = Where(c, u, ZERO)""",
    ),
    "two_readers": (
        SIGNED,
        """s = Reciprocal(x)  c = Greater(x, ZERO)  d = Less(x, ZERO)  u = Where(c, s, ONE)
        v = Where(d, s, TWO)  y = Add(u, v)""",
    ),
    "guarded_by_the_user": (
        SIGNED,
        "c = Greater(x, ZERO)  t = Where(c, x, ONE)  s = Sqrt(t)  y = Where(c, s, ZERO)",
    ),
    "views": (
        SIGNED,
        """s = Sqrt(x)  j = Concat<axis=1>(s, x)  p = Slice(j, FROM, TO, LAST)  t = Transpose(p)
        k = Concat<axis=1>(x, x)  q = Slice(k, FROM, TO, LAST)  u = Transpose(q)
        c = Greater(u, ZERO)  v = Where(c, t, ZERO)  y = Transpose(v)""",
    ),
    "broadcast": (
        np.where(LAND, np.float32(0), SIGNED),
        """a = Abs(x)  n = ReduceSum(a, LAST)  r = Reciprocal(n)  s = Mul(x, r)
        c = Greater(a, ZERO)  y = Where(c, s, ZERO)""",
    ),
    "norm": (
        np.where(LAND, np.float32(0), SIGNED),
        """q = Mul(x, x)  n = ReduceSum(q, LAST)  r = Sqrt(n)  s = Div(x, r)  c = Greater(n, ZERO)
        y = Where(c, s, ZERO)""",
    ),
    "network": (
        FILLED,
        """m = ReduceMax(x, LAST)  c = Less(m, HUGE)  h = MatMul(x, MATRIX)  q = Mul(h, h)
        t = Tanh(q)  s = MatMul(t, MATRIX)  y = Where(c, s, ZERO)""",
    ),
    "sum": (
        SIGNED,
        """m = ReduceMin(x, LAST)  c = Greater(m, ZERO)  r = Sqrt(x)  s = ReduceSum(r, LAST)
        y = Where(c, s, x)""",
    ),
    "missing": (MISSING, "s = Tanh(x)  y = Where(land, ZERO, s)"),
    "is_nan": (MISSING, "c = IsNaN(x)  s = Tanh(x)  y = Where(c, ZERO, s)"),
    "loop": (
        SIGNED,
        """y = Loop(TRIPS, "", x) <body = b (int64 i, bool go, REAL v) => (bool on, REAL w) {
            on = Identity(go)  c = Greater(v, ZERO)  s = Sqrt(v)  w = Where(c, s, v)
        }>""",
    ),
}
CONSTANTS = {
    **{"ZERO": 0.0, "HALF": 0.5, "ONE": 1.0, "TWO": 2.0, "HUGE": 1e6, "MATRIX": 99 * normal(8, 8)},
    **{"FROM": [2], "TO": [10], "LAST": [1], "TRIPS": 2, "ROWS": 0},
}


def side_by_side(cases, rows=19, dtype=np.float32):
    """One model, with an input and an output for each case."""
    real = f"{'float' if dtype == np.float32 else 'double'}[{rows},8]"
    bodies = (re.sub(r"\b([a-z]|go|on)\b", rf"\1_{name}", cases[name][1]) for name in cases)
    xs, ys = (", ".join(f"REAL {letter}_{name}" for name in cases) for letter in "xy")
    land = f"bool[{rows},1] land"
    text = f"g ({xs}, {land}) => ({ys}) {{ {' '.join(bodies)} }}".replace("REAL", real)
    arrays = {name: np.asarray(value) for name, value in CONSTANTS.items()}
    weights = {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in arrays.items()}
    inputs = [*(x.astype(dtype) for x, _ in cases.values()), LAND]
    return model(text, **weights), [x[1:2] if rows == 1 else x for x in inputs]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Builds and runs a model, and raises `ExecutionError` after a floating-point exception."""
    folder = tmp_path_factory.mktemp("watcher")
    (folder / "watcher.c").write_text(WATCHER)

    def run(proto, inputs, way, function="run", flags=None, **options):
        if not (library := folder / "watcher.so").exists():
            command = [find_tool("cc"), "-shared", "-fPIC", "watcher.c", "-lm", "-o", library]
            run_tool("cc", command, folder)
        target, place = WAYS[way]
        options = api.Options(target, **({} if target == "mcu" else {"cpu": CPU}) | options)
        artifact = api.compile_model(proto, options)
        with built(artifact, options, place, Checks(flags=flags), function) as program:
            command = ["env", f"LD_PRELOAD={library}", *program.command]
            return replace(program, command=command).run(inputs)

    return run


def assert_as_onnx_runtime(outputs, proto, inputs):
    names = [each.name for each in proto.graph.input]
    expected = OnnxRuntime(proto).run(dict(zip(names, inputs, strict=True)))
    for name, got, want in zip(names, outputs, expected, strict=False):
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("way", "options"),
    [
        ("llvm", {}),
        ("llvm", {"flags": ("-O3",)}),
        ("fortran", {}),
        ("fortran", {"fortran_compiler": "flang"}),
        ("mcu-host", {}),
    ],
    ids=["llvm", "clang", "gfortran", "flang", "c"],
)
def test_an_unchosen_side_raises_nothing(watched, way, options):
    proto, inputs = side_by_side(CASES)
    assert_as_onnx_runtime(watched(proto, inputs, way, **options), proto, inputs)


@pytest.mark.parametrize("name", CASES)
def test_each_case_would_raise_without_its_guard(watched, name):
    proto, inputs = side_by_side({name: CASES[name]})
    with pytest.raises(ExecutionError, match="an exception was raised"):
        watched(proto, inputs, "llvm", disabled_passes=["guard-operands"])


def test_a_where_inside_a_function_of_the_model_is_a_guard_too(watched):
    proto = parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18, "own": 1]>
        g (float[19,8] x) => (float[19,8] y) { y = own.root(x) }
        <domain: "own", opset_import: ["": 18]>
        root (x) => (y) {
            zero = Constant<value_float=0.0>()  c = Less(x, zero)  s = Sqrt(x)  y = Where(c, x, s)
        }"""
    )
    assert_as_onnx_runtime(watched(proto, [SIGNED], "llvm"), proto, [SIGNED])


def test_a_norm_of_zero_has_a_slope_without_dividing_by_it(watched):
    proto = model(
        "g (float[19,8] x) => (float[19,1] y) { y = ReduceL2(x, last) }", last=np.array([1])
    )
    x, seeds = np.where(LAND, np.float32(0), SIGNED), np.ones((19, 1), np.float32)
    norms, gradient = watched(proto, [x, seeds], "llvm", "vjp", derivatives=("vjp",))
    np.testing.assert_allclose(gradient, x / np.where(LAND, 1, norms), rtol=1e-5)


def test_the_chosen_side_still_raises(watched):
    case = (SIGNED, "c = Less(x, ONE)  s = Sqrt(x)  y = Where(c, s, ZERO)")
    with pytest.raises(ExecutionError, match="an exception was raised"):
        watched(*side_by_side({"wrong": case}), "llvm")


SLOPES = {
    "log": lambda x: np.where(x > 0, np.log(x) + 1, 0),
    "late_condition": lambda x: np.where(x < 0, 1, 0.5 / np.sqrt(x)),
    "quotient": lambda x: np.where(x != 0, -2 / x**2, 0),
    "root": lambda x: np.where(x > 0, 0.5 / np.sqrt(x), 0),
    "elu": lambda x: np.where(x < 0, np.exp(x), 1),
    "arcsine": lambda x: np.where(abs(x) < 1, 1 / np.sqrt(1 - x * x), 0),
    "chain": lambda x: np.where(x > 1, -0.5 / x * np.log(x) ** -1.5, 0),
}


@pytest.mark.parametrize(("function", "host"), [("jvp", "fortran"), ("vjp", "llvm")])
def test_a_derivative_is_that_of_the_chosen_side(watched, function, host):
    cases = {name: CASES[name] for name in SLOPES}
    # The root is chosen at 0 there, and its slope really is infinite.
    cases["late_condition"] = (SIGNED + 0.125, cases["late_condition"][1])
    proto, inputs = side_by_side(cases)
    seeds = [np.ones_like(SIGNED)] * len(cases)
    outputs = watched(proto, [*inputs, *seeds], host, function, derivatives=(function,))
    for name, x, got in zip(cases, inputs, outputs[len(cases) :], strict=False):
        with np.errstate(all="ignore"):
            want = SLOPES[name](x.astype(np.float64))
        np.testing.assert_allclose(got, want, rtol=1e-5, err_msg=name)


PICKED = """l = Not(land)  k = Squeeze(l, LAST)  n = NonZero(k)  i = Transpose(n)
    z = GatherND(x, i)  a = Abs(z)  b = Add(a, ONE)  r = Log(b)  h = MatMul(r, MATRIX)  {}
    e = Shape(x)  o = Expand(ZERO, e)  y = ScatterND(o, i, f)"""


@pytest.mark.parametrize(("function", "way"), [("hvp", "llvm"), ("gradient", "fortran")])
def test_rows_that_a_mask_leaves_out_raise_nothing_in_reverse(watched, function, way):
    endless = np.where(LAND, np.float32(np.inf), SIGNED)
    cases = {
        "layers": (MISSING, PICKED.format("t = Tanh(h)  f = MatMul(t, MATRIX)")),
        "summed_up": (endless, PICKED.format("f = CumSum(h, ROWS)")),
        **{name: CASES[name] for name in ("norm", "network", "missing")},
    }
    proto, inputs = side_by_side(cases)
    seeds = [np.ones_like(SIGNED)] * len(cases) * (2 if function == "hvp" else 1)
    outputs = watched(proto, [*inputs, *seeds], way, function, derivatives=(function,))
    assert_as_onnx_runtime(outputs[:1], proto, inputs)
    assert all(np.isfinite(each).all() for each in outputs)
    assert outputs[len(cases)].any()


def test_padding_raises_nothing_before_a_loop(watched):
    proto, inputs = side_by_side({"summed_up": (MISSING, PICKED.format("f = CumSum(h, ROWS)"))})
    (got,), kept = watched(proto, inputs, "llvm"), ~LAND[:, 0]
    want = np.cumsum(np.log(abs(SIGNED[kept]) + 1) @ CONSTANTS["MATRIX"], 0)
    np.testing.assert_allclose(got[kept], want, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"y = {name}(x)"
            for name in ("LeakyRelu", "Elu", "Selu", "Celu", "Shrink", "LogSoftmax")
        ),
        "y = PRelu(x, slopes)",
        "h = MatMul(x, w)  a = PRelu(h, slopes)  b = MatMul(a, w)  c = Relu(b)  y = Elu(c)",
        "c = Greater(x, limit)  s = Softplus(x)  y = Where(c, x, s)",
        "h = MatMul(x, w)  s = Mul(h, limit)  c = Less(x, limit)  y = Where(c, s, limit)",
    ],
)
@pytest.mark.parametrize("function", ["run", "vjp"])
def test_ordinary_activations_get_no_guard(body, function):
    weights = {"w": normal(8, 8), "slopes": normal(8) / 4, "limit": np.float32(20)}
    proto = model(f"g (float[n,8] x) => (float[n,8] y) {{ {body} }}", **weights)
    options = api.Options("llvm", derivatives=("vjp",) * (function == "vjp"))
    module = api.import_module(proto, options)
    if function == "vjp":
        target_for(options).differentiation(function).apply(make_context(), module)
    Canonicalize().apply(make_context(), module)
    before = str(module)
    GuardOperands().apply(make_context(), module)
    assert str(module) == before


def tangle(dice):
    """Selects, functions and views of 4 by 4 tensors, each on any of the values before it."""
    builder = Builder()

    def some(values):
        return values[-min(len(values), dice.geometric(0.4))]

    def flags():
        x = dice.choice([some(reals), reals[dice.integers(len(reals))]])
        x = dice.choice([x, x, x.slice(0, 1, 1), x.slice(1, 2, 1), x.at(0, 0).at(0, 0)])
        return x > dice.normal() if dice.random() < 0.7 else ~(flags() & flags())

    steps = [
        *[lambda x: where(flags(), x, some(reals))] * 4,
        *(lambda x, name=name: apply(name, x) for name in ("sqrt", "log", "exp", "asin")),
        lambda x: x / some(reals),
        lambda x: x * apply("sqrt", some(reals).reduce("add", [int(dice.integers(2))], keep=True)),
        lambda x: x.transpose(1, 0),
        lambda x: apply("sqrt", x.reshape([2, 8])).reshape([4, 4]),
        lambda x: concat([x, some(reals)], axis := int(dice.integers(2))).slice(axis, 3, 4),
        lambda x: x.slice(1, 1, 2).pad([1], [1], 3),
        lambda x: x.flip(0),
        lambda x: contract(dice.choice(["ik,kj->ij", "ik,kj->ji"]), x, some(reals)),
    ]
    with builder.active():
        reals = [
            constant(normal(4, 4)),
            Tensor(builder.add_input("x", TensorType.of("f4", [4, 4]))),
        ]
        for _ in range(14):
            reals.append(steps[dice.integers(len(steps))](some(reals)))
        module = builder.finish([where(flags(), reals[-1], reals[-2]).value])
    x, y = (Argument(name, np.dtype("f4"), (4, 4)) for name in "xy")
    Interface((), (x,), (y,)).attach(module)
    return module


@pytest.mark.parametrize("for_slopes", [False, True])
def test_guards_change_no_result(for_slopes):
    guarded = 0
    for seed in range(100):
        module, x = tangle(np.random.default_rng(seed)), [normal(seed + 1, 4, 4)[0]]
        expected, size = interpret(module, x), len([*module.walk()])
        GuardOperands(for_slopes).apply(make_context(), module)
        module.verify()
        np.testing.assert_array_equal(interpret(module, x), expected, err_msg=f"seed {seed}")
        guarded += len([*module.walk()]) > size
    assert guarded > 50
