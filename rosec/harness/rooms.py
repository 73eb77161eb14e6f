"""Calls of a model whose outputs have extents that values decide."""

from collections.abc import Sequence

from rosec.dialects.status import Status
from rosec.harness.arrays import Array
from rosec.harness.fitting import fitted, without_axis
from rosec.harness.jit import JitProgram
from rosec.harness.program import StatusError


def run_with_enough_room(program: JitProgram, given: Sequence[Array]) -> list[Array]:
    """The outputs, cut to what is used."""
    manifest = program.manifest
    inputs, lacking = fitted(manifest, given)
    call = manifest.call_with(inputs)
    while True:
        try:
            outputs = program.invoke(call.dims, call.inputs, call.outputs)
            break
        except StatusError as error:
            if error.status != Status.ERROR_ROOM:
                raise
            tried, call = call.dims, manifest.call_with(inputs, call.outputs[-1].tolist())
            if all(new <= old for new, old in zip(call.dims, tried, strict=True)):
                raise
    cuts = [[slice(None)] * y.ndim for y in outputs]
    for room, used in zip(manifest.rooms, outputs[-1], strict=True):
        for position, axis in room.axes:
            cuts[position][axis] = slice(used)
    triples = zip(manifest.outputs, outputs[:-1], cuts, strict=False)
    return [
        *(without_axis(a, y[tuple(cut)] if cut else y, lacking) for a, y, cut in triples),
        outputs[-1],
    ]
