"""Random numbers as a pure function of the input `seed`, the node, and the place in a sample."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from rosec.building.builder import check, current, require
from rosec.building.counted import ClearedOp
from rosec.building.tensor import Operand, Tensor, apply, emit, iota, scalar
from rosec.dialects import index, threefry
from rosec.dialects.index import Dim, Shape
from rosec.dialects.interface import Argument
from rosec.dialects.syntax import DType
from rosec.frontend.extents.unselected import selected_from_all
from rosec.frontend.signature import add_argument

MANIFEST_KEY = "random"


def source_of_noise(node: str) -> str:
    """Where a node's standard uniform or normal numbers are located. The last such op has them."""
    return f"{node}/noise"


def wide_enough(dtype: DType) -> DType:
    """The type in which numbers are drawn for a tensor of this one."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


@dataclass
class Seeds:
    """The input that a model gains when a node first draws."""

    taken_names: Collection[str] = ()
    batch: Dim | None = None
    """With None, one seed serves the whole call."""
    axes: dict[str, int] = field(default_factory=dict)
    """That of the samples, in each node's noise. A fixed batch could not be told by its extent."""
    argument: Argument | None = None
    _tensor: Tensor | None = None

    def tensor(self) -> Tensor:
        if self._tensor is None:
            names = (f"seed_{number}" if number > 1 else "seed" for number in count(1))
            name = next(name for name in names if name not in self.taken_names)
            shape = () if self.batch is None else (self.batch,)
            self.argument = Argument(name, np.dtype(np.int64), shape)
            self._tensor = add_argument(self.argument)
        return self._tensor

    def around_samples(self, node: str, shape: Shape) -> tuple[Shape, Shape]:
        """The extents before the batch, and after it. A reshape may have merged it with those."""
        if (batch := self.batch) is None:
            return (), shape
        reason = "its noise has no axis for the samples"
        if not isinstance(batch, int):
            axes = [at for at, n in enumerate(shape) if index.as_atom(batch) in index.symbols(n)]
            check(len(axes) == 1, reason)
            self.axes[node] = axes[0]
        check((axis := self.axes.get(node, len(shape))) < len(shape), reason)
        rows = 1 if batch in (0, shape[axis]) else shape[axis] // batch
        check(rows * batch == shape[axis], reason)
        return shape[:axis], (*[rows] * (rows != 1), *shape[axis + 1 :])

    def description(self) -> Mapping[str, object]:
        """For the manifest."""
        if self.argument is None:
            return {}
        return {"seed": self.argument.name, "generator": "threefry2x32-20", "axes": self.axes}


@dataclass(frozen=True)
class Noise:
    """The numbers of one node. No other node, and no option, has a say in them."""

    seeds: Seeds = field(default_factory=Seeds)
    path: tuple[str, ...] = ()
    """The first results of the nodes that it lies in, and then its own."""
    trips: tuple[Tensor | Dim, ...] = ()
    """Of the loops around it."""
    source: str = ""

    def of_node(self, result: str, source: str) -> "Noise":
        return Noise(self.seeds, (*self.path, result), self.trips, source)

    def on_trip(self, trip: Tensor | Dim) -> "Noise":
        return replace(self, trips=(*self.trips, trip))

    def uniform(self, shape: Shape, dtype: DType) -> Tensor:
        """In [0, 1), from as many of the highest bits as `wide_enough(dtype)` holds."""
        return self._drawn(_uniform, shape, wide_enough(dtype))

    def normal(self, shape: Shape, dtype: DType) -> Tensor:
        return self._drawn(_normal, shape, wide_enough(dtype))

    def _drawn(self, formula: Callable[..., Tensor], shape: Shape, real: DType) -> Tensor:
        with current().located(source_of_noise(self.source)):
            numbers = selected_from_all(shape, lambda whole: formula(*self._words(whole), real))
            # `verify` has to tell the numbers from the padding.
            return emit(ClearedOp(numbers.value)) if index.counts(*shape) else numbers

    def _words(self, shape: Shape) -> list[Tensor]:
        """All in 32 bits: a wider value in a kernel would halve its lanes."""
        node = "/".join(self.path)
        before, after = self.seeds.around_samples(node, shape)
        size = index.product((*before, *after))
        require(2**32 - size, "a sample has more than 2**32 random numbers")
        digest = np.frombuffer(hashlib.sha256(node.encode()).digest()[:8], "<i4").tolist()
        seed = self.seeds.tensor()
        key = _threefry([seed.cast(np.int32), apply("shr", seed, 32).cast(np.int32)], *digest)
        for trip in self.trips:
            number = trip if isinstance(trip, Tensor) else scalar(trip)
            key = _threefry(key, number.cast(np.int32), apply("shr", number, 32).cast(np.int32))
        places = iota(size).cast(np.int32).reshape([*before, *[1] * seed.rank, *after])
        key = [word.along(len(before), places.rank) for word in key]
        return [word.reshape(shape) for word in _threefry(key, places, 0)]


def _uniform(first: Tensor, second: Tensor, real: DType) -> Tensor:
    if real == np.float32:
        return _fraction(first, 24, real)
    return _fraction(first, 31, real) + _fraction(second, 22, real) * 2.0**-31


def _normal(first: Tensor, second: Tensor, real: DType) -> Tensor:
    """By Box and Muller. Every type takes the same bits, so `--precision` only rounds."""
    radius = apply("sqrt", apply("log", _fraction(first, 31, real) + 2.0**-32) * -2.0)
    return radius * _sine(second.cast(real) * (math.pi * 2.0**-32))


def _threefry(key: Sequence[Tensor], *counter: Operand) -> list[Tensor]:
    return [apply(word, *key, *counter) for word in threefry.WORDS]


def _fraction(word: Tensor, bits: int, real: DType) -> Tensor:
    """The highest bits, as those behind the point."""
    highest = apply("shr", word, 32 - bits) & ((1 << bits) - 1)
    return highest.cast(real) * (1 / (1 << bits))


def _sine(angle: Tensor) -> Tensor:
    """Taylor's, up to a right angle. `sin` would reduce any angle, or call the C library."""
    powers = range(21 if angle.dtype == np.float64 else 11, 0, -2)
    highest, *others = ((-1) ** (power // 2) / math.factorial(power) for power in powers)
    square, total = angle * angle, scalar(highest, angle.dtype)
    for coefficient in others:
        total = total * square + coefficient
    return total * angle
