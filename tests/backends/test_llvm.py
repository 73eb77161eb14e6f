"""Hand-written loops through the LLVM back end, against the same loops in Python."""

import itertools
import operator
import re
from dataclasses import dataclass

import numpy as np
import pytest
from callers import library, link, model, run
from onnx import numpy_helper
from xdsl.parser import Parser

from rosec import api
from rosec.dialects import make_context
from rosec.dialects.interface import Argument, Interface
from rosec.dialects.syntax import DTYPE_NAMES
from rosec.dialects.types import dtype_of, shape_of
from rosec.harness.build import Place, built
from rosec.harness.program import UNWRITTEN
from rosec.harness.tools import find_tool, run_tool

CPUS = ["native", "x86-64", "neoverse-v1"]


def compiled(text, inputs, cpu="native"):
    """The entry function's first `inputs` arguments are inputs, and the rest are outputs."""
    module = Parser(make_context(), text).parse_module()
    module.verify()
    buffers = module.body.block.last_op.args
    arguments = tuple(Argument(each.name_hint, dtype_of(each), shape_of(each)) for each in buffers)
    Interface((), arguments[:inputs], arguments[inputs:]).attach(module)
    return api.emit_module(module, "net", api.Options("llvm", cpu=cpu))


def outputs_of(text, inputs, cpu="native"):
    place = Place.JIT if cpu == "native" else Place.TARGET
    options = api.Options("llvm", cpu=cpu)
    with built(compiled(text, len(inputs), cpu), options, place) as program:
        return program.run(inputs)


@dataclass(frozen=True)
class Move:
    """`y[target] = x[source]` in a nest such as `"c<3 l<8"`, where `l` runs over the lanes."""

    nest: str
    source: str
    target: str
    doubles: bool = False

    @property
    def loops(self):
        return {name: int(count) for name, count in re.findall(r"(\w)<(\d+)", self.nest)}

    def addresses(self):
        for point in itertools.product(*map(range, self.loops.values())):
            indices = dict(zip(self.loops, point, strict=True), floordiv=operator.floordiv)
            yield eval(self.source, indices), eval(self.target, indices)

    def text(self, x, y, element):
        source, target = (re.sub(r"\b([a-z])\b", r"%\1", at) for at in (self.source, self.target))
        text = f"%v = loop.load {x}[{source}]\n"
        text += f"%w = scalar.apply add(%v, %v) : {element}\n" * self.doubles
        text += f"loop.store %{'w' if self.doubles else 'v'}, {y}[{target}]\n"
        for name, count in reversed(self.loops.items()):
            kind, end = ("lanes", "") if name == "l" else ("for", "loop.yield\n")
            text = f"loop.{kind} %{name} < {count} {{\n{text}{end}}}\n"
        return text


def both_ways(nest, strided, plain, doubles=False):
    return [Move(nest, strided, plain, doubles), Move(nest, plain, strided, doubles)]


def moves(can_double):
    found = []
    for lanes in (3, 8, 16):
        for step in (1, 2, 5, 40):
            found += both_ways(f"l<{lanes}", f"{step}*l", "l")
            found += both_ways(f"l<{lanes}", f"{step * (lanes - 1)} - {step}*l", "l")
    for irregular in (
        "floordiv(l, 2)",
        "l - 3*floordiv(l, 3)",
        "floordiv(l + c, 3)",
        "min(l + 3*c, 9)",
        "floordiv(l - 4, 3) + 2",
    ):
        found.append(Move("c<3 l<8", irregular, "8*c + l"))
    found += both_ways("c<3 l<8", "l + 9*c - 8*floordiv(l + c, 8)", "8*c + l")
    for lanes, columns, pitch in [(16, 3, 3), (6, 2, 2), (8, 3, 5), (12, 7, 7), (16, 8, 11)]:
        for doubles in {False, can_double}:
            strided = f"{pitch * lanes}*g + {pitch}*l + c"
            plain = f"{2 * lanes}*c + {lanes}*g + l"
            for order in ("gcl", "cgl", "lgc"):
                counts = {"g": 2, "c": columns, "l": lanes}
                nest = " ".join(f"{name}<{counts[name]}" for name in order)
                found += both_ways(nest, strided, plain, doubles)
    # Rows that overlap may be read in any order, but the last write has to win.
    found += both_ways("c<5 l<8", "2*l + c", "8*c + l")
    found.append(Move("c<4 g<3 l<8", "8*g + l", "4*l + c"))
    return found


