"""The values that a model expects, read from how it scales its inputs.

A layer wants values near 1, a gather wants indices in range, a comparison wants both sides of its
threshold. Such wishes are drawn where they arise, and carried backwards through a recorded run by
inverting each operation. So a model that subtracts 280 and divides by 15 gets kelvins.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation, SSAValue

from rosec.dialects import functions, nn
from rosec.dialects.arrays import Array
from rosec.dialects.interpreter import Interpreter
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.driver.probing.first_layers import operand_of_layer
from rosec.driver.probing.groups import rooms_of_groups
from rosec.driver.probing.subject import Compute, Subject
from rosec.driver.seeding import seed_name
from rosec.errors import RosecError

Deviates: TypeAlias = Callable[[tuple[int, ...]], Array]
"""Random numbers of a shape, in standard deviations."""

MOST_TRIPS = 1 << 14

# Where several wishes meet in one element, the highest rank wins, and chance decides a tie.
_NO_WISH, _GUESS, _SCALED_GUESS, _KINK, _LAYER, _DOMAIN, _INDEX = range(7)
_CHANCE = 1e-10

_MOVEMENTS = (
    *(nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp),
    *(nn.PadOp, nn.ConcatOp, nn.GatherOp),
)
_INVERSES: dict[str, Callable[[Array], Array]] = {
    "neg": np.negative,
    "round": np.rint,
    # The middle of a step, where no rounding decides.
    "floor": lambda y: np.floor(y) + 0.5,
    "ceil": lambda y: np.ceil(y) - 0.5,
}
_WITHIN_DOMAIN: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "sqrt": np.square,
    "asin": np.sin,
    "acos": np.cos,
    "atanh": np.tanh,
    "acosh": np.cosh,
}
_WITH_A_CONSTANT = ("add", "sub", "mul", "div", "min", "max", "pow")
_PASSED_THROUGH = {
    *(*_INVERSES, *_WITHIN_DOMAIN, *_WITH_A_CONSTANT),
    *("cast", "select", "checked_index"),
}


@dataclass(frozen=True)
class _Wish:
    values: Array
    """Three tensors: what was drawn, its centre, and the centre plus a standard deviation."""
    rank: Array

    def mapped(self, function: Callable[[Array], Array], least: int = _NO_WISH) -> "_Wish":
        values = function(self.values)
        is_wished = (self.rank > _NO_WISH) & np.isfinite(values[0])
        return _Wish(values, np.where(is_wished, np.maximum(self.rank, least), _NO_WISH))


@dataclass(frozen=True)
class _Step:
    op: Operation
    operands: list[Array]
    results: list[Array]


class Ranges:
    """For one choice of sizes."""

    def __init__(self, subject: Subject, sizes: Mapping[str, int]) -> None:
        self._subject, self._interpreter = subject, Interpreter({**sizes})
        self._depths, self._seed = _depths(subject), seed_name(subject.interface)
        self._groups = rooms_of_groups(subject)
        self._layers: dict[Operation, tuple[Array, Array]] = {}
        self._wishes: dict[SSAValue, _Wish] = {}
        self._generator = np.random.default_rng(0)
        arguments = subject.interface.inputs[: len(subject.inputs)]
        self._shapes = [self._interpreter.numbers(each.shape) for each in arguments]
        pairs = zip(self._shapes, arguments, strict=True)
        self._record([np.full(shape, 0.5).astype(each.dtype) for shape, each in pairs])
        # Which thresholds a decision tree comes to depends on its inputs.
        self._follows_inputs = any(
            isinstance(step.op, nn.GatherOp)
            and self._depths.get(step.op.input) == 0
            and dtype_of(step.op.input).kind == "f"
            and step.op.parent is not subject.body
            for step in self._tape
        )

    def draw(self, deviates: Deviates) -> list[Array]:
        """The inputs of a call."""
        inputs = self._draw(deviates, _GUESS)
        for _ in range(2 * self._follows_inputs):
            self._record(inputs)
            inputs = self._draw(deviates, _GUESS)
        return inputs

    def draw_unscaled(self, deviates: Deviates) -> list[Array]:
        """The deviates themselves, but for indices."""
        return self._draw(deviates, _INDEX)

    def _record(self, inputs: Sequence[Array]) -> None:
        self._tape: list[_Step] = []

        def hook(op: Operation, operands: list[Array], compute: Compute) -> list[Array]:
            if self._subject.sizes != self._interpreter.sizes:
                # The call has begun again, with more room.
                self._tape, self._interpreter = [], Interpreter({**self._subject.sizes})
            step = _Step(op, operands, compute(operands))
            if isinstance(op, nn.TensorOp) and not self._depths.keys().isdisjoint(op.operands):
                self._tape.append(step)
            return step.results

        # These inputs may not suit the model. What it did until then still tells something.
        with suppress(RosecError):
            next(self._subject.calls([inputs], hook, most_trips=64))

    def _draw(self, deviates: Deviates, least: int) -> list[Array]:
        """Wishes of a rank below `least` are not granted."""
        self._deviates, self._wishes = deviates, {}
        with np.errstate(all="ignore"):
            for step in reversed(self._tape):
                self._undo(step)
        inputs = []
        for value, shape in zip(self._subject.inputs, self._shapes, strict=True):
            dtype = dtype_of(value)
            if self._subject.interface.inputs[value.index].name == self._seed:
                inputs.append(self._generator.integers(-(2**63), 2**63, shape))
                continue
            drawn = self._unwished(dtype, shape)
            if wish := self._wishes.get(value):
                granted = wish.rank >= (_INDEX if _is_quantised(dtype) else least)
                drawn = np.where(granted, wish.values[0], drawn)
            inputs.append(_as_type(drawn, dtype))
        return inputs

    def _unwished(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        if _is_quantised(dtype):
            return np.asarray(
                self._spanning(shape, np.iinfo(dtype).min, np.iinfo(dtype).max).values[0]
            )
        # Wider integers are usually lengths or masks, for which 0 and 1 are in range.
        return self._deviates(shape) if dtype.kind == "f" else self._generator.integers(0, 2, shape)

    def _around(
        self, shape: tuple[int, ...], centre: Array | float, spread: Array | float, rank: float
    ) -> _Wish:
        rows = [
            centre + spread * z for z in (self._deviates(shape), np.zeros(shape), np.ones(shape))
        ]
        return _Wish(np.stack(rows), np.full(shape, rank, np.float64)).mapped(np.asarray)

    def _spanning(self, shape: tuple[int, ...], low: int, high: int, rank: float = _LAYER) -> _Wish:
        wish = self._around(shape, (low + high) / 2, (high - low + 1) / 4, rank)
        return wish.mapped(lambda y: np.clip(np.floor(y + 0.5), low, high))

    def _undo(self, step: _Step) -> None:
        op, shape = step.op, step.results[0].shape
        assert isinstance(op, nn.TensorOp)
        wish, dtype = self._wishes.pop(op.result, None), op.type.dtype
        if not step.results[0].size:
            return
        if isinstance(op, nn.GatherOp | nn.ScatterOp):
            extents = step.operands[0].shape
            for at, extent in enumerate(extents, len(op.operands) - len(extents)):
                if op.operands[at] in self._depths:
                    # The smallest extent ranks highest, since its indices suit the others too.
                    rank = _INDEX + 1 / (extent + 1)
                    self._give(
                        step, at, self._spanning(step.operands[at].shape, 0, extent - 1, rank)
                    )
        if isinstance(op, _MOVEMENTS):
            if wish:
                self._move_back(step, wish)
        elif isinstance(op, nn.MapOp) and op.result in self._depths:
            if op.function.data == "cast" and _is_quantised(dtype) and self._depths[op.result] == 0:
                wish = self._spanning(shape, np.iinfo(dtype).min, np.iinfo(dtype).max)
            self._invert(step, op.function.data, wish)
        else:
            for at in self._near_inputs(op):
                if first := self._first_wish(step, at, wish):
                    self._give(step, at, first)

    def _near_inputs(self, op: Operation) -> Iterator[int]:
        return (at for at, value in enumerate(op.operands) if value in self._depths)

    def _first_wish(self, step: _Step, at: int, wish: _Wish | None) -> _Wish | None:
        """What an operation that cannot be inverted wants of its operand."""
        op, operand = step.op, step.operands[at]
        is_real = operand.dtype.kind == "f"
        if isinstance(op, nn.MapOp) and functions.FUNCTIONS[op.function.data].rule == "compare":
            if op.operands[1 - at] in self._depths or operand.dtype.kind == "b":
                return None
            shape, bound = step.results[0].shape, step.operands[1 - at].astype(np.float64)
            if is_real and op.function.data != "eq":
                return self._around(shape, bound, np.where(bound, abs(bound) / 8, 1), _KINK)
            beside = self._generator.integers(0, 2, shape)
            return self._around(shape, bound + beside, 0, _GUESS if is_real else _KINK)
        if not is_real or not operand.size:
            return None
        if isinstance(op, nn.ContractOp | nn.ConvOp) and op.result in self._depths:
            if op not in self._layers:
                wanted = None if wish is None else np.where(wish.rank, wish.values[1:], np.nan)
                self._layers[op] = operand_of_layer(op, step.operands, at, wanted)
            return self._around(operand.shape, *self._layers[op], _LAYER)
        is_activation = isinstance(op, nn.MapOp) and len(op.operands) == 1
        return self._around(operand.shape, 0, 1, _KINK if is_activation else _GUESS)

    def _invert(self, step: _Step, function: str, wish: _Wish | None) -> None:
        op, shape = step.op, step.results[0].shape
        is_real = step.results[0].dtype.kind == "f"
        for at in self._near_inputs(op):
            if function in _WITH_A_CONSTANT:
                is_constant = op.operands[1 - at] not in self._subject.varying
                other = step.operands[1 - at].astype(np.float64) if is_constant else np.zeros(())
                if wish is None and is_real and function in ("min", "max", "pow"):
                    centre = other if function != "pow" else np.zeros(())
                    wish = self._around(shape, centre, np.maximum(abs(centre) / 8, 1), _GUESS)
                if wish:
                    scales = is_constant and function not in ("min", "max")
                    inverse = _inverse_with(function, other, at)
                    self._give(step, at, wish.mapped(inverse, _SCALED_GUESS * scales))
            elif function in _WITHIN_DOMAIN:
                wish = wish or self._around(shape, 0, 1, _GUESS)
                self._give(step, at, wish.mapped(_WITHIN_DOMAIN[function], _DOMAIN))
            elif function == "checked_index":
                extent = self._range_of_indices(step)
                self._give(step, 0, self._spanning(shape, 0, extent - 1, _INDEX + 1 / (extent + 1)))
            elif function == "select":
                if wish and at:
                    is_chosen = step.operands[0] == (at == 1)
                    self._give(step, at, _Wish(wish.values, wish.rank * is_chosen))
            elif wish:
                truncates = not is_real and step.operands[0].dtype.kind == "f"
                inverse = _before_truncation if truncates else _INVERSES.get(function, np.asarray)
                self._give(step, at, wish.mapped(inverse))

    def _range_of_indices(self, check: _Step) -> int:
        if not (rooms := self._groups.get(check.op)):
            return int(check.operands[2].min())
        # Few enough groups for most to have several members.
        return min(*self._interpreter.numbers(rooms), 2 + check.operands[0].size // 4)

    def _move_back(self, step: _Step, wish: _Wish) -> None:
        """The operation itself says where each element goes, when it is run on their numbers."""
        moved = 1 if isinstance(step.op, nn.GatherOp) else len(step.operands)
        for at in (at for at in self._near_inputs(step.op) if at < moved):
            numbered = [np.full(x.shape, -1) for x in step.operands[:moved]]
            numbered[at] = _numbers(step.operands[at].shape)
            (origins,) = self._interpreter.run(step.op, [*numbered, *step.operands[moved:]])
            self._give(step, at, wish, origins)

    def _give(self, step: _Step, at: int, wish: _Wish, origins: Array | None = None) -> None:
        """`origins` has the operand's element for each of the wish, unless it is broadcast."""
        value, shape = step.op.operands[at], step.operands[at].shape
        if origins is None:
            origins = np.broadcast_to(_numbers(shape), wish.rank.shape)
        if value not in self._wishes:
            self._wishes[value] = _Wish(np.full((3, *shape), np.nan), np.zeros(shape))
        values, ranks = (
            self._wishes[value].values.reshape(3, -1),
            self._wishes[value].rank.reshape(-1),
        )
        (kept,) = np.nonzero((origins.ravel() >= 0) & (wish.rank.ravel() > _NO_WISH))
        places = origins.ravel()[kept]
        offered = wish.rank.ravel()[kept] + _CHANCE * self._generator.random(len(kept))
        np.maximum.at(ranks, places, offered)
        wins = offered == ranks[places]
        values[:, places[wins]] = wish.values.reshape(3, -1)[:, kept[wins]]


