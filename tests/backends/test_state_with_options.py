"""State beside derivatives, threads and the self-test, and caches that are updated in place."""

import json

import numpy as np
import pytest
from callers import HOSTS, PRELUDE, library, link, model, run
from test_state import CARRIED, lstm

from rosec import api
from rosec.checking.derivatives import verify_derivatives
from rosec.harness.compare import Rule, compare
from rosec.harness.tools import STRICT_C, find_tool, run_tool
from rosec.onnx_runtime import OnnxRuntime

FORCED = model("""
    g (float[batch, 2] x, float[2] push, float[2] h, int32[1] n)
        => (float[batch, 2] y, float[2] next, int32[1] count)
    <float[2] gain = {2, 3}, int32[1] one = {1}> {
        kept = Mul(h, gain)
        next = Add(kept, push)
        count = Add(n, one)
        square = Mul(x, x)
        y = Mul(square, next)
    }""")
"""All samples see one state, on which none of them acts."""
FORCED_STATE = {"n": "count", "h": "next"}


def call_from_c(folder, target, body, *flags, **options):
    options |= {"state": FORCED_STATE}
    if target != "mcu":
        return run(link([library(folder, FORCED, target, **options)], body, *flags))
    api.compile_model(FORCED, api.Options(target, **options)).write(folder)
    (folder / "caller.c").write_text(f'#include "net.h"\n{PRELUDE}{body}\n')
    sources = sorted(each.name for each in folder.glob("*.c"))
    run_tool("cc", [find_tool("cc"), *STRICT_C, *sources, "-lm", "-o", "caller"], folder)
    return run(folder / "caller")


def test_a_derivative_and_the_self_test_leave_the_state_as_it_is(tmp_path, target):
    body = """
int main(void) {
    const float x[2] = {1, 5}, push[2] = {1, 1}, dx[2] = {1, 1};
    float y[2], dy[2];
    net_state state;
    net_state_reset(&state);
    CHECK(net_run_with(NULL, &state, x, push, y) == NET_OK && (int)y[1] == 25);
    CHECK(net_run(x, push, y) == NET_OK && net_self_test() == NET_OK);
    for (int again = 0; again < 2; again++) {
        CHECK(net_jvp_with(NULL, &state, x, push, dx, y, dy) == NET_OK);
        CHECK((int)y[1] == 25 * 4 && (int)dy[1] == 10 * 4);
    }
    CHECK(net_run_with(NULL, &state, x, push, y) == NET_OK && (int)y[1] == 25 * 4);
    CHECK(net_run(x, push, y) == NET_OK && (int)y[1] == 25 * 4);
}"""
    options = {"derivatives": ("jvp",), "derivatives_by": ("x",), "self_test": True}
    call_from_c(tmp_path, target, body, dims={"batch": 1}, **options)


def test_the_self_test_notices_a_weight_that_only_meets_the_state(tmp_path):
    given = {"x": np.ones((3, 1, 2), "f"), "push": np.ones((3, 2), "f")}
    options = {"dims": {"batch": 1}, "self_test": True, "self_test_inputs": given}
    body = 'int main(void) { printf("%d", net_self_test()); }'
    assert call_from_c(tmp_path, "mcu", body, **options) == "0"
    weights = tmp_path / "net_weights.inc"
    weights.write_text(weights.read_text().replace("3.0f", "3.5f"))
    sources = ["caller.c", "net.c", "net_self_test.c"]
    run_tool("cc", [find_tool("cc"), *sources, "-lm", "-o", "caller"], tmp_path)
    assert run(tmp_path / "caller") == "9"


def test_verify_checks_the_derivatives_of_a_recurrent_step():
    options = api.Options("llvm", state=CARRIED, derivatives=("vjp", "jacobian"), dims={"steps": 2})
    report = verify_derivatives(lstm(), options)
    assert report.passed, report.worst.fault


