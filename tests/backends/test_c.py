"""What firmware can count on in the C that the mcu target writes."""

import re
import subprocess

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from rosec.api import Options, compile_model
from rosec.backends.c.helpers import HELPERS
from rosec.backends.reserved import RESERVED
from rosec.errors import RosecError
from rosec.harness.tools import STRICT_C, find_tool, run_tool

HEAD = '<ir_version: 9, opset_import: ["" : 20]>\n'

MIXED = """
mixed (float[batch, 2] x, uint8[3] pixels, double[1] unused, bool[1] flag)
    => (float[batch, 3] y, int64[3] counts, bool[1] same)
<float[2, 3] w = {1, -2, 3, 4, 5, -6}>
{
    product = MatMul(x, w)
    y = Relu(product)
    wide = Cast<to = 7>(pixels)
    counts = Mul(wide, wide)
    same = Identity(flag)
}
"""

CALLER = r"""
#include <assert.h>
#include "first.h"
#include "second.h"

int main(void) {
    const float x[FIRST_INPUT_0_SIZE] = {1, 2};
    const uint8_t pixels[3] = {0, 16, 255};
    const double unused = 0;
    const bool flag = true;
    float y[FIRST_OUTPUT_0_DIM_1];
    int64_t counts[3];
    bool same = false;
    assert(first_run(x, pixels, &unused, &flag, y, counts, &same) == FIRST_OK);
    assert(y[0] == 9 && y[1] == 8 && y[2] == 0 && counts[2] == 65025 && same);

    second_input_0()[0] = 2, second_input_0()[1] = 0;
    second_input_1()[0] = second_input_1()[1] = second_input_1()[2] = 200;
    *second_input_3() = false;
    assert(second_run(second_input_0(), second_input_1(), second_input_2(), second_input_3(),
                      second_output_0(), counts, second_output_2()) == SECOND_OK);
    assert(second_output_0()[2] == 6 && counts[0] == 40000 && !*second_output_2());
    assert(first_output_0()[0] == 9);
    return 0;
}
"""

# Each line is something that a compiler would warn of if it were printed as it stands.
SUSPICIOUS = """
suspicious (int8[4] a, uint8[4] b, int32[4] c, bool[4] p)
    => (bool[4] y0, bool[4] y1, bool[4] y2, bool[4] y3, bool[4] y4, int32[4] y5, int32[4] y6,
        bool[4] y7, bool[4] y8, int32[4] y9)
<int32 large = {300}, int32 zero = {0}, int32 top = {2147483647}, uint8 full = {255},
 int64 huge = {5000000000}>
{
    wide_a = Cast<to = 6>(a)
    y0 = Less(wide_a, large)
    wide_b = Cast<to = 6>(b)
    y1 = Equal(wide_b, large)
    y2 = LessOrEqual(c, c)
    y3 = LessOrEqual(b, full)
    not_p = Not(p)
    y4 = Xor(not_p, p)
    y5 = Add(c, top)
    y6 = Mul(c, zero)
    wide_c = Cast<to = 7>(c)
    y7 = Greater(wide_c, huge)
    y8 = Xor(p, p)
    y9 = BitwiseXor(c, c)
}
"""

DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


def parsed(text):
    return onnx.parser.parse_model(HEAD + text)


def write(text, folder, name="net"):
    compile_model(parsed(text), Options("mcu", name=name)).write(folder)
    return folder / f"{name}.c"


def test_two_models_link_and_take_arrays_inside_or_outside_their_arenas(tmp_path):
    sources = [write(MIXED, tmp_path, name) for name in ("first", "second")]
    (tmp_path / "main.c").write_text(CALLER)
    flags = [*STRICT_C, "-O2", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run_tool("cc", [find_tool("cc"), *flags, "main.c", *sources, "-lm"], tmp_path)
    assert subprocess.run(tmp_path / "a.out").returncode == 0


def test_the_only_ram_is_an_arena_of_the_stated_size(tmp_path):
    compiler = find_tool("arm-none-eabi-gcc")
    flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-c"]
    run_tool("the compiler", [compiler, *flags, write(MIXED, tmp_path)], tmp_path)
    listing = run_tool("nm", [compiler.removesuffix("gcc") + "nm", "-P", "-td", "net.o"], tmp_path)
    symbols = [line.split() for line in listing.decode().splitlines()]
    stated = re.search(r"NET_ARENA_BYTES (\d+)", (tmp_path / "net.h").read_text())[1]
    ram = [(name, int(rest[1])) for name, kind, *rest in symbols if kind in "bBdDC"]
    assert ram == [("scratch_arena", int(stated))]
    assert {name for name, kind, *_ in symbols if kind == "U"} == {"memcpy"}
    assert all(name.startswith("net_") for name, kind, *_ in symbols if kind == "T")


@pytest.mark.parametrize("compiler", ["cc", "clang", "arm-none-eabi-gcc"])
def test_no_compiler_warns(tmp_path, compiler):
    sources = [write(MIXED, tmp_path, "mixed"), write(SUSPICIOUS, tmp_path, "suspicious")]
    for level in ("-O0", "-Os", "-O3"):
        command = [find_tool(compiler), *STRICT_C, "-Wshadow", "-Wvla", level, "-c", *sources]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")


def test_no_name_from_a_model_can_hide_a_helper():
    assert {name for name in HELPERS if not name.startswith("rosec_")} <= RESERVED


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([True, False, False, True])
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, limits.max // 2 + 1, 0], dtype)
    limits = np.finfo(dtype)
    finite = [limits.max, limits.smallest_subnormal, -0.0, 1 + limits.eps, 0.1]
    return np.array([*finite, np.inf, -np.inf, np.nan], dtype)


@pytest.mark.parametrize(
    ("way", "cpu"), [("mcu-host", "cortex-m0"), ("mcu", "cortex-m4"), ("mcu", "cortex-m33")]
)
def test_inputs_and_constants_of_every_type_keep_their_bits(check_model, way, cpu):
    arrays = {name: extremes(np.dtype(name)) for name in DTYPES.split()}

    def described(name, array, copies):
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, [copies * array.size])

    graph = helper.make_graph(
        [helper.make_node("Concat", [f"x_{n}", f"w_{n}"], [f"y_{n}"], axis=0) for n in arrays],
        "types",
        [described(f"x_{name}", array, 1) for name, array in arrays.items()],
        [described(f"y_{name}", array, 2) for name, array in arrays.items()],
        [numpy_helper.from_array(array, f"w_{name}") for name, array in arrays.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    expected = [np.tile(array, 2) for array in arrays.values()]
    check_model(model, [*arrays.values()], way, expected=expected, exact=True, cpu=cpu)


def test_integers_wrap_and_outgrow_32_bits_without_undefined_behaviour(check_model):
    model = parsed("""
        wide (int32[2] a, int64[1000] b) => (int32[2] square, int64[1000] shifted)
        <int64 start = {0}, int64 stop = {3000000000000}, int64 step = {3000000000}>
        {
            square = Mul(a, a)
            steps = Range(start, stop, step)
            shifted = Add(b, steps)
        }""")
    a, b = np.int32([65537, -(2**31)]), np.full(1000, 2**63 - 1)
    expected = [a * a, b + np.arange(1000) * 3_000_000_000]
    check_model(model, [a, b], "mcu-host", expected=expected)


def test_an_arena_beyond_the_address_space_is_refused():
    model = parsed("big (float[30000, 20000] x) => (float[30000, 20000] y) { y = Relu(x) }")
    with pytest.raises(RosecError, match="no microcontroller can address"):
        compile_model(model, Options("mcu"))
