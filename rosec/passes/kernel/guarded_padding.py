"""Padding as one formula, which its readers can take in so that no padded copy exists."""

from xdsl.ir import SSAValue

from rosec.dialects import functions, index, nn
from rosec.dialects.index import Shape
from rosec.dialects.types import shape_of
from rosec.passes.kernel.body import Body
from rosec.passes.nn.graph import arguments_of


def is_worth_guarding(op: nn.PadOp) -> bool:
    """Float convolutions are left out: a guard would cost as much as their arithmetic."""

    def only_feeds_windows(x: SSAValue) -> bool:
        return all(
            isinstance(user, nn.PoolOp)
            or (isinstance(user, nn.ConvOp) and user.type.dtype.kind == "i")
            or (
                isinstance(user, nn.MapOp)
                and bool(arguments_of(user.result, "cast"))
                and only_feeds_windows(user.result)
            )
            for user in (use.operation for use in x.uses)
        )

    return 0 not in shape_of(op.input) and only_feeds_windows(op.result)


def guarded_element(op: nn.PadOp, body: Body, at: Shape) -> SSAValue:
    """The nearest element of the input is loaded in any case, so that no load leaves it."""
    places = [i - start for i, start in zip(at, op.before.data, strict=True)]
    nearest = [
        index.minimum(index.maximum(i, 0), extent - 1)
        for i, extent in zip(places, shape_of(op.input), strict=True)
    ]
    value = body.load(op.input, nearest)
    if all(_may_repeat_edges(op, use.operation) for use in op.result.uses):
        return value
    tests = [
        body.apply("eq", body.from_index(i), body.from_index(j))
        for i, j in zip(places, nearest, strict=True)
        if i != j
    ]
    if not tests:
        return value
    return body.apply("select", body.combine("and", tests), value, body.load(op.value, ()))


def _may_repeat_edges(op: nn.PadOp, reader: object) -> bool:
    """A maximum is the same if the edge, which is in each window anyway, stands for the padding."""
    if not isinstance(reader, nn.PoolOp) or reader.function.data != "max":
        return False
    sides = zip(op.before.data, op.after.data, reader.window.data, strict=True)
    return (
        bool(nn.final_value(op.value) == functions.identity("max", op.type.dtype))
        and set(reader.dilations.data) == {1}
        and all(index.at_most(pad + 1, width) for *pads, width in sides for pad in pads)
    )