@pytest.mark.parametrize("host", HOSTS)
def test_threads_divide_a_batch_and_run_streams_of_their_own(tmp_path, host):
    body = """
int main(void) {
    static float x[2000], y[2000];
    const float push[2] = {1, 1};
    int stream, batches[4] = {1000, 0, 1, 1000};
    for (int i = 0; i < 2000; i++)
        x[i] = (float)(i % 7);
    for (int call = 0; call < 4; call++)
        CHECK(net_run_parallel(batches[call], x, push, y) == NET_OK);
    for (int i = 0; i < 2000; i++)
        CHECK((int)y[i] == i % 7 * (i % 7) * (i % 2 ? 40 : 15));
    CHECK(net_run_parallel(1000, x, push, x) == NET_OK && (int)x[1999] == 16 * 121);

    #pragma omp parallel for num_threads(4) schedule(static, 1)
    for (stream = 0; stream < 4000; stream++) {
        const float one[2] = {1, 1}, own[2] = {(float)stream, 0};
        float z[2];
        net_state state;
        net_state_reset(&state);
        for (int step = 1; step < 12; step++) {
            CHECK(net_run_with(NULL, &state, 1, one, own, z) == NET_OK);
            CHECK((int)z[0] == stream * ((1 << step) - 1));
        }
    }
}"""
    call_from_c(tmp_path, host, body, "-fopenmp", parallel=True)


def attention(caches=4):
    """Each layer writes a row of its cache, and attends to the whole."""
    names = range(caches)
    layers = "".join(
        f"""new{n} = ScatterND(old{n}, position, x{n})
            scores{n} = Gemm<transB = 1>(x{n}, new{n})
            shares{n} = Softmax(scores{n})
            x{n + 1} = MatMul(shares{n}, new{n})\n"""
        for n in names
    )
    old, new = (", ".join(f"float[64, 16] {age}{n}" for n in names) for age in ("old", "new"))
    text = f"g (float[1, 16] x0, int64[1, 1] position, {old}) => (float[1, 16] x{caches}, {new})"
    return model(f"{text} {{ {layers} }}"), {f"old{n}": f"new{n}" for n in names}


def test_a_cache_is_updated_where_it_lies(build_model, target):
    source, pairs = attention()
    xs = np.random.default_rng(0).standard_normal((5, 1, 16), np.float32)
    calls = [[x, np.array([[at]])] for x, at in zip(xs, (0, 1, 63, 1, 7), strict=True)]
    program, caches = build_model(source, target, state=pairs), np.zeros((4, 64, 16), "f")
    for (x, position), (got,) in zip(calls, program.stream(calls), strict=True):
        feeds = {"x0": x, "position": position, **dict(zip(pairs, caches, strict=True))}
        wanted, *caches = OnnxRuntime(source).run(feeds)
        assert compare(["x"], [got], [wanted], Rule()).fault is None
    assert program.manifest.scratch_bytes < caches[0].nbytes


def test_a_state_takes_no_more_ram_than_passing_it_in_and_out():
    """Each next value needs all of the last, so none can be computed in place."""
    layers = "".join(f"t{n} = Transpose(old{n}) new{n} = Add(t{n}, x) " for n in range(4))
    old, new = (", ".join(f"float[16, 16] {age}{n}" for n in range(4)) for age in ("old", "new"))
    source = model(f"g (float[1] x, {old}) => (float[1] y, {new}) {{ {layers} y = Neg(x) }}")

    def ram(**options):
        files = api.compile_model(source, api.Options("mcu", **options)).files
        return sum(json.loads(files["net.json"])[key] for key in ("arena_bytes", "state_bytes"))

    assert ram(state={f"old{n}": f"new{n}" for n in range(4)}) <= ram()


def test_a_macro_places_the_own_state_of_firmware(tmp_path):
    api.compile_model(FORCED, api.Options("mcu", state=FORCED_STATE)).write(tmp_path)
    placement = '-DNET_STATE_PLACEMENT=__attribute__((section(".retained")))'
    run_tool("gcc", [find_tool("arm-none-eabi-gcc"), "-c", placement, "net.c"], tmp_path)
    sections = run_tool("size", [find_tool("arm-none-eabi-size"), "-A", "net.o"], tmp_path).split()
    assert int(sections[sections.index(b".retained") + 1]) == 12
