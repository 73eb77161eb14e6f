"""The call that `NAME_self_test` repeats, the interpreter's answer, and the errors allowed."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects import index, make_context
from rosec.dialects.arrays import Array
from rosec.dialects.example import Example
from rosec.dialects.functions import BFLOAT16
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import sizes_of
from rosec.dialects.syntax import DType
from rosec.driver.probing.coverage import Coverage
from rosec.driver.probing.draws import Source
from rosec.driver.probing.probe import SAFETY, Probe
from rosec.driver.probing.search import Search, best_of
from rosec.driver.probing.sizes import MODEST_ELEMENTS, elements_of, modest_sizes
from rosec.driver.probing.subject import Subject
from rosec.errors import RosecError
from rosec.harness.compare import difference, magnitudes, relative_tolerance, widest_margin
from rosec.harness.fitting import fitted_calls, in_order
from rosec.harness.manifest import Argument
from rosec.options import Options
from rosec.passes.nn.use_integers import UseIntegers

_log = logging.getLogger(__name__)

_MOST_ELEMENTS = 2**19
_MOST_CANDIDATES = 32
_MOST_LOOSENING = 8
"""Of an element's tolerance, where it shares its margin with others to save memory."""


def example_of(module: ModuleOp, options: Options) -> Example:
    """For a module of `nn` operations."""
    rounded = with_integer_layers(module, options)
    stream = Subject(rounded)
    # The test sets the state as it would an input, so that one call reaches all the weights.
    replace(Interface.of(rounded), states=()).attach(rounded)
    subject = Subject(rounded)
    interface, margins = subject.interface, cache(_margins)
    products, arguments = type_of_products(options), (*interface.inputs, *interface.outputs)
    if half := next((each for each in arguments if each.dtype == np.float16), None):
        raise RosecError(f"--self-test cannot check the float16 '{half.name}'; use --precision=f32")

    def notices(probe: Probe, call: int, outputs: Sequence[Array]) -> bool:
        wanted = probe.calls[call].outputs
        if all(map(np.array_equal, outputs, wanted)):
            return False
        return not all(map(partial(passes, products=products), outputs, wanted, margins(probe)))

    coverage = Coverage(subject, notices)
    if options.self_test_inputs:
        calls = _given_calls(stream, options.self_test_inputs)
        if stream.next_state:
            calls = [[*call.arguments] for call in stream.calls(calls)]
        _check_size(interface, sizes_of(interface, calls[0]))
        probe, reach = best_of((Probe(subject, [call], products) for call in calls), coverage)
        kind, advice = "the given inputs", "give others"
    else:
        _check_size(interface, modest_sizes(interface))
        probe, reach = Search(Source(subject), coverage, products).best()
        kind, advice = "any input that was tried", "give samples with --self-test-input"
    if not probe.is_finite:
        raise RosecError(f"--self-test needs finite values, and got none for {kind}; {advice}")
    if (blind_spots := coverage.blind_spots(reach)).is_total:
        raise RosecError(f"--self-test could not fail, as no output responds to {kind}; {advice}")
    if blind_spots.names:
        _log.warning("warning: the self-test may not notice a fault in %s", blind_spots)
    (call,) = probe.calls
    return Example(
        sizes=tuple(map(sizes_of(interface, call.arguments).__getitem__, interface.dims)),
        inputs=(*call.arguments,),
        outputs=(*call.outputs,),
        relative=tuple(relative_tolerance(y.dtype, products) for y in call.outputs),
        absolute=tuple(margins(probe)),
    )


def type_of_products(options: Options) -> DType | None:
    """Of their operands, if the code rounds those."""
    return BFLOAT16 if options.precision == "bf16" else None


def with_integer_layers(module: ModuleOp, options: Options) -> ModuleOp:
    """A copy that rounds as the generated code will. ONNX leaves a quantised layer some freedom."""
    copy = module.clone()
    if UseIntegers.name not in options.disabled_passes:
        UseIntegers().apply(make_context(), copy)
    return copy


