"""An inspection in words and tables, which the terminal and the page both show."""

import math
from collections.abc import Iterator, Sequence

from rosec.inspection.findings import Count, Findings, Layer
from rosec.text import printable, shortened

LAYER_COLUMNS = ("#", "multiply-adds", "other ops", "weight bytes", "output", "layer")
PARAMETER_COLUMNS = ("offset", "shape", "parameter", "trained")
_LONGEST_LABEL = 72
_MOST_AT_PEAK = 6


def number(count: Count) -> str:
    return f"{count:,}" if isinstance(count, int) else count


def shape_text(shape: Sequence[Count] | None) -> str:
    return "" if shape is None else f"[{', '.join(map(str, shape))}]"


def label(layer: Layer, most: int = _LONGEST_LABEL) -> str:
    """Its nodes, as many as there is room for."""
    names = ["part of " * (node in layer.unfinished) + node for node in layer.nodes] or [layer.name]
    whole = printable(" + ".join(names))
    if len(whole) <= most or len(names) == 1:
        return shortened(whole, most)
    joint = " + " if len(names) == 2 else f" + {len(names) - 2} more + "
    room = (most - len(joint)) // 2
    return shortened(names[0], room) + joint + shortened(names[-1], room)


def title(report: Findings) -> str:
    return f"{report.name}, for {report.target}" + f" on {report.cpu}" * (report.target != "gpu")


def arguments(report: Findings) -> Iterator[str]:
    for role in ("input", "output"):
        for each in report.functions["run"][f"{role}s"]:
            yield f"{role} '{printable(each['name'])}': {each['dtype']}{shape_text(each['shape'])}"


def layer_rows(report: Findings, most: int = _LONGEST_LABEL) -> Iterator[tuple[str, ...]]:
    for position, layer in enumerate(report.layers, 1):
        counts = (layer.multiply_adds, layer.other_operations, layer.weight_bytes)
        routine = f" (microkernel {layer.microkernel})" if layer.microkernel else ""
        cells = map(number, counts)
        yield str(position), *cells, shape_text(layer.shape), label(layer, most) + routine


def parameter_rows(report: Findings) -> list[tuple[str, ...]]:
    """Empty unless something is trained. A name is whole, since `--freeze` takes it."""
    return [
        (
            number(each["offset"]),
            shape_text(each["shape"]),
            printable(" or ".join(each[key] for key in ("name", "alias") if key in each)),
            "yes" if each["trained"] else f"no: {each['reason']}",
        )
        for each in report.parameters
        if "trained" in each
    ]


def totals(report: Findings) -> Iterator[tuple[str, str]]:
    unit = "sample" if report.functions["run"]["batch"] else "call"
    yield "work", f"{number(report.multiply_adds)} multiply-adds a {unit}, as the model states it"
    coded = {name for layer in report.layers for name in layer.nodes}
    fusion = f"{_plural(len(report.nodes), 'node')} became {_plural(len(report.layers), 'layer')}"
    if absorbed := len(report.nodes) - len(coded):
        fusion += f"; {absorbed:,} of the nodes needed no code of their own"
    yield "fusion", fusion
    usual = "flash" if report.target == "mcu" else "the library"
    yield "weights", f"{report.weight_bytes:,} bytes, in {report.weights_file or usual}"
    if trained := sum(math.prod(x["shape"]) for x in report.parameters if x.get("trained")):
        whole = sum(math.prod(each["shape"]) for each in report.parameters)
        yield "trained", f"{trained:,} of the parameters' {whole:,} numbers"
    if report.target == "mcu":
        yield "arena", f"{number(report.scratch_bytes)} bytes of RAM, with the inputs and outputs"
    else:
        owner = "thread or block" if report.target == "gpu" else "call"
        yield "scratch", f"{number(report.scratch_bytes)} bytes for each {owner} that is under way"
    if report.state_bytes:
        yield "state", f"{report.state_bytes:,} bytes, kept between calls"
    if report.training_bytes:
        yield "training", f"{report.training_bytes:,} bytes of RAM, for parameters and gradient"
    if memory := report.memory:
        position = layer_numbers(report)[memory.steps[memory.peak_step]]
        is_shared = sum(buffer.size for buffer in memory.at_peak) > memory.peak_bytes
        note = ", whose result overlaps its input" * is_shared
        yield "peak", f"{memory.peak_bytes:,} bytes are in use during layer {position}{note}"


def peak(report: Findings) -> Iterator[str]:
    """The largest buffers that are in use then."""
    numbers = layer_numbers(report)
    for buffer in report.memory.at_peak[:_MOST_AT_PEAK] if report.memory else ():
        if buffer.role == "temporary" and buffer.name in numbers:
            what = f"written by layer {numbers[buffer.name]}"
        else:
            what = f"{buffer.role} '{shortened(buffer.name, _LONGEST_LABEL)}'"
        yield f"{buffer.size:,} bytes of {buffer.dtype}, {what}"


def layer_numbers(report: Findings) -> dict[str, int]:
    return {layer.name: position for position, layer in enumerate(report.layers, 1)}


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
