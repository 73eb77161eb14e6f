"""What is wanted around the network itself."""

from dataclasses import dataclass

from rosec.dialects.arrays import Array


@dataclass(frozen=True, eq=False)
class Example:
    """A call and its right answer."""

    sizes: tuple[int, ...]
    arrays: tuple[Array, ...]
    """The inputs, then the outputs."""
    relative: tuple[float, ...]
    """For each output. An element is right if |got - want| <= relative * |want| + absolute."""
    absolute: tuple[Array, ...]
    """For each output, with the shape of some of its last axes, or of none.

    A real output's is finite, and of its type. Any other's is boolean: true stands for an infinite
    error, where rounding decides the element, and false for none.
    """


@dataclass(frozen=True)
class Features:
    parallel: bool = False
    layout: str = "reversed"
    rosenna_outputs: tuple[int, ...] | None = None
    """With `--compat=rosenna`, the outputs' positions in the order of `use_model`."""
    reproducible: bool = False
    offload: str | None = None
    self_test: Example | None = None
    reset: bool = False
    """Whether `NAME_reset` is wanted even with no state."""
    max_ram: int | None = None
