"""What a `.tflite` or `.circle` file holds, once the reader has checked its indices and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rosec.building.builder import check
from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType
from rosec.errors import RosecError

UNSTATED, INT32, INT64 = 0, 2, 4
"""Tensor types, as options name them. An option that is left out reads as float32."""


@dataclass(frozen=True)
class Grid:
    """An integer `q` stands for `scale * (q - zero)`."""

    scale: float
    zero: int


@dataclass(frozen=True, eq=False)
class Declared:
    """A tensor as the file describes it."""

    number: int
    """Its position in its subgraph."""
    name: str
    label: str
    """What rosec calls it, and the node whose first result it is. No two nodes share one."""
    type_name: str
    """The schema's, in lower case."""
    shape: tuple[int, ...]
    open_axes: frozenset[int]
    """Those that a caller may resize."""
    data: Array
    """The bytes of a constant. Other tensors have none."""
    scales: Array
    zeros: Array
    channel_axis: int
    is_variable: bool
    is_sparse: bool
    was_unsigned: bool = False
    """Whether it stands for a uint8 tensor of the file. Some of those kernels round otherwise."""

    @property
    def dtype(self) -> DType:
        name = "int8" if self.type_name == "int4" else self.type_name
        if name not in _NUMPY_TYPES:
            raise RosecError(f"'{self.name}' has the type {name}, which is not supported")
        return np.dtype(name)

    def index_type(self, stated: int) -> DType:
        """Its own. LiteRT would go by the type that an option states, and Micro by this."""
        fits = stated == UNSTATED or {INT32: "int32", INT64: "int64"}.get(stated) == self.type_name
        check(fits, f"its options give '{self.name}' another type than {self.type_name}")
        return self.dtype

    def check_stated_type(self, stated: int) -> None:
        """For a custom operator's option `T`, by which Micro chooses the kernel."""
        name = {0: "float32", INT32: "int32", 7: "int16"}.get(stated)
        check(name == self.type_name, f"its option T is {stated}, which is not {self.type_name}")

    @property
    def is_quantized(self) -> bool:
        return len(self.scales) > 0 and "int" in self.type_name

    @property
    def grid(self) -> Grid:
        check(self.is_quantized, f"'{self.name}' has no scale")
        check(len(self.scales) == 1, f"'{self.name}' must have one scale, not one a channel")
        scales, zeros = self.grids_along(0)
        check(scales[0] > 0, f"'{self.name}' has a scale of 0")
        return Grid(float(scales[0]), int(zeros[0]))

    def grids_along(self, axis: int) -> tuple[Array, Array]:
        """The scales and the zero points: one of each, or one for each position along `axis`."""
        check(self.is_quantized, f"'{self.name}' has no scale")
        count, limits = len(self.scales), np.iinfo(self.dtype.name)
        fits = count == 1 or (self.channel_axis == axis and self.shape[axis:][:1] == (count,))
        check(fits, f"'{self.name}' must have one scale, or one for each channel of axis {axis}")
        usable = np.isfinite(self.scales) & (self.scales >= 0)
        check(usable.all(), f"'{self.name}' has a scale that is negative or not finite")
        usable = (self.zeros >= limits.min) & (self.zeros <= limits.max)
        check(usable.all(), f"'{self.name}' has a zero point outside {self.dtype}")
        check(len(self.zeros) in (1, count), f"'{self.name}' lacks a zero point for each scale")
        return self.scales.astype(np.float64), np.broadcast_to(self.zeros, count)


_NUMPY_TYPES = {
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    """A builtin's name in the schema, or a custom operator's own."""
    is_custom: bool
    inputs: tuple[Declared | None, ...]
    outputs: tuple[Declared, ...]
    options: Mapping[str, Any]
    """Those that differ from the schema's defaults, under their names in it.

    Of a custom operator, all that its FlexBuffer has, with None for what is no whole number.
    """
    has_newer_options: bool
    """Whether it also sets fields that the schema does not know."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: tuple[Declared, ...]
    outputs: tuple[Declared, ...]
    nodes: tuple[Node, ...]
    """In the order in which they run."""


@dataclass(frozen=True, eq=False)
class Signature:
    """An entry point, under the names that it had before conversion."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    """The number of the tensor behind each name."""
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class LiteModel:
    is_circle: bool
    subgraphs: tuple[Subgraph, ...]
    """The first is the model. Loops and branches call the others."""
    signatures: tuple[Signature, ...]
    content: bytes = field(repr=False)

    def subgraph(self, number: int) -> Subgraph:
        check(0 < number < len(self.subgraphs), f"there is no subgraph {number} to call")
        return self.subgraphs[number]

    @property
    def nodes(self) -> list[Node]:
        """Of all subgraphs."""
        return [node for graph in self.subgraphs for node in graph.nodes]

    @property
    def has_dynamic_range(self) -> bool:
        """Whether a layer computes floats with quantised weights."""
        return any(
            any(x.type_name == "float32" for x in node.outputs)
            and any(x and x.is_quantized and len(x.data) for x in node.inputs)
            for node in self.nodes
            if node.operator != "DEQUANTIZE"
        )

    @property
    def input_names(self) -> list[str]:
        return _distinct_names(self.subgraphs[0].inputs, "input")

    @property
    def output_names(self) -> list[str]:
        return _distinct_names(self.subgraphs[0].outputs, "output")


def _distinct_names(tensors: tuple[Declared, ...], role: str) -> list[str]:
    """Files for microcontrollers are often stripped of their names."""
    names = [tensor.name for tensor in tensors]
    is_usable = all(names) and len(set(names)) == len(names)
    return names if is_usable else [f"{role}_{number}" for number in range(len(names))]
