"""What the Makefile and CMake build, and what they refuse to."""

import platform
import shlex
import shutil
import sys

import onnx
import pytest
from onnx.parser import parse_model

import rosec
from rosec import api, machine
from rosec.errors import UsageError
from rosec.harness.program import ExecutionError
from rosec.harness.tools import MissingToolError, find_tool, run_tool
from tests.compilers.toolchains import FOLDER

MODEL = parse_model("""
    <ir_version: 9, opset_import: ["" : 20]>
    net (float[batch, 2] x) => (float[batch, 2] y) { y = Tanh(x) }""")


def write(folder, target="fortran", **options):
    api.compile_model(MODEL, api.Options(target, **options)).write(folder)


def make(folder, *words):
    return run_tool("make", [find_tool("make"), *words], folder).decode()


def cmake(folder, *words):
    if not shutil.which("cmake"):
        raise MissingToolError("cmake is not installed")
    run_tool("cmake", ["cmake", "-S", ".", "-B", "build", *words], folder)
    return run_tool("cmake", ["cmake", "--build", "build", "--verbose"], folder).decode()


LLVMS = [("fortran", "flang", "FC", "Fortran"), ("c", "clang", "CC", "C")]


@pytest.mark.parametrize(("target", "compiler", "variable", "language"), LLVMS)
@pytest.mark.parametrize(
    ("offload", "cause"),
    [("openacc", "--offload=openacc"), ("openmp", r"device\s+that\s+is\s+named")],
)
def test_a_build_that_would_stay_on_the_host_stops(
    tmp_path, target, compiler, variable, language, offload, cause
):
    write(tmp_path, target, offload=offload)
    with pytest.raises(ExecutionError, match=cause):
        make(tmp_path, f"{variable}={find_tool(compiler)}")
    with pytest.raises(ExecutionError, match=cause):
        cmake(tmp_path, f"-DCMAKE_{language}_COMPILER={find_tool(compiler)}")
    make(tmp_path, "clean", f"{variable}={find_tool(compiler)}")


@pytest.mark.parametrize(("target", "compiler", "variable"), [each[:3] for each in LLVMS])
def test_a_device_is_named_in_either_variable(tmp_path, target, compiler, variable):
    write(tmp_path, target, offload="openmp")
    for flags in ("OFFLOAD_FLAGS", f"{variable[0]}FLAGS"):
        words = f"{variable}={find_tool(compiler)}", f"{flags}=--offload-arch=sm_80"
        assert "-fopenmp --offload-arch=sm_80" in make(tmp_path, "flags", *words)


@pytest.mark.parametrize("compiler", ["flang", "ifx"])
def test_openacc_is_refused_for_a_compiler_that_lacks_it(tmp_path, compiler):
    with pytest.raises(UsageError, match=f"{compiler} has no OpenACC"):
        write(tmp_path, offload="openacc", fortran_compiler=compiler)


@pytest.mark.parametrize(
    ("offload", "compiler", "flags"), [("openmp", "cc", []), ("openacc", "clang", ["-fopenacc"])]
)
def test_c_stops_a_build_of_the_users_that_ignores_it(tmp_path, offload, compiler, flags):
    write(tmp_path, "c", offload=offload)
    with pytest.raises(ExecutionError, match=f"would ignore --offload={offload}"):
        run_tool(compiler, [find_tool(compiler), *flags, "-E", "net.c"], tmp_path)


def test_an_unknown_c_compiler_waits_for_its_offload_flags(tmp_path):
    write(tmp_path, "c", offload="openacc")
    with pytest.raises(ExecutionError, match="set OFFLOAD_FLAGS"):
        make(tmp_path, "CC=true")
    assert "-acc=gpu" in make(tmp_path, "flags", "CC=true", "OFFLOAD_FLAGS=-acc=gpu")


