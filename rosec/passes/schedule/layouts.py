"""Searches for the layouts and lanes that make a group of kernels fastest.

A kernel is fast when the axis across its lanes is contiguous in what it reads and writes, so the
two are chosen together, by coordinate descent: from a few uniform layouts, one kernel changes its
lanes at a time while the estimate falls. The layouts follow from the lanes: each alias class puts
innermost the axis that saves its accesses the most penalties.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from xdsl.ir import Block, SSAValue

from rosec.dialects import index, kernel, nn
from rosec.dialects.base import yielded
from rosec.dialects.types import TensorType, extent_of, shape_of
from rosec.machine import Machine
from rosec.passes import rewriting
from rosec.passes.kernel.aliases import Aliases
from rosec.passes.kernel.footprint import (
    Box,
    Footprint,
    Resize,
    box_read_by,
    footprint_of,
    is_scatter,
    is_schedulable,
    nominal,
    unchanged,
)
from rosec.passes.kernel.versions import in_fallback, in_guard
from rosec.passes.schedule import tiles
from rosec.passes.schedule.tiles import Access, Option

CALL_CYCLES = 10
"""What a kernel costs before it does any work."""
_MOST_SWEEPS = 4

_Start: TypeAlias = Callable[[list[int]], int]
"""Given the axes of a tensor that are longer than 1, the one to put innermost."""
_STARTS: tuple[_Start, ...] = (
    lambda axes: axes[-1],
    lambda axes: axes[0],
    lambda axes: axes[min(1, len(axes) - 1)],
)
"""For `[samples, channels, pixels...]`: as imported, samples last, and channels last."""


def tensors(block: Block) -> list[SSAValue]:
    values: list[SSAValue] = list(block.args)
    for op in rewriting.tensor_ops(block):
        values += [*op.results, *(value for region in op.regions for value in region.block.args)]
    return [value for value in values if isinstance(value.type, TensorType)]


def trip_count(op: kernel.GenericOp) -> int:
    return nominal(index.product(extent_of(loop.index) for loop in rewriting.loops_around(op)))


def _resized(footprint: Footprint, resize: Resize) -> Footprint:
    """Counted again, if it sums over the batch."""
    extents = (extent_of(axis) for each in footprint.op.reductions for axis in each.axes)
    is_same = all(resize(extent) == extent for extent in extents)
    return footprint if is_same else footprint_of(footprint.op, resize)


class Network:
    """What every search over one function starts from."""

    def __init__(self, block: Block) -> None:
        self.aliases = Aliases(block)
        constants = (value for value in tensors(block) if isinstance(value.owner, nn.ConstantOp))
        calls = (op for op in rewriting.tensor_ops(block) if isinstance(op, kernel.CallOp))
        passed = (value for op in calls for value in (*op.operands, *op.results))
        outside = (*block.args, *yielded(block), *constants, *passed)
        self.fixed = set(map(self.aliases.leader, outside))
        """The alias classes whose layout is not ours to choose."""
        self.footprints: dict[kernel.GenericOp, Footprint] = {
            op: footprint_of(op)
            for op in rewriting.kernels(block)
            if (is_schedulable(op) or is_scatter(op)) and not (in_fallback(op) or in_guard(op))
        }
        self._boxes: dict[kernel.LoadOp, Box] = {}

    def box(self, load: kernel.LoadOp) -> Box:
        if load not in self._boxes:
            self._boxes[load] = box_read_by(load)
        return self._boxes[load]


class Search:
    """Minimises the kernels' cycles plus the penalties of accesses that the layouts miss."""

    def __init__(self, network: Network, machine: Machine, resize: Resize = unchanged):
        self._network, self._resize = network, resize
        self._options = {
            op: tiles.options(_resized(each, resize), machine, resize)
            for op, each in network.footprints.items()
        }
        self._trips = {op: trip_count(op) for op in self._options}
        self.staged: dict[Access, int] = {}
        """The loads that are better served by a copy than by a stride, with the copy's cycles."""
        for option in (option for options in self._options.values() for option in options):
            for access in option.accesses:
                is_repeated = isinstance(access.op.parent_op(), kernel.ReduceOp)
                if isinstance(access.op, kernel.LoadOp) and is_repeated and access.axis is not None:
                    shape = network.box(access.op).shape
                    # A transposing copy moves about one element a cycle.
                    cycles = math.prod(nominal(resize(extent)) for extent in shape) + CALL_CYCLES
                    if cycles < access.penalty:
                        self.staged[access] = cycles
        self._savings: dict[SSAValue, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        """For each alias class, the penalties that each innermost axis would save."""
        self._candidates: dict[SSAValue, list[int]] = {}

    def solve(self, ops: Iterable[kernel.GenericOp]) -> dict[kernel.GenericOp, Option]:
        """Choose for these kernels, given the choices of earlier calls."""
        ops = [op for op in ops if op in self._options]
        _, best = min((self._descend(ops, start) for start in _STARTS), key=lambda run: run[0])
        self._account_all(best, 1)
        return best

    def innermost(self, tensor: SSAValue) -> int | None:
        leader = self._network.aliases.leader(tensor)
        axes, savings = self._axes(leader), self._savings[leader]
        return max(reversed(axes), key=savings.__getitem__, default=None)

    def cycles(self, option: Option) -> float:
        """For one run of a kernel, under the layouts that have been chosen."""
        missed = (a for a in option.accesses if a.axis != self.innermost(a.tensor))
        return option.cycles + sum(map(self._penalty, missed))

    def _axes(self, leader: SSAValue) -> list[int]:
        """Those that could be innermost."""
        if leader not in self._candidates:
            extents = enumerate(map(self._resize, shape_of(leader)))
            axes = [axis for axis, extent in extents if extent != 1]
            self._candidates[leader] = axes[-1:] if leader in self._network.fixed else axes
        return self._candidates[leader]

    def _penalty(self, access: Access) -> float:
        return self.staged.get(access, access.penalty)

    def _descend(
        self, ops: list[kernel.GenericOp], start: _Start
    ) -> tuple[float, dict[kernel.GenericOp, Option]]:
        def start_cost(option: Option) -> float:
            missed = (a for a in option.accesses if a.axis != self._start_axis(a.tensor, start))
            return option.cycles + sum(map(self._penalty, missed))

        chosen = {op: min(self._options[op], key=start_cost) for op in ops}
        total = self._account_all(chosen, 1)
        for _ in range(_MOST_SWEEPS):
            before = total
            for op in ops:
                total += self._account(op, chosen[op], -1)
                chosen[op] = min(
                    self._options[op], key=lambda option: self._change_with(op, option)
                )
                total += self._account(op, chosen[op], 1)
            if total >= before - 1:
                break
        self._account_all(chosen, -1)
        return total, chosen

    def _start_axis(self, tensor: SSAValue, start: _Start) -> int | None:
        return start(self._axes(self._network.aliases.leader(tensor)) or [0])

    def _change_with(self, op: kernel.GenericOp, option: Option) -> float:
        change = self._account(op, option, 1)
        self._account(op, option, -1)
        return change

    def _account_all(self, chosen: Mapping[kernel.GenericOp, Option], sign: int) -> float:
        return sum(self._account(op, option, sign) for op, option in chosen.items())

    def _account(self, op: kernel.GenericOp, option: Option, sign: int) -> float:
        """Add or withdraw a kernel's choice. Gives the change in the total.

        Every access is charged its penalty, and each alias class gets its largest saving back.
        """
        weight = sign * self._trips[op]
        change = weight * option.cycles
        for access in option.accesses:
            leader = self._network.aliases.leader(access.tensor)
            savings, penalty = self._savings[leader], weight * self._penalty(access)
            change += penalty
            if access.axis is not None and access.axis in self._axes(leader):
                change += max(savings.values(), default=0)
                savings[access.axis] += penalty
                change -= max(savings.values())
        return change
