"""What a simulation relies on: the same bits, a self-test, no traps, and retraining."""

import re
from dataclasses import replace

import numpy as np
import pytest
from callers import library, link, model, run
from fortran_callers import call
from fortran_callers import library as fortran_library
from onnx import numpy_helper

from rosec import api
from rosec.errors import RosecError
from rosec.harness.build import built
from rosec.harness.jit import JitProgram
from rosec.harness.tools import STRICT_C, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime


def with_weights(text, seed=0, **shapes):
    source, generator = model(text), np.random.default_rng(seed)
    for name, shape in shapes.items():
        values = generator.normal(0, 0.3, shape).astype(np.float32)
        source.graph.initializer.append(numpy_helper.from_array(values, name))
    return source


def dense(activation="Tanh", seed=0):
    text = f"""g (float[batch, 3] x) => (float[batch, 2] y)
        {{ a = Gemm(x, u, b)  h = {activation}(a)  s = Sigmoid(h)  y = MatMul(s, v) }}"""
    return with_weights(text, seed, u=(3, 70), b=(70,), v=(70, 2))


CONVOLUTION = with_weights(
    """g (float[batch, 3, 5] x) => (float[batch, 4, 2] y) { c = Conv(x, k)  y = Tanh(c) }""",
    k=(4, 3, 4),
)


@pytest.mark.parametrize(
    ("source", "shape", "options"),
    [
        (dense(), (3,), {"target": "llvm"}),
        (dense(), (3,), {"target": "fortran", "parallel": True}),
        (dense("Sin"), (3,), {"target": "fortran", "precision": "f64"}),
        (dense(), (3,), {"target": "fortran", "fortran_compiler": "flang"}),
        (CONVOLUTION, (3, 5), {"target": "llvm"}),
    ],
)
def test_a_sample_has_the_same_bits_in_any_batch(source, shape, options):
    options = api.Options(reproducible=True, **options)
    x = np.random.default_rng(1).normal(0, 3, (100, *shape))
    x = x if options.precision else x.astype(np.float32)
    with built(api.compile_model(source, options), options) as program:
        (whole,) = program.run([x])
        for size in (1, 2, 7, 37):
            parts = [program.run([x[at : at + size]])[0] for at in range(0, len(x), size)]
            assert np.concatenate(parts).tobytes() == whole.tobytes(), size
    assert len(np.unique(whole)) > whole.size / 2


@pytest.mark.parametrize("reproducible", [False, True])
def test_reproducible_code_has_one_form_of_each_operation(tmp_path, reproducible):
    """Vector and scalar forms of a function may agree on this machine and not on the next."""
    options = {"precision": "f64", "reproducible": reproducible}
    folder = library(tmp_path, dense("Sin"), "fortran", **options)
    listing = run_tool("objdump", ["objdump", "-dr", "net.o"], folder).decode()
    assert bool(re.search(r"_ZGV|\bv?fn?m(add|sub|la)", listing)) != reproducible


MANY_TYPES = model("""
    g (float[batch, 2] x, uint8[2] byte) => (float[batch, 2] y, bool[batch, 2] big, uint8[2] twice)
        <float[2] w = {1.25, 1.5}, float half = {0.5}>
    { scaled = Mul(x, w)  y = Log(scaled)  big = Greater(x, half)  twice = Add(byte, byte) }""")


@pytest.mark.parametrize("target", ["fortran", "llvm"])
def test_the_self_test_notices_other_weights(tmp_path, target):
    folder = library(tmp_path, dense(), target, self_test=True, weights="file")
    other = api.compile_model(dense(seed=1), api.Options(target, weights="file"))
    (tmp_path / "other").write_bytes(other.files["net.weights"])
    main = """int main(void) {
        CHECK(net_self_test() == NET_ERROR_NOT_LOADED);
        CHECK(net_init("net/net.weights") == NET_OK && net_self_test() == NET_OK);
        CHECK(net_init("other") == NET_OK && net_self_test() == NET_ERROR_SELF_TEST);
        return 0; }"""
    run(link([folder], main))


def test_the_self_test_takes_every_kind_of_argument(tmp_path):
    folder = library(tmp_path, MANY_TYPES, "llvm", self_test=True)
    run(link([folder], "int main(void) { return net_self_test(); }"))
    for compiler in ("gfortran", "flang"):
        fortran_library(tmp_path / compiler, MANY_TYPES, compiler, self_test=True)
        body = 'call net_self_test()\ncall net_self_test(stat)\ncall check(stat == 0, "status")'
        call(tmp_path / compiler, compiler, body)


def test_the_self_test_of_a_firmware_notices_a_wrong_weight(tmp_path):
    api.compile_model(MANY_TYPES, api.Options("mcu", self_test=True)).write(tmp_path)
    for status in ("NET_OK", "NET_ERROR_SELF_TEST"):
        main = f'#include "net.h"\nint main(void) {{ return net_self_test() != {status}; }}\n'
        (tmp_path / "main.c").write_text(main)
        sources = sorted(tmp_path.glob("*.c"))
        run_tool("cc", [find_tool("cc"), *STRICT_C, *sources, "-lm", "-o", "main"], tmp_path)
        run(tmp_path / "main")
        numbers = tmp_path / "net_weights.inc"
        numbers.write_text(numbers.read_text().replace("1.25f", "1.26f"))


def test_a_self_test_that_would_trap_is_refused():
    source = model("g (float[2] x) => (float[2] y) { zero = Sub(x, x)  y = Log(zero) }")
    with pytest.raises(RosecError, match="finite"):
        api.compile_model(source, api.Options("llvm", self_test=True))


