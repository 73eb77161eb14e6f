"""`rosec-opt -t upstream`, as MLIR's own tools verify, lower and translate it."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from rosec import api
from rosec.cli import opt
from rosec.dialects.status import Status
from rosec.driver.dumps import spelled
from rosec.driver.pipeline import LIBRARY, passes_for
from rosec.harness.compare import Rule, compare
from rosec.harness.tools import MissingToolError, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options
from tests.passes.networks_in_text import model, normal

TO_LLVM = """
    --convert-math-to-funcs --convert-math-to-libm --expand-strided-metadata --lower-affine
    --arith-expand --convert-scf-to-cf --finalize-memref-to-llvm
    --convert-to-llvm --reconcile-unrealized-casts
"""

DENSE = model(
    """g (float[n,5] x) => (float[n,3] y) {
        a = Gemm(x, w, b)  h = Tanh(a)  c = MatMul(h, v)  y = Softmax(c)
    }""",
    w=normal(5, 24),
    b=normal(24),
    v=normal(24, 3) / 4,
)
IMAGE = model(
    """g (float[1,3,8,8] x) => (float[1,8,4,4] y) {
        a = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(a)
        y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    }""",
    w=normal(8, 3, 3, 3) / 4,
)
RECURRENT = model(
    "g (float[steps,1,3] x) => (float[steps,1,1,4] y) { y = LSTM<hidden_size=4>(x, w, r) }",
    w=normal(1, 16, 3),
    r=normal(1, 16, 4),
)
INTEGERS = model(
    """g (uint8[n,6] x) => (int32[n,120] y, bool[n,120] z) {
        p = MatMulInteger(x, w)  y = Div(p, seven)  l = Less(y, seven)  z = Xor(l, mask)
    }""",
    w=(30 * normal(6, 120)).astype(np.int8).view(np.uint8),
    seven=np.int32(-7),
    mask=normal(120) > 0,
)
FUNCTIONS = model(
    """g (double[n] x) => (double[n] y) {
        s = Sigmoid(x)  r = Round(x)  m = Max(s, r)  e = Exp(m)  f = Mod<fmod=1>(e, s)  y = Sin(f)
    }"""
)
LOOKUPS = model(
    """g (int64[n] at, int64 trips) => (float[n] y) {
        start = Gather(table, at)
        y = Loop(trips, go, start) <body = b (int64 i, bool c, float[n] v) => (bool d, float[n] u) {
            step = Gather(table, i)  u = Add(v, step)  d = Less(i, trips)
        }>
    }""",
    table=normal(5),
    go=np.bool_(True),
)
BYTES = np.random.default_rng(0).integers(0, 256, (5, 6), np.uint8)


def mlir_tool(name):
    if not (found := shutil.which(f"{name}-19")):
        raise MissingToolError(f"{name} is not installed (Debian: apt-get install mlir-19-tools)")
    return found


def pipeline(target="llvm", until=None, **options):
    options = Options(target, **options)
    passes = [*passes_for(options), *passes_for(options, LIBRARY)]
    return spelled(passes[: [each.name for each in passes].index(until) + 1] if until else passes)


def rosec_opt(proto, passes, *flags):
    onnx.save(proto, "net.onnx")
    return opt.main(["net.onnx", "-p", passes, *flags, "-t", "upstream", "-o", "net.mlir"])


def built(proto, passes, *flags, libraries=()):
    assert rosec_opt(proto, passes, *flags) == 0
    lowered = run_tool("mlir-opt", [mlir_tool("mlir-opt"), "net.mlir", *TO_LLVM.split()])
    text = run_tool(
        "mlir-translate", [mlir_tool("mlir-translate"), "--mlir-to-llvmir"], None, lowered
    )
    Path("net.ll").write_bytes(text)
    run_tool(
        "clang", [find_tool("clang"), "-shared", "-fPIC", "net.ll", "-lm", *libraries, "-onet.so"]
    )
    return ctypes.CDLL(Path("net.so").absolute())


def call(library, sizes, arrays, function="run"):
    """A memref is passed as two pointers, an offset, a length and a stride."""
    words = [*sizes, *(n for x in arrays for n in (x.ctypes.data, x.ctypes.data, 0, x.size, 1))]
    return library[f"net_{function}"](*map(ctypes.c_int64, words))


def check(library, proto, sizes, inputs, function="run"):
    names = (each.name for each in proto.graph.input)
    wanted = OnnxRuntime(proto).run(dict(zip(names, inputs, strict=True)))
    outputs = [np.ones_like(each) for each in wanted]
    assert call(library, sizes, [*inputs, *outputs], function) == Status.OK
    comparison = compare([each.name for each in proto.graph.output], outputs, wanted, Rule())
    assert comparison.passed, comparison.fault


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("proto", "sizes", "x"),
    [
        (DENSE, [37], normal(37, 5)),
        (IMAGE, [], normal(1, 3, 8, 8)),
        (RECURRENT, [6], normal(6, 1, 3)),
        (INTEGERS, [5], BYTES),
    ],
    ids=["dense", "image", "recurrent", "integers"],
)
def test_a_scheduled_network_agrees_with_onnx_runtime(proto, sizes, x):
    library = built(proto, pipeline(until="plan-memory", cpu="x86-64-v3"))
    assert "scf.parallel" in Path("net.mlir").read_text()
    check(library, proto, sizes, [x])


def test_without_expand_math_the_functions_are_those_of_math():
    library = built(FUNCTIONS, "lower-to-kernels,lower-to-loops,legalize-types,plan-memory")
    assert "math.exp" in Path("net.mlir").read_text()
    check(library, FUNCTIONS, [9], [normal(9, dtype=np.float64)])


def test_a_bad_call_gets_its_status():
    library, y = built(LOOKUPS, pipeline()), np.zeros(3, np.float32)
    at, far = np.array([4, 0, -2]), np.array([4, 2**40, 0])
    check(library, LOOKUPS, [3], [at, np.array(5)])
    assert call(library, [3], [far, np.array(5), y]) == Status.ERROR_INDEX
    # From inside the loop, which must also end.
    assert call(library, [3], [at, np.array(2**60), y]) == Status.ERROR_INDEX
    assert call(library, [-1], [at, np.array(5), y]) == Status.ERROR_SIZE
    assert call(library, [3], [at, np.array(5), at]) == Status.ERROR_OVERLAP


def test_threads_and_the_self_test_come_along():
    passes = pipeline(parallel=True, self_test=True, cpu="x86-64-v2")
    library = built(DENSE, passes, "--self-test", libraries=["-l:libgomp.so.1"])
    check(library, DENSE, [37], [normal(37, 5)], "run_parallel")
    assert call(library, [0], [normal(0, 5), normal(0, 3)], "run_parallel") == Status.OK
    assert call(library, [], [], "self_test") == Status.OK


def test_state_lasts_from_call_to_call():
    proto = model(
        "g (float[3] x, float[3] h) => (float[3] y, float[3] n) { y = Add(x, h) n = Neg(y) }"
    )
    library, x, y = built(proto, pipeline(), "--state=h=n"), normal(3), np.zeros(3, np.float32)
    for wanted in (x, 0 * x, x):
        assert call(library, [], [x, y]) == Status.OK
        assert np.array_equal(y, wanted)
    call(library, [], [], "reset")
    call(library, [], [x, y])
    assert np.array_equal(y, x)


@pytest.mark.parametrize(
    ("proto", "passes", "flags", "reason"),
    [
        (DENSE, pipeline("mcu"), ["--dim=n=1"], "the microkernel 'dense_f32' has no upstream form"),
        (FUNCTIONS, pipeline("mcu"), ["--dim=n=1"], "an arena has no upstream form"),
        (DENSE, "lower-to-kernels", [], "has to be lowered to loops"),
        (INTEGERS, "lower-to-kernels,lower-to-loops,plan-memory", [], "legalize-types first"),
    ],
    ids=["microkernel", "arena", "tensors", "unsigned"],
)
def test_what_has_no_upstream_form_is_refused(capsys, proto, passes, flags, reason):
    assert rosec_opt(proto, passes, *flags) == 1
    assert reason in capsys.readouterr().err
    assert not Path("net.mlir").exists()


@pytest.mark.parametrize("stage", ["*-plan-memory.mlir", "library/*-infer-effects.mlir"])
def test_a_weights_file_is_refused(capsys, stage):
    proto = model("g (float[2] x) => (float[2] y) { y = Mul(x, w) }", w=normal(2))
    api.compile_model(proto, Options("c", weights="file", dump_ir=Path("ir")))
    assert opt.main([str(*Path("ir").glob(stage)), "-t", "upstream"]) == 1
    assert "a weights file has no upstream form" in capsys.readouterr().err
