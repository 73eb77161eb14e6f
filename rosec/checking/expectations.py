"""What a model should give: from its format's own runtime, or else from rosec's interpreter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from onnx import ModelProto
from xdsl.dialects.builtin import ModuleOp

from rosec.checking import reference
from rosec.checking.lite_reference import LiteRT, LiteRuntime, Micro, Stream
from rosec.checking.reference import NoReferenceError
from rosec.checking.same_noise import SameNoise
from rosec.dialects.interface import Argument, Interface
from rosec.dialects.interpreter import Interpreter, interpret, sizes_of
from rosec.dialects.syntax import DType
from rosec.driver.compilation import import_module
from rosec.driver.seeding import seed_name
from rosec.frontend import LiteModel, Model
from rosec.frontend.signature import kept_outputs
from rosec.harness.arrays import Array
from rosec.onnx_runtime import OnnxRuntime
from rosec.options import Options

Runner: TypeAlias = Callable[[Sequence[Stream]], list[Stream]]
Outcome: TypeAlias = tuple[str, list[Stream]]
"""The name of the reference, and the outputs of each stream."""


def input_types(model: Model) -> dict[str, DType]:
    """What a caller of the model as it was saved has to provide, in order."""
    if isinstance(model, LiteModel):
        pairs = zip(model.input_names, model.subgraphs[0].inputs, strict=True)
        return {name: tensor.dtype for name, tensor in pairs}
    return reference.input_types(model)


def expected_outputs(model: Model, options: Options, streams: Sequence[Stream]) -> Outcome:
    """The streams hold the arguments of the compiled function."""
    alone = import_module(model, replace(options, batch=False))
    reasons: list[str] = []
    for attempt in _attempts(model):
        try:
            name, outputs = attempt(options, alone, streams)
            return ", since ".join([name, *reasons[:1]]), outputs
        except NoReferenceError as error:
            reasons.append(str(error))
    return f"rosec's interpreter, since {' and '.join(reasons)}", _interpreted(
        model, options, streams
    )


def _attempts(model: Model) -> Iterator[Callable[[Options, ModuleOp, Sequence[Stream]], Outcome]]:
    if isinstance(model, LiteModel):
        yield from (partial(_from_lite, model, kind) for kind in lite_runtimes(model))
    else:
        yield partial(_from_onnx, model)


def lite_runtimes(model: LiteModel) -> list[type[LiteRuntime]]:
    """Those whose numbers hold for this model, the best first."""
    return [Micro, LiteRT] if LiteRT.agrees_with_micro(model) else [Micro]


def feed_of(
    model: Model, options: Options, interface: Interface, inputs: Sequence[Array]
) -> dict[str, Array]:
    """A call of the compiled function, as the model's own runtime takes it."""
    types, names = input_types(model), (argument.name for argument in interface.inputs)
    arrays = {**dict(zip(names, inputs, strict=False)), **options.bind}
    return {name: array.astype(types.get(name, array.dtype)) for name, array in arrays.items()}


def in_rooms(
    interface: Interface, inputs: Sequence[Array], outputs: Sequence[Array]
) -> list[Array]:
    """A runtime's outputs as the compiled function gives them: with zeros, and then `used`."""
    padded, used = [*outputs], []
    ranks = [len(y.shape) for y in interface.models_outputs]
    if not interface.rooms or [y.ndim for y in outputs] != ranks:
        return padded
    sizes = Interpreter(sizes_of(interface, inputs))
    for room in interface.rooms:
        for position, axis in room.axes:
            extent, y = outputs[position].shape[axis], padded[position]
            spare = max(sizes.number(room.extent) - extent, 0)
            padded[position] = np.pad(y, [(0, spare * (at == axis)) for at in range(y.ndim)])
        used.append(extent)
    padded.insert(len(padded) - len(interface.states), np.array(used, np.int64))
    return padded


