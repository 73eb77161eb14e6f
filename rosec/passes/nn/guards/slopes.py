"""The guards that a derivative needs, which go in before differentiation.

Reverse mode multiplies the idle elements and their slopes by a cotangent of 0. So both have to be
finite, even where nothing would trap.
"""

from dataclasses import replace

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.tensor import Tensor, apply, common_shape, scalar
from rosec.dialects import nn
from rosec.dialects.types import dtype_of, shape_of
from rosec.passes.nn.graph import Constants, arguments_of
from rosec.passes.nn.guards import intervals
from rosec.passes.nn.guards.comparisons import copy_compared
from rosec.passes.nn.guards.demand import Demand
from rosec.passes.nn.guards.intervals import Interval
from rosec.passes.nn.guards.placement import Guarder, is_real

_STEEP = ("sqrt", "pow", "asin", "acos", "acosh", "atan", "asinh", "erf", "erfc")
"""The formulas of their slopes can trap where the functions do not."""
_FACTORS, _SIGNS = ("mul", "div"), ("abs", "copysign")
"""They pass a NaN on without a trap, and have it in their slopes."""


class SlopeGuarder(Guarder):
    follows_far = True

    def __init__(self, block: Block, known: dict[SSAValue, Interval], by_weights: bool) -> None:
        copy_compared(block)
        super().__init__(block, known)
        self._by_weights, self._constants = by_weights, Constants()

    def _inside(self, block: Block) -> Guarder:
        return SlopeGuarder(block, self._known, self._by_weights)

    def _constant(self, op: nn.ConstantOp) -> Interval:
        # It is not yet known which weights may be replaced.
        is_open = op.type.shape and is_real(op.result)
        return intervals.of_weights(op.data.array) if is_open else super()._constant(op)

    def _interval(self, value: SSAValue) -> Interval:
        """Where nothing traps, a fill value passes through any layer."""
        found = self._known.get(value) or intervals.any_result(dtype_of(value))
        return intervals.ANY_INPUT if is_real(value) and not found.is_constant else found

    def _idle_operand(self, op: nn.TensorOp, value: SSAValue, demand: Demand) -> Interval:
        idle = super()._idle_operand(op, value, demand)
        if idle is self._idle.get(value) and idle.is_finite and self._shares(op, value):
            # It reads needed elements too, which are finite if the chosen side is.
            return replace(intervals.any_result(dtype_of(value)), is_constant=idle.is_constant)
        return replace(idle, may_be_nan=False) if _chooses_nan(demand, value) else idle

    def _shares(self, op: nn.TensorOp, value: SSAValue) -> bool:
        """Whether one element may be read by both an idle and a needed one."""
        if not isinstance(op, nn.MapOp | nn.BroadcastOp):
            return isinstance(op, nn.PoolOp | nn.GatherOp | nn.ScatterOp)
        own = (1,) * (len(op.type.shape) - len(shape_of(value))) + shape_of(value)
        shapes = (each.shape for term in self._demands.of(op.result) for each in term)
        return any(n == 1 != m for shape in shapes for n, m in zip(own, shape, strict=True))

    def _idle_result(self, op: nn.TensorOp, idle: list[Interval]) -> Interval:
        is_probed = isinstance(op, nn.MapOp) or not is_real(op.result)
        is_tame = is_probed or all(each.is_finite for each in idle)
        return intervals.of_result(op, idle) if is_tame else intervals.ANY_INPUT

    def _turn(self, idle: Interval) -> int:
        return idle.is_finite + idle.is_constant

    def _does_harm(self, op: nn.TensorOp, idle: list[Interval], at: int) -> bool:
        if not self._by_weights and self._can_wait(op, idle, at):
            return False
        if not (isinstance(op, nn.MapOp) and is_real(op.result)):
            return intervals.can_trap(op, idle)
        if op.function.data in _SIGNS and any(each.may_be_nan for each in idle):
            return True
        if op.function.data in _FACTORS and not all(each.is_finite for each in idle):
            return True
        # Weights count as varying, since they may be replaced or trained.
        varying = [each.low < each.high or not each.is_constant for each in idle]
        if op.function.data in _STEEP and varying[at]:
            return True
        loose = [replace(each, is_constant=False) for each in idle]
        return any(varying) and intervals.can_trap(op, loose)

    def _can_wait(self, op: nn.TensorOp, idle: list[Interval], at: int) -> bool:
        """A product with weights has finite slopes by the inputs, so a later guard will do.

        A layer is still the cheaper place, unless flags have to be merged for it.
        """
        if not any(each.is_constant and each.is_finite for each in idle):
            return False
        if isinstance(op, nn.ContractOp | nn.ConvOp):
            return any(each.merges for term in self._demands.through(op, at) for each in term)
        return isinstance(op, nn.MapOp) and op.function.data == "mul"

    def _where(self, mask: Tensor, x: Tensor, harmless: float) -> Tensor:
        """A plain select, unless all is needed, as every row is under a causal mask."""
        flags, maker = self._constants(mask.value), mask.value.owner
        is_full = flags is not None and flags.all()
        if is_full and isinstance(maker, Operation) and nn.recipe_for(maker) is None:
            return x.expand(common_shape(mask.shape, x.shape))
        return apply("select", mask, x, scalar(harmless, x.dtype), kink="guard")


def _chooses_nan(demand: Demand, value: SSAValue) -> bool:
    """Whether every NaN in `value` is needed, as it is on the last side of `where(x > 0, ...)`."""
    alone = (each for term in demand if len(term) == 1 for each in term)
    plain = (each.flags for each in alone if not each.holds and each.is_in_place)
    return any(value in arguments_of(flags, name) for flags in plain for name in ("lt", "le"))
