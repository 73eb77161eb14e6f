"""The inputs of `rosec verify`, when the user has given none."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from rosec.checking.judging import Judge
from rosec.driver.probing.coverage import BlindSpots
from rosec.driver.probing.draws import UNSCALED, Source
from rosec.driver.probing.search import Search
from rosec.driver.probing.sizes import affordable_sizes
from rosec.driver.probing.subject import Stream
from rosec.errors import RosecError
from rosec.harness.arrays import Array

BATCH_SIZES = (1, 37, 512)
"""One sample, a batch that fills no tile evenly, and a batch of many tiles."""
_WORK_OF_A_BATCH = 2e9
"""The judge may have to interpret it ten times. Samples that cost so much make small tiles."""


def chosen_inputs(judge: Judge) -> tuple[dict[str, Stream], BlindSpots]:
    """By label: each batch size, then what the search for inputs has found, then plain noise."""
    interface, source = judge.subject.interface, Source(judge.subject)
    draws, reach = Search(source, judge.coverage, judge.coarsest).several()
    streams: dict[str, Stream] = {}

    def add(sizes: Mapping[str, int], stream: Stream) -> None:
        batch = [f"{name}={sizes[name]}" for name in interface.dims[:1]]
        is_new = batch and not any(label.partition(",")[0] == batch[0] for label in streams)
        parts = batch if is_new else [*batch, f"draw {len(streams)}"]
        parts += [f"{len(stream)} calls in a row"] * (len(stream) > 1)
        streams[", ".join(parts)] = [_as_saved(judge, call) for call in stream]

    # With state, each stream is many calls already.
    for batch in BATCH_SIZES[: 1 if interface.states and not interface.dims else None]:
        most = max(BATCH_SIZES[1], int(_WORK_OF_A_BATCH / source.work_of_a_sample))
        sizes = affordable_sizes(interface, min(batch, most))
        with suppress(RosecError):
            add(sizes, source.of_sizes(draws[-1].style, sizes))
    for each in draws:
        add(source.sizes, each.stream)
    # Far from what the model expects is where activations saturate and NaN arises.
    with suppress(RosecError):
        add(source.sizes, source.of_sizes(UNSCALED, source.sizes))
    return streams, judge.coverage.blind_spots(reach)


def _as_saved(judge: Judge, call: Sequence[Array]) -> list[Array]:
    """Through the model's own types, so that under --precision both sides get the same values."""
    pairs = zip(judge.subject.interface.inputs, call, strict=False)
    return [
        x.astype(judge.saved_types.get(each.name, x.dtype)).astype(x.dtype) for each, x in pairs
    ]