@pytest.mark.parametrize("layout", ["reversed", "onnx"])
def test_huge_inputs_and_ragged_batches_do_not_trap(tmp_path, layout):
    fortran_library(tmp_path, dense(), "gfortran", flags=None, checks=False, layout=layout)
    order = slice(None, None, 1 if layout == "onnx" else -1)
    x, y = (", ".join(("n", width)[order]) for width in "32")
    body = f"""
        real(real64), allocatable :: x(:, :), y(:, :)
        integer :: n, i
        do n = 1, 70
          allocate (x({x}), y({y}))
          x = reshape([((-10d0)**mod(7 * i, 38), i = 1, 3 * n)], shape(x))
          call net_run(x, y)
          call check(all(abs(y) < 100), "finite")
          deallocate (x, y)
        end do"""
    call(tmp_path, "gfortran", body, "-ffpe-trap=invalid,zero,overflow")


RETRAINED = {
    "one output": (
        """g (float[n, 3] x) => (float[n, 1] y) {
            h = Gemm(x, w, b)  t = Tanh(h)  l = LayerNormalization(t, gain, shift)
            p = PRelu(l, slope)  y = Gemm(p, v, c) }""",
        {
            "w": (3, 8),
            "b": (8,),
            "gain": (8,),
            "shift": (8,),
            "slope": (1,),
            "v": (8, 1),
            "c": (1,),
        },
        (37, 3),
    ),
    "image": (
        """g (float[n, 1, 6, 6] x) => (float[n, 1, 6, 6] y) {
            h = Conv<pads = [1, 1, 1, 1]>(x, w, b)  s = Mul(h, gain)  y = Conv(s, v, c) }""",
        {"w": (4, 1, 3, 3), "b": (4,), "gain": (4, 1, 1), "v": (1, 4, 1, 1), "c": (1,)},
        (3, 1, 6, 6),
    ),
    "recurrent": (
        "g (float[4, n, 3] x) => (float[4, 1, n, 2] y) { y = GRU<hidden_size = 2>(x, w, r, b) }",
        {"w": (1, 6, 3), "r": (1, 6, 2), "b": (1, 12)},
        (4, 5, 3),
    ),
}


def untrained(text, shapes, dtype=np.float32):
    source = model(text)
    for name, shape in shapes.items():
        values = np.full(shape, name == "gain", dtype)
        source.graph.initializer.append(numpy_helper.from_array(values, name))
    return source


def code_and_length(source, **options):
    files = api.compile_model(source, api.Options("fortran", weights="file", **options)).files
    return re.sub(rb"SHA-256: \w+", b"", files["net.f90"]), len(files["net.weights"])


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3", "x86-64-v4", "neoverse-n1"])
@pytest.mark.parametrize("derivatives", [(), ("vjp",)])
def test_no_layout_of_weights_depends_on_their_values(cpu, derivatives):
    text, shapes, _ = RETRAINED["one output"]
    sources = untrained(text, shapes), with_weights(text, **shapes)
    old, new = (code_and_length(each, cpu=cpu, derivatives=derivatives) for each in sources)
    assert old == new


def test_float64_weights_that_may_be_replaced_are_not_narrowed():
    text = "g (double[1, 96] x) => (double[1, 96] y) { y = MatMul(x, w) }"
    trained = model(text)
    values = np.random.default_rng(0).normal(size=(96, 96))
    trained.graph.initializer.append(numpy_helper.from_array(values, "w"))
    sources = untrained(text, {"w": values.shape}, np.float64), trained
    old, new = (code_and_length(each, cpu="x86-64-v3") for each in sources)
    assert old == new


@pytest.mark.parametrize(("text", "shapes", "input_shape"), RETRAINED.values(), ids=RETRAINED)
def test_code_for_untrained_weights_runs_the_trained_ones(text, shapes, input_shape):
    trained, options = with_weights(text, **shapes), api.Options("llvm", weights="file")
    old, new = (api.compile_model(each, options) for each in (untrained(text, shapes), trained))
    program = JitProgram(replace(old, files=old.files | {"net.weights": new.files["net.weights"]}))
    x = np.random.default_rng(2).standard_normal(input_shape, np.float32)
    wanted = OnnxRuntime(trained).run({"x": x})
    np.testing.assert_allclose(program.run([x])[0], wanted[0], atol=1e-5)


def test_a_walk_that_ends_early_does_not_trap(tmp_path):
    source = model("""g (float[n, 1] x) => (float[n, 1] y) {
        y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0,0,0,0,0],
            nodes_nodeids=[0,1,2,3,4], nodes_featureids=[0,0,0,0,0],
            nodes_modes=["BRANCH_LEQ","LEAF","BRANCH_LEQ","LEAF","LEAF"],
            nodes_values=[0.0,0.0,1.0,0.0,0.0], nodes_truenodeids=[1,0,3,0,0],
            nodes_falsenodeids=[2,0,4,0,0], target_treeids=[0,0,0], target_nodeids=[1,3,4],
            target_ids=[0,0,0], target_weights=[10.0,20.0,30.0]>(x) }""")
    source.opset_import.add(domain="ai.onnx.ml", version=3)
    fortran_library(tmp_path, source, "gfortran")
    body = """
        real :: y(1, 3)
        call net_run(reshape([-1.0, 0.5, 2.0], [1, 3]), y)
        call check(all(y(1, :) == [10, 20, 30]), "leaves")"""
    call(tmp_path, "gfortran", body, "-ffpe-trap=invalid,zero,overflow")
