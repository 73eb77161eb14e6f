"""Every target and every microkernel gives the interpreter's bits, on random shapes."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from quantized_networks import Network, in_integers
from test_integer_arithmetic import single_layers

from rosec import api
from rosec.errors import RosecError, UsageError
from rosec.harness.tools import find_tool

# Portable under the sanitizers in both layouts, then without unaligned access, DSP and Helium.
CORES = [
    ("mcu-host", "cortex-m4"),
    ("mcu-host", "cortex-m55"),
    ("mcu", "cortex-m0"),
    ("mcu", "cortex-m33"),
    ("mcu", "cortex-m55"),
]


def check_bits(check_model, net, outputs, way, cpu=None):
    model, inputs = net.model(*outputs), net.sample()
    wanted = in_integers(model, inputs)
    assert len(np.unique(wanted[0])) > 5, "the network has died out"
    check_model(model, inputs, way, expected=wanted, cpu=cpu)


@pytest.mark.parametrize(("way", "cpu"), CORES)
def test_random_layers(check_model, way, cpu):
    net, outputs = Network(CORES.index((way, cpu))), []
    for case in range(18):
        space = [net.number(1, 9) for _ in range(1 if case % 5 == 4 else 2)]
        x = net.input(1, net.number(1, 21), *(space if case else (7, 7)))
        outputs.append(net.random_conv(x, depthwise=case % 3 == 1))
    for rows, inputs in ((1, 1), (1, 64), (1, net.number(17, 70)), (6, 13)):
        outputs.append(net.dense(net.input(rows, inputs), net.number(1, 19)))
    # Powers of two have ties, and a large factor does not fit the high word of a product.
    image, row = net.input(1, 5, 4, 4, scale=0.5), net.input(1, 3, scale=0.5)
    for scales in ((1 / 64, 2), (0.3, 0.41)):
        outputs.append(net.conv(image, 3, [1, 1], scales=scales))
        outputs.append(net.conv(image, 5, [1, 2], groups=5, scales=scales))
        outputs.append(net.dense(row, 7, scales=scales))
    check_bits(check_model, net, outputs, way, cpu)


@pytest.mark.parametrize(("way", "cpu"), CORES[3:])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_chains_that_overwrite_their_inputs(check_model, way, cpu, dtype):
    net = Network([CORES.index((way, cpu)), dtype == np.uint8], dtype)
    y = net.input(1, 3, 19, 17)
    for step in range(9):
        y = net.random_conv(y, depthwise=step % 2 == 1, most_stride=1 + (step % 4 == 3))
        if step % 4 == 2:
            y = net.binary("Add", y, net.conv(y, y.shape[1], [3, 3], pads=[1] * 4))
    check_bits(check_model, net, [y], way, cpu)


def test_every_target_gives_the_same_bits(check_model, target):
    net = Network(5, np.uint8)
    check_bits(check_model, net, single_layers(net)[4:], target)


def classifier():
    net = Network(0)
    y = net.conv(net.input(1, 1, 24, 24), 16, [3, 3], pads=[1] * 4)
    y = net.conv(net.conv(y, 16, [3, 3], groups=16, pads=[1] * 4), 16, [1, 1])
    y = net.unary("Tanh", net.unary("GlobalAveragePool", y, (1, 16, 1, 1)))
    return net.model(net.unary("Softmax", net.dense(net.flatten(y), 4), scale=1 / 256, zero=-128))


def test_results_overwrite_inputs_to_go_below_the_largest_live_set():
    header = api.compile_model(classifier(), api.Options("mcu")).files["net.h"].decode()
    arena_bytes = int(header.split("NET_ARENA_BYTES ")[1].split()[0])
    assert arena_bytes < 1.15 * 16 * 24 * 24


def test_an_image_past_any_memory_is_refused_without_being_walked():
    net = Network(0)
    model = net.model(net.conv(net.input(1, 1, 30_000, 30_000), 2, [3, 3]))
    with pytest.raises(RosecError, match="no microcontroller"):
        api.compile_model(model, api.Options("mcu"))


def test_max_ram_is_exact_and_names_the_peak():
    model = classifier()
    needed = json.loads(api.compile_model(model, api.Options("mcu")).files["net.json"])[
        "arena_bytes"
    ]
    api.compile_model(model, api.Options("mcu", max_ram=needed))
    with pytest.raises(RosecError, match=rf"needs {needed:,} bytes.* 'Conv\d+' \(9,216\)"):
        api.compile_model(model, api.Options("mcu", max_ram=needed - 1))
    with pytest.raises(UsageError, match="mcu target"):
        api.compile_model(model, api.Options("llvm", max_ram=needed))


def test_the_header_gives_scales_and_zero_points_where_the_model_agrees_on_them():
    net = Network(0)
    x, ambiguous = net.input(1, 3, scale=0.25), net.input(1, 3)
    y = net.unary("Tanh", x, scale=0.5, zero=-7)
    model = net.model(y, net.binary("Add", ambiguous, replace(ambiguous, scale=2.0)))
    header = api.compile_model(model, api.Options("mcu")).files["net.h"].decode()
    macros = dict(re.findall(r"#define NET_(\w+) \((.*?)f?\)", header))
    names = ("INPUT_0_SCALE", "INPUT_0_ZERO_POINT", "OUTPUT_0_SCALE", "OUTPUT_0_ZERO_POINT")
    assert [float(macros[name]) for name in names] == [0.25, x.zero, 0.5, -7]
    assert "INPUT_1_SCALE" not in macros


def test_two_models_link_with_no_float_routine_and_share_a_placed_arena(tmp_path):
    for name in ("one", "two"):
        api.compile_model(classifier(), api.Options("mcu", name, "cortex-m3")).write(
            tmp_path / name
        )
    (tmp_path / "main.c").write_text(
        '#include "one/one.h"\n#include "two/two.h"\n'
        "int64_t shared[ONE_ARENA_BYTES / 8 + 1];\n"
        "int main(void) { return one_run(one_input_0(), one_output_0())"
        " + two_run(two_input_0(), two_output_0()); }\n"
    )
    command = [find_tool("arm-none-eabi-gcc"), "-O2", "-mcpu=cortex-m3", "-nostartfiles"]
    command += ["-DONE_ARENA_SYMBOL=shared", "-DTWO_ARENA_SYMBOL=shared", "-Wl,-emain,-Map=map"]
    command += ['-DTWO_WEIGHTS_PLACEMENT=__attribute__((section(".external")))']
    subprocess.run([*command, "main.c", "one/one.c", "two/two.c"], cwd=tmp_path, check=True)
    linked = (tmp_path / "map").read_text()
    assert "\n.external" in linked
    assert not re.findall(r"__aeabi_(?:[fd][a-z2]{2,7}|\w+2[fd])\b|libm\.a\(", linked)
    sizes = subprocess.check_output([find_tool("arm-none-eabi-size"), "a.out"], cwd=tmp_path)
    assert int(sizes.splitlines()[1].split()[2]) < 1.2 * 16 * 24 * 24
