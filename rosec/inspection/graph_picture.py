"""The graph before and after fusion, side by side.

Each is one column in the order of execution, with arcs for the edges that skip rows. That needs no
search for a layout, and leaves room for long names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

from rosec.inspection import summary
from rosec.inspection.findings import Findings
from rosec.inspection.markup import FAINT, FILLS, INK, add, picture
from rosec.text import shortened

_ROW, _BOX_HEIGHT, _BOX_WIDTH = 44, 34, 370
_MARGIN, _GAP, _TOP = 70, 80, 34
_LEFT, _RIGHT = _MARGIN, _MARGIN + _BOX_WIDTH + _GAP
_LETTERS = 48
"""That fit in a box, in its monospaced font."""
_TINTS = ("#4b8fd6", "#9b6bd3")

_Key = tuple[str, str]
"""`input` or `vertex`, and a name. An input and a node may have the same one."""


@dataclass(frozen=True)
class _Box:
    key: _Key
    label: str
    detail: str
    sources: tuple[_Key, ...]
    color: str | None
    row: int = 0

    @property
    def middle(self) -> float:
        return _TOP + self.row * _ROW + _BOX_HEIGHT / 2


def graph_picture(report: Findings) -> Element:
    tints = {layer.name: _TINTS[at % len(_TINTS)] for at, layer in enumerate(report.layers)}
    before = _before(report, tints)
    after = _after(report, tints, before)
    rows = max((box.row + 1 for box in (*before.values(), *after.values())), default=0)
    svg = picture(_RIGHT + _BOX_WIDTH + _MARGIN, _TOP + rows * _ROW, "Before and after fusion")
    for layer in report.layers:
        for node in layer.nodes:
            start, end = before["vertex", node].middle, after["vertex", layer.name].middle
            bend = _RIGHT - _GAP / 2
            curve = f"M{_RIGHT - _GAP} {start}C{bend} {start} {bend} {end} {_RIGHT} {end}"
            link = add(svg, "path", d=curve, fill="none", stroke=tints[layer.name])
            link.attrib |= {"stroke-width": "10", "stroke-opacity": "0.25"}
    _draw(add(svg, "g", id="before"), "The model's nodes", before, _LEFT, outwards=-1)
    _draw(add(svg, "g", id="after"), "The generated layers", after, _RIGHT, outwards=1)
    return svg


def _inputs(report: Findings) -> list[_Box]:
    return [
        _Box(
            ("input", each["name"]),
            each["name"],
            f"input, {each['dtype']}{summary.shape_text(each['shape'])}",
            (),
            FILLS["input"],
            row,
        )
        for row, each in enumerate(report.functions["run"]["inputs"])
    ]


def _sources(inputs: Sequence[str], reads: Sequence[str]) -> tuple[_Key, ...]:
    return (*(("input", name) for name in inputs), *(("vertex", name) for name in reads))


def _before(report: Findings, tints: dict[str, str]) -> dict[_Key, _Box]:
    colors = {node: tints[layer.name] for layer in report.layers for node in layer.nodes}
    boxes = _inputs(report)
    for node in report.nodes:
        detail = f"{summary.shape_text(node.shape)} {', '.join(node.operations)}"
        sources, color = _sources(node.inputs, node.reads), colors.get(node.name)
        boxes.append(_Box(("vertex", node.name), node.name, detail, sources, color, len(boxes)))
    return {box.key: box for box in boxes}


def _after(report: Findings, tints: dict[str, str], before: dict[_Key, _Box]) -> dict[_Key, _Box]:
    """Each layer stands level with its last node, or as near below that as there is room."""
    boxes = _inputs(report)
    for position, layer in enumerate(report.layers, 1):
        work = f"{summary.number(layer.multiply_adds)} multiply-adds" * (layer.multiply_adds != 0)
        box = _Box(
            ("vertex", layer.name),
            f"{position}. {summary.label(layer, _LETTERS - len(str(position)) - 2)}",
            f"{summary.shape_text(layer.shape)} {work}",
            _sources(layer.inputs, layer.reads),
            tints[layer.name],
        )
        level = max((before["vertex", node].row for node in layer.nodes), default=0)
        boxes.append(replace(box, row=max(level, boxes[-1].row + 1 if boxes else 0)))
    return {box.key: box for box in boxes}


def _draw(group: Element, heading: str, boxes: dict[_Key, _Box], x: int, outwards: int) -> None:
    add(group, "text", heading, x=x, y=20, font_size=14, font_weight="600")
    side = x + _BOX_WIDTH if outwards > 0 else x
    for above, box in zip([None, *boxes.values()], boxes.values(), strict=False):
        for source in (boxes[key] for key in box.sources if key in boxes):
            if source is above:
                start, end = source.middle + _BOX_HEIGHT / 2, box.middle - _BOX_HEIGHT / 2
                path = f"M{x + _BOX_WIDTH / 2} {start}V{end}m-3 -5l3 5l3 -5"
            else:
                reach = side + outwards * min(_MARGIN + 15, 14 + 7 * abs(box.row - source.row))
                start, end = source.middle + 5, box.middle - 5
                path = f"M{side} {start}C{reach} {start} {reach} {end} {side} {end}"
                path += f"m{5 * outwards} -3l{-5 * outwards} 3l{5 * outwards} 3"
            add(group, "path", class_="edge", d=path, fill="none", stroke=INK, stroke_opacity=0.6)
        _draw_box(add(group, "g", class_="box", font_family="monospace"), box, x)


def _draw_box(group: Element, box: _Box, x: int) -> None:
    top = box.middle - _BOX_HEIGHT / 2
    add(group, "title", box.key[1])
    frame = add(group, "rect", x=x, y=top, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=5)
    frame.attrib |= {"stroke": box.color or FAINT, "fill": box.color or "white"}
    frame.attrib |= {"fill-opacity": "0.15", "stroke-dasharray": "none" if box.color else "4 3"}
    add(group, "text", shortened(box.label, _LETTERS), x=x + 8, y=top + 14)
    detail = shortened(box.detail, _LETTERS + 8)
    add(group, "text", detail, x=x + 8, y=top + 28, font_size=10, fill="#52606d")
