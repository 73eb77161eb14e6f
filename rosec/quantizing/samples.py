"""The user's arrays as calls of the float model: some to calibrate on, and the rest held out."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rosec.dialects import index
from rosec.dialects.interface import Interface
from rosec.errors import RosecError
from rosec.frontend.signature import BATCH
from rosec.harness.arrays import Array
from rosec.harness.fitting import fitted, fitted_calls, in_order
from rosec.harness.manifest import Argument
from rosec.text import printable

Feed: TypeAlias = dict[str, Array]

ONE_IN = 5
"""Of so many samples, one is held out."""


@dataclass(frozen=True)
class Part:
    calls: list[Feed]
    count: int
    """Of its samples."""
    repeats: int = 0
    """How many rows of the last call are only there to fill a fixed batch."""


class _Inputs(NamedTuple):
    inputs: list[Argument]
    batch: str | None


def split(interface: Interface, named: Mapping[str, Array]) -> tuple[Part, Part]:
    """For calibration, and held out. The calls lack the inputs that carry a state."""
    takes = _inputs_of(interface)
    arrays = in_order(takes, (), named)
    rows, axes = (1, {}) if interface.states else _batch_axes(interface, takes)
    samples = _rows(takes, arrays, axes) if axes else None
    if samples is None:
        names, rows = [each.name for each in takes.inputs], 1
        samples = [dict(zip(names, call, strict=True)) for call in fitted_calls(takes, arrays)]
    _check_finite(samples)
    given = len(samples)
    if not interface.states:
        # By content, so that no order of classes lines up with the split, and no copy of a
        # held-out sample is calibrated on.
        distinct = {_digest(sample): sample for sample in samples}
        samples = [distinct[key] for key in sorted(distinct)]
    if len(samples) < ONE_IN:
        alike = f" among the {given} given" * (given > len(samples))
        raise RosecError(
            f"it needs at least {ONE_IN} different samples, and found {len(samples)}{alike}; "
            "stack a few hundred along a first axis"
        )
    cut = len(samples) - len(samples) // ONE_IN
    return _batched(samples[:cut], rows, axes), _batched(samples[cut:], rows, axes)


def _inputs_of(interface: Interface) -> _Inputs:
    arguments = [
        Argument(
            x.name, x.dtype, tuple(n if isinstance(n, int) else index.render(n) for n in x.shape)
        )
        for x in interface.inputs[: len(interface.inputs) - len(interface.states)]
    ]
    called_batch = (name for name in interface.dims if BATCH in name.lower())
    leading = (
        name
        for name in interface.dims
        if all(y.shape[:1] == (index.size(name),) for y in interface.outputs)
    )
    return _Inputs(arguments, next(called_batch, next(leading, None)))


def _batch_axes(interface: Interface, takes: _Inputs) -> tuple[int, dict[str, int]]:
    """How many samples go in a call, and along which axis of the inputs that have one."""
    if takes.batch is not None:
        batched = (x for x in takes.inputs if takes.batch in x.shape)
        return 1, {x.name: x.shape.index(takes.batch) for x in batched}
    match [*{y.shape[:1] for y in interface.outputs}]:
        case [(int(rows),)] if rows:
            return rows, {x.name: 0 for x in takes.inputs if x.shape[1:] and x.shape[0] == rows}
    return 1, {}


def _rows(takes: _Inputs, given: Sequence[ArrayLike], axes: Mapping[str, int]) -> list[Feed] | None:
    """One sample each, if the arrays hold any number of them where the model has its batch."""
    opened = [
        replace(x, shape=(BATCH, *x.shape[1:])) if x.name in axes and not takes.batch else x
        for x in takes.inputs
    ]
    try:
        arrays, _ = fitted(_Inputs(opened, takes.batch or BATCH), given)
    except RosecError:
        return None
    whole = {x.name: array for x, array in zip(opened, arrays, strict=True)}
    counts = {name: whole[name].shape[axis] for name, axis in axes.items()}
    if len({*counts.values()}) > 1:
        if takes.batch is None and 1 in counts.values():
            return None
        each = ", ".join(f"{count} for '{printable(name)}'" for name, count in counts.items())
        raise RosecError(f"the numbers of samples differ: {each}")
    rows = {name: np.split(whole[name], counts[name] or 1, at) for name, at in axes.items()}
    return [whole | {name: rows[name][n] for name in rows} for n in range(max(counts.values()))]


def _check_finite(samples: Sequence[Feed]) -> None:
    for number, sample in enumerate(samples):
        for name, array in sample.items():
            if not np.isfinite(array).all():
                raise RosecError(
                    f"sample {number} of '{printable(name)}' holds NaN or an infinity, "
                    "which no scale can cover; leave it out"
                )


def _digest(sample: Feed) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in sample.values())).digest()


def _batched(samples: list[Feed], rows: int, axes: Mapping[str, int]) -> Part:
    if rows == 1:
        return Part(samples, len(samples))
    calls = []
    for start in range(0, len(samples), rows):
        group = [samples[at % len(samples)] for at in range(start, start + rows)]
        calls.append(group[0] | {name: np.concatenate([x[name] for x in group]) for name in axes})
    return Part(calls, len(samples), -len(samples) % rows)
