"""What a kernel is, in the words that its routine's name and comment use."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from rosec.dialects import index, kernel, nn, scalar
from rosec.dialects.functions import FUNCTIONS
from rosec.dialects.kernel import Role
from rosec.dialects.types import extent_of, shape_of, type_of
from rosec.passes.kernel.footprint import is_multiply_add, nominal
from rosec.passes.rewriting import depends_on_data, index_values, loads

_ARITHMETIC = ("div", "rem", "sqrt")
"""As costly as an activation, but none."""


def title(op: kernel.GenericOp) -> str:
    """Such as `matmul_tanh_nx32`, which ends with the result's shape."""
    activations = [*dict.fromkeys(_activations(op))][:2]
    role = [_role(op)] * (_role(op) != "map" or not activations)
    shape = "x".join(str(dim) if isinstance(dim, int) else "n" for dim in type_of(op.result).shape)
    return "_".join(filter(None, [*role, *activations, shape]))


def description(op: kernel.GenericOp) -> str:
    """Such as `matmul over 3 terms, with tanh: f32[n, 3], f32[32, 3] -> f32[n, 32]`."""
    counts = [index.product(map(extent_of, each.axes)) for each in op.reductions]
    terms = f" over {' and '.join(dict.fromkeys(map(index.render, counts)))} terms" * bool(counts)
    activations = ", ".join(dict.fromkeys(_activations(op)))
    read = ", ".join(type_of(x).short for x in dict.fromkeys(load.tensor for load in loads(op)))
    shapes = f"{read} -> " * bool(read) + type_of(op.result).short
    return f"{_role(op)}{terms}{f', with {activations}' * bool(activations)}: {shapes}{_tile(op)}"


def constant_note(op: nn.ConstantOp) -> str:
    users = (use.operation for use in op.result.uses)
    packings = [
        f"packed for rosec_{user.microkernel.data.name}"
        for user in users
        if isinstance(user, kernel.CallOp)
    ]
    return ", ".join([op.type.short, *([op.note.data] if op.note else packings[:1])])


def _role(op: kernel.GenericOp) -> str:
    for reduction in op.reductions:
        if is_multiply_add(reduction):
            return "conv" if any(_slides(load, reduction) for load in loads(op)) else "matmul"
        return {"add": "sum", "mul": "product"}.get(name := reduction.function.data, name)
    if depends_on_data(*op.store.indices):
        return "scatter"
    if any(depends_on_data(*load.indices) for load in loads(op)):
        return "gather"
    if any(isinstance(each, scalar.ApplyOp) for each in op.walk()):
        return "map"
    return "copy" if any(True for _ in loads(op)) else "fill"


def _slides(load: kernel.LoadOp, reduction: kernel.ReduceOp) -> bool:
    """Whether an index of the load has more points than values, so that windows overlap."""
    for dim, extent in zip(load.indices, shape_of(load.tensor), strict=True):
        points = index.product(map(extent_of, axes := index_values(dim)))
        is_window = 0 < len(set(axes) & set(reduction.axes)) < len(axes)
        if is_window and nominal(points) > nominal(extent):
            return True
    return False


def _activations(op: kernel.GenericOp) -> Iterator[str]:
    for each in (inner for inner in op.walk() if isinstance(inner, scalar.ApplyOp)):
        name = each.function.data
        if name == "max" and any(map(_is_zero, each.operands)):
            yield "relu"
        elif FUNCTIONS[name].cost > 1 and name not in _ARITHMETIC:
            yield name


def _is_zero(value: SSAValue) -> bool:
    return isinstance(value.owner, scalar.ConstantOp) and bool(value.owner.value == 0)


def _tile(op: kernel.GenericOp) -> str:
    def extents(role: Role) -> list[str]:
        pairs = zip(op.axes, op.roles, strict=True)
        return [index.render(extent_of(axis)) for axis, its in pairs if its == role]

    rows, lanes = extents(Role.UNROLLED), extents(Role.LANES)
    return f", in tiles of {' x '.join(rows + lanes)}{' lanes' * bool(lanes)}" * bool(rows + lanes)
