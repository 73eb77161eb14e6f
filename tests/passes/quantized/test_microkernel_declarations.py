"""The C of `runtime/kernels/` is what the microkernels' declarations say."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from quantized_networks import Network
from xdsl.parser import Parser

from rosec import api
from rosec.backends.c.microkernels import OF_ARITHMETIC, definition
from rosec.backends.header import c_type
from rosec.checking.evaluators import UndefinedBehaviorError, evaluate
from rosec.dialects import kernel, make_context, nn
from rosec.dialects.microkernel import MICROKERNELS, Effect
from rosec.dialects.microkernel.convolutions import Conv16, ConvF32
from rosec.dialects.microkernel.dense import Dense, DenseF32, DenseSums, Interleave
from rosec.dialects.microkernel.elementwise import AddF32, AddScaled, QuickScale, Slide
from rosec.dialects.microkernel.requantize import Output, Rounding, ScaleStep
from rosec.dialects.microkernel.settings import Choice, Settings
from rosec.dialects.microkernel.window import Axis, Window
from rosec.harness.tools import RUNTIME, find_tool, run_tool
from rosec.passes.mcu.choose_microkernels import ChooseMicrokernels
from rosec.passes.nn.use_integers import UseIntegers

KERNELS = RUNTIME / "kernels"
INCLUDES = "".join(f'#include "{each.headers[0]}"\n' for each in MICROKERNELS.values())


def int8_layers(net):
    outputs = []
    for case in range(24):
        x = net.input(1, net.number(1, 9), net.number(1, 6), net.number(2, 6))
        outputs.append(net.random_conv(x, depthwise=case % 3 == 1))
    outputs += [net.dense(net.input(1, net.number(1, 40)), net.number(1, 9)) for _ in range(8)]
    # Powers of two have ties, and a large factor does not fit the high word of a product.
    image = net.input(1, 5, 4, 4, scale=0.5)
    for scales in ((1 / 64, 2), (0.3, 0.11)):
        outputs.append(net.conv(image, 3, [1, 1], scales=scales))
        outputs.append(net.conv(image, 5, [1, 2], groups=5, scales=scales))
    return [*outputs, net.binary("Add", net.input(1, 99), net.input(1, 99, scale=0.02))]


def packed_by_the_passes(cpu):
    """Each call, with its constants. Packed weights have a structure that random ones lack."""
    net = Network(3)
    module = api.import_module(net.model(*int8_layers(net)), api.Options("mcu"))
    for each in (UseIntegers(), ChooseMicrokernels(cpu)):
        each.apply(make_context(), module)
    for op in module.walk():
        if isinstance(op, kernel.CallOp):
            yield op.microkernel.data, [*map(nn.constant_value, op.operands)]


def variants(microkernel, constants):
    """With the roundings that only TensorFlow Lite asks for, and a dense layer's sums alone."""
    yield microkernel, constants
    if hasattr(microkernel, "output"):
        other = (
            Rounding.QUICK_AWAY if microkernel.output.rounding.is_quick else Rounding.ROUND_TWICE
        )
        yield replace(microkernel, output=replace(microkernel.output, rounding=other)), constants
    if isinstance(microkernel, Dense):
        yield microkernel.sums, constants[:3]


