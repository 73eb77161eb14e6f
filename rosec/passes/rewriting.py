"""Small edits and walks that xDSL's rewriter does not offer, or offers too slowly."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import Rewriter

from rosec.building.builder import Builder
from rosec.building.tensor import Tensor, constant
from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, named, source_name, yielded
from rosec.dialects.index import Dim, Shape
from rosec.dialects.parameters import Recipe, picked
from rosec.dialects.types import TensorType, dtype_of, extent_of, variable

OpT = TypeVar("OpT", bound=Operation)


def sweep(module: ModuleOp, *patterns: RewritePattern) -> None:
    """Try the patterns once on each operation, in program order and regions first."""
    applier = GreedyRewritePatternApplier([*patterns], dce_enabled=False)
    walker = PatternRewriteWalker(applier, walk_regions_first=True, apply_recursively=False)
    walker.rewrite_module(module)


def insert_before(anchor: Operation, op: OpT) -> OpT:
    assert anchor.parent is not None
    anchor.parent.insert_op_before(op, anchor)
    return op


@contextmanager
def building_before(anchor: Operation, source: Operation | None = None) -> Iterator[None]:
    """Arithmetic on a `Tensor` goes before `anchor`, under its location or that of `source`."""
    builder, block = Builder(), Block()
    with builder.active(), builder.inside(block):
        yield
    for op in list(block.ops):
        insert_before(anchor, block.detach_op(op)).location = (source or anchor).location


def first_after(tensor: SSAValue) -> Operation:
    """The first operation that could use it."""
    owner = tensor.owner
    found = owner.next_op if isinstance(owner, Operation) else owner.first_op
    assert found is not None
    return found


def erase(op: Operation) -> None:
    assert op.parent is not None
    op.parent.erase_op(op, safe_erase=False)


def forward(op: Operation, values: Sequence[SSAValue]) -> None:
    """Erase `op`, and let its users take `values`."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def replace(old: Operation, new: OpT) -> OpT:
    """Put `new` in the place of `old`, under the same location and result names."""
    new.location = old.location
    forward(old, insert_before(old, new).results)
    return new


def rearrange(tensor: SSAValue, shape: Shape, moved: Callable[[Shape], Shape]) -> None:
    """Give a tensor a new shape. `moved` maps the indices of its loads and of its store."""
    tensor = Rewriter.replace_value_with_new_type(tensor, TensorType.of(dtype_of(tensor), shape))
    for load in readers(tensor):
        replace(load, kernel.LoadOp(tensor, moved(load.indices)))
    if isinstance(tensor.owner, kernel.GenericOp):
        store = tensor.owner.store
        replace(store, kernel.StoreOp(store.value, moved(store.indices), store.function.data))


def fused_location(ops: Iterable[Operation]) -> LocationAttr:
    """For a kernel that does the work of all of these."""
    return named(", ".join(filter(None, dict.fromkeys(map(source_name, ops)))))


def remove_dead(block: Block) -> None:
    """Erase unused operations, in one sweep from the end. Only for levels without memory."""
    for op in reversed(list(block.ops)):
        if op.results and all(result.first_use is None for result in op.results):
            erase(op)
        else:
            for region in op.regions:
                remove_dead(region.block)


def tensor_ops(block: Block) -> Iterator[Operation]:
    """Operations in program order, through loops and branches but not into kernels.

    The caller may replace the operation that it was just given.
    """
    for op in list(block.ops):
        if not isinstance(op, kernel.GenericOp):
            for region in op.regions:
                yield from tensor_ops(region.block)
        yield op


def values_of(op: Operation) -> list[SSAValue]:
    """All that it defines, at any depth."""
    return [
        value
        for inner in op.walk()
        for value in (*inner.results, *(x for region in inner.regions for x in region.block.args))
    ]


def kernels(block: Block) -> list[kernel.GenericOp]:
    return [op for op in tensor_ops(block) if isinstance(op, kernel.GenericOp)]


def loads(op: Operation) -> list[kernel.LoadOp]:
    return [inner for inner in op.walk() if isinstance(inner, kernel.LoadOp)]


