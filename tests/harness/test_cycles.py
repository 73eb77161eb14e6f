"""The estimate of cycles, on assembly whose cycles follow from the Cortex-M4's manual."""

import numpy as np
import pytest
from handwritten import mcu_artifact

from rosec.harness.build import built
from rosec.options import Options

X = [np.zeros(4, np.float32)]

# Each starts on a word, with r0 and r1 pointing at words that hold their own address, and r2 = 0.
CASES = {
    "arithmetic": ("adds r3, #1; mul r3, r2, r3; smlad r3, r2, r2, r3; smull r2, r3, r3, r3", 4),
    "divide": ("udiv r3, r0, r1", 12),
    "loads_apart": ("ldr r3, [r0]; nop; ldrsb r3, [r1, r2]", 5),
    "loads_together": ("ldr r3, [r0, r2]; ldr r12, [r1]; ldrh r2, [r0, #4]", 4),
    "load_of_an_address": ("ldr r3, [r0]; ldr r3, [r3]", 4),
    "computed_address": ("adds r3, r0, #4; ldr r3, [r3]", 4),
    "compared_address": ("cmp r0, #4; ldr r3, [r0]", 3),
    "stores": ("str r0, [r0]; strb r0, [r0]; str r0, [r0, r2]", 4),
    "load_and_store": ("ldr r3, [r0, r2]; str r3, [r1]", 3),
    "load_and_indexed_store": ("ldr r3, [r0, r2]; str r1, [r1, r2]", 3),
    "store_and_load": ("str r0, [r0, r2]; ldr r3, [r1]", 4),
    "doubleword": ("ldr r3, [r0]; ldrd r2, r3, [r0]; ldr r3, [r0]", 7),
    "multiple": ("push {r0-r7}; ldm r0!, {r1, r2, r3}; pop {r0-r7}", 9 + 4 + 9),
    "unaligned": ("ldr r3, [r0, #1]; nop; ldr r3, [r0, #2]; nop; ldrh r3, [r0, #1]", 4 + 3 + 3 + 2),
    "aligned_halves": ("ldrh r3, [r0, #2]; nop; ldrb r3, [r0, #1]", 5),
    "loop": ("movs r3, #10; nop; 1: subs r3, #1; bne 1b", 2 + 9 * 3 + 2),
    "unaligned_loop": ("movs r3, #10; 1: subs.w r3, #1; bne 1b", 1 + 9 * 4 + 2),
    "branch_to_the_next": ("b 1f; 1: nop", 3),
    "return_by_pop": ("push {lr}; bl 1f; pop {lr}; b 2f; 1: push {lr}; pop {pc}; 2: nop", 16),
    "folded_it": ("cmp r2, #0; it eq; moveq r3, #1", 2),
    "unfolded_it": ("cmp.w r2, #0; it eq; moveq r3, #1", 3),
    "floats": ("vmul.f32 s0, s1, s2; vadd.f32 s3, s1, s2; vdiv.f32 s4, s1, s2", 16),
    "float_result_used": ("vmul.f32 s0, s1, s2; vadd.f32 s3, s0, s2; vstr s3, [r0, #4]", 6),
    "addend": ("vfma.f32 s0, s1, s2; vfma.f32 s0, s1, s2; vfma.f32 s3, s0, s2", 10),
    "float_transfers": ("vldr s0, [r0]; vldr d1, [r0]; vpush {d8-d9}; vpop {s16-s19}", 15),
}
RETURN = 3  # bx lr: 1 + P, and P is 2 for an address in a register


@pytest.fixture(scope="module")
def measured():
    functions = "".join(
        f'".balign 4; .thumb_func; case_{name}: {code}; bx lr\\n"'
        for name, (code, _) in CASES.items()
    )
    calls = "".join(
        f'"mov r0, %0; mov r1, %0; str r0, [r0]; movs r2, #0; bl case_{name}; nop\\n"'
        for name in CASES
    )
    clobbers = '"r0", "r1", "r2", "r3", "r12", "lr", "cc", "memory", "d0", "d1", "d2"'
    body = f"""
        __asm__ volatile(".pushsection .text.cases\\n" {functions} ".popsection");
        __asm__ volatile({calls} :: "r"(y) : {clobbers});
    """
    with built(mcu_artifact(body), Options("mcu")) as program:
        return program.trace(X), program.measure(X)[1]


@pytest.mark.parametrize("name", CASES)
def test_cycles_are_the_manuals(measured, name):
    assert measured[0].by_function()[f"case_{name}"][1] == CASES[name][1] + RETURN


def test_the_trace_has_the_instructions_that_the_board_counts(measured):
    trace, cost = measured
    # The board's counter is read a few instructions outside the call.
    assert 0 <= cost.instructions - trace.counts.total() <= 8
    (line,) = (line for line in trace.listing(least_count=10).splitlines() if "subs.w" in line)
    assert line.split()[:3] == ["10", "1.00", "case_unaligned_loop"]