@cache
def examples():
    """Microkernels, with all that each reads."""
    first, last = QuickScale(1_500_000_001, 9, 3, True), QuickScale(2**30 + 77, 2**17, 18, False)
    written = [
        add := AddScaled(301, 2**20, 5 * 2**20, 2**22, -(2**24), -4, first, last, -100, 127),
        replace(add, is_swapped=True),
        ConvF32(Window(Axis(5, 3, 3, 2, 1, 1), Axis(4, 5, 2, 1, 2, 2), 3, 0), 6, True),
        ConvF32(Window(Axis(1, 1), Axis(9, 7, 3), 5, 0), 4, False),
        *(DenseF32(7, 40), DenseF32(1, 4), AddF32(9, True), AddF32(9, False), Slide(13)),
    ]
    calls = [(each, [None, None]) for each in written]
    for cpu in ("cortex-m4", "cortex-m55"):
        calls += (each for call in packed_by_the_passes(cpu) for each in variants(*call))
    random = np.random.default_rng(0)
    for run in Interleave:
        nibbles = DenseSums(37, 7, True, run, is_paired=False, has_nibbles=True)
        calls.append((nibbles, [None, None, None]))
        scale = np.array([2**30 + 5, 1 << 7, 8], np.int32)
        dense = Dense(nibbles, Output(0, -128, 127, Rounding.QUICK), ScaleStep.PER_TENSOR)
        calls.append((dense, [None, None, None, scale]))
        for rounding, before in zip(Rounding, (0, 1, 0, 2, 0), strict=True):
            window = Window(Axis(4, 3, 2, before=before), Axis(5, 2, 2, 2), 8, 0)
            copies = Conv16.has_to_copy(window, run)
            conv = Conv16(window, -90, 2**15 - 1, rounding, run, copies, 6, 32)
            table = np.tile(np.repeat(np.array([1000, *scale], np.int32), 4), 2)
            calls.append((conv, [None, None, table]))

    def array(operand, constant):
        # Whole numbers, so that sums of floats are exact in any order.
        drawn = random.integers(-128, 128, operand.size).astype(operand.dtype or np.uint8)
        return drawn if constant is None else constant

    return [(each, [*map(array, reads(each), constants)]) for each, constants in calls]


def reads(microkernel):
    return [each for each in microkernel.operands if each.effect is Effect.READ]


def test_the_examples_cover_every_microkernel_and_named_value():
    def values(settings, path):
        for name, kind in settings.members().items():
            if isinstance(value := getattr(settings, name), Settings):
                yield from values(value, path)
            elif not isinstance(kind, np.dtype):
                yield (name if kind is bool else kind, path if kind is bool else ""), value

    seen = {}
    for microkernel, _ in examples():
        for key, value in values(microkernel, microkernel.name):
            seen.setdefault(key, set()).add(value)
    assert {each.name for each, _ in examples()} == MICROKERNELS.keys()
    for (kind, _), found in seen.items():
        assert found == ({False, True} if isinstance(kind, str) else {*kind}), kind


HEADERS = {name: each.headers for name, each in MICROKERNELS.items()} | OF_ARITHMETIC


@pytest.mark.parametrize("name", HEADERS)
def test_headers_are_those_that_the_compiler_reads(name):
    declared = HEADERS[name]
    rule = run_tool("cc", [find_tool("cc"), "-MM", declared[0]], KERNELS).decode()
    assert {word for word in rule.split() if word.endswith(".h")} == {*declared}


def test_no_header_is_left_over():
    declared = {header for headers in HEADERS.values() for header in headers}
    assert declared == {path.name for path in KERNELS.iterdir()}


def mirrored(structure):
    def spelled(kind):
        if isinstance(kind, np.dtype):
            return c_type(kind)
        return "bool" if kind is bool else "uint8_t" if issubclass(kind, Choice) else mirrored(kind)

    members = (f"{spelled(kind)} {name};" for name, kind in structure.members().items())
    return f"struct {{ {' '.join(members)} }}"


def facts(structure, real, mirror, prefix=""):
    """What holds in C if `real` has the members of `mirror`."""
    for name, kind in structure.members().items():
        path = prefix + name
        if isinstance(kind, type) and issubclass(kind, Settings):
            yield from facts(kind, real, mirror, f"{path}.")
            continue
        yield f"offsetof({real}, {path}) == offsetof({mirror}, {path})"
        yield f"SAME((({real} *)0)->{path}, (({mirror} *)0)->{path})"
        if isinstance(kind, type) and issubclass(kind, Choice):
            yield from (f"ROSEC_{each.name} == {each.value}" for each in kind)


def test_settings_and_operands_have_the_types_of_the_c():
    lines = [INCLUDES, "#include <stddef.h>"]
    lines.append("#define SAME(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))")
    for name, each in {each.name: each for each, _ in examples()}.items():
        real, mirror = f"struct rosec_{name}_settings", f"mirror_{name}"
        pointers = (
            f"{'const ' * (x.effect is Effect.READ)}{c_type(x.dtype) if x.dtype else 'void'} *"
            for x in each.operands
        )
        lines.append(f"typedef {mirrored(each)} {mirror};")
        wanted = [*facts(each, real, mirror), f"sizeof({real}) == sizeof({mirror})"]
        wanted.append(f"SAME(rosec_{name}, void(const {real} *, {', '.join(pointers)}))")
        lines += (f'_Static_assert({fact}, "{fact}");' for fact in wanted)
    command = [find_tool("cc"), "-fsyntax-only", "-I.", "-xc", "-"]
    run_tool("cc", command, KERNELS, "\n".join(lines).encode())


PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
/* Each array has a block of its own, so that the sanitizer knows its size. */
static char *block(size_t bytes) { return memset(malloc(bytes), 0x5A, bytes); }
static char *filled(char *to, size_t bytes) { return fread(to, 1, bytes, stdin) == bytes ? to : 0; }
int main(void) {
"""


def statements(microkernel, is_overlapping):
    """Reads the operands, calls, and writes the result, which may start just far enough below."""
    operands = microkernel.operands
    width = [1 if each.dtype is None else each.dtype.itemsize for each in operands]
    sizes, result = (
        [x.size * n for x, n in zip(operands, width, strict=True)],
        len(reads(microkernel)),
    )
    yield from (f"char *p{k} = block({size});" for k, size in enumerate(sizes))
    if is_overlapping:
        distance = microkernel.alias_distances[0] * width[0]
        yield f"p{result} = block({max(sizes[result], distance + sizes[0])});"
        yield f"p0 = p{result} + {distance};"
    yield from definition("settings", microkernel, {})
    yield from (f"p{k} = filled(p{k}, {sizes[k]});" for k in range(result))
    arguments = ", ".join(f"(void *)p{k}" for k in range(len(operands)))
    # Through a pointer, since the sanitizers are slow to compile a copy of it for each call.
    yield f"__typeof__(rosec_{microkernel.name}) *routine = rosec_{microkernel.name};"
    yield f"routine(&settings, {arguments});"
    yield f"fwrite(p{result}, 1, {sizes[result]}, stdout);"


def test_the_portable_c_computes_the_meaning_within_the_declared_memory(tmp_path):
    calls = [(*each, False) for each in examples()]
    calls += [(*each, True) for each in examples() if each[0].alias_distances]
    blocks = ("\n".join(["{", *statements(each, flag), "}"]) for each, _, flag in calls)
    (tmp_path / "main.c").write_text(INCLUDES + PROGRAM + "\n".join(blocks) + "}")
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{KERNELS}"]
    run_tool("cc", [find_tool("cc"), *flags, "main.c"], tmp_path)
    operands = b"".join(array.tobytes() for _, arrays, _ in calls for array in arrays)
    results = run_tool(
        "the program", ["env", "ASAN_OPTIONS=detect_leaks=0", "./a.out"], tmp_path, operands
    )
    for microkernel, arrays, _ in calls:
        wanted = microkernel.compute(arrays).ravel()
        got, results = np.frombuffer(results, wanted.dtype, wanted.size), results[wanted.nbytes :]
        np.testing.assert_array_equal(got, wanted, str(microkernel))
    assert not results


CALL = """
func.func @run(%x: !loop.buffer<f32[8]>, %y: !loop.buffer<f32[8]>)
    attributes {{interface = #nn.interface<inputs ["x" f32[8]] outputs ["y" f32[8]]>}} {{
  loop.call <slide [bytes 32]> %x into %y
  loop.call {}
  func.return
}}
"""
ADD = "<add_f32 [count 4, has_relu false]>"


def evaluated(call):
    module = Parser(make_context(), CALL.format(call)).parse_module()
    module.verify()
    return evaluate(module, [np.arange(8, dtype="f")])[0].tolist()


def test_an_evaluator_needs_no_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    got = evaluated(f"{ADD} %y, %x into %y at [2, 0, 1] with count [3]")
    assert got == [0, 2, 4, 6, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (f"{ADD} %y, %x into %y at [0, 0, 1]", "writes y, which overlaps a"),
        ("<dense_f32 [inputs 1, filters 4]> %y, %x into %y", "writes y, which overlaps x"),
        (f"{ADD} %x, %x into %y at [0, 5, 0]", "reads 4 elements of b, which has 3"),
        (f"{ADD} %x, %x into %y at [0, 0, 0] with count [-1]", "reads -1 elements"),
        (f"{ADD} %y, %y into %x", "writes to an input"),
    ],
)
def test_an_evaluator_sees_memory_that_is_misused(call, fault):
    with pytest.raises(UndefinedBehaviorError, match=fault):
        evaluated(call)
