"""The routines of `runtime/kernels/`, as `kernel.call` and `loop.call` know them.

Each is a class: its fields are its settings, and it states its operands and what it computes.
"""

from rosec.dialects.microkernel.call import MICROKERNELS, CallLike, MicrokernelAttr
from rosec.dialects.microkernel.declaration import Effect, Microkernel, Operand, header_text

__all__ = [
    "MICROKERNELS",
    "CallLike",
    "Effect",
    "Microkernel",
    "MicrokernelAttr",
    "Operand",
    "header_text",
]