@pytest.mark.skipif(not FOLDER, reason="only `make compilers` installs flang 22")
@pytest.mark.parametrize(("device", "kernel"), [("sm_90", "ptx"), ("gfx90a", "amdgpu")])
def test_flang_22_compiles_for_a_gpu(tmp_path, device, kernel):
    write(tmp_path, offload="openmp", fortran_compiler="flang")
    flags = make(tmp_path, "-s", "flags", "FC=flang-22", f"OFFLOAD_FLAGS=--offload-arch={device}")
    alone = ["-nogpulib", "--offload-device-only", "-S", "-emit-llvm", "-o", "-"]
    code = run_tool("flang", ["flang-22", *flags.split(), *alone, "net.f90"], tmp_path)
    assert f"{kernel}_kernel void @__omp_offloading".encode() in code


@pytest.mark.parametrize(
    ("options", "variable"),
    [({"offload": "openmp"}, "REQUIRED"), ({"reproducible": True}, "SAFEGUARDS")],
)
def test_an_unknown_compiler_waits_for_the_flags_that_an_option_needs(tmp_path, options, variable):
    write(tmp_path, **options)
    with pytest.raises(ExecutionError, match=f"set {variable}"):
        make(tmp_path, "FC=true")
    assert "-its-flag" in make(tmp_path, "flags", "FC=true", f"{variable}=-its-flag")


def test_cmake_outranks_a_solvers_fast_math(tmp_path):
    write(tmp_path)
    compiler = f"-DCMAKE_Fortran_COMPILER={find_tool('gfortran')}"
    log = cmake(tmp_path, compiler, "-DCMAKE_Fortran_FLAGS=-Ofast")
    (command,) = (line.split() for line in log.splitlines() if " -c " in line)
    settings = run_tool("gfortran", [*command[: command.index("-c")], "-Q", "--help=optimizers"])
    words = settings.decode().split()
    for flag in ("-fassociative-math", "-ffinite-math-only", "-ftrapping-math"):
        assert words[words.index(flag) + 1] == "[disabled]"


@pytest.mark.parametrize(
    ("target", "language", "main"),
    [("mcu", "C", "main.c"), ("mcu", "CXX", "main.cpp"), ("c", "C", "main.c")],
)
def test_cmake_gives_a_program_its_self_test(tmp_path, target, language, main):
    program = tmp_path / "rosec"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m rosec.cli.main "$@"\n')
    program.chmod(0o755)
    onnx.save(MODEL, tmp_path / "net.onnx")
    (tmp_path / main).write_text('#include "net.h"\nint main(void) { return net_self_test(); }')
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(firmware {language})
        find_package(rosec REQUIRED)
        rosec_add_model(net MODEL net.onnx TARGET {target} OPTIONS --self-test)
        add_executable(m {main})
        target_link_libraries(m net::net)
    """)
    cmake(tmp_path, f"-Drosec_DIR={rosec.__path__[0]}/cmake", f"-DROSEC_EXECUTABLE={program}")
    run_tool("the self-test", [tmp_path / "build" / "m"])


@pytest.fixture
def risc_v(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    machine._native.cache_clear()
    yield
    machine._native.cache_clear()


@pytest.mark.usefixtures("risc_v")
def test_another_architecture_is_not_taken_for_x86(tmp_path):
    write(tmp_path)
    flags = make(tmp_path, "-s", "flags", f"FC={find_tool('gfortran')}").split()
    assert "-O3" in flags
    assert [flag for flag in flags if flag.startswith("-m")] == []
    with pytest.raises(UsageError, match="this machine is riscv64"):
        api.compile_model(MODEL, api.Options("llvm"))
    assert b"x86_64" in api.compile_model(MODEL, api.Options("llvm", cpu="x86-64")).files["net.ll"]


@pytest.mark.usefixtures("risc_v")
def test_a_big_endian_host_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "byteorder", "big")
    with pytest.raises(UsageError, match="big-endian"):
        api.compile_model(MODEL, "fortran")
