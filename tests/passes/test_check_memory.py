"""The checker of memory plans accepts good plans, and sees each kind of bad one."""

import pytest
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from rosec.dialects import make_context
from rosec.passes.mcu.check_memory import CheckMemory

PLAN = """
func.func @run() attributes {{interface = #nn.interface<inputs ["x" i8[8]] outputs ["y" i8[8]]>}} {{
  %pool = loop.pool : i8[64]
  %x = loop.view %pool[16] : i8[8] argument 0
  %y = loop.view %pool[{y}] : i8[8] argument 1
  %t = loop.view %pool[{t}] : i8[8]
  {calls}
  func.return
}}
"""
FIRST = "loop.call <conv [] leads [4]> %x into %t\n"
CHAIN = FIRST + "loop.call <dense []> %t into %y"
RESIDUAL = FIRST + "loop.call <add [] leads [0, 0]> %x, %t into %y"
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
