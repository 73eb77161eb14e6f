"""Whether two runs of a quantised ONNX model differ only in how they broke its ties.

A tie moves what follows it only together with other ties, so a few runs with noise cannot show all
that may move. Here each layer starts from a run's own integers, and so meets its ties alone.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import ModelProto, ValueInfoProto
from xdsl.ir import Operation, SSAValue

from rosec.checking.expectations import expected_outputs
from rosec.driver.compilation import import_module
from rosec.driver.example import with_integer_layers
from rosec.driver.probing.rounding import noises
from rosec.driver.probing.subject import Compute, Hook, Stream, Subject
from rosec.errors import RosecError
from rosec.frontend import Model
from rosec.harness.arrays import Array
from rosec.options import Options

_QUANTIZING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinear", "QGemm")
"""How the names of the operators that round to integers begin."""


def replays(model: Model, options: Options, stream: Stream) -> list[tuple[Sequence[Array], ...]]:
    """For each call, the model's outputs with the reference's ties, and with the integer layers'.

    It ends before the first call in which either has an integer that rounding does not explain.
    """
    if not isinstance(model, ModelProto):
        return []
    names = [node.output[0] for node in model.graph.node if node.op_type.startswith(_QUANTIZING)]
    if not names:
        return []
    try:
        exposed = _exposing(model, names)
        module = import_module(exposed, options)
        _, (reference,) = expected_outputs(exposed, options, [stream])
        compiled = [c.outputs for c in Subject(with_integer_layers(module, options)).calls(stream)]
        subject = Subject(module)
        # This also finds how long its loops run, which bounds the runs with noise.
        for _ in subject.calls(stream):
            pass
        sites = {
            value: position
            for position, value in enumerate(subject.outputs)
            if subject.interface.outputs[position].name in names
        }
        runs = (_replayed(subject, stream, sites, run) for run in (reference, compiled))
        count = len(subject.outputs) - len(exposed.graph.output) + len(model.graph.output)
        return [(theirs[:count], ours[:count]) for theirs, ours in zip(*runs, strict=False)]
    except RosecError:
        return []  # Nothing is excused.


def _exposing(model: ModelProto, names: Sequence[str]) -> ModelProto:
    (copy := ModelProto()).CopyFrom(model)
    known = {output.name for output in model.graph.output}
    copy.graph.output.extend(ValueInfoProto(name=name) for name in names if name not in known)
    return copy


def _replayed(
    subject: Subject, stream: Stream, sites: dict[SSAValue, int], run: Stream
) -> Iterator[list[Array]]:
    """`run` has the outputs of each call, among which `sites` says where the integers are."""
    given: dict[SSAValue, Array] = {}
    low: dict[SSAValue, Array] = {}
    high: dict[SSAValue, Array] = {}

    def following(noise: Hook) -> Hook:
        def hook(op: Operation, operands: list[Array], compute: Compute) -> list[Array]:
            results, site = noise(op, operands, compute), op.results[0]
            if site not in given or given[site].size != results[0].size:
                return results
            own = results[0]
            given[site] = given[site].reshape(own.shape)
            low[site] = np.minimum(low.get(site, own), own)
            high[site] = np.maximum(high.get(site, own), own)
            return [given[site]]

        return hook

    hooks: list[Hook] = [lambda _, operands, compute: compute(operands)]
    hooks += noises(subject, of_a_runtime=True)
    streams = [subject.calls(stream, following(hook), subject.most_trips) for hook in hooks]
    for outputs in run:
        given = {site: outputs[position] for site, position in sites.items()}
        low, high = {}, {}
        plain, *_ = [next(calls).outputs for calls in streams]
        if any(((given[x] < low[x]) | (given[x] > high[x])).any() for x in low):
            return
        yield plain
