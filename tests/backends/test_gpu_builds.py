"""The Makefile of the gpu target, with a small library written by hand."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from rosec.backends.gpu import builds
from rosec.harness.program import ExecutionError
from rosec.harness.tools import make_command, run_tool
from rosec.options import Options

SOURCES = Path(__file__).parents[1] / "harness" / "emulator"


@pytest.fixture
def make(tmp_path):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    library = SimpleNamespace(name="net", banner="By hand.", options=Options("c"))
    (tmp_path / "Makefile").write_text(builds.makefile(library))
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
