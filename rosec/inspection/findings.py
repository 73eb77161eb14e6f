"""What `rosec inspect` finds, as plain data."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

Count: TypeAlias = int | str
"""A number, or an expression of the model's dimensions in Python's syntax."""

UNNAMED = "(copies)"
"""The name of the kernels that rosec adds, and that stand for no node."""


@dataclass(frozen=True)
class Node:
    """A node of the model that depends on the inputs."""

    name: str
    operations: tuple[str, ...]
    """What it was imported as."""
    shape: tuple[Count, ...]
    """Of the last tensor that it computes."""
    reads: tuple[str, ...]
    """The nodes whose results it uses."""
    inputs: tuple[str, ...]
    """The model's inputs that it uses."""


@dataclass(frozen=True)
class Layer:
    """The code that is generated for one node, or for several that were fused."""

    name: str
    nodes: tuple[str, ...]
    unfinished: tuple[str, ...]
    """Those of them that a later layer also works on, such as a convolution that this one pads."""
    reads: tuple[str, ...]
    """The layers whose results it uses."""
    inputs: tuple[str, ...]
    shape: tuple[Count, ...] | None
    """Of the last node that it finishes."""
    multiply_adds: Count
    """For one sample, in the generated code."""
    other_operations: Count
    weight_bytes: int
    """A constant that several layers read counts in the first."""
    microkernel: str | None


@dataclass(frozen=True)
class Buffer:
    name: str
    """The argument that it holds, or the layer that writes it."""
    role: str
    """`input`, `output` or `temporary`."""
    dtype: str
    address: int
    size: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class Memory:
    """The plan of the arena, or of a call's scratch. Addresses and sizes are in bytes."""

    size: int
    steps: tuple[str, ...]
    """The layer of each kernel, in the order in which they stand in the code."""
    buffers: tuple[Buffer, ...]
    peak_step: int
    peak_bytes: int
    """The most that is in use at once. Memory that two buffers share counts once."""

    @property
    def at_peak(self) -> list[Buffer]:
        live = (
            each for each in self.buffers if each.first_step <= self.peak_step <= each.last_step
        )
        return sorted(live, key=lambda buffer: -buffer.size)


@dataclass(frozen=True)
class Findings:
    """Of a model that cannot be compiled, only `unsupported` and the fields before it are set."""

    name: str
    target: str
    cpu: str
    unsupported: tuple[str, ...] = ()
    c: tuple[str, ...] = ()
    """The header's declarations."""
    fortran: tuple[str, ...] = ()
    """The lines at the top of the module that say how to call it."""
    functions: dict[str, Any] = field(default_factory=dict)
    """As in `NAME.json`."""
    multiply_adds: Count = 0
    """For one sample, as the model states them."""
    weight_bytes: int = 0
    weights_file: str | None = None
    scratch_bytes: Count = 0
    """On `mcu`, the arena."""
    training_bytes: int = 0
    state_bytes: int = 0
    nodes: tuple[Node, ...] = ()
    layers: tuple[Layer, ...] = ()
    memory: Memory | None = None
    """None if nothing is stored, or if the plan depends on the call."""
    parameters: tuple[dict[str, Any], ...] = ()
    """As in `NAME.json`."""
