"""The Makefile of the gpu target."""

import shutil

import pytest
from callers import affine, model

from rosec import api
from rosec.harness.program import ExecutionError
from rosec.harness.tools import make_command, run_tool


@pytest.fixture
def make(tmp_path):
    api.compile_model(affine(), api.Options("gpu", name="net")).write(tmp_path)
    return lambda *words: run_tool("make", [*make_command({}), *words], tmp_path).decode()


@pytest.mark.parametrize(
    ("compiler", "gpu", "architecture"), [("nvcc", "cuda", "sm_80"), ("hipcc", "hip", "gfx90a")]
)
def test_make_builds_for_the_named_architecture(make, tmp_path, compiler, gpu, architecture):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    make(f"GPU={gpu}", f"ARCH={architecture}")
    archive = (tmp_path / "libnet.a").read_bytes()
    assert b"net_run_device" in archive and architecture.encode() in archive


def test_another_architecture_is_built_afresh(make, tmp_path):
    compiler = "NVCC=touch net.o; :"
    assert "code=sm_80" in make(compiler, "ARCH=sm_80")
    assert "net.cu" not in make(compiler, "ARCH=sm_80")
    assert "code=sm_90" in make(compiler, "ARCH=sm_80 sm_90")
    with pytest.raises(ExecutionError, match="GPU must be cuda or hip"):
        make("GPU=other")


def test_hipcc_rounds_a_product_before_it_rounds_that_to_a_whole_number(tmp_path):
    if not shutil.which("hipcc"):
        pytest.skip("hipcc is not installed")
    source = model("g (float[n] x, float[n] s) => (float[n] y) { p = Mul(x, s)  y = Round(p) }")
    api.compile_model(source, api.Options("gpu", name="net")).write(tmp_path)
    flags = [
        "-std=c++17",
        "-O3",
        "--offload-arch=gfx90a",
        "--cuda-device-only",
        "-S",
        "-o",
        "net.s",
    ]
    run_tool("hipcc", ["env", "HIP_PLATFORM=amd", "hipcc", *flags, "net.cu"], tmp_path)
    listing = (tmp_path / "net.s").read_text()
    assert "v_mul_f32" in listing and "v_fma" not in listing
