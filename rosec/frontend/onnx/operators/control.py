"""If, Scan and Loop."""

from collections.abc import Sequence
from typing import Any

from rosec.building.builder import agree, check
from rosec.building.control import Tensors, as_flag, branch, scan
from rosec.building.tensor import Tensor, scalar
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.onnx.graph import Subgraph
from rosec.frontend.onnx.loops import Loop
from rosec.frontend.onnx.table import operator
from rosec.frontend.onnx.values import Value


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    check(all(isinstance(x, Tensor) for x in values), "its body must give tensors, not sequences")
    return list(values)


@operator("If")
def choice(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    if (taken := known.maybe_array(as_flag(condition))) is not None:
        return then_branch() if taken else else_branch()
    if (x := _maybe_squeezed(condition, then_branch, else_branch)) is not None:
        return [x]
    return branch(condition, lambda: _tensors(then_branch()), lambda: _tensors(else_branch()))


def _maybe_squeezed(condition: Tensor, then: Subgraph, otherwise: Subgraph) -> Tensor | None:
    """PyTorch's `squeeze(axis)` of a symbolic extent: one side drops the axis, if that is 1."""
    sides = {
        tuple(node.op_type for node in side.graph.node if node.op_type != "Constant"): side
        for side in (then, otherwise)
    }
    if sides.keys() != {("Squeeze",), ("Identity",)} or len(then.graph.output) != 1:
        return None
    squeezing, keeping = sides["Squeeze",], sides["Identity",]
    squeeze, identity = (side.graph.node[-1] for side in (squeezing, keeping))
    are_results = all(
        [*side.graph.node[-1].output] == [each.name for each in side.graph.output]
        and side.graph.node[-1].op_type != "Constant"
        for side in (then, otherwise)
    )
    if not are_results or squeeze.input[:1] != identity.input[:]:
        return None
    if identity.input[0] not in then.scope.values or not isinstance(x := keeping()[0], Tensor):
        return None
    return then.scope.walk.ranks.either(
        x, as_flag(condition) if squeezing is then else ~as_flag(condition), squeezing
    )


@operator("Loop", structured=True)
def loop(
    limit: Tensor | None = None, going: Tensor | None = None, *initial: Value, body: Subgraph
) -> list[Value]:
    return Loop(body, limit, scalar(True, bool) if going is None else going, initial).build()


@operator("Scan", since=9)
def scan_along(
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    check(0 < num_scan_inputs <= len(operands), "num_scan_inputs does not match the inputs")
    states, scanned = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    inputs = [
        (x.flip(axis) if backward else x, axis)
        for x, axis, backward in _with_flags(scanned, scan_input_axes, scan_input_directions)
    ]
    count = inputs[0][0].shape[inputs[0][1]]
    for x, axis in inputs:
        count = agree(count, x.shape[axis], "the scanned inputs differ in length")

    def step(trip: Dim, carried: Tensors) -> Tensors:
        return _tensors(body.on_trip(trip)(*carried, *(x.at(axis, trip) for x, axis in inputs)))

    results = scan(count, states, step)
    stacks = _with_flags(results[len(states) :], scan_output_axes, scan_output_directions)
    return results[: len(states)] + [
        (x.flip(0) if backward else x).move_axis(0, axis) for x, axis, backward in stacks
    ]


def _with_flags(
    tensors: Tensors, axes: Sequence[int], directions: Sequence[int]
) -> list[tuple[Tensor, int, int]]:
    zeros = [0] * len(tensors)
    return list(zip(tensors, axes or zeros, directions or zeros, strict=True))


@operator("Scan", since=8)
def scan_each_sample(
    lengths: Tensor | None,
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    """In opset 8 every operand has a leading batch axis, which the body does not see."""
    check(lengths is None, "sequence_lens is not supported; convert the model to opset 9 or later")
    batch = operands[0].shape[0]
    for x in operands:
        batch = agree(batch, x.shape[0], "the operands differ in their batch")

    def step(sample: Dim, _: Tensors) -> Tensors:
        return scan_along(
            *(x.at(0, sample) for x in operands),
            body=body.on_trip(sample),
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )

    return scan(batch, [], step)
