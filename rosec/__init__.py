"""Compiles trained neural networks to Fortran, Cortex-M C and LLVM IR.

The names in `__all__` are public. Every module below this one may change in any release.
"""

from rosec.api import compile_model, inspect_model, jit, quantize_model
from rosec.artifact import Artifact
from rosec.errors import RosecError, UsageError
from rosec.harness.function import Function
from rosec.inspection.report import Inspection
from rosec.options import Options
from rosec.quantizing.report import Quantization
from rosec.version import __version__ as __version__

__all__ = [
    "Artifact",
    "Function",
    "Inspection",
    "Options",
    "Quantization",
    "RosecError",
    "UsageError",
    "compile_model",
    "inspect_model",
    "jit",
    "quantize_model",
]
