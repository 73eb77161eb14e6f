"""`--offload` for C. On clang's host device memory is separate, so a missing mapping shows.

GCC's OpenACC is linked for nvptx where that compiler exists. Without a GPU it runs on the host.
"""

import platform
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from callers import link, model, run

from rosec import api
from rosec.harness.tools import STRICT_C, MissingToolError, find_tool, run_tool

HAS_NVPTX = shutil.which("x86_64-linux-gnu-accel-nvptx-none-gcc-12") is not None
HOST_DEVICE = "-fopenmp-targets=" + (
    "x86_64-pc-linux-gnu" if platform.machine() == "x86_64" else "aarch64-unknown-linux-gnu"
)

NETWORK = model("""
    g (float[batch, 2] x, int64[batch] k) => (float[batch, 2] y)
    <float[2, 2] w = {0.1, -0.2, 0.3, 0.4}, float[3, 2] table = {1, 2, 3, 4, 5, 6}>
    { a = MatMul(x, w)  b = Tanh(a)  c = Gather(table, k)  y = Add(b, c) }""")
X, K = np.linspace(-3, 3, 100, dtype=np.float32).reshape(50, 2), np.arange(50) % 3

OWN_LOOP = {
    "openmp": "omp target teams distribute parallel for map(to : x, k) map(from : y)",
    "openacc": "acc parallel loop copyin(x, k) copyout(y)",
}

CALLER = """
static float x[100] = {%(x)s}, y[100];
static int64_t k[50] = {%(k)s};
static const float want[100] = {%(y)s};

static bool is_right(const float *got) {
    for (int i = 0; i < 100; i++)
        if (!(got[i] - want[i] < 2e-6f && want[i] - got[i] < 2e-6f)) return false;
    return true;
}

int main(void) {
    CHECK(net_run_device(50, x, k, y) == NET_OK && is_right(y));
    memcpy(y, x, sizeof y);
    CHECK(net_run_device(50, y, k, y) == NET_OK && is_right(y));
    memset(y, 0, sizeof y);
#pragma %(loop)s
    for (int i = 0; i < 50; i++) net_run(1, &x[2 * i], &k[i], &y[2 * i]);
    CHECK(is_right(y));
    CHECK(net_run_device(0, x, k, y) == NET_OK);
    CHECK(net_run_device(40, x, k, x + 1) == NET_ERROR_OVERLAP);
    k[37] += 3;
    CHECK(net_run_device(50, x, k, y) == NET_ERROR_INDEX);
    k[37] -= 3;
    %(more)s
}"""

MAPPED = """
    memset(y, 0, sizeof y);
#pragma omp target data map(to : x, k) map(from : y)
    {
        memset(x, 0, sizeof x);
        CHECK(net_run_device(50, x, k, y) == NET_OK);
        CHECK(y[0] == 0 && y[99] == 0);
        CHECK(net_run_device(50, x, k, x) == NET_OK);
        CHECK(x[0] == 0 && x[99] == 0);
#pragma omp target update from(x)
    }
    CHECK(is_right(y) && is_right(x));"""


def caller(offload, more=""):
    session = onnxruntime.InferenceSession(NETWORK.SerializeToString())
    (y,) = session.run(None, {"x": X, "k": K})
    arrays = {"x": X, "k": K, "y": y}
    numbers = {name: ", ".join(map(str, each.ravel().tolist())) for name, each in arrays.items()}
    return CALLER % {**numbers, "loop": OWN_LOOP[offload], "more": more}


def library(folder, source, compiler, device, **options):
    api.compile_model(source, api.Options("c", name="net", **options)).write(folder / "net")
    cc = shlex.join([find_tool(compiler), *STRICT_C])
    run_tool("make", [find_tool("make"), f"CC={cc}", f"OFFLOAD_FLAGS={device}"], folder / "net")
    return folder / "net"


@pytest.fixture
def clangs_libraries(monkeypatch):
    """The flag that finds libomptarget. The program stops if it would fall back to the host."""
    monkeypatch.setenv("OMP_TARGET_OFFLOAD", "mandatory")
    return f"-Wl,-rpath,{Path(find_tool('clang')).resolve().parents[1] / 'lib'}"


def test_openmp_on_a_device_with_its_own_memory(tmp_path, clangs_libraries):
    options = {"offload": "openmp", "parallel": True, "self_test": True}
    net = library(tmp_path, NETWORK, "clang", HOST_DEVICE, **options)
    more = f"""
    memset(y, 0, sizeof y);
    CHECK(net_run_parallel(50, x, k, y) == NET_OK && is_right(y));
    CHECK(net_self_test() == NET_OK);{MAPPED}"""
    flags = ["-fopenmp", HOST_DEVICE, clangs_libraries]
    run(link([net], caller("openmp", more), *flags, compiler="clang"))


def test_cmake_and_a_call_in_place_that_threads_cannot_share(tmp_path, clangs_libraries):
    transpose = model("g (float[batch, 2] x) => (float[2, batch] y) { y = Transpose(x) }")
    options = api.Options("c", name="net", offload="openmp", derivatives=("jvp",))
    api.compile_model(transpose, options).write(tmp_path / "net")
    (tmp_path / "main.c").write_text("""
        #include <string.h>
        #include "net.h"
        int main(void) {
            float x[6] = {1, 2, 3, 4, 5, 6}, want[6] = {1, 3, 5, 2, 4, 6}, y[6], dy[6];
            int status;
            #pragma omp target map(from : status)
            status = net_jvp(3, x, x, y, dy);
            #pragma omp target data map(tofrom : x)
            status |= net_run_device(3, x, x);
            return status || memcmp(x, want, sizeof x) || memcmp(dy, want, sizeof x);
        }""")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(solver C)
        add_subdirectory(net)
        add_executable(solver main.c)
        target_compile_options(solver PRIVATE -fopenmp ${OFFLOAD_FLAGS})
        target_link_libraries(solver net::net)""")
    settings = [f"-DCMAKE_C_COMPILER={find_tool('clang')}", f"-DOFFLOAD_FLAGS={HOST_DEVICE}"]
    settings.append(f"-DCMAKE_EXE_LINKER_FLAGS={clangs_libraries}")
    if not shutil.which("cmake"):
        raise MissingToolError("cmake is not installed")
    run_tool("cmake", ["cmake", "-B", "build", *settings], tmp_path)
    run_tool("cmake", ["cmake", "--build", "build"], tmp_path)
    run(tmp_path / "build" / "solver")


@pytest.mark.parametrize("offload", ["openacc", "openmp"])
def test_gcc(tmp_path, offload):
    device = ["-foffload=nvptx-none", "-foffload-options=-misa=sm_80 -lm"]
    device = device if HAS_NVPTX else ["-foffload=disable"]
    net = library(tmp_path, NETWORK, "cc", shlex.join(device), offload=offload)
    run(program := link([net], caller(offload), f"-f{offload}", *device))
    assert (
        b".visible .func (.param .u32 %value_out) net_run " in program.read_bytes()
    ) == HAS_NVPTX
