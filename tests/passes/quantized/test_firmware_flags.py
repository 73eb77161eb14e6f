"""The microkernels are right under the compilers and flags with which firmware is built."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from lite_files import random_inputs
from lite_layers import beyond_int8_layers
from quantized_networks import Network, in_integers

from rosec import api
from rosec.checking.lite_reference import Micro
from rosec.harness import driver
from rosec.harness.board import BOARDS, BoardProgram
from rosec.harness.manifest import Manifest
from rosec.harness.tools import RUNTIME, find_tool, run_tool

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
INSTRUMENTED = "-fstack-protector-all -finstrument-functions"
FEWEST_REGISTERS = "-ffixed-r9 -fno-omit-frame-pointer -fPIC"
STRICT_MEMORY = "-mno-unaligned-access -mpure-code"

BUILDS = [
    ("cortex-m4", "gcc", f"-O0 {INSTRUMENTED} {FEWEST_REGISTERS}"),
    ("cortex-m4", "gcc", f"-O2 {INSTRUMENTED} -fno-omit-frame-pointer -ftrapv"),
    ("cortex-m4", "gcc", f"-Os -flto {STRICT_MEMORY}"),
    ("cortex-m4", "clang", f"-O0 {INSTRUMENTED} {FEWEST_REGISTERS}"),
    ("cortex-m4", "clang", f"-O2 -fno-omit-frame-pointer {STRICT_MEMORY}"),
    ("cortex-m55", "gcc", f"-O0 {INSTRUMENTED} {FEWEST_REGISTERS} -ftrapv"),
    ("cortex-m4", "gcc", "-O2 -xc++ -std=c++11"),
    ("cortex-m55", "gcc", "-O2 -xc++ -std=c++20"),
    ("cortex-m55", "gcc", f"-Os -flto {STRICT_MEMORY}"),
    ("cortex-m55", "clang", f"-O2 {INSTRUMENTED} {FEWEST_REGISTERS}"),
    ("cortex-m0", "gcc", f"-O0 {INSTRUMENTED} {FEWEST_REGISTERS}"),
    ("cortex-m0", "clang", "-Os -fno-omit-frame-pointer"),
]


def replace_weights(constants, old, new):
    for constant in constants:
        if constant.data_type == constant.INT8 and len(constant.dims) > 1:
            constant.raw_data = constant.raw_data.replace(old, new)


def paired_dense(net):
    """A weight of -128 could not be paired."""
    y = net.dense(net.input(1, 32), 9)
    replace_weights(net.constants, b"\x80", b"\x81")
    return [y]


def every_path(net):
    """Paired and plain weights, each way into the unrolled loops, and rows at odd addresses."""
    outputs = []
    for old, new in ((b"\x80", b"\x81"), (b"\x81", b"\x80")):
        first = len(net.constants)
        for channels, window in ((3, [3, 3]), (8, [1, 1]), (8, [2, 3])):
            x = net.input(1, channels, 5, 6)
            outputs += [net.conv(x, 18, window, pads=[1] * 4) for _ in range(2)]
        outputs += [net.dense(net.input(1, inputs), 19) for inputs in (4, 25, 30, 32)]
        replace_weights(net.constants[first:], old, new)
    for channels in (6, 8):
        x = net.input(1, channels, 5, 5)
        outputs.append(net.binary("Add", x, net.conv(x, channels, [3, 3], channels, pads=[1] * 4)))
    # These floats are exact, in whatever order they are summed.
    floats = net.input(1, 6, scale=0.75)
    weights = net.constant(net.random.integers(-2, 3, (6, 20)), "f")
    return [*outputs, net.quantize(net.node("MatMul", net.real(floats), weights), (1, 20), 4)]


@cache
def compiled(layers, cpu):
    net = Network(1)
    model, inputs = net.model(*layers(net)), net.sample()
    artifact = api.compile_model(model, api.Options("mcu", cpu=cpu))
    return artifact, inputs, in_integers(model, inputs)


@cache
def compiled_lite(cpu):
    """What only TensorFlow Lite has: int16, int4, and ordinary loops of integers with lanes."""
    pytest.importorskip("tflite_micro")
    model = beyond_int8_layers()
    inputs = random_inputs(model, np.random.default_rng(0))
    ((wanted,),) = Micro(model).run([[inputs]])
    return api.compile_model(model, api.Options("mcu", cpu=cpu)), inputs, wanted


def binutil(name):
    return find_tool("arm-none-eabi-gcc").removesuffix("gcc") + name


def for_arm(compiler):
    gcc = find_tool("arm-none-eabi-gcc")
    if compiler == "gcc":
        return [gcc]
    headers = run_tool("gcc", [gcc, "-M", "-xc", "-"], stdin=b"#include <newlib.h>").split()
    newlib = next(Path(each.decode()).parent for each in headers if each.endswith(b"/newlib.h"))
    return [find_tool("clang"), "--target=arm-none-eabi", "-fshort-enums", "-isystem", newlib]


def core(cpu):
    return [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={'soft' if cpu == 'cortex-m0' else 'hard'}"]


def compile_only(artifact, folder, cpu, compiler, flags):
    artifact.write(folder / "net")
    command = [*for_arm(compiler), *core(cpu), *WARNINGS, *flags.split(), "-c", "net/net.c"]
    run_tool(compiler, command, folder)


def firmware(artifact, folder, cpu, compiler, flags):
    """Only the model is built with `flags`."""
    compile_only(artifact, folder, cpu, compiler, flags)
    manifest, board = Manifest.parse(artifact.files["net.json"], "run"), BOARDS[cpu]
    gcc = [*for_arm("gcc"), *core(cpu), "-O2"]
    link = [
        *(*gcc, "-iquote", "net", "-iquote", RUNTIME, "-o", "firmware.elf"),
        *(*board.link_flags, "-Wl,--wrap=rosec_driver_call"),
        f"-DTRAPS_UNALIGNED={int('-mno-unaligned-access' in flags)}",
        *driver.write_objects(gcc, "board", folder),
        driver.write_binding(manifest, folder, with_arena=True),
        *(Path(__file__).with_name("firmware_support.c"), "net.o", "-lm"),
    ]
    run_tool("the linker", link, folder)
    return BoardProgram(manifest, flags, board, folder / "firmware.elf", timeout=60)


def disassembly(folder):
    command = [binutil("objdump"), "-d", "-marmv8.1-m.main", "-Mreg-names-raw", "net.o"]
    return run_tool("objdump", command, folder).decode()


@pytest.mark.parametrize("is_lite", [False, True])
@pytest.mark.parametrize(("cpu", "compiler", "flags"), BUILDS)
def test_the_bits_do_not_depend_on_the_build(tmp_path, cpu, compiler, flags, is_lite):
    artifact, inputs, wanted = compiled_lite(cpu) if is_lite else compiled(every_path, cpu)
    got, cost = firmware(artifact, tmp_path, cpu, compiler, flags).measure(inputs)
    if "-O0" not in flags:
        assert cost.stack_bytes <= json.loads(artifact.files["net.json"])["stack_bytes"]
    for number, (array, expected) in enumerate(zip(got, wanted, strict=True)):
        np.testing.assert_array_equal(array, expected, f"output {number}")
    assert not ("-ffixed-r9" in flags and re.search(r"\br9\b", disassembly(tmp_path)))


def test_the_model_takes_every_path():
    source = compiled(every_path, "cortex-m4")[0].files["net.c"].decode()
    calls = re.findall(r"(?s)rosec_(\w+)_settings layer.*?(?:is_paired = (\w+).*?)?};", source)
    paired = {(name, flag) for name in ("conv", "dense") for flag in ("false", "true")}
    assert {*calls} == paired | {("depthwise", ""), ("add", ""), ("dense_f32", "")}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_r9_is_used_where_it_is_free(tmp_path, compiler):
    compile_only(compiled(every_path, "cortex-m4")[0], tmp_path, "cortex-m4", compiler, "-Os")
    assert re.search(r"smlad\s+r3, r2, r9", disassembly(tmp_path))


def test_the_compiler_reports_all_of_the_stack(tmp_path):
    artifact, inputs, _ = compiled(paired_dense, "cortex-m4")
    program = firmware(artifact, tmp_path, "cortex-m4", "gcc", "-O2 -fstack-usage")
    frames = re.findall(r":(\w+)[.\w]*\t(\d+)\tstatic", (tmp_path / "net.su").read_text())
    reported = {function: int(size) for function, size in frames}
    around = 16  # the frames of the driver's call and of its wrapper
    _, cost = program.measure(inputs)
    chain = ("net_run", "run_layers", "rosec_sum_pairs")
    assert cost.stack_bytes <= sum(reported[function] for function in chain) + around
