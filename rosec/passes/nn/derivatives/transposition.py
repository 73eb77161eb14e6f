"""Reverse differentiation: the forward derivative, run backwards."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from rosec.building.builder import current
from rosec.building.control import Tensors, branch, scan
from rosec.building.tensor import Tensor, replaced
from rosec.dialects import nn
from rosec.dialects.base import body_of, source_name, values_read, yielded
from rosec.dialects.index import Dim
from rosec.dialects.types import extent_of, shape_of
from rosec.passes.nn.derivatives.coordinates import rows_read
from rosec.passes.nn.derivatives.cotangents import Cotangents
from rosec.passes.nn.derivatives.linear import contracted, transpose
from rosec.passes.nn.derivatives.replay import Replay, operations, row_of, trace, types_of
from rosec.passes.nn.derivatives.separation import separate


def transposed(block: Block, inputs: int, outputs: int) -> Block:
    """From a function with tangents after so many arguments and results, the one with cotangents.

    `block` is left with its loops and branches separated.
    """
    tangents = block.args[inputs:]
    backward = _Backward(separate(block, tangents))
    results = yielded(block)

    def function(arguments: Tensors) -> Tensors:
        sums = Cotangents()
        backward.bind(block.args[:inputs], arguments[:inputs])
        backward.pull(operations(block), results[outputs:], arguments[inputs:], sums)
        return [*(backward[y] for y in results[:outputs]), *map(sums.take_explicit, tangents)]

    return trace(types_of([*block.args[:inputs], *results[outputs:]]), function)


class _Backward(Replay):
    def __init__(self, linear: set[SSAValue]) -> None:
        super().__init__()
        self._linear = linear

    def pull(
        self, ops: Sequence[Operation], results: Sequence[SSAValue], us: Tensors, sums: Cotangents
    ) -> None:
        """Copy what is not linear, then take the cotangents of some results back over the rest."""
        linear = []
        for op in ops:
            if self._linear.isdisjoint(op.results):
                with current().located(source_name(op)):
                    self.step(op)
            else:
                linear.append(op)
        for result, u in zip(results, us, strict=True):
            if result in self._linear:
                sums.add(result, u)
        for op in reversed(linear):
            with current().located(source_name(op)):
                self._transpose(op, sums)

    def _transpose(self, op: Operation, sums: Cotangents) -> None:
        if isinstance(op, nn.ScanOp):
            self._scan(op, sums)
        elif isinstance(op, nn.IfOp):
            self._branch(op, sums)
        elif (u := sums.take(op.results[0])) is not None:
            assert isinstance(op, nn.TensorOp)
            transpose(op, [None if x in self._linear else self[x] for x in op.operands], u, sums)

    def _linear_reads(self, ops: Sequence[Operation], inside: Operation) -> list[SSAValue]:
        """The tangents from outside a loop or branch that some of its operations read."""
        outer = set(values_read(inside))
        read = dict.fromkeys(value for op in ops for value in values_read(op))
        return [value for value in read if value in outer and value in self._linear]

    def _branch(self, op: nn.IfOp, sums: Cotangents) -> None:
        us, read = [*map(sums.take_explicit, op.results)], self._linear_reads([op], op)

        def run(block: Block) -> Tensors:
            own = Cotangents()
            self.pull(operations(block), yielded(block), us, own)
            return [*map(own.take_explicit, read)]

        then, otherwise = op.then.block, op.otherwise.block
        shares = branch(self[op.condition], lambda: run(then), lambda: run(otherwise))
        for value, share in zip(read, shares, strict=True):
            sums.add(value, share)

    def _scan(self, op: nn.ScanOp, sums: Cotangents) -> None:
        """Last trip first. Cotangents of rows are stacked, and other outer ones summed.

        That of a product's outer operand, as a recurrent weight is, takes one product in all.
        """
        body, count, trips = body_of(op), len(op.operands), extent_of(op.index)
        outer = self._linear.intersection(values_read(op))
        rows = {
            inner: found
            for inner in operations(body)
            if isinstance(inner, nn.GatherOp) and inner.input in outer
            if (found := rows_read(inner, op)) is not None
        }
        products = {
            inner: side
            for inner in operations(body)
            if isinstance(inner, nn.ContractOp)
            for side, operand in enumerate(inner.operands)
            if operand in outer
        }
        inside = [each for each in operations(body) if each not in rows and each not in products]
        summed = self._linear_reads([*inside, *list(body.ops)[-1:]], op)
        us = [*map(sums.take_explicit, op.results)]
        stacked: dict[SSAValue, int] = {}
        """Where among a trip's results each cotangent or factor is. Equal ones share a stack."""

        def trip(counter: Dim, carried: Tensors) -> Tensors:
            own, position = Cotangents(), trips - 1 - counter
            self.bind_counter(op, position)
            for value, so_far in zip(summed, carried[count:], strict=True):
                own.add(value, so_far)
            given = [*carried[:count], *(row_of(stack, position) for stack in us[count:])]
            self.pull(inside, yielded(body), given, own)
            following = [*map(own.take_explicit, (*op.carried, *summed))]
            wanted: list[SSAValue] = [each.result for each in (*rows, *products)]
            kept = {value: own.take_explicit(value) for value in wanted}
            factors = (each.operands[1 - side] for each, side in products.items())
            kept |= {factor: self[factor] for factor in factors}
            distinct = [*dict.fromkeys(x.value for x in kept.values())]
            stacked.update({v: len(following) + distinct.index(x.value) for v, x in kept.items()})
            return [*following, *map(Tensor, distinct)]

        results = scan(trips, [*us[:count], *map(sums.take_explicit, summed)], trip)
        for value, share in zip((*op.operands, *summed), results, strict=False):
            if value in self._linear:
                sums.add(value, share)
        for gather, (axis, start, step) in rows.items():
            shape, stack = shape_of(gather.input), results[stacked[gather.result]]
            stack = stack.reshape([trips, *shape[:axis], *shape[axis + 1 :]]).move_axis(0, axis)
            starts = replaced([0] * len(shape), axis, start + step * (trips - 1))
            steps = [-step if each == axis else 1 for each in range(len(shape))]
            sums.add_slice(gather.input, starts, steps, stack)
        for product, side in products.items():
            factor, u = (results[stacked[x]] for x in (product.operands[1 - side], product.result))
            if (total := contracted(product, side, factor, u)) is not None:
                sums.add(product.operands[side], total)
