"""Operations that compute."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from rosec.dialects import functions, index
from rosec.dialects.base import Dims, check
from rosec.dialects.index import Dim, Shape
from rosec.dialects.nn.base import TensorOp, broadcast_shapes, integers
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, dtype_of, shape_of

KINKS = {
    "first": ("min", "max", "abs"),
    "both": ("min", "max"),
    "flat": ("sqrt", "pow"),
    "guard": ("select",),
    "padding": ("select",),
}
"""Each convention for the derivative at a kink, with the functions that it applies to."""


@irdl_op_definition
class MapOp(TensorOp):
    """A scalar function of tensors that broadcast as in numpy. Conversions name their `dtype`.

    `kink` changes no value. Where `min` or `max` ties, the derivative is the second operand's, as
    ReLU needs, unless `kink` names the `first` or `both`. At 0 the slope of `abs` is 0, or
    1 with `first`, and that of a `flat` root is 0.
    A `guard` select hides a side that may trap, as a model's own `Where` is taken to. One of
    `padding` has the same tensor on both sides, and says that only the flagged elements count.
    """

    name = "nn.map"
    arguments = var_operand_def(TensorType)
    function = prop_def(StringAttr)
    kink = opt_prop_def(StringAttr)

    def __init__(
        self,
        function: str,
        arguments: Sequence[SSAValue],
        dtype: DType | None = None,
        kink: str | None = None,
    ) -> None:
        hint = None if dtype is None else TensorType.of(dtype, ())
        convention = {} if kink is None else {"kink": StringAttr(kink)}
        self.define(arguments, hint, function=StringAttr(function), **convention)

    @property
    def convention(self) -> str | None:
        return None if self.kink is None else self.kink.data

    def infer(self) -> TensorType:
        if (kink := self.convention) is not None:
            name = self.function.data
            check(name in KINKS.get(kink, ()), f"'{kink}' is no convention for {name}")
        dtypes = [dtype_of(value) for value in self.operands]
        dtype = functions.result_dtype(self.function.data, dtypes, self.type.dtype)
        return TensorType.of(dtype, broadcast_shapes(*map(shape_of, self.operands)))


@irdl_op_definition
class ReduceOp(TensorOp):
    """Combines the elements along `axes`, which leave the shape."""

    name = "nn.reduce"
    input = operand_def(TensorType)
    function = prop_def(StringAttr)
    axes = prop_def(Dims)

    def __init__(self, function: str, input: SSAValue, axes: Sequence[int]) -> None:
        self.define([input], function=StringAttr(function), axes=Dims(tuple(sorted(axes))))

    def infer(self) -> TensorType:
        shape, axes = shape_of(self.input), integers(self.axes)
        functions.check_reducer(self.function.data, dtype_of(self.input))
        valid = [axis for axis in range(len(shape)) if axis in axes]
        check(valid == list(axes), f"axes {list(axes)} are not rising axes of rank {len(shape)}")
        kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
        return TensorType.of(dtype_of(self.input), kept)


@irdl_op_definition
class ContractOp(TensorOp):
    """A sum of products of two tensors in Einstein's notation, such as `"mk,kn->mn"`."""

    name = "nn.contract"
    left = operand_def(TensorType)
    right = operand_def(TensorType)
    equation = prop_def(StringAttr)

    def __init__(self, equation: str, left: SSAValue, right: SSAValue) -> None:
        self.define([left, right], equation=StringAttr(equation))

    @property
    def subscripts(self) -> tuple[str, ...]:
        """The letters of the left operand, the right operand and the result."""
        match = re.fullmatch("([a-zA-Z]*),([a-zA-Z]*)->([a-zA-Z]*)", self.equation.data)
        check(match, f"'{self.equation.data}' is not of the form 'mk,kn->mn'")
        assert match is not None
        return match.groups()

    @property
    def extents(self) -> dict[str, Dim]:
        extents: dict[str, Dim] = {}
        for letters, operand in zip(self.subscripts[:2], self.operands, strict=True):
            check(len(letters) == len(shape_of(operand)), f"'{letters}' has the wrong rank")
            for letter, extent in zip(letters, shape_of(operand), strict=True):
                known = extents.setdefault(letter, extent)
                check(known == extent, f"extents {known} and {extent} do not match")
        return extents

    def infer(self) -> TensorType:
        dtype = functions.result_dtype("mul", [dtype_of(self.left), dtype_of(self.right)])
        extents, output = self.extents, self.subscripts[2]
        check(len(set(output) & set(extents)) == len(output), "a result letter is new or repeated")
        return TensorType.of(dtype, [extents[letter] for letter in output])


def _window_positions(shape: Shape, window: Shape, strides: Dims, dilations: Dims) -> list[Dim]:
    steps, gaps = integers(strides), integers(dilations)
    check(len(shape) == len(window) == len(steps) == len(gaps), "the window has the wrong rank")
    check(all(number > 0 for number in steps + gaps), "strides and dilations are positive")
    positions: list[Dim] = []
    for extent, width, step, gap in zip(shape, window, steps, gaps, strict=True):
        span = (width - 1) * gap + 1
        check(not index.at_most(extent + 1, span), f"a window of {span} does not fit in {extent}")
        positions.append((extent - span) // step + 1)
    return positions


@irdl_op_definition
class ConvOp(TensorOp):
    """Correlates `[n, c, space...]` with `[m, c / groups, window...]`. Padding is `nn.pad`."""

    name = "nn.conv"
    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    strides = prop_def(Dims)
    dilations = prop_def(Dims)
    groups = prop_def(IntAttr)

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        strides: Sequence[int],
        dilations: Sequence[int],
        groups: int = 1,
    ) -> None:
        self.define(
            [input, weight],
            strides=Dims(tuple(strides)),
            dilations=Dims(tuple(dilations)),
            groups=IntAttr(groups),
        )

    def infer(self) -> TensorType:
        dtype = functions.result_dtype("mul", [dtype_of(self.input), dtype_of(self.weight)])
        image, weight, groups = shape_of(self.input), shape_of(self.weight), self.groups.data
        check(len(image) == len(weight) >= 3, "input and weight need the same rank, of 3 or more")
        check(groups > 0 and weight[0] % groups == 0, f"{weight[0]} filters in {groups} groups")
        check(
            image[1] == weight[1] * groups,
            f"{image[1]} input channels do not match the weight's {weight[1] * groups}",
        )
        space = _window_positions(image[2:], weight[2:], self.strides, self.dilations)
        return TensorType.of(dtype, [image[0], weight[0], *space])


@irdl_op_definition
class PoolOp(TensorOp):
    """Reduces a window that slides over every axis. Padding is `nn.pad`."""

    name = "nn.pool"
    input = operand_def(TensorType)
    function = prop_def(StringAttr)
    window = prop_def(Dims)
    strides = prop_def(Dims)
    dilations = prop_def(Dims)

    def __init__(
        self,
        function: str,
        input: SSAValue,
        window: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int],
    ) -> None:
        self.define(
            [input],
            function=StringAttr(function),
            window=Dims(tuple(window)),
            strides=Dims(tuple(strides)),
            dilations=Dims(tuple(dilations)),
        )

    def infer(self) -> TensorType:
        functions.check_reducer(self.function.data, dtype_of(self.input))
        window = integers(self.window)
        check(all(width > 0 for width in window), "the window is empty")
        shape = _window_positions(shape_of(self.input), window, self.strides, self.dilations)
        return TensorType.of(dtype_of(self.input), shape)