def _before_truncation(y: Array) -> Array:
    return np.asarray(np.rint(y) + np.copysign(0.25, y))


def _inverse_with(function: str, other: Array, at: int) -> Callable[[Array], Array]:
    """For operand number `at` of a function of two."""
    inverses: dict[str, Callable[[Array], Array]] = {
        "add": lambda y: y - other,
        "sub": lambda y: other - y if at else y + other,
        "mul": lambda y: y / other,
        "div": lambda y: other / y if at else y * other,
        "pow": lambda y: np.log(abs(y)) / np.log(other) if at else abs(y) ** (1 / other),
    }
    return inverses.get(function, np.asarray)


def _depths(subject: Subject) -> dict[SSAValue, int]:
    """The values from which an input can be worked out: 0 before the first layer, and 1 after."""
    depths: dict[SSAValue, int] = dict.fromkeys(subject.inputs, 0)
    for op in subject.body.walk():
        data = op.operands[:1] if isinstance(op, nn.GatherOp) else op.operands
        depth = min((depths[x] for x in data if x in depths), default=None)
        if depth is None or not isinstance(op, nn.TensorOp):
            continue
        has_constant = not subject.varying.issuperset(op.operands)
        if isinstance(op, nn.ContractOp | nn.ConvOp):
            if depth == 0 and has_constant and op.type.dtype.kind == "f":
                depths[op.result] = 1
        elif isinstance(op, nn.MapOp):
            function = op.function.data
            needs_constant = function in _WITH_A_CONSTANT and function not in ("add", "sub")
            if function in _PASSED_THROUGH and (has_constant or not needs_constant):
                depths[op.result] = depth
        elif isinstance(op, _MOVEMENTS):
            depths[op.result] = depth
    return depths


def _numbers(shape: tuple[int, ...]) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _is_quantised(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _as_type(values: Array, dtype: DType) -> Array:
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return np.asarray(np.clip(values, -largest, largest), dtype)
    rounded = np.rint(values) if dtype.kind != "b" else np.asarray(values > 0.5)
    return functions.compute("cast", [np.asarray(rounded)], dtype)
