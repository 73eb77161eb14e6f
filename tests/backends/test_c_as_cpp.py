"""Firmware projects such as Arduino's compile every file as C++."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

from rosec import api
from rosec.harness.tools import find_tool, run_tool

EXPORTED = Path(__file__).parents[1] / "frontend" / "tflite" / "exported"
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]

# Its convolutions run by rows, so their settings are computed. The rest needs the helper functions.
FLOATS = """
<ir_version: 9, opset_import: ["" : 20]>
floats (float[1, 1, 32, 8] x, int64[3] at, double[3] wide, bool[3] flag)
    => (float[1, 4, 32, 8] y, double[3] z, uint8[3] counts) {
    a = Conv<pads = [1, 1, 1, 1]>(x, first)
    b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1]>(b, second)
    y = Add(c, c)
    e = Exp(wide)
    picked = Gather(e, at)
    z = Where(flag, picked, wide)
    counts = Cast<to = 2>(z)
}
"""

CALLER = """
#include "floats/floats.h"
#include "bytes/bytes.h"
#include "memory/memory.h"
int main() {
    memory_reset();
    return floats_self_test() + bytes_self_test();
}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    floats = onnx.parser.parse_model(FLOATS)
    for name, shape in (("first", (32, 1, 3, 3)), ("second", (4, 32, 3, 3))):
        weights = random.standard_normal(shape, np.float32)
        floats.graph.initializer.append(numpy_helper.from_array(weights, name))
    models = {
        "floats": floats,
        "bytes": EXPORTED / "image_int8.tflite",
        "memory": EXPORTED / "streaming_int8.tflite",
    }
    for name, model in models.items():
        options = api.Options("mcu", name, self_test=name != "memory")
        api.compile_model(model, options).write(folder / name)
    assert "rosec_slide(" in (folder / "floats" / "floats.c").read_text()
    (folder / "main.cpp").write_text(CALLER)
    return folder


@pytest.mark.parametrize(
    ("compiler", "standard"), [("cc", "c++11"), ("cc", "c++20"), ("clang", "c++17")]
)
def test_it_builds_without_a_warning_and_passes_its_self_test(project, compiler, standard):
    sources = ["main.cpp", *project.glob("*/*.c")]
    command = [find_tool(compiler), "-xc++", f"-std={standard}", "-O1", *WARNINGS, *sources, "-lm"]
    run_tool(compiler, command, project)
    run_tool("the self-tests", [project / "a.out"])


def test_it_builds_for_a_core(project):
    core = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-xc++", "-std=c++17", "-Os", "-c"]
    command = [find_tool("arm-none-eabi-gcc"), *core, *WARNINGS, *project.glob("*/*.c")]
    run_tool("arm-none-eabi-g++", command, project)