def module_of(moves, dtype):
    """Each move has an input and an output of its own, with no element to spare at either end."""
    element, sizes = DTYPE_NAMES[dtype], [np.max([*m.addresses()], axis=0) + 1 for m in moves]
    types = [[f"!loop.buffer<{element}[{size}]>" for size in pair] for pair in sizes]
    text, calls = "", ""
    for n, (move, (x, y)) in enumerate(zip(moves, types, strict=True)):
        body = move.text("%x", "%y", element)
        text += f"func.func private @move{n}(%x: {x}, %y: {y}) {{\n{body}func.return\n}}\n"
        calls += f"func.call @move{n}(%x{n}, %y{n}) : ({x}, {y}) -> ()\n"
    buffers = (f"%{'xy'[i]}{n}: {pair[i]}" for i in (0, 1) for n, pair in enumerate(types))
    return f"{text}func.func @run({', '.join(buffers)}) {{\n{calls}func.return\n}}", sizes


@pytest.mark.parametrize(
    ("dtype", "cpu"),
    [*(("float32", cpu) for cpu in CPUS), *((each, "native") for each in ("f8", "int8", "bool"))],
)
def test_lanes_move_the_elements_that_a_loop_would(dtype, cpu):
    dtype, random = np.dtype(dtype), np.random.default_rng(0)
    cases = moves(can_double=dtype.kind == "f")
    text, sizes = module_of(cases, dtype)
    top = 2 if dtype.kind == "b" else 120
    inputs = [random.integers(top, size=size).astype(dtype) for size, _ in sizes]
    for move, x, y in zip(cases, inputs, outputs_of(text, inputs, cpu), strict=True):
        expected = np.full(y.nbytes, UNWRITTEN, np.uint8).view(dtype)
        for source, target in move.addresses():
            expected[target] = x[source] + x[source] if move.doubles else x[source]
        assert y.tobytes() == expected.tobytes(), move


def test_wide_accesses_stay_inside_their_arrays(tmp_path):
    cases = [
        move for move in moves(can_double=False) if "g" not in move.loops or "c<7" in move.nest
    ]
    text, sizes = module_of(cases, np.dtype("float32"))
    compiled(text, len(cases)).write(tmp_path / "net")
    run_tool("make", [find_tool("make")], tmp_path / "net")
    arrays = ", ".join(f"fenced({pair[i]}, at_end)" for i in (0, 1) for pair in sizes)
    caller = f"""
    #include <sys/mman.h>
    enum {{ PAGE = 65536 }};
    static float *fenced(int count, int at_end) {{
        char *p = mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(!mprotect(p + PAGE, PAGE, PROT_READ | PROT_WRITE));
        return at_end ? (float *)(p + 2 * PAGE) - count : (float *)(p + PAGE);
    }}
    int main(void) {{
        for (int at_end = 0; at_end < 2; at_end++) CHECK(net_run({arrays}) == NET_OK);
    }}"""
    run(link([tmp_path / "net"], caller))


def test_a_loop_that_reads_what_it_wrote_keeps_its_order():
    text = """
    func.func @run(%x: !loop.buffer<f32[8]>, %y: !loop.buffer<f32[48]>) {
      loop.lanes %l < 8 {
        %first = loop.load %x[%l]
        loop.store %first, %y[6*%l]
        loop.for %c < 5 {
          %last = loop.load %y[6*%l + %c]
          %next = scalar.apply add(%last, %last) : f32
          loop.store %next, %y[6*%l + %c + 1]
          loop.yield
        }
      }
      func.return
    }"""
    x = np.arange(1, 9, dtype=np.float32)
    np.testing.assert_array_equal(outputs_of(text, [x])[0], np.outer(x, 2 ** np.arange(6)).ravel())