def readers(tensor: SSAValue) -> list[kernel.LoadOp]:
    return [use.operation for use in tensor.uses if isinstance(use.operation, kernel.LoadOp)]


def read_positions(load: kernel.LoadOp, axes: Sequence[SSAValue]) -> Array:
    """Where in a flattened constant a load reads, at every point of some axes of fixed extent."""
    data, shape = nn.constant_value(load.tensor), [extent_of(axis) for axis in axes]
    assert data is not None
    fixed = [extent for extent in shape if isinstance(extent, int)]
    grid = dict[index.Symbol, Array](
        zip(map(variable, axes), np.indices(fixed, sparse=True), strict=True)
    )
    positions = np.arange(data.size, dtype=np.min_scalar_type(-data.size - 1)).reshape(data.shape)
    picked = positions[tuple(index.evaluate(dim, grid.__getitem__) for dim in load.indices)]
    return np.broadcast_to(picked, fixed)


def read_table(load: kernel.LoadOp, axes: Sequence[SSAValue]) -> Tensor:
    """What it reads there, built in `nn`, so that it can be folded or loaded."""
    weights, positions = Tensor(load.tensor), constant(read_positions(load, axes), np.int64)
    return weights.reshape([weights.size]).take(0, positions)


def constant_at(tensor: SSAValue, positions: Array) -> Array:
    """The elements of a flattened constant."""
    data = nn.constant_value(tensor)
    assert data is not None
    return np.asarray(data.ravel()[positions])


def picked_recipe(tensor: SSAValue, positions: Array) -> Recipe | None:
    """For the elements of a flattened constant, if it may be replaced."""
    recipe = nn.recipe_of(tensor)
    return recipe and picked(recipe, positions)


def enclosing_axes(op: Operation) -> list[SSAValue]:
    """The axes of the kernel and of the reductions around `op`, outermost first."""
    axes: list[SSAValue] = []
    parent = op.parent_op()
    while isinstance(parent, kernel.GenericOp | kernel.ReduceOp):
        axes[:0] = parent.axes
        parent = parent.parent_op()
    return axes


def loops_around(op: Operation) -> list[kernel.LoopOp]:
    """Innermost first."""
    found, parent = [], op.parent_op()
    while parent is not None:
        found += [parent] if isinstance(parent, kernel.LoopOp) else []
        parent = parent.parent_op()
    return found


def index_values(*dims: Dim) -> list[SSAValue]:
    """The SSA values that some index expressions use."""
    keys = (symbol.key for symbol in index.symbols(*dims) if isinstance(symbol, index.Variable))
    return [key for key in keys if isinstance(key, SSAValue)]


def depends_on_data(*dims: Dim) -> bool:
    return any(isinstance(value.owner, scalar.ToIndexOp) for value in index_values(*dims))


def is_only_loaded(value: SSAValue) -> bool:
    """Whether nothing but kernels' loads sees the tensor, so that it need not exist as it is."""
    return all(isinstance(use.operation, kernel.LoadOp) for use in value.uses)


def identifier(text: str, fallback: str) -> str:
    """Made from a model's name, which may be any text."""
    words = re.findall("[A-Za-z0-9]+", text)
    return "_".join(words if words and words[0][0].isalpha() else [fallback, *words])


def name_hint(text: str, fallback: str) -> str:
    """It never ends in `_N`, which xDSL would strip once more each time that the IR is parsed."""
    return re.sub(r"_\d+$", r"\g<0>_", identifier(text, fallback))


def dependencies(op: kernel.GenericOp) -> dict[SSAValue, frozenset[SSAValue]]:
    """For each value in a kernel, the kernel's own axes along which it varies."""
    found = {axis: frozenset({axis}) for axis in op.axes}
    for inner in op.body.walk(region_first=True):
        sources = yielded(body_of(inner)) if inner.regions else inner.operands
        for result in inner.results:
            found[result] = frozenset().union(*(found.get(value, ()) for value in sources))
        if isinstance(inner, kernel.PeekOp):
            found[inner.result] -= {inner.axis}
    return found