def _from_onnx(
    model: ModelProto, options: Options, module: ModuleOp, streams: Sequence[Stream]
) -> Outcome:
    alone, noise = Interface.of(module), SameNoise(model, module)
    runtime, names = OnnxRuntime(noise.model), [output.name for output in noise.model.graph.output]
    description = runtime.description + ", given the same noise" * bool(seed_name(alone))

    def call(inputs: Sequence[Array]) -> list[Array]:
        feed = noise.feed(feed_of(model, options, alone, inputs), inputs)
        outputs = dict(zip(names, runtime.run(feed), strict=True))
        own = [outputs[each.name] for each in alone.models_outputs]
        return in_rooms(alone, inputs, reference.with_indices(own, alone))

    def run(streams: Sequence[Stream]) -> list[Stream]:
        return [_fed_back(call, alone, stream) for stream in streams]

    if options.batch:
        return _one_by_one(description, run, alone.inputs, streams)
    return description, run(streams)


def _from_lite(
    model: LiteModel,
    kind: type[LiteRuntime],
    options: Options,
    module: ModuleOp,
    streams: Sequence[Stream],
) -> Outcome:
    if options.state:
        raise NoReferenceError(f"{kind.title} has no --state")
    runtime, order, alone = kind(model), model.input_names, Interface.of(module)
    kept = kept_outputs(model.output_names, options.output_only)

    def run(streams: Sequence[Stream]) -> list[Stream]:
        feeds = [[feed_of(model, options, alone, call) for call in stream] for stream in streams]
        found = runtime.run([[[feed[name] for name in order] for feed in each] for each in feeds])
        return [[[outputs[at] for at in kept] for outputs in stream] for stream in found]

    if options.batch:
        return _one_by_one(runtime.description, run, alone.inputs, streams)
    saved = dict(zip(order, (x.shape for x in model.subgraphs[0].inputs), strict=True))
    samples = [replace(x, shape=saved.get(x.name, ())) for x in alone.inputs]
    leading = {x.shape[:1] for x in (*alone.inputs, *alone.outputs)}
    is_batch = len(leading) == 1 and leading != {(1,)} and all(x.shape[:1] == (1,) for x in samples)
    if kind is Micro and is_batch and not alone.states:
        given = zip(samples, streams[0][0], strict=True)
        if all(x.shape[1:] == array.shape[1:] for x, array in given):
            return _one_by_one(runtime.description, run, samples, streams)
    return runtime.description, run(streams)


def _interpreted(model: Model, options: Options, streams: Sequence[Stream]) -> list[Stream]:
    module = import_module(model, options)
    return [_fed_back(partial(interpret, module), Interface.of(module), each) for each in streams]


def _fed_back(
    call: Callable[[Sequence[Array]], list[Array]], interface: Interface, stream: Stream
) -> Stream:
    """Calls of a function that takes its state, and gives the next, as last arguments."""
    state, count = [first.array for first in interface.states], len(interface.outputs)
    visible, results = count - len(state), []
    for inputs in stream:
        outputs = call([*inputs, *state])
        results.append(outputs[:visible])
        state = outputs[visible:]
    return results


def _one_by_one(
    name: str, run: Runner, alone: Sequence[Argument], batches: Sequence[Stream]
) -> Outcome:
    """Batches, from a model without state that takes one sample as the arguments `alone`."""
    shapes, outputs = [Interpreter().numbers(argument.shape) for argument in alone], []
    for (batch,) in batches:
        samples = [
            [[x[sample, ...].reshape(shape) for x, shape in zip(batch, shapes, strict=True)]]
            for sample in range(len(batch[0]))
        ]
        joined = [
            np.concatenate(parts) if parts[0].shape[:1] == (1,) else np.stack(parts)
            for parts in zip(*(result for (result,) in run(samples)), strict=True)
        ]
        outputs.append([joined])
    return f"{name}, a sample at a time", [*outputs]
