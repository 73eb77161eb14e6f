"""What every microkernel states about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from importlib import resources
from typing import ClassVar

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.microkernel.settings import Settings
from rosec.dialects.syntax import DType

INT8, INT32, FLOAT32 = np.dtype(np.int8), np.dtype(np.int32), np.dtype(np.float32)


class Effect(Enum):
    READ = "reads"
    WRITE = "writes"
    SCRATCH = "uses as scratch"


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: DType | None
    """None for memory of any type, which is then counted in bytes."""
    size: int
    """The elements that the routine may touch. The array may have more."""
    effect: Effect = Effect.READ


@dataclass(frozen=True)
class Microkernel(Settings, ABC):
    """The function `rosec_NAME`, whose first argument is a `struct rosec_NAME_settings`."""

    name: ClassVar[str]
    headers: ClassVar[tuple[str, ...]]
    """The one that defines it, and then all that this includes."""
    stack_bytes: ClassVar[int] = 1024
    """The most that it and its own callees take, on any core, if GCC or Clang optimises them."""

    @property
    @abstractmethod
    def operands(self) -> Sequence[Operand]:
        """The arrays that it reads, then its result, and then perhaps its scratch."""

    @abstractmethod
    def compute(self, arrays: Sequence[Array]) -> Array:
        """Its meaning: the result, from the flat arrays that it reads."""

    @property
    def alias_distances(self) -> Sequence[int]:
        """For the first operands: the result may overlap one if it starts this far below, or more.

        In elements. With 0 it works in place.
        """
        return ()

    def requirements(self) -> Iterator[tuple[bool, str]]:
        """What the routine takes for granted of its settings, beyond their types."""
        return iter(())

    @property
    def fault(self) -> str | None:
        """Why the routine cannot run with these settings."""
        for path, dtype, number in self.numbers():
            if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                return f"{path} is {number}, which {dtype} cannot hold"
        return next((rule for holds, rule in self.requirements() if not holds), None)


def header_text(name: str) -> bytes:
    return (resources.files("rosec") / "runtime" / "kernels" / name).read_bytes()


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
