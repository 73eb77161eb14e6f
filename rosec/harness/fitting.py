"""From arrays as people have them to the arguments that a model takes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.manifest import Argument, Manifest
from rosec.text import listed

_Shapes: TypeAlias = tuple[tuple[int, ...], ...]
_MOST_REMEMBERED = 256


class Takes(Protocol):
    """The part of a manifest that says what goes in."""

    @property
    def inputs(self) -> Sequence[Argument]: ...

    @property
    def batch(self) -> str | None: ...


class Fitter:
    """Makes the arguments of calls. It checks each combination of shapes once.

    For a small model, that check takes far longer than the call.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self._inputs = manifest, manifest.inputs
        self._names = dict.fromkeys(argument.name for argument in manifest.inputs).keys()
        self._dtypes = [output.dtype for output in manifest.outputs]
        self._accepted: dict[_Shapes, tuple[list[int], _Shapes]] = {}
        """For the inputs' shapes, the sizes and the outputs' shapes."""

    def arguments(
        self, arrays: Sequence[ArrayLike], named: Mapping[str, ArrayLike] | None
    ) -> tuple[list[int], list[Array], list[Array]]:
        """The sizes, the inputs as the code reads them, and room for the outputs."""
        if named and not len(arrays) and named.keys() == self._names:
            arrays = [named[argument.name] for argument in self._inputs]
        elif named or len(arrays) != len(self._inputs):
            arrays = in_order(self._manifest, arrays, named or {})
        inputs = [*map(_contiguous, self._inputs, arrays)]
        given = tuple([array.shape for array in inputs])
        dims, shapes = self._accepted.get(given) or self._accept(given, inputs)
        return dims, inputs, [*map(np.empty, shapes, self._dtypes)]

    def _accept(self, given: _Shapes, inputs: list[Array]) -> tuple[list[int], _Shapes]:
        whole, lacking = fitted(self._manifest, inputs)
        call = self._manifest.call_with(whole)
        outputs = zip(self._manifest.outputs, call.outputs, strict=True)
        found = call.dims, tuple(without_axis(*pair, lacking).shape for pair in outputs)
        if len(self._accepted) >= _MOST_REMEMBERED:
            self._accepted.clear()
        self._accepted[given] = found
        return found


def in_order(
    manifest: Takes, arrays: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
) -> list[ArrayLike]:
    """The first inputs by position, and the others by name."""
    names = [argument.name for argument in manifest.inputs]
    given = dict(zip(names, arrays, strict=False))
    if len(arrays) > len(names):
        fault = f"{len(arrays)} arrays were given"
    elif unknown := [name for name in named if name not in names]:
        fault = f"there is no input {listed(unknown)}"
    elif repeated := [name for name in named if name in given]:
        fault = f"{listed(repeated)} was given twice"
    elif missing := [name for name in names[len(arrays) :] if name not in named]:
        fault = f"nothing was given for {listed(missing)}"
    else:
        return [given[name] if name in given else named[name] for name in names]
    expected = ", ".join(map(str, manifest.inputs)) or "none"
    raise RosecError(f"{fault}; the model's inputs are {expected}")


def fitted(manifest: Takes, given: Sequence[ArrayLike]) -> tuple[list[Array], int | str | None]:
    """The inputs, and the extent that they lacked if they are one sample without its batch axis.

    That is the batch, or in a model that was exported for one sample, a leading 1.
    """
    pairs = [(a, _numbers(a, value)) for a, value in zip(manifest.inputs, given, strict=True)]
    misfits = [(argument, array) for argument, array in pairs if not _fits(array.shape, argument)]
    if not misfits:
        return [array for _, array in pairs], None
    for lacking in (manifest.batch, 1):
        arrays = [_with_axis(argument, array, lacking) for argument, array in pairs]
        if all(map(_fits, (array.shape for array in arrays), manifest.inputs)):
            return arrays, lacking
    argument, array = max(misfits, key=lambda pair: not _could_be_sample(manifest.batch, *pair))
    hint = ", which would fit with its axes reversed" * _fits(array.shape[::-1], argument)
    raise RosecError(f"input {argument} was given shape {[*array.shape]}{hint}")


def fitted_calls(manifest: Takes, given: Sequence[ArrayLike]) -> list[list[Array]]:
    """The inputs of one call; or of several, where they are stacked along a first axis."""
    try:
        return [fitted(manifest, given)[0]]
    except RosecError:
        arrays = [_numbers(*pair) for pair in zip(manifest.inputs, given, strict=True)]
        stacked = [not _fits(x.shape, a) for a, x in zip(manifest.inputs, arrays, strict=True)]
        counts = {x.shape[:1] for x, is_stacked in zip(arrays, stacked, strict=True) if is_stacked}
        if len(counts) == 1 and counts.isdisjoint({(), (0,)}):
            with suppress(RosecError):
                pairs = [*zip(arrays, stacked, strict=True)]
                calls = ([x[n] if each else x for x, each in pairs] for n in range(*counts.pop()))
                return [fitted(manifest, call)[0] for call in calls]
        raise


def without_axis(argument: Argument, array: Array, extent: int | str | None) -> Array:
    axis = _axis_of(argument, extent)
    return array if axis is None else array.squeeze(axis)


def _with_axis(argument: Argument, array: Array, extent: int | str | None) -> Array:
    axis = _axis_of(argument, extent)
    is_lacking = array.ndim == len(argument.shape) - 1
    return np.expand_dims(array, axis) if is_lacking and axis is not None else array


def _could_be_sample(batch: str | None, argument: Argument, array: Array) -> bool:
    return _fits(_with_axis(argument, array, batch or 1).shape, argument)


def _axis_of(argument: Argument, extent: int | str | None) -> int | None:
    places = argument.shape[:1] if extent == 1 else argument.shape
    return places.index(extent) if extent is not None and extent in places else None


def _fits(shape: tuple[int, ...], argument: Argument) -> bool:
    """As far as fixed extents go. The manifest checks that symbolic ones agree."""
    if len(shape) != len(argument.shape):
        return False
    pairs = zip(shape, argument.shape, strict=True)
    return all(isinstance(extent, str) or size == extent for size, extent in pairs)


def _contiguous(argument: Argument, value: ArrayLike) -> Array:
    # A subclass may be masked.
    if type(value) is np.ndarray and value.dtype == argument.dtype and value.flags.c_contiguous:
        return value
    return np.asarray(_numbers(argument, value), order="C")


def _numbers(argument: Argument, value: ArrayLike) -> Array:
    if np.ma.is_masked(value):
        raise RosecError(f"input {argument} was given masked values; fill them first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise RosecError(f"input {argument} was given something that is not an array") from error
    if array.dtype == argument.dtype:
        return array
    if array.dtype.kind not in "biuf":
        raise RosecError(f"input {argument} was given {array.dtype}, and not real numbers")
    converted = argument.converted(array)
    if np.count_nonzero(np.isinf(converted)) > np.count_nonzero(np.isinf(array)):
        raise RosecError(f"input {argument} was given {array.dtype} values too large for it")
    return converted
