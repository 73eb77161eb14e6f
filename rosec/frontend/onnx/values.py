"""What a name in an ONNX graph can stand for. Only tensors exist at run time."""

from dataclasses import dataclass
from typing import TypeAlias

from rosec.building.tensor import Tensor


@dataclass(frozen=True)
class Unavailable:
    """A value that could not be made. That matters only if something reads it."""

    reason: str = ""
    """Empty when the fault has been reported already."""


@dataclass(frozen=True)
class Rows:
    """A sequence of tensors of one shape. Its length may be symbolic."""

    stacked: Tensor


@dataclass(frozen=True)
class Growing:
    """A sequence that a loop carries, seen from one trip, which may only append to it."""

    appended: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class Labels:
    """A tensor of strings, each of which is one of `names`."""

    indices: Tensor
    names: tuple[str, ...]


@dataclass(frozen=True)
class Repeats:
    """A sequence whose tensors each repeat one of `rows` along an axis, so many `times`."""

    rows: Tensor
    times: Tensor
    axis: int


TensorSequence: TypeAlias = tuple[Tensor, ...] | Rows | Growing | Repeats
Value: TypeAlias = Tensor | TensorSequence | Labels | Unavailable | None
"""None is an empty optional, or an input that was left out."""
