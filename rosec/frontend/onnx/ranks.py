"""Tensors whose rank would be lower if a symbolic extent were 1.

They come from a Squeeze without axes, or an If with a Squeeze on one side. Such a tensor keeps its
symbolic axes. Its elements are the same either way, so a call with an extent of 1 is refused only
if some operator looks at the axes.
"""

from collections.abc import Callable, Sequence

from onnx import NodeProto

from rosec.building.builder import require
from rosec.building.symbolic import Condition, indicator
from rosec.building.tensor import Tensor
from rosec.dialects import index
from rosec.dialects.index import Dim, Expr
from rosec.frontend import known
from rosec.frontend.onnx.values import Value

_ELEMENTWISE = {
    *("Identity", "Cast", "Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Sqrt", "Exp", "Log"),
    *("Min", "Max", "Clip", "Relu", "LeakyRelu", "Elu", "Sigmoid", "Tanh", "Softplus"),
}


def _names_axes(node: NodeProto, inputs: Sequence[Tensor]) -> bool:
    return any(a.ints or a.ref_attr_name for a in node.attribute) or any(
        x.size != 0 for x in inputs[1:]
    )


def _is_not_one(extent: Dim) -> Dim:
    """A margin. Calls in which a size is 0 have forms of their own, but a count may be 0."""
    return index.maximum(extent - 2, -extent) if index.counts(extent) else extent - 2


class UnsureRanks:
    def __init__(self, squeezes: bool = False) -> None:
        """With `squeezes`, an If takes the side of its Squeeze, and each call has to suit that."""
        self._squeezes = squeezes
        self._tensors: dict[Tensor, dict[Dim, str]] = {}
        """With the margins under which each has its rank, and the reasons for them."""

    def either(
        self, x: Tensor, is_squeezed: Tensor, squeezed: Callable[[], Sequence[Tensor]]
    ) -> Tensor | None:
        """`x` or `squeezed()`, if sizes decide between them."""
        found = known.elements(is_squeezed)
        if found is None or not isinstance(condition := found.item(), Condition):
            return None
        if self._squeezes:
            for margin in condition.margins:
                require(margin, "the rest of the model needs the axis that it squeezes to be 1")
            return squeezed()[0]
        ones = [n for n in x.shape if {*condition.margins} - {n - 1} == {1 - n}]
        margin = _is_not_one(ones[0]) if ones else -indicator(condition)
        result = Tensor(x.value)
        self._tensors[result] = {margin: "an If changes the rank when it squeezes an axis of 1"}
        return result

    def follow(self, node: NodeProto, inputs: Sequence[Value], results: Sequence[Value]) -> None:
        """Take note of a node that was built."""
        given = [x for x in inputs if isinstance(x, Tensor)]
        is_source = node.op_type == "Squeeze" and not _names_axes(node, given)
        if not is_source and self._tensors.keys().isdisjoint(given):
            return
        others = [x for x in given if x.size != 1 or x.rank > 1]
        doubts = [self._tensors.get(x) for x in others]
        alike = len({x.shape for x in others}) == 1 and all(d and d == doubts[0] for d in doubts)
        if is_source or (node.op_type in _ELEMENTWISE and alike):
            for x in (each for each in results if isinstance(each, Tensor)):
                own = {
                    _is_not_one(n): f"Squeeze without axes changes the rank when {n} is 1"
                    for n in x.shape
                    if isinstance(n, Expr)
                }
                self._tensors[x] = own if is_source else doubts[0] or {}
        elif node.op_type != "Reshape" or 0 in (known.maybe_dims(given[1]) or [0]):
            self.insist(given)

    def insist(self, values: Sequence[Value]) -> None:
        for x in values:
            for margin, reason in self._tensors.get(x, {}).items() if isinstance(x, Tensor) else ():
                require(margin, reason)
