"""Inputs to export a program with, and to compare it on."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rosec.converting.programs import Program
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.compare import Rule, compare
from rosec.text import listed, printable

_MOST_GUESSES = 64
_ADD_ONE, _OPEN_IT = "--batch can add a batch", "export it with dynamic_shapes"


def first_samples(
    program: Program, given: Mapping[str, Array], shapes: Mapping[str, Sequence[int]]
) -> list[Array] | None:
    """The user's, or else the file's. None if neither says anything."""
    if unknown := [name for name in (*given, *shapes) if name not in program.inputs]:
        raise RosecError(
            f"the model has no input {listed(unknown)}; it has {listed(program.inputs)}"
        )

    def real_type(name: str) -> np.dtype[Any]:
        return program.samples[name].dtype if name in program.samples else program.real_type()

    samples = dict(program.samples)
    samples |= {name: _normal(shape, real_type(name)) for name, shape in shapes.items()}
    samples |= {
        name: x.astype(real_type(name)) if x.dtype.kind == "f" else x for name, x in given.items()
    }
    if not samples:
        return None
    if missing := [name for name in program.inputs if name not in samples]:
        raise _unknown_shapes(missing)
    if empty := [name for name, x in samples.items() if not x.size]:
        raise RosecError(f"the sample of {listed(empty)} has no elements")
    return [samples[name] for name in program.inputs]


def guessed_samples(program: Program) -> list[Array]:
    """Batches of vectors, if just one choice among the widths of its matrices lets it run."""
    widths, count, dtype = program.widths(), len(program.inputs), program.real_type()
    choices = (
        itertools.product(widths, repeat=count) if len(widths) ** count <= _MOST_GUESSES else ()
    )
    guesses = ([_normal((2, width), dtype) for width in choice] for choice in choices)
    fitting = [guess for guess in guesses if outputs_if_it_runs(program, guess)]
    if len(fitting) != 1:
        raise _unknown_shapes(program.inputs)
    return fitting[0]


def _unknown_shapes(names: Sequence[str]) -> RosecError:
    flags = " ".join(f"--shape {printable(name)}=N,..." for name in names)
    return RosecError(
        f"the file does not say what shape {listed(names)} has; "
        f"give it with {flags}, or give samples with --input"
    )


def _normal(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    values = np.random.default_rng(0).standard_normal(shape)
    return np.asarray(values if dtype.kind == "f" else values > 0, dtype)


def outputs_if_it_runs(program: Program, arrays: Sequence[Array]) -> list[Array] | None:
    try:
        return program.run(arrays)
    except RosecError:
        raise
    except Exception:  # PyTorch's own types share no base class
        return None


def varied(
    program: Program, samples: Sequence[Array], batched: Sequence[str], size: int, seed: int = 0
) -> list[Array]:
    """Near the samples, with a batch of `size`. Many are exported on zeros, which show little."""
    dice, arrays = np.random.default_rng([size, seed]), []
    for name, x in zip(program.inputs, samples, strict=True):
        x = x[np.arange(size) % len(x)] if name in batched else x
        if x.dtype.kind == "f":
            noise = dice.uniform(0, 1, x.shape)
            x = np.asarray(x * (0.9 + 0.2 * noise) if np.ptp(x) else x + noise, x.dtype)
        arrays.append(x)
    return arrays


def batched_inputs(program: Program, samples: Sequence[Array]) -> tuple[list[str], str | None]:
    """Those whose first axis is a batch; or none, and the cause.

    They are equally long, and PyTorch takes other lengths.
    """
    if program.open_inputs is not None:
        return program.open_inputs, None
    refusals, faults = [], []
    for least_rank in (1, 2):
        named = zip(program.inputs, samples, strict=True)
        lengths = {name: len(x) for name, x in named if x.ndim >= least_rank}
        size = next(iter(lengths.values()), 0)
        if not (batched := [name for name, length in lengths.items() if length == size]):
            continue
        if not outputs_if_it_runs(program, varied(program, samples, batched, size + 1)):
            refusals.append(_fixed(program, size, size + 1))
        elif program.assumes_sizes and (fault := _fault(program, samples, batched, size)):
            faults.append(fault)
        else:
            return batched, None
    return [], [*faults, *refusals, f"no input has an axis; {_ADD_ONE}"][0]


def _fixed(program: Program, size: int, tried: int) -> str:
    cause = f"the graph takes a first axis of {size}, and fails on one of {tried}"
    remedy = f"if that is a batch, {_OPEN_IT}; if not, " * program.assumes_sizes
    return f"{cause}; {remedy}{_ADD_ONE}"


def _fault(
    program: Program, samples: Sequence[Array], batched: Sequence[str], size: int
) -> str | None:
    """Unless a double batch gives the results of its halves. The graph may hold the old size."""
    whole = varied(program, samples, batched, 2 * size)
    named = [*zip(program.inputs, whole, strict=True)]
    halves = [
        program.run([x[start : start + size] if name in batched else x for name, x in named])
        for start in (0, size)
    ]
    if (together := outputs_if_it_runs(program, whole)) is None:
        return f"the file fixes the first axis at {size}; {_OPEN_IT}"
    if all(y.ndim for y in together):
        joined = [np.concatenate(parts) for parts in zip(*halves, strict=True)]
        if _agree(together, joined):
            return None
        if not _agree(together, program.run(whole)):
            return f"the model is random, so its samples cannot be compared; {_OPEN_IT}"
    return f"the model mixes its samples along the first axis; {_ADD_ONE}"


def _agree(got: Sequence[Array], wanted: Sequence[Array]) -> bool:
    return compare([""] * len(wanted), got, wanted, Rule()).passed
