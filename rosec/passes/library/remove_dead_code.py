"""Dead-code elimination over a whole library: compilers warn about whatever is unused.

It marks what has an effect and all that this needs, and sweeps the rest. Unlike xDSL's own, it also
removes values that a loop only carries around, stores that nothing loads, and unused arguments.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, lib, loop
from rosec.dialects.base import IndexedOp, body_of, yielded
from rosec.dialects.index import Dim, Size
from rosec.dialects.types import BufferType, IndexType, extent_of, type_of
from rosec.passes.rewriting import erase, forward, insert_before, replace

_EFFECTS = (
    *(lib.CallLike, lib.ReturnOp, lib.ExitOp, lib.CheckOp, lib.PublishOp, lib.DeleteOp),
    *(lib.HookOp, lib.RetypeOp, lib.BarrierOp, loop.CallOp, loop.ProbeOp, loop.StoreLike),
)


@dataclass(frozen=True)
class RemoveDeadCode(ModulePass):
    """Remove the operations, arguments, functions and constants that nothing needs."""

    name = "remove-dead-code"

    keep_bounds: bool = False
    """Whether a kernel needs the sizes of its buffers, as one in Fortran does to declare them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kept: dict[str, list[bool] | None] = {}
        """For each function, which arguments are left; or None if it does nothing."""
        for function in lib.functions_of(op).values():
            if function.linkage != lib.Linkage.EXTERNAL:
                _shorten_calls(function, kept)
                marks = _Marks(function, self.keep_bounds and function.is_kernel)
                _sweep(body_of(function), marks)
                if function.linkage == lib.Linkage.PRIVATE and not function.roles:
                    kept[function.symbol] = _drop_arguments(function, marks)
        _remove_unused_symbols(op)


class _Marks:
    def __init__(self, function: lib.FuncOp, keep_bounds: bool) -> None:
        self.ops: set[Operation] = {function}
        self.values: set[SSAValue] = set()
        self.sizes: set[str] = set()
        self._keep_bounds = keep_bounds
        self._pending: list[SSAValue] = []
        self._local_stores: dict[SSAValue, list[Operation]] = defaultdict(list)
        self._find_effects(body_of(function))
        while self._pending:
            self._keep_definition(self._pending.pop())

    def _find_effects(self, block: Block) -> None:
        for op in list(block.ops):
            storage = lib.storage_of(op.buffer) if isinstance(op, loop.StoreOp) else None
            if storage and isinstance(storage.owner, loop.LocalOp):
                self._local_stores[storage].append(op)
            elif isinstance(op, _EFFECTS):
                self._keep(op)
            elif isinstance(op, loop.ForOp | loop.LanesOp) and index.at_most(
                extent_of(op.index), 0
            ):
                forward(op, op.operands)
            else:
                for region in op.regions:
                    self._find_effects(region.block)

    def _keep(self, op: Operation | None) -> None:
        if op is None or op in self.ops:
            return
        self.ops.add(op)
        self._keep(op.parent_op())
        if isinstance(op, loop.ForOp | loop.LanesOp):
            self._use_sizes(extent_of(op.index))
            return
        for operand in op.operands:
            self._use(operand)
        if isinstance(op, IndexedOp):
            self._use_sizes(*op.indices)
        elif isinstance(op, lib.AllocateOp):
            self._use_sizes(*(type_of(each).size for each in op.results))

    def _use(self, value: SSAValue) -> None:
        if value not in self.values:
            self.values.add(value)
            self._pending.append(value)

    def _use_sizes(self, *dims: Dim) -> None:
        self.sizes.update(each.name for each in index.symbols(*dims) if isinstance(each, Size))

    def _keep_definition(self, value: SSAValue) -> None:
        op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
        self._keep(op)
        if isinstance(value.type, BufferType):
            self._use_sizes(*[value.type.size] * self._keep_bounds)
            for store in self._local_stores.get(value, ()):
                self._keep(store)
        elif isinstance(op, loop.ForOp) and value is not op.index:
            if isinstance(value, BlockArgument):
                self._use(op.operands[value.index - 1])
                self._use(yielded(body_of(op))[value.index - 1])
            else:
                self._use(op.carried[op.results.index(value)])


def _sweep(block: Block, marks: _Marks) -> None:
    for op in reversed(list(block.ops)):
        if op not in marks.ops and not isinstance(op, loop.YieldOp):
            erase(op)
            continue
        if isinstance(op, lib.AllocateOp) and not marks.values.issuperset(op.results):
            _keep_buffers(op, [each for each in op.results if each in marks.values])
            continue
        is_live = (
            [each in marks.values for each in op.carried] if isinstance(op, loop.ForOp) else []
        )
        if isinstance(op, loop.ForOp) and not all(is_live):
            op = _without_dead_carries(op, is_live)
        for region in op.regions:
            _sweep(region.block, marks)


def _keep_buffers(op: lib.AllocateOp, live: Sequence[SSAValue]) -> None:
    new = insert_before(op, lib.AllocateOp([BufferType(type_of(x).data) for x in live], op.place))
    new.slots = op.slots
    for old, buffer in zip(live, new.results, strict=True):
        buffer.name_hint = old.name_hint
        old.replace_all_uses_with(buffer)
    erase(op)


def _without_dead_carries(op: loop.ForOp, is_live: list[bool]) -> loop.ForOp:
    initial, results = (list(compress(each, is_live)) for each in (op.operands, op.results))
    body = op.body.detach_block(0)
    assert body.last_op is not None
    body.last_op.operands = list(compress(body.last_op.operands, is_live))
    for argument in compress(body.args[1:], (not each for each in is_live)):
        body.erase_arg(argument, safe_erase=False)
    new = insert_before(op, loop.ForOp(initial, body).at(op).spread_over(op.spread))
    for old, result in zip(results, new.results, strict=True):
        old.replace_all_uses_with(result)
    erase(op)
    return new


def _drop_arguments(function: lib.FuncOp, marks: _Marks) -> list[bool] | None:
    block = body_of(function)
    if function.is_kernel and block.first_op is block.last_op:
        return None
    stays = [
        each.type.data in marks.sizes
        if isinstance(each.type, lib.SizeType)
        else each in marks.values
        for each in block.args
    ]
    # A launch passes its index first, whether or not it is used.
    if not function.is_kernel and block.args and isinstance(block.args[0].type, IndexType):
        stays[0] = True
    function.set_parameters(list(compress(function.parameter_list.data, stays)))
    for argument in compress(block.args, (not each for each in stays)):
        block.erase_arg(argument)
    return stays


def _shorten_calls(function: lib.FuncOp, kept: dict[str, list[bool] | None]) -> None:
    for call in [
        op for op in function.walk() if isinstance(op, lib.CallLike) and op.symbol in kept
    ]:
        if (stays := kept[call.symbol]) is None:
            erase(call)
        elif not all(stays):
            actuals, returns = (
                list(compress(call.actuals, stays)),
                call.result.type if call.result else None,
            )
            replace(call, type(call)(call.symbol, actuals, returns)).attributes = call.attributes


def _remove_unused_symbols(module: ModuleOp) -> None:
    needed: set[str] = set()
    for function in reversed(lib.functions_of(module).values()):
        if function.linkage == lib.Linkage.PUBLIC or function.roles or function.symbol in needed:
            needed.update(
                op.symbol for op in function.walk() if isinstance(op, lib.CallLike | lib.GetOp)
            )
        else:
            erase(function)
    for op in list(module.ops):
        if isinstance(op, lib.ConstantOp) and op.sym_name.data not in needed:
            erase(op)
