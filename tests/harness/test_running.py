"""The harness runs right code, and notices each way in which code can go wrong."""

from dataclasses import replace

import numpy as np
import pytest
from handwritten import mcu_artifact

from rosec.harness.board import BOARDS
from rosec.harness.build import Place, built
from rosec.harness.program import Checks, ExecutionError, StatusError
from rosec.harness.tools import MissingToolError, find_tool
from rosec.options import Options

X = [np.array([1, -2, 3.5, 0], np.float32)]
DOUBLE = "for (int i = 0; i < 4; i++) { y[i] = 2 * x[i]; }"
MCU = Options("mcu")
STRICT = Checks(strict=True, sanitize=True)


def counted_loop(trips, cpu="cortex-m4"):
    """Two instructions a trip."""
    arm = r'".syntax unified\n1: subs %0, #1\n\tbne 1b" : "+l"(n) :: "cc"'
    riscv = r'"1: addi %0, %0, -1\n\tbnez %0, 1b" : "+r"(n)'
    return f"uint32_t n = {trips}u; __asm__ volatile({riscv if cpu.startswith('rv') else arm});"


@pytest.mark.parametrize("cpu", BOARDS)
def test_every_board_computes_and_counts_instructions(cpu):
    artifact = mcu_artifact(counted_loop(500_000, cpu) + DOUBLE, cpu=cpu)
    with built(artifact, Options("mcu", cpu=cpu), checks=STRICT) as program:
        (y,), cost = program.measure(X)
    np.testing.assert_array_equal(y, 2 * X[0])
    assert 1_000_000 <= cost.instructions < 1_000_500


def test_the_count_survives_the_counter_wrapping():
    with built(mcu_artifact(counted_loop(700_000_000)), MCU) as program:
        assert 1_400_000_000 <= program.measure(X)[1].instructions < 1_400_000_050


def test_the_stack_is_measured():
    body = "volatile char local[1000]; for (int i = 0; i < 1000; i++) local[i] = 1;"
    with built(mcu_artifact(body), MCU) as program:
        assert 1000 <= program.measure(X)[1].stack_bytes < 1100


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m33", "rv32imc"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("__builtin_trap();", "hard fault"),
        ("volatile char big[99999]; for (int i = 99999; i--;) big[i] = 1;", "stack overflow"),
    ],
)
def test_a_fault_on_the_board_is_named(cpu, body, message):
    options = Options("mcu", cpu=cpu)
    with (
        built(mcu_artifact(body, cpu=cpu), options) as program,
        pytest.raises(ExecutionError, match=message),
    ):
        program.run(X)


@pytest.mark.parametrize("place", [Place.TARGET, Place.HOST])
def test_a_hang_is_stopped(place):
    artifact = mcu_artifact("for (;;) {}")
    with built(artifact, MCU, place) as program, pytest.raises(ExecutionError, match="hung"):
        replace(program, timeout=0.3).run(X)


@pytest.mark.parametrize("place", [Place.TARGET, Place.HOST])
def test_a_status_is_raised_and_a_missed_store_shows(place):
    with built(mcu_artifact("if (x[0] < 0) return 3;"), MCU, place) as program:
        assert (program.run(X)[0] > 1e30).all()
        with pytest.raises(StatusError) as raised:
            program.run([-X[0]])
    assert raised.value.status == 3


def test_firmware_too_large_for_the_board_runs_on_the_host_and_says_so():
    with built(mcu_artifact(DOUBLE, arena_floats=2_000_000), MCU) as program:
        np.testing.assert_array_equal(program.run(X)[0], 2 * X[0])
        assert "too large for QEMU's mps2-an386" in program.description


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[0] = x[4];", "SIGSEGV"),
        ("y[4] = 0;", "SIGSEGV"),
        ("y[-1] = 0;", "before the start"),
        ("*(float *)x = 0;", "SIGSEGV"),
    ],
)
def test_an_access_outside_the_arguments_fails_on_the_host(body, message):
    artifact = mcu_artifact(body)
    with built(artifact, MCU, Place.HOST) as program, pytest.raises(ExecutionError, match=message):
        program.run(X)


def test_sanitizers_catch_undefined_behaviour():
    artifact = mcu_artifact("y[0] = (float)((int)x[0] + INT32_MAX);")
    with (
        built(artifact, MCU, Place.HOST, STRICT) as program,
        pytest.raises(ExecutionError, match="signed integer overflow"),
    ):
        program.run(X)


@pytest.mark.parametrize("place", [Place.TARGET, Place.HOST])
def test_a_warning_fails_a_strict_build(place):
    with (
        pytest.raises(ExecutionError, match="unused"),
        built(mcu_artifact("int unused;"), MCU, place, STRICT),
    ):
        pass


def test_a_missing_tool_is_named_with_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("QEMU_ARM", raising=False)
    with pytest.raises(MissingToolError, match="apt-get install qemu-system-arm"):
        find_tool("qemu-system-arm")