def _check_size(interface: Interface, sizes: Mapping[str, int]) -> None:
    if (count := elements_of(interface, sizes)) > _MOST_ELEMENTS:
        raise RosecError(
            f"--self-test would embed {count:,} numbers, and the limit is {_MOST_ELEMENTS:,}"
        )


def passes(got: Array, want: Array, absolute: Array, products: DType | None = None) -> bool:
    """As the generated self-test judges one output."""
    if want.dtype.kind != "f":
        return bool(((got == want) | absolute).all())
    allowed = relative_tolerance(want.dtype, products) * magnitudes(want) + absolute
    return bool((difference(got, want) <= allowed).all())


def _margins(probe: Probe) -> list[Array]:
    """As `Example.absolute` has them."""
    outputs = zip(probe.calls[0].outputs, probe.margins(0), probe.deviations[0], strict=True)
    found = []
    for want, margin, deviation in outputs:
        if want.dtype.kind != "f":
            found.append(np.asarray(deviation > 0) if deviation.any() else np.zeros((), bool))
            continue
        ratio = relative_tolerance(want.dtype, probe.coarsest)
        limits = np.finfo(want.dtype)
        # Wider than `verify` allows only where rounding comes near that: right code must pass.
        most = np.maximum(widest_margin(want, ratio), SAFETY / 2 * deviation)
        shared = _shared(np.minimum(margin, most), ratio * magnitudes(want), most)
        found.append(
            np.asarray(_two_digits(np.clip(shared, limits.tiny, limits.max / 2)), want.dtype)
        )
    return found


def _shared(margin: Array, relative: Array, most: Array) -> Array:
    """One margin for all along as many leading axes as can do with it."""
    for count in range(margin.ndim, 0, -1):
        shared = np.asarray(margin.max(tuple(range(count)), initial=0))
        if (shared <= np.minimum(_MOST_LOOSENING * (margin + relative), most)).all():
            return shared
    return margin


def _two_digits(values: Array) -> Array:
    """Rounded down, so that the last bits of the interpreter's sums do not reach the source."""
    unit = 10.0 ** (np.floor(np.log10(np.maximum(values, 1e-300))) - 1)
    return np.asarray(np.floor(values / unit) * unit)


class _Inputs(NamedTuple):
    inputs: list[Argument]
    batch: str | None


def _given_calls(subject: Subject, named: Mapping[str, Array]) -> list[list[Array]]:
    """Evenly spread over the user's samples, if those are more than a self-test needs."""
    interface = subject.interface
    arguments = [
        Argument(
            x.name, x.dtype, tuple(n if isinstance(n, int) else index.render(n) for n in x.shape)
        )
        for x in interface.inputs[: len(subject.inputs)]
    ]
    takes = _Inputs(arguments, next(iter(interface.dims), None))
    calls = fitted_calls(takes, in_order(takes, (), named))
    calls = [calls[at] for at in _spread(len(calls), _MOST_CANDIDATES)]
    sizes = sizes_of(interface, [*calls[0], *(first.array for first in interface.states)])
    if 0 in sizes.values():
        raise RosecError("--self-test-input was given no samples")
    axes = [subject.sample_axes(value) for value in subject.inputs]
    # Integers may be indices of samples, as in a graph.
    if takes.batch is None or any(
        each.dtype.kind in "iu" and each.dtype.itemsize > 2 for each in arguments
    ):
        return calls
    if elements_of(interface, sizes) > MODEST_ELEMENTS:
        kept = _spread(sizes[takes.batch], modest_sizes(interface)[takes.batch])
        for call in calls:
            for at, axis in ((at, axis) for at, each in enumerate(axes) for axis in each):
                call[at] = call[at].take(kept, axis)
    return calls


def _spread(count: int, most: int) -> list[int]:
    taken = min(count, most)
    return [math.floor(n * count / taken) for n in range(taken)]
