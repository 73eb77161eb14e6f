"""The checker of memory plans accepts good plans, and sees each kind of bad one."""

import pytest
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from rosec.dialects import make_context
from rosec.dialects.microkernel import MicrokernelAttr
from rosec.dialects.microkernel.convolutions import Depthwise
from rosec.dialects.microkernel.dense import Dense, DenseSums, Interleave
from rosec.dialects.microkernel.elementwise import Add
from rosec.dialects.microkernel.requantize import Output, Rounding, ScaleStep
from rosec.dialects.microkernel.window import Axis, Window
from rosec.passes.mcu.check_memory import CheckMemory

PLAN = """
func.func @run() attributes {{interface = #nn.interface<inputs ["x" i8[8]] outputs ["y" i8[8]]>}} {{
  %pool = loop.pool : i8[64]
  %x = loop.view %pool[16] : i8[8] argument 0
  %y = loop.view %pool[{y}] : i8[8] argument 1
  %t = loop.view %pool[{t}] : i8[8]
  %w = loop.constant [0] : i8[64]
  %words = loop.constant [0] : i32[32]
  %scratch = loop.view %pool[60] : i8[4]
  {calls}
  func.return
}}
"""
OUTPUT = Output(0, -128, 127, Rounding.QUICK)
# Each of two pixels is stored before the next is read, so the result starts one pixel lower.
DEPTHWISE = Depthwise(Window(Axis(1, 1), Axis(2, 2), channels=4, padding=0), OUTPUT)
DENSE = Dense(
    DenseSums(8, 8, False, Interleave.BY_WORD, False, False), OUTPUT, ScaleStep.PER_TENSOR
)


def call(microkernel, operands):
    text = str(MicrokernelAttr(microkernel)).removeprefix(f"#{MicrokernelAttr.name}")
    return f"loop.call {text} {operands}\n"


FIRST = call(DEPTHWISE, "%x, %words into %t, %scratch")
CHAIN = FIRST + call(DENSE, "%t, %w, %words, %words into %y")
RESIDUAL = FIRST + call(Add(8, 1, 1, 0, 1, 0, -128, 127), "%x, %t into %y")
REPEATED = f"loop.for %i < 2 {{\n{CHAIN}\nloop.yield\n}}"


def check(calls, t, y):
    context = make_context()
    module = Parser(context, PLAN.format(calls=calls, t=t, y=y)).parse_module()
    CheckMemory().apply(context, module)


@pytest.mark.parametrize(
    ("calls", "good", "bad", "fault"),
    [
        (CHAIN, (12, 20), (13, 21), "overlaps an operand"),
        (CHAIN, (24, 0), (23, 0), "overlaps an operand"),
        (CHAIN, (12, 4), (12, 5), "overlaps an operand"),
        (RESIDUAL, (8, 16), (12, 32), "overwritten"),
        (REPEATED, (0, 24), (0, 16), "overwritten"),
    ],
)
def test_plans(calls, good, bad, fault):
    check(calls, *good)
    with pytest.raises(VerifyException, match=fault):
        check(calls, *bad)
