"""Integers, booleans, float16 and conversions, compiled for every target, against numpy."""

from itertools import product

import numpy as np
import pytest
from onnx.parser import parse_model

from rosec.dialects import functions
from rosec.dialects.syntax import SCALAR_TYPES
from scripts.measure_ulps import SUBJECTS, Call, reference, run_calls, ulps

COUNT = 400
HALF = np.dtype(np.float16)
LEGALIZED = [dtype for dtype in SCALAR_TYPES if dtype.kind != "f" or dtype == HALF]


def edges(dtype):
    """Twenty values, so that all their pairs fill `COUNT`."""
    if dtype.kind == "b":
        return np.resize([False, True], 20)
    if dtype == HALF:
        sizes = np.array([0, 6e-8, 6.1e-5, 0.3, 1, 2.5, 2047, 65504, np.inf, np.nan], HALF)
        return np.concatenate([sizes, -sizes])
    bits = 8 * dtype.itemsize
    top, pattern = 2 ** (bits - 1), 0x9E3779B97F4A7C15
    values = [-7, -2, -1, 0, 1, 2, 3, 7, bits - 1, bits, bits + 1, 32, 64, 100]
    values += [top - 1, top, top + 1, top // 2, pattern, pattern >> 1]
    return np.array([value % 2**bits for value in values], f"u{dtype.itemsize}").view(dtype)


def convertible(dtype):
    """Values around the limits of every other type, ties of rounding, and random bits."""
    if dtype.kind == "b":
        return np.resize([False, True], COUNT)
    powers = [
        sign * 2**n for n in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64) for sign in (1, -1)
    ]
    values = [power + step for power in powers for step in (-1, 0, 1, 3)]
    values += [65519, 65520, 2**63 + 2**39 + 1, 2**63 + 2**10 + 1]
    if dtype.kind == "f":
        ties = [0.5, -0.5, 2**-25, 3 * 2**-25, 1 + 2**-11, 1 + 3 * 2**-11, 1e39, np.inf, np.nan]
        centres = np.array([*values, *ties, -np.inf, -0.0], np.float64).astype(dtype)
        chosen = [centres, *(np.nextafter(centres, dtype.type(way)) for way in (np.inf, -np.inf))]
    else:
        chosen = [np.array([value % 2**64 for value in values], np.uint64).astype(dtype)]
    noise = np.frombuffer(np.random.default_rng(0).bytes(COUNT * dtype.itemsize), dtype)
    return np.concatenate([*chosen, noise])[:COUNT]


def operations():
    flags = np.resize([True, False, False], COUNT)
    for dtype in LEGALIZED:
        pair = [*np.array([*product(edges(dtype), repeat=2)]).T.copy()]
        for name, function in functions.FUNCTIONS.items():
            is_checked = not name.startswith("unchecked_") and function.rule != "convert"
            # No kernel holds a check that may end a call.
            is_elsewhere = name in SUBJECTS or name in functions.CHECKS
            if is_checked and dtype.kind in function.kinds and not is_elsewhere:
                yield Call(name, [flags, *pair] if name == "select" else pair[: function.arity])


def conversions():
    for source in SCALAR_TYPES:
        with np.errstate(all="ignore"):
            x = convertible(source)
        for target in SCALAR_TYPES:
            if source != target:
                yield Call("cast", [x], target)
            kinds = {source.kind, target.kind}
            if source.itemsize == target.itemsize and len(kinds) == 2 and "b" not in kinds:
                # A NaN need not keep its payload.
                yield Call("bitcast", [np.where(np.isnan(x), 0, x)], target)


def constants():
    """Compilers refuse a division by a literal 0, or a literal count past the width."""
    cases = {
        "i4": {"div": (0, -1), "rem": (0, -1), "shl": (32,), "shr": (-1,)},
        "u8": {"div": (0, 2**63), "lt": (2**64 - 1,)},
        "u1": {"mul": (255,), "le": (255,)},
        "f2": {"add": (65504,)},
        "f4": {"div": (0,), "rem": (0, np.inf), "max": (np.nan,), "pow": (0, np.inf)},
    }
    for code, values in cases.items():
        with np.errstate(all="ignore"):
            x = convertible(np.dtype(code))
        for name, numbers in values.items():
            for constant in (np.array(number, code) for number in numbers):
                yield from (Call(name, [x, constant]), Call(name, [constant, x]))


