"""The IR: `nn` for tensors, `kernel` for loop nests, `loop` for buffers, `lib` for the library
around them, and `scalar` for numbers.
"""

from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.ir import Operation
from xdsl.printer import Printer

from rosec.dialects.arrays import printing_all_data
from rosec.dialects.kernel import Kernel
from rosec.dialects.lib import Lib
from rosec.dialects.loop import Loop
from rosec.dialects.nn import NN
from rosec.dialects.scalar import Scalar

DIALECTS = (Builtin, Func, NN, Kernel, Loop, Lib, Scalar)


def make_context() -> Context:
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return context


def to_text(op: Operation) -> str:
    """Text that parses back to the same IR, with its weights and locations."""
    stream = StringIO()
    with printing_all_data():
        Printer(stream, print_debuginfo=True).print_op(op)
    return stream.getvalue() + "\n"
