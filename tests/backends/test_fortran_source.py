"""What Fortran compilers make of the source and its Makefile."""

import platform
import re

import numpy as np
import pytest
from callers import affine, model
from fortran_callers import call, library, on_compilers
from onnx import numpy_helper

from rosec import api
from rosec.backends.fortran.text import fitted
from rosec.harness.tools import find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime


def with_constants(text, **arrays):
    source = model(text)
    source.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    return source


def network():
    """A convolution, a pooling and two dense layers, none of a width that fills its vectors."""
    random = np.random.default_rng(0)
    shapes = {"filters": (19, 3, 3), "hidden": (19 * 9, 37), "last": (37, 5)}
    return with_constants(
        """g (float[batch, 3, 20] x) => (float[batch, 5] y)
        { a = Conv(x, filters)
          b = Relu(a)
          c = MaxPool<kernel_shape = [2], strides = [2]>(b)
          d = Flatten(c)
          e = MatMul(d, hidden)
          f = Sigmoid(e)
          y = MatMul(f, last) }""",
        **{name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()},
    )


@on_compilers
@pytest.mark.parametrize("weights", ["embed", "file"])
def test_constants_keep_their_bits(build_model, compiler, weights):
    random, arrays = np.random.default_rng(0), {}
    for name in ("float32", "float64", "int8", "int16", "int32", "int64"):
        dtype = np.dtype(name)
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        special = [limits.min, limits.max, 0]
        if dtype.kind == "f":
            special += [np.inf, -np.inf, np.nan, -0.0, limits.tiny, limits.smallest_subnormal]
        ordinary = np.frombuffer(random.bytes(1500 * dtype.itemsize), dtype)
        arrays[name] = np.concatenate([np.array(special, dtype), ordinary[ordinary == ordinary]])
    arrays["bool"] = random.random(1500) < 0.5
    names = {"float32": "float", "float64": "double"}
    outputs = ", ".join(f"{names.get(name, name)}[?] y_{name}" for name in arrays)
    nodes = "\n".join(f"y_{name} = Gather(w_{name}, at)" for name in arrays)
    constants = {f"w_{name}": array for name, array in arrays.items()}
    source = with_constants(f"g (int64[n] at) => ({outputs}) {{ {nodes} }}", **constants)
    program = build_model(source, "fortran", fortran_compiler=compiler, weights=weights)
    for got, array in zip(program.run([np.arange(1400)]), arrays.values(), strict=True):
        assert got.tobytes() == array[:1400].tobytes(), array.dtype


@pytest.mark.parametrize("layout", ["reversed", "onnx"])
@pytest.mark.parametrize("rows", [2, "batch"])
def test_arguments_without_elements_draw_no_warning(build_model, rows, layout):
    source = model(f"""
        g (float[{rows}, 3] x, float[{rows}, 0] none) => (float[?, ?] y, float[?, ?] z)
        {{ y = Concat<axis = 1>(x, none)
           z = Relu(none) }}""")
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    y, z = build_model(source, "fortran", layout=layout).run([x, x[:, :0]])
    assert np.array_equal(y, x) and z.shape == (2, 0)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_wrap_without_overflowing(build_model, monkeypatch, dtype):
    monkeypatch.setenv("FFLAGS", "-ftrapv")
    source = model(f"""
        g ({dtype}[n] a, {dtype}[n] b) => ({dtype}[n] s, {dtype}[n] d, {dtype}[n] p)
        {{ s = Add(a, b)
           d = Sub(a, b)
           p = Mul(a, b) }}""")
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, 20, dtype)
    values[:6] = limits.min, limits.min + 1, -1, 0, 1, limits.max
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    np.testing.assert_array_equal(build_model(source, "fortran").run([a, b]), [a + b, a - b, a * b])


@pytest.mark.parametrize(
    ("compiler", "spelling"),
    [("gfortran", "generic"), ("flang", "generic"), ("flang", "gfortran"), ("flang", "flang")],
)
def test_a_spelling_is_right_on_either_compiler(tmp_path, compiler, spelling):
    source = network()
    x = np.random.default_rng(1).normal(size=(35, 3, 20)).astype(np.float32)
    x.tofile(tmp_path / "x")
    OnnxRuntime(source).run({"x": x})[0].tofile(tmp_path / "y")
    library(tmp_path, source, compiler, flags=None, fortran_compiler=spelling)
    body = """
        real :: x(20, 3, 35), y(5, 35), want(5, 35)
        open (10, file="x", access="stream")
        open (11, file="y", access="stream")
        read (10) x
        read (11) want
        call net_run(x, y)
        call check(all(abs(y - want) < 1e-5), "values")"""
    call(tmp_path, compiler, body)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the compilers are not cross compilers")
@on_compilers
@pytest.mark.parametrize(("cpu", "register"), [("x86-64-v3", "ymm"), ("skylake-avx512", "zmm")])
def test_products_run_in_whole_registers(tmp_path, compiler, cpu, register):
    library(tmp_path, network(), compiler, flags=None, checks=False, cpu=cpu)
    assembly = run_tool("objdump", ["objdump", "-d", tmp_path / "net.o"]).decode()
    products = re.findall(r"vfn?madd\d+[ps]s.*%([xyz]mm)\d+", assembly)
    # The last layer of a single sample is narrower than a register.
    assert products.count(register) > len(products) / 2 > 10


@on_compilers
def test_the_library_is_position_independent_with_any_flags(tmp_path, compiler):
    library(tmp_path, affine(), compiler, weights="file")
    run_tool("the link", [find_tool("cc"), "-shared", "net.o", "-o", "net.so"], tmp_path)
    assert "rosec" in (tmp_path / "Makefile").read_text().splitlines()[0]


def test_the_makefile_follows_its_variables(tmp_path):
    api.compile_model(affine(), api.Options("fortran", cpu="neoverse-v1")).write(tmp_path)

    def command(*variables):
        return run_tool("make", [find_tool("make"), "-n", *variables], tmp_path).decode()

    gfortran = find_tool("gfortran")
    assert "-O3 -mcpu=neoverse-v1" in command(f"FC=env {gfortran}")
    assert "-march" not in command(f"FC={gfortran}")
    own_flags = command(f"FC={gfortran}", "FFLAGS=-g")
    assert f"{gfortran} -fPIC -g -fno-delete-null-pointer-checks -c net.f90" in own_flags
    assert "true -fPIC -O2 -c net.f90" in command("FC=true")


def test_long_statements_are_continued_without_loss():
    text = "a long, long message" * 15
    statement = f'    call report({"x" * 60}*{"y" * 60}, "{text}", {"stat, " * 40}errmsg)'
    lines = list(fitted(statement))
    assert max(map(len, lines)) <= 100
    joined = re.sub(r"&\n *", "", re.sub(r"&\n *&", "", "\n".join(lines)))
    assert joined == statement
