"""Evaluates the IR of any stage in numpy, so that passes can be checked one by one.

No pass, no back end and no compiler takes part.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from rosec.checking.evaluators.kernels import KernelInterpreter
from rosec.checking.evaluators.library import run_library
from rosec.checking.evaluators.loops import LoopInterpreter
from rosec.checking.evaluators.points import UndefinedBehaviorError
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.interpreter import with_sizes
from rosec.dialects.lib import is_library

__all__ = ["UndefinedBehaviorError", "evaluate"]


def evaluate(
    module: ModuleOp, inputs: Sequence[Array], earlier: Sequence[Sequence[Array]] = ()
) -> list[Array]:
    """The outputs of a call, with the state that the `earlier` calls leave.

    A floating-point element that nothing has stored reads as NaN.
    """
    if is_library(module):
        return run_library(module, [*earlier, inputs])
    interface, body = Interface.of(module), body_of(entry_function(module))
    states, variables = [each.array for each in interface.states], dict[Operation, Array]()

    def run(arguments: list[Array], sizes: dict[str, int]) -> list[Array]:
        if yielded(body):
            return KernelInterpreter(sizes).run_block(body, arguments)
        return LoopInterpreter(module, sizes, variables).run(arguments)

    for call in (*earlier, inputs):
        arguments = [*call, *states]
        outputs = with_sizes(interface, arguments, partial(run, arguments))
        count = len(outputs) - len(states)
        outputs, states = outputs[:count], outputs[count:]
    return outputs
