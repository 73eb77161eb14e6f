"""`NAME_LAYER_HOOK`"""

from functools import cache
from pathlib import Path

import pytest
from test_arena import residual_network

from rosec import api
from rosec.harness.tools import STRICT_C, find_tool, run_tool

GRU = Path(__file__).parents[2] / "frontend" / "tflite" / "exported" / "gru_classifier.tflite"
COUNTING = """
#include <stdio.h>
#include "net.h"
static int calls;
void feed(void) { calls++; }
int main(void) {
    const int status = net_run(net_input_0(), net_output_0());
    printf("%d", calls);
    return status;
}
"""


@cache
def compiled(loop):
    source = GRU if loop == "steps" else residual_network(0)[1]
    return api.compile_model(source, api.Options("mcu", name="net"))


def written(loop, folder):
    compiled(loop).write(folder)
    return (folder / "net.c").read_text()


@pytest.mark.parametrize(("loop", "trips"), [("steps", 28), ("bands", 4)])
def test_it_is_called_inside_loops(tmp_path, loop, trips):
    places = written(loop, tmp_path).count("NET_LAYER_HOOK();")
    (tmp_path / "main.c").write_text(COUNTING)
    build = [find_tool("cc"), *STRICT_C, "-DNET_LAYER_HOOK=feed", "main.c", "net.c", "-lm"]
    run_tool("cc", build, tmp_path)
    assert int(run_tool("the caller", [tmp_path / "a.out"])) >= places + trips


@pytest.mark.parametrize("level", ["-O0", "-Os"])
def test_unused_it_leaves_no_trace_in_the_machine_code(tmp_path, level):
    def object_file(text):
        (tmp_path / "net.c").write_text(text)
        gcc = [find_tool("arm-none-eabi-gcc"), "-mcpu=cortex-m4", *STRICT_C, level]
        run_tool("gcc", [*gcc, "-c", "net.c"], tmp_path)
        return (tmp_path / "net.o").read_bytes()

    source = written("steps", tmp_path)
    without = source.replace("NET_LAYER_HOOK();", "")
    assert without != source
    assert object_file(without) == object_file(source)
