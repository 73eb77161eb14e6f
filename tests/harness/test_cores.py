"""Each microcontroller that `--cpu` names, with the parts that a chip may leave out."""

import numpy as np
import pytest
from handwritten import mcu_artifact

from rosec.errors import UsageError
from rosec.harness.board import BOARDS
from rosec.harness.build import built
from rosec.harness.cross import core_flags
from rosec.harness.program import ExecutionError
from rosec.harness.tools import find_tool, run_tool
from rosec.machine import MICROCONTROLLERS, machine_for
from rosec.options import Options
from rosec.targets import target_for

VARIANTS = [
    *("cortex-m4+nofp", "cortex-m7+nofp", "cortex-m7+nofp.dp"),
    *("cortex-m33+nodsp", "cortex-m33+nofp", "cortex-m33+nofp+nodsp"),
    *("cortex-m55+nofp", "cortex-m55+nodsp", "cortex-m55+nomve", "cortex-m55+nomve.fp"),
    *("cortex-m55+nomve+nofp", "cortex-m85+nopacbti"),
]


@pytest.mark.parametrize("cpu", [*MICROCONTROLLERS, *VARIANTS])
def test_a_core_has_what_gcc_says(cpu):
    machine = machine_for(cpu)
    compiler = find_tool(BOARDS[machine.core].toolchain.compiler)
    macros = run_tool("gcc", [compiler, *core_flags(machine), "-dM", "-E", "-"]).decode().split()
    assert machine.has_fpu == ("__ARM_FP" in macros or "__riscv_flen" in macros)
    assert machine.has_dsp == ("__ARM_FEATURE_DSP" in macros)
    assert machine.has_helium == ("__ARM_FEATURE_MVE" in macros)


def test_an_instruction_that_the_core_lacks_faults():
    body = '__asm__ volatile(".option arch, +f\\n li t0, 1 << 13\\n csrs mstatus, t0\\n" '
    body += '"fadd.s ft0, ft0, ft0" ::: "t0");'
    inputs = [np.zeros(4, np.float32)]
    with built(mcu_artifact(body, cpu="rv32imafc"), Options("mcu")) as program:
        program.run(inputs)
    with (
        built(mcu_artifact(body, cpu="rv32imc"), Options("mcu")) as program,
        pytest.raises(ExecutionError, match="fault"),
    ):
        program.run(inputs)


def test_a_report_names_what_stands_in_for_a_core():
    with built(mcu_artifact("", cpu="cortex-m85"), Options("mcu")) as program:
        assert "for cortex-m85 as cortex-m55" in program.description
        assert "whose cortex-m55 runs the same instructions" in program.description


@pytest.mark.parametrize(
    ("target", "cpu", "listed", "unlisted"),
    [
        ("mcu", "z80", "rv32imc", "haswell"),
        ("mcu", "haswell", "cortex-m23", "native"),
        ("llvm", "z80", "haswell", "cortex-m4"),
        ("llvm", "haswell,z80", "znver4", "rv32imc"),
        ("mcu", "cortex-m4+nodsp", "+nofp", "+nomve"),
        ("mcu", "cortex-m0+", "cortex-m0plus", "haswell"),
    ],
)
def test_a_wrong_cpu_lists_the_targets_own(target, cpu, listed, unlisted):
    with pytest.raises(UsageError) as refusal:
        target_for(Options(target, cpu=cpu))
    assert listed in str(refusal.value)
    assert unlisted not in str(refusal.value)