@pytest.mark.parametrize("cpu", CPUS)
def test_lanes_follow_indices_in_the_data_and_call_the_library(cpu):
    text = """
    func.func @run(%x: !loop.buffer<f64[20]>, %at: !loop.buffer<i64[5]>, %y: !loop.buffer<f64[5]>) {
      loop.lanes %l < 5 {
        %number = loop.load %at[%l]
        %row = scalar.to_index %number < 5
        %zero = scalar.constant 0.0 : f64
        %sum = loop.for %c < 4 carry(%acc = %zero) {
          %v = loop.load %x[4*%row + %c]
          %more = scalar.apply add(%acc, %v) : f64
          loop.yield %more
        }
        %angle = scalar.apply atan(%sum) : f64
        loop.store %angle, %y[%row]
      }
      func.return
    }"""
    x = np.linspace(-1, 1, 20)
    (y,) = outputs_of(text, [x, np.array([3, 0, 4, 1, 2])], cpu)
    np.testing.assert_allclose(y, np.arctan(x.reshape(5, 4).sum(1)), atol=1e-15)


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_constants_keep_their_bits(element):
    words = ["0.1", "-0.0", "1.0e-05", "1.0e+22", "1.0e-45", "inf", "-inf", "nan"]
    stores = "".join(
        f"%c{n} = scalar.constant {word} : {element}\nloop.store %c{n}, %y[{n}]\n"
        for n, word in enumerate(words)
    )
    text = f"func.func @run(%y: !loop.buffer<{element}[8]>) {{\n{stores}func.return\n}}"
    (y,) = outputs_of(text, [])
    assert y.tobytes() == np.array([*map(float, words)], y.dtype).tobytes()


@pytest.fixture
def network():
    source = model("""
        g (float[batch, 3] x, int64[batch, 16] at) => (float[batch, 5] y, float[batch, 16] picked)
        { a = MatMul(x, w0)
          b = Tanh(a)
          c = MatMul(b, w1)
          y = Softmax(c)
          picked = GatherElements<axis = 1>(b, at) }""")
    random = np.random.default_rng(0)
    for name, shape in [("w0", (3, 40)), ("w1", (40, 5))]:
        weights = random.normal(size=shape).astype(np.float32)
        source.graph.initializer.append(numpy_helper.from_array(weights, name))
    return source, [random.normal(size=(45, 3)).astype("f"), random.integers(40, size=(45, 16))]


@pytest.mark.parametrize("cpu", ["x86-64", "neoverse-v1"])
def test_a_network_on_other_processors(check_model, network, cpu):
    check_model(*network, "llvm", cpu=cpu, weights="file")


@pytest.mark.parametrize("cpu", ["native", "x86-64-v4", "neoverse-v1"])
def test_clang_accepts_the_source_without_a_word(tmp_path, network, cpu):
    net = library(tmp_path, network[0], "llvm", cpu=cpu, weights="file", parallel=True)
    triple = re.search(r'target triple = "(.*)"', (net / "net.ll").read_text())[1]
    command = [
        find_tool("clang"),
        f"--target={triple}",
        "-Werror",
        "-O1",
        "-S",
        "net.ll",
        "-o",
        "-",
    ]
    assembly = run_tool("clang", command, net).decode()
    declared = re.findall(r"^\w+ (\w+)\(", (net / "net.h").read_text(), re.MULTILINE)
    assert set(re.findall(r"globl\s(\w+)", assembly)) == set(declared) > {"net_run", "net_init"}
    assert cpu != "x86-64-v4" or re.search(r"vfmadd\w+\s.*zmm", assembly)
