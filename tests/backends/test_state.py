"""State that persists between calls, and `NAME_reset`."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest
from fortran_callers import call, library, on_compilers
from onnx import numpy_helper

from rosec.dialects.arrays import Blob
from rosec.dialects.interface import Interface
from rosec.driver import compilation
from rosec.driver.pipeline import run_passes
from rosec.errors import RosecError
from rosec.harness.tools import STRICT_C, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options

CARRIED = {"h0": "hn", "c0": "cn"}

SUMS = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    sums (float[2] total, float[2] x, uint8[1] calls) => (float[2] sum, uint8[1] count, float[2] y)
    <uint8[1] one = {1}> {
        sum = Add(total, x)
        count = Add(calls, one)
        y = Mul(sum, x)
    }""")
SUMS_STATE = {"total": "sum", "calls": "count"}


def lstm(batch=1):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        lstm (float[1, {batch}, 5] h0, float[steps, {batch}, 3] x, float[1, {batch}, 5] c0)
            => (float[1, {batch}, 5] hn, float[1, {batch}, 5] cn, float[steps, 1, {batch}, 5] y) {{
            y, hn, cn = LSTM<hidden_size = 5>(x, w, r, , , h0, c0)
        }}""")
    random = np.random.default_rng(0)
    for name, columns in (("w", 3), ("r", 5)):
        weights = random.standard_normal((1, 20, columns), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model


def test_a_stream_fed_a_step_at_a_time_gives_the_whole_sequence(build_model, target):
    x = np.random.default_rng(1).standard_normal((6, 1, 3), np.float32)
    zeros = np.zeros((1, 1, 5), np.float32)
    whole = OnnxRuntime(lstm()).run({"h0": zeros, "x": x, "c0": zeros})[2]
    dims, pieces = ({"steps": 1}, 6) if target == "mcu" else ({}, [1, 1, 4])
    program = build_model(lstm(), target, state=CARRIED, dims=dims)
    steps = program.stream([[piece] for piece in np.split(x, pieces)])
    np.testing.assert_allclose(np.concatenate([y for (y,) in steps]), whole, atol=1e-6)
    assert program.manifest.state_bytes == 40


def test_a_state_that_is_the_only_result_is_an_output_too(build_model):
    cell = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        cell (int32[1] x, int32[1] h) => (int32[1] next) { next = Add(x, h) }""")
    program = build_model(cell, state={"h": "next"})
    calls = [[np.array([n], np.int32)] for n in (3, 4, 5)]
    assert [y.item() for (y,) in program.stream(calls)] == [3, 7, 12]
    assert program.run(calls[0])[0].item() == 3


@pytest.mark.parametrize("first", [[0, 0], [3, 4]], ids=["zeros", "others"])
def test_reset_restores_the_first_values(tmp_path, target, first):
    options = Options(target, state=SUMS_STATE)
    module = compilation.import_module(SUMS, options)
    states = (Blob(np.array(first, np.float32)), Blob(np.array([200], np.uint8)))
    replace(Interface.of(module), states=states).attach(module)
    run_passes(module, options)
    compilation.emit_module(module, "net", options).write(tmp_path)
    (tmp_path / "main.c").write_text(f"""
        #include "net.h"
        static int second_is(float wanted) {{
            float x[2] = {{1, 2}}, y[2];
            return net_run(x, y) == NET_OK && y[1] == 2 * ({first[1]} + wanted);
        }}
        int main(void) {{
            int is_right = second_is(2) && second_is(4) && second_is(6);
            net_reset();
            is_right &= NET_STATE_BYTES == sizeof(net_state);
            return !(is_right && second_is(2) && second_is(4));
        }}
        """)
    if target != "mcu":
        run_tool("make", [find_tool("make")], tmp_path)
    linked = ["net.c"] if target == "mcu" else ["libnet.a", *["-lgfortran"] * (target == "fortran")]
    run_tool("cc", [find_tool("cc"), *STRICT_C, "main.c", *linked, "-lm", "-o", "main"], tmp_path)
    run_tool("the caller", [tmp_path / "main"])


@on_compilers
def test_fortran_keeps_state_through_either_kind_of_real(tmp_path, compiler):
    library(tmp_path, SUMS, compiler, state=SUMS_STATE)
    body = """
        real(real32) :: y(2)
        real(real64) :: z(2)
        call net_run([1.0, 2.0], y)
        call net_run([1d0, 2d0], z)
        call check(all(nint(z) == [2, 8]), "kept")
        call net_reset()
        call net_run([1.0, 2.0], y)
        call check(all(nint(y) == [1, 4]), "cleared")"""
    call(tmp_path, compiler, body)


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (lstm(), {"state": {"h": "hn"}}, "no input 'h'; its inputs are"),
        (lstm(), {"state": {"h0": "x"}}, "no output 'x'"),
        (lstm(), {"state": {"h0": "y"}}, r"'y' is f32\[steps, 1, 1, 5\], so it cannot be fed back"),
        (lstm("n"), {"state": CARRIED}, "state has a fixed size.*--dim"),
        (lstm(), {"state": CARRIED, "parallel": True}, "next state does not depend"),
        (SUMS, {"state": SUMS_STATE, "batch": True}, "--batch .* keeps state"),
    ],
    ids=["input", "output", "shape", "open", "parallel", "batch"],
)
def test_state_that_cannot_be_kept_is_refused(model, options, complaint):
    with pytest.raises(RosecError, match=complaint):
        compilation.compile_model(model, Options("llvm", **options))


def test_max_ram_counts_the_state():
    options = Options("mcu", state=CARRIED, dims={"steps": 1})
    header = compilation.compile_model(lstm(), options).files["net.h"].decode()
    arena = int(header.split("#define NET_ARENA_BYTES")[1].split()[0])
    compilation.compile_model(lstm(), replace(options, max_ram=arena + 40))
    with pytest.raises(RosecError, match="the state 40"):
        compilation.compile_model(lstm(), replace(options, max_ram=arena + 39))
