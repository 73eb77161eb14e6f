"""Spells functions of float32 and float64 in the primitives that every back end prints.

The formulas have no branches and no calls, so the loops around them vectorise. They hold with
fused multiply-adds and without, and fences mark each rounding that reassociation must not move.
docs/numerics.md has their errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from rosec.dialects import scalar
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.passes.loop.arithmetic import circular, dots, exact, exponentials, logarithms, powers
from rosec.passes.loop.arithmetic.builder import Builder, Number
from rosec.passes.loop.arithmetic.infinities import conceal_infinities

Formula = Callable[..., Number]

_FORMULAS: dict[str, Formula] = {
    "eq": exact.equal,
    "min": exact.minimum,
    "max": exact.maximum,
    "round": exact.nearest,
    "floor": exact.floor,
    "ceil": exact.ceil,
    "round_bf16": dots.nearest_bfloat16,
    "rem": exact.remainder,
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "sigmoid": exponentials.sigmoid,
    "tanh": exponentials.tanh,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "erf": exponentials.erf,
    "erfc": exponentials.erfc,
    "log": logarithms.log,
    "log1p": logarithms.log1p,
    "asinh": logarithms.asinh,
    "acosh": logarithms.acosh,
    "atanh": logarithms.atanh,
    "tan": circular.tan,
    "asin": circular.asin,
    "acos": circular.acos,
    "atan": circular.atan,
    "pow": powers.by_library,
}

_THROUGH_FLOAT64: dict[str, Formula] = {
    "sin": circular.sin,
    "cos": circular.cos,
    "pow": powers.through_float64,
}
"""For float32. They need twice the precision, so in float64 they stay calls to the library.

A microcontroller takes the sine from here too: newlib's is off by 1,800 ULP on large operands.
"""


@dataclass(frozen=True)
class ExpandMath(ModulePass):
    """Replace functions of floats with inline formulas. It needs `legalize-types` first."""

    name = "expand-math"

    inline_pow: bool = True
    """It is dozens of float64 operations, which a microcontroller would emulate."""
    kept: tuple[str, ...] = ()
    """The dot products and high products that the back end prints as instructions."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.expand(op)
        conceal_infinities(op)

    def expand(self, op: Operation) -> None:
        """In a module, or in one function that was written after the pass had run."""
        builder = Builder(self._expand)
        for each in [each for each in op.walk() if isinstance(each, scalar.ApplyOp)]:
            if self._formula(each.function.data, dtype_of(each.operands[-1])):
                builder.anchor = each
                builder.replace(builder.apply(each.function.data, builder.operands()))
        builder.remove_unused()

    def _formula(self, name: str, dtype: DType) -> Formula | None:
        if name in dots.PRODUCTS and name not in self.kept:
            return dots.PRODUCTS[name]
        if dtype == np.float32 and name in _THROUGH_FLOAT64 and (self.inline_pow or name != "pow"):
            return _THROUGH_FLOAT64[name]
        return _FORMULAS.get(name) if dtype in (np.float32, np.float64) else None

    def _expand(self, name: str, operands: Sequence[Number], dtype: DType) -> Number | None:
        formula = self._formula(name, operands[-1].dtype)
        return formula(*operands) if formula else None
