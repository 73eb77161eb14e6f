"""The harness builds with the user's compiler and flags, and says so."""

import numpy as np
import pytest
from onnx.parser import parse_model

from rosec import api
from rosec.errors import UsageError
from rosec.harness.build import WAYS, built
from rosec.harness.program import Checks, ExecutionError
from rosec.harness.tools import find_tool

MODEL = parse_model("""
    <ir_version: 9, opset_import: ["" : 20]>
    net (float[batch, 2] x) => (float[batch, 2] y) { y = Add(x, x) }""")
VARIABLES = {"fortran": "FFLAGS", "llvm": "CFLAGS", "mcu": "CFLAGS", "mcu-host": "CFLAGS"}


def description(way, flags=None, **settings):
    """Of a build that has given the right numbers."""
    target, place = WAYS[way]
    options = api.Options(target, **settings)
    with built(api.compile_model(MODEL, options), options, place, Checks(flags=flags)) as program:
        assert program.run([np.float32([[1, 2]])])[0].tolist() == [[2, 4]]
        return program.description


@pytest.mark.parametrize("way", VARIABLES)
def test_the_variable_reaches_the_compiler_and_the_report(way, monkeypatch):
    monkeypatch.setenv(VARIABLES[way], "-O1 -g")
    assert " -O1 -g" in description(way)
    monkeypatch.setenv(VARIABLES[way], "-fno-such-flag")
    with pytest.raises(ExecutionError, match="-fno-such-flag"):
        description(way)


@pytest.mark.parametrize("way", VARIABLES)
def test_given_flags_replace_the_variable_and_stay_text(way, monkeypatch):
    monkeypatch.setenv(VARIABLES[way], "-fno-such-flag")
    assert " -Os '-L$(error a) `b`; c'" in description(way, ("-Os", "-L$(error a) `b`; c"))
    with pytest.raises(ExecutionError, match="-fnor-this"):
        description(way, ("-fnor-this",))


def test_given_flags_build_llvm_output_from_its_text():
    assert description("llvm", ("-O2",)).startswith("the .ll built by clang")


def test_a_firmware_may_have_another_float_abi():
    assert "-mfloat-abi=softfp" in description("mcu", ("-O2", "-mfloat-abi=softfp"))


def test_a_compiler_may_have_words_after_it(monkeypatch):
    monkeypatch.setenv("FC", f"{find_tool('gfortran')} -g")
    assert description("fortran", fortran_compiler="flang").startswith("built by gfortran -g,")


def test_flags_with_an_open_quote_are_refused(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O2 '")
    with pytest.raises(UsageError, match="CFLAGS is not a list of words"):
        description("mcu")


@pytest.mark.parametrize("offload", ["openmp", "openacc"])
def test_offloaded_code_builds_beside_any_cuda(offload):
    assert description("fortran", offload=offload).startswith("built by gfortran")


@pytest.mark.parametrize(("compiler", "offload"), [("cc", "openacc"), ("clang", "openmp")])
def test_offloaded_c_is_checked_without_a_device(compiler, offload, monkeypatch):
    monkeypatch.setenv("CC", find_tool(compiler))
    assert description("c", offload=offload).startswith(f"built by {compiler}")