GROUPS = {group.__name__: [*group()] for group in (operations, conversions, constants)}


def differences(call, actual):
    expected = functions.compute(call.function, call.operands, call.dtype)
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if call.function not in ("min", "max"):
        is_same &= (np.signbit(actual) == np.signbit(expected)) | np.isnan(expected)
    columns = np.broadcast_arrays(*call.operands, actual, expected)
    return [(call.function, *(c[at] for c in columns)) for at in np.flatnonzero(~is_same)[:2]]


def check(calls, way):
    results = zip(calls, run_calls(calls, way, strict=True), strict=True)
    assert [fault for call, actual in results for fault in differences(call, actual)] == []


@pytest.mark.parametrize(
    ("group", "way"),
    [
        *product(GROUPS, ("fortran", "jit", "mcu-host")),
        ("constants", "flang"),
        # Arm converts in software, where an x86 host has instructions.
        ("conversions", "mcu"),
    ],
)
def test_every_function_of_every_type(group, way):
    check(GROUPS[group], way)


def test_float16_functions_round_the_float32_result():
    halves = np.arange(2**16).astype(np.uint16).view(HALF)
    calls = [Call(name, [halves]) for name in ("exp", "tanh", "sigmoid", "log", "erf", "sin")]
    for call, actual in zip(calls, run_calls(calls, "jit"), strict=True):
        assert ulps(actual, *reference(call)).max() < 0.501, call.function


def test_legalized_types_survive_reductions_and_constants(check_model, target):
    model = parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        net (uint32[4, 3] a, uint8[4, 3] b, int64[2] at) => (uint32[4] p, uint8[4] m, float16[2] h)
        <uint32[3] w = {4294967295, 2, 3000000000}, int64[1] axis = {1}>
        {
            p = MatMul(a, w)
            m = ReduceMax <keepdims = 0> (b, axis)
            table = Constant <value = float[3] {1.5, -65504, 0.25}> ()
            halves = Cast <to = 10> (table)
            h = Gather(halves, at)
        }
    """)
    b = np.arange(0, 240, 20, dtype=np.uint8).reshape(4, 3)
    a, w = b.astype(np.uint32) << 24 | 5, np.array([2**32 - 1, 2, 3 * 10**9], np.uint32)
    expected = [a @ w, b.max(axis=1), np.array([-65504, 1.5], HALF)]
    check_model(model, [a, b, np.array([1, 0])], target, expected=expected, exact=True)


def test_every_float16_converts_there_and_back():
    halves = np.arange(2**16).astype(np.uint16).view(HALF)
    singles = halves.astype(np.float32)
    midpoints = (singles.view(np.int32) | 1 << 12).view(np.float32)
    down = [Call("cast", [x], HALF) for x in (singles, midpoints)]
    check([Call("cast", [halves], np.float32), *down], "jit")


@pytest.mark.parametrize(
    ("name", "dtype", "operands", "expected"),
    [
        ("add", "i1", (127, 1), -128),
        ("sub", "u1", (0, 1), 255),
        ("abs", "i4", (-(2**31),), -(2**31)),
        ("div", "i4", (-7, 2), -3),
        ("div", "i4", (7, 0), 0),
        ("div", "u8", (7, 0), 0),
        ("div", "i4", (-(2**31), -1), -(2**31)),
        ("rem", "i4", (-7, 2), -1),
        ("rem", "i4", (7, 0), 0),
        ("shl", "u1", (1, 8), 0),
        ("shl", "i4", (1, -1), 0),
        ("shr", "i4", (-8, 32), -1),
        ("shr", "u4", (2**32 - 1, 32), 0),
    ],
)
def test_the_oracle_gives_the_documented_integers(name, dtype, operands, expected):
    arrays = [np.array(operand, dtype) for operand in operands]
    assert functions.compute(name, arrays, np.dtype(dtype)) == expected


def test_the_oracle_saturates_floats():
    x = np.array([-1e10, -128.9, -0.9, 127.9, np.inf, np.nan], np.float32)
    assert functions.compute("cast", [x], np.dtype("i1")).tolist() == [-128, -128, 0, 127, 127, 0]
    assert functions.compute("cast", [x], np.dtype("u1")).tolist() == [0, 0, 0, 127, 255, 0]
