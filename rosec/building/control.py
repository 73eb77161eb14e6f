"""Loops and branches whose bodies are Python functions of tensors."""

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation

from rosec.building.builder import agree, check, current, proves
from rosec.building.tensor import Tensor
from rosec.dialects import index, nn
from rosec.dialects.base import index_block
from rosec.dialects.index import Dim
from rosec.dialects.types import expression

Tensors = Sequence[Tensor]


def scan(count: Dim, initial: Tensors, step: Callable[[Dim, Tensors], Tensors]) -> list[Tensor]:
    """`step(i, carried)` gives the next carried values, then any to stack on a new first axis."""
    block = index_block([count], ["t"])
    carried = [Tensor(current().add_argument(block, x.value)) for x in initial]
    with current().inside(block):
        results = step(expression(block.args[0]), carried)
        _yield([*_like(results[: len(initial)], initial), *results[len(initial) :]])
    return _results(nn.ScanOp([x.value for x in initial], block))


def repeat_while(initial: Tensors, step: Callable[[Tensors], Tensors]) -> list[Tensor]:
    """Apply `step` while the first value is true."""
    block = Block()
    carried = [Tensor(current().add_argument(block, x.value, initial[0].value)) for x in initial]
    with current().inside(block):
        _yield(_like(step(carried), initial))
    return _results(nn.WhileOp([x.value for x in initial], block))


def branch(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    condition = as_flag(condition)
    blocks, results = (Block(), Block()), []
    for block, build in zip(blocks, (then, otherwise), strict=True):
        with current().inside(block):
            results.append(build())
    check(len(results[0]) == len(results[1]), "the branches give different numbers of results")
    shapes = []
    for a, b in zip(*results, strict=True):
        reason = (
            f"one branch gives {a} and the other {b}, and the choice is made at run time; "
            "--bind, --dim or --shape may settle it"
        )
        check((a.dtype, a.rank) == (b.dtype, b.rank), reason)
        check(
            a.shape == b.shape or not index.counts(*a.shape, *b.shape),
            f"one branch gives {a} and the other {b}, with an extent that values decide; "
            "scatter the results into a tensor of fixed shape in each branch",
        )
        shapes.append([agree(m, n, reason) for m, n in zip(a.shape, b.shape, strict=True)])
    for block, values in zip(blocks, results, strict=True):
        with current().inside(block):
            _yield([x.conform(shape) for x, shape in zip(values, shapes, strict=True)])
    return _results(nn.IfOp(condition.value, *blocks))


def as_flag(condition: Tensor) -> Tensor:
    check(condition.dtype.kind == "b", f"a condition must be boolean, not {condition.dtype}")
    return condition.reshape(())


def _like(following: Tensors, initial: Tensors) -> list[Tensor]:
    for new, old in zip(following, initial, strict=True):
        same = (new.dtype, new.rank) == (old.dtype, old.rank)
        same = same and all(map(_may_agree, new.shape, old.shape))
        check(same, f"a value that the loop carries changes from {old} to {new}")
    return [new.conform(old.shape) for new, old in zip(following, initial, strict=True)]


def _may_agree(a: Dim, b: Dim) -> bool:
    # A symbolic extent is never required to be 1 just because another trip had that.
    is_alike = (a == 1) == (b == 1) and not index.counts(a, b)
    return is_alike or (proves(a - b) and proves(b - a))


def _yield(values: Tensors) -> None:
    current().add(nn.YieldOp(*(x.value for x in values)))


def _results(op: Operation) -> list[Tensor]:
    return [Tensor(value) for value in current().add(op).results]
