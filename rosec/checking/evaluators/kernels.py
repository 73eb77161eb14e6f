"""The meaning of `kernel`, alone or mixed with `nn`."""

from typing import Any

import numpy as np
from xdsl.ir import Block, Operation

from rosec.checking.evaluators.microkernels import call_microkernel
from rosec.checking.evaluators.points import Points, check_range, unwritten
from rosec.dialects import functions, kernel, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, yielded
from rosec.dialects.functions import FailedCheckError
from rosec.dialects.interpreter import Interpreter, ufunc_of
from rosec.dialects.types import dtype_of, extent_of, shape_of


class KernelInterpreter(Interpreter):
    def run(self, op: Operation, operands: list[Array]) -> list[Array]:
        match op:
            case kernel.EmptyOp():
                return self._unwritten_results(op)
            case kernel.GenericOp():
                (result,) = [each.copy() for each in operands] or self._unwritten_results(op)
                with np.errstate(all="ignore"):
                    _Body(self.sizes, self.values).fill(op, result)
                return [result]
            case kernel.LoopOp():
                for step in range(self.number(extent_of(op.index))):
                    operands = self.run_block(body_of(op), [step, *operands])
                return operands
            case kernel.CallOp():
                results = self._unwritten_results(op)
                call_microkernel(op, [each.ravel() for each in (*operands, *results)], {})
                return results
            case kernel.RequireOp():
                if not operands[0].all():
                    raise FailedCheckError(op.status)
                return []
            case scalar.LetOp():
                return [Points(self.sizes, self.values).compute(op)]
        return super().run(op, operands)

    def _unwritten_results(self, op: Operation) -> list[Array]:
        return [unwritten(self.numbers(shape_of(each)), dtype_of(each)) for each in op.results]


class _Body(Points):
    def fill(self, op: kernel.GenericOp, result: Array) -> None:
        function = op.store.function.data
        for _ in self.sweep(op.axes, whole=op.whole_axes):
            self._run(body_of(op))
            position = self._position(op.store, result.shape)
            offset = np.ravel_multi_index(position, result.shape) if position else 0
            offsets, values = self.in_program_order(offset, self.values[op.store.value])
            if function == "set":
                np.put(result, offsets, values)
            else:
                ufunc_of(function).at(result.reshape(-1), offsets, values)

    def _run(self, block: Block) -> None:
        for op in list(block.ops)[:-1]:
            self.values[op.results[0]] = self.compute(op)

    def _position(self, op: kernel.LoadOp | kernel.StoreOp, shape: tuple[int, ...]) -> Any:
        position = tuple(map(self.index, op.indices))
        for along, extent in zip(position, shape, strict=True):
            check_range(op, along, extent)
        return position

    def compute(self, op: Operation) -> Any:
        match op:
            case kernel.LoadOp():
                tensor = self.values[op.tensor]
                return tensor[self._position(op, tensor.shape)]
            case kernel.ReduceOp():
                return self._reduce(op)
            case kernel.PickOp():
                return np.choose(self.values[op.axis], [self.values[each] for each in op.choices])
            case kernel.PeekOp():
                value, _ = np.broadcast_arrays(self.values[op.value], self.values[op.axis])
                axis = -np.ndim(self.values[op.axis])
                return value.take([op.position.data], axis) if axis else value
        return super().compute(op)

    def _reduce(self, op: kernel.ReduceOp) -> Array:
        """Floats are combined in double precision: no order has been chosen yet."""
        dtype, ufunc, depth = dtype_of(op.result), ufunc_of(op.function.data), len(self.shape)
        wide = np.dtype(np.float64) if dtype.kind == "f" else dtype
        total = functions.identity(op.function.data, wide)
        for block in self.sweep(op.axes):
            self._run(body_of(op))
            terms = self.values[yielded(body_of(op))[0]]
            terms = np.broadcast_to(terms, np.broadcast_shapes(terms.shape, block + (1,) * depth))
            total = ufunc(total, ufunc.reduce(terms, tuple(range(len(block))), dtype=wide))
        return np.asarray(total).astype(dtype)
