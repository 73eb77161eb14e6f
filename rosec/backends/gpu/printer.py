"""The statements of one function of CUDA or HIP, on either side."""

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Operation

from rosec.backends.c.printer import CPrinter, Style
from rosec.backends.header import c_signature, c_type
from rosec.backends.library import Library
from rosec.backends.syntax import Expression, Spelling, call
from rosec.dialects import index, lib, loop, scalar
from rosec.dialects.base import Spread
from rosec.dialects.types import dtype_of, extent_of, type_of
from rosec.machine import BLOCK_THREADS

# Unless it is told that one resident block will do, nvcc spills to make room for another.
_QUALIFIERS = {
    lib.Linkage.PRIVATE: "static __device__ __forceinline__ ",
    lib.Linkage.DEVICE: "static __device__ __forceinline__ ",
    lib.Linkage.GRID: f"static __global__ __launch_bounds__({BLOCK_THREADS}, 1) ",
}


def namespace_of(library: Library) -> str:
    """Of all device code, so that one kernel can call several models."""
    return f"Rosec_{library.name}"


class HostPrinter(CPrinter):
    restrict = "__restrict__ "

    def __init__(self, library: Library, function: lib.FuncOp) -> None:
        super().__init__(library, function, Style())

    def statement(self, op: Operation) -> Expression | None:
        if not isinstance(op, lib.GridOp):
            return super().statement(op)
        self.needs.add("rosec_launch")
        kernel = f"{namespace_of(self.library)}::{self.library.symbols[op.symbol]}"
        arguments = [self._actual(each, lib.Parameter()) for each in op.listed]
        return Expression(c_signature("rosec_launch", [kernel, *arguments]))


class DevicePrinter(HostPrinter):
    def qualifiers(self) -> str:
        return _QUALIFIERS[self.function.linkage]

    def spelling(self, op: scalar.ApplyOp | scalar.FromIndexOp | scalar.ToIndexOp) -> Spelling:
        is_product = isinstance(op, scalar.ApplyOp) and op.function.data == "mul"
        if is_product and self.library.options.reproducible and dtype_of(op.result).kind == "f":
            return call("rosec_product" + "f" * (dtype_of(op.result).itemsize == 4), 2)
        return super().spelling(op)

    @contextmanager
    def counted_loop(self, op: loop.ForOp | loop.LanesOp) -> Iterator[None]:
        spread = op.spread if isinstance(op, loop.ForOp) else None
        if spread is None or spread == Spread.UNROLLED:
            if spread:
                self.line("ROSEC_UNROLL")
            with super().counted_loop(op):
                yield
            return
        counter, type, extent = (
            self.names[op.index],
            self._scalar_type(op.index),
            extent_of(op.index),
        )
        if spread == Spread.THREADS:
            first, step, is_once = (
                "threadIdx.x",
                str(BLOCK_THREADS),
                index.at_most(extent, BLOCK_THREADS),
            )
        else:
            first, step, is_once = "blockIdx.x", f"({type})gridDim.x", spread == Spread.GRID
        head = f"{type} {counter} = ({type}){first}; {counter} < {self.dim(extent)}"
        head = f"if (const {head})" if is_once else f"for ({head}; {counter} += {step})"
        with self.nested(f"{head} {{", "}"):
            yield

    def statement(self, op: Operation) -> Expression | None:
        match op:
            case lib.BarrierOp():
                self.line("__syncthreads();")
            case lib.AccumulateOp():
                element = self.element(op.buffer, op.indices[0]).text
                self.line(f"atomicAdd(&{element}, {self.value(op.value).text});")
            case lib.AllocateOp() if op.place == lib.Place.SHARED:
                for buffer in op.results:
                    name, size = self.name(buffer, "x"), index.maximum(1, type_of(buffer).size)
                    self.line(
                        f"__shared__ __align__(16) {c_type(dtype_of(buffer))} {name}[{size}];"
                    )
            case lib.AllocateOp() if op.slots is not None:
                self._lease(op, op.slots.data)
            case _:
                return super().statement(op)
        return None

    def _lease(self, op: lib.AllocateOp, count: int) -> None:
        *starts, total = op.offsets
        slots, lease = self.scope.claim("slots"), self.scope.claim("lease")
        self.needs.add("rosec_lease")
        self.line(f"static rosec_slots<{count}, {total}> {slots};")
        self.line(f"const rosec_lease<{count}, {total}> {lease}({slots});")
        for buffer, start in zip(op.results, starts, strict=True):
            address = f"({c_type(dtype_of(buffer))} *){lease}.at({start})"
            self.define(self.name(buffer, "x"), buffer, Expression(address))
