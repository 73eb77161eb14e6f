"""One library for several processors, on those that QEMU emulates."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from onnx import numpy_helper, parser

from rosec import api
from rosec.backends import tuning
from rosec.backends.llvm.target import Target
from rosec.dialects.status import Status
from rosec.errors import UsageError
from rosec.harness.program import StatusError
from rosec.harness.tools import MissingToolError, find_tool
from rosec.machine import HOSTS, MACHINES, host_architecture

on_x86 = pytest.mark.skipif(host_architecture() != "x86_64", reason="it needs x86-64's tools")

_RANDOM = np.random.default_rng(0)
_W, _Q = _RANDOM.normal(size=(20, 24)).astype("f"), _RANDOM.integers(-128, 128, (20, 24), "i1")
_X, _BYTES = _RANDOM.normal(size=(37, 20)).astype("f"), _RANDOM.integers(-128, 128, (37, 20), "i1")
_MODEL = parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
    g (float[n,20] x, int8[n,20] b, float[24] h) => (float[n,24] y, int32[n,24] z, float[24] next) {
        a = MatMul(x, w)  t = Tanh(a)  y = Add(t, h)  z = MatMulInteger(b, q)  next = Add(h, one)
    }""")
_MODEL.graph.initializer.extend(
    numpy_helper.from_array(array, name)
    for name, array in {"w": _W, "q": _Q, "one": np.ones(24, "f")}.items()
)


def on(program, emulator, cpu):
    own = program.command[3 * (emulator in str(program.command[0])) :]
    if not shutil.which(emulator):
        raise MissingToolError(f"{emulator} is not installed")
    return replace(program, command=[emulator, "-cpu", cpu, *own])


def assert_right(program):
    calls = program.stream([[_X, _BYTES]] * 2)
    for count, (y, z) in enumerate(calls):
        np.testing.assert_allclose(y, np.tanh(_X.astype("d") @ _W) + count, atol=1e-5)
        np.testing.assert_array_equal(z, _BYTES.astype(int) @ _Q)
    return calls[0][0]


def assert_refused(program):
    with pytest.raises(StatusError) as error:
        program.run([_X, _BYTES])
    assert error.value.status == Status.ERROR_CPU


@on_x86
def test_x86(build_model):
    options = {"state": {"h": "next"}, "weights": "file"}
    program = build_model(_MODEL, "llvm", cpu="x86-64-v2,graniterapids,haswell", **options)
    assert_right(program)
    older, newer = (assert_right(on(program, "qemu-x86_64", x)) for x in ("Nehalem", "Haswell"))
    # Only one of them fuses its multiply-adds, so each ran its own code.
    assert (older != newer).any()
    np.testing.assert_array_equal(assert_right(on(program, "qemu-x86_64", "Haswell,-xsave")), older)
    assert_refused(on(program, "qemu-x86_64", "core2duo"))


@on_x86
def test_reproducible_bits_are_the_same_on_each(build_model):
    options = {"state": {"h": "next"}, "reproducible": True, "parallel": True}
    program = build_model(_MODEL, "llvm", cpu="znver5,znver2,x86-64", **options)
    results = [assert_right(on(program, "qemu-x86_64", x)) for x in ("core2duo", "Haswell")]
    np.testing.assert_array_equal(results, [assert_right(program)] * 2)


def test_arm(build_model):
    program = build_model(_MODEL, "llvm", cpu="neoverse-n1,neoverse-v2", state={"h": "next"})
    for cpu in ("max", "neoverse-n1"):
        assert_right(on(program, "qemu-aarch64", cpu))
    assert_refused(on(program, "qemu-aarch64", "a64fx"))


@pytest.mark.parametrize(
    ("target", "cpu", "reason"),
    [
        ("fortran", "haswell,znver4", "takes one processor"),
        ("llvm", "haswell,a64fx", "not all x86-64"),
        ("llvm", "haswell,native", "takes their names"),
        ("llvm", "haswell,", "unknown CPU ''"),
    ],
)
def test_lists_that_are_refused(target, cpu, reason):
    with pytest.raises(UsageError, match=reason):
        api.compile_model(_MODEL, api.Options(target, cpu=cpu))


@on_x86
@pytest.mark.parametrize("cpu", [name for name in HOSTS if name != "native"])
def test_compilers_know_every_name(cpu, tmp_path, capfd):
    machine = MACHINES[cpu]
    Target.of(machine).object_file("define void @f() { ret void }")
    assert not capfd.readouterr().err
    (source := tmp_path / "empty.c").write_text("int x;")
    arm = machine.arch == "aarch64"
    for command in (
        [
            find_tool("aarch64-cc" if arm else "cc"),
            *tuning.gcc_flags(machine)[""].split(),
        ],
        [
            find_tool("clang"),
            *["--target=aarch64-linux-gnu"] * arm,
            *tuning.optimised_for(machine.arch, cpu).split(),
        ],
    ):
        subprocess.run([*command, "-Werror", "-fsyntax-only", source], check=True)


def test_a_network_of_one_processor_does_not_resume_for_a_list(tmp_path):
    options = api.Options("llvm", cpu=["neoverse-n1", "a64fx"])
    api.compile_model(_MODEL, replace(options, dump_ir=tmp_path))
    with pytest.raises(UsageError, match="not a list"):
        api.compile_model(tmp_path / "00-import.mlir", options)
