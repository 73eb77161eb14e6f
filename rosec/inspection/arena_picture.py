"""The memory plan as a picture: address upwards, and time to the right."""

from itertools import count, groupby
from xml.etree.ElementTree import Element, indent, tostring

from rosec.inspection import summary
from rosec.inspection.findings import Buffer, Findings, Memory
from rosec.inspection.markup import ACCENT, FAINT, FILLS, INK, add, picture

_LEFT, _TOP, _WIDTH, _HEIGHT = 84, 56, 860, 320
_MOST_TICKS = 8
_DIGIT_WIDTH = 8


def as_svg(report: Findings, memory: Memory) -> str:
    indent(svg := arena_picture(report, memory))
    return tostring(svg, "unicode") + "\n"


def arena_picture(report: Findings, memory: Memory) -> Element:
    what = "arena" if report.target == "mcu" else "scratch"
    svg = picture(_LEFT + _WIDTH + 16, _TOP + _HEIGHT + 48, f"The {what}: address against time")
    heading = f"{report.name} on {report.cpu}: {memory.size:,} bytes of {what}"
    add(svg, "text", heading, x=_LEFT, y=20, font_size=14, font_weight="600")
    plot = _Plot(svg, memory, summary.layer_numbers(report))
    plot.draw_addresses()
    plot.draw_layers()
    for buffer in memory.buffers:
        plot.draw_buffer(buffer)
    plot.draw_peak()
    roles = [role for role in FILLS if any(each.role == role for each in memory.buffers)]
    for place, role in enumerate(reversed(roles), 1):
        x = _LEFT + _WIDTH - 84 * place
        add(svg, "rect", x=x, y=10, width=12, height=12, fill=FILLS[role], fill_opacity=0.6)
        add(svg, "text", role, x=x + 17, y=20)
    return svg


class _Plot:
    def __init__(self, svg: Element, memory: Memory, numbers: dict[str, int]) -> None:
        self._svg, self._memory, self._numbers = svg, memory, numbers

    def _x(self, step: float) -> float:
        return _LEFT + _WIDTH * step / len(self._memory.steps)

    def _y(self, address: float) -> float:
        return _TOP + _HEIGHT * (1 - address / self._memory.size)

    def draw_addresses(self) -> None:
        size = self._memory.size
        spacing = next(2**power for power in count() if size <= 2**power * _MOST_TICKS)
        for address in [*range(0, size - spacing // 3, spacing), size]:
            y = self._y(address)
            add(self._svg, "path", d=f"M{_LEFT} {y:.1f}h{_WIDTH}", stroke="#e4e7eb")
            add(self._svg, "text", f"{address:,}", x=_LEFT - 6, y=y + 4, text_anchor="end")
        turned = f"translate(14 {_TOP + _HEIGHT // 2}) rotate(-90)"
        add(self._svg, "text", "address, in bytes", transform=turned, text_anchor="middle")

    def draw_layers(self) -> None:
        bottom, step, free_from = _TOP + _HEIGHT, 0, 0.0
        for name, kernels in groupby(self._memory.steps):
            start, step = step, step + len([*kernels])
            text, x = str(self._numbers[name]), self._x((start + step) / 2)
            room = (len(text) + 1) * _DIGIT_WIDTH / 2
            if x - room >= free_from:
                free_from = x + room
                add(self._svg, "path", d=f"M{self._x(start):.1f} {bottom}v6", stroke=FAINT)
                add(self._svg, "text", text, x=x, y=bottom + 18, text_anchor="middle")
        middle, caption = _LEFT + _WIDTH / 2, "layer, in the order of the code"
        add(self._svg, "text", caption, x=middle, y=bottom + 38, text_anchor="middle")

    def draw_buffer(self, buffer: Buffer) -> None:
        """Translucent, since a microkernel's result may grow over its input."""
        x, y = self._x(buffer.first_step), self._y(buffer.address + buffer.size)
        width, height = self._x(buffer.last_step + 1) - x, max(1.5, self._y(buffer.address) - y)
        box = add(self._svg, "rect", class_="buffer", x=x, y=y, width=width, height=height)
        box.attrib |= {"fill": FILLS[buffer.role], "fill-opacity": "0.45", "stroke": INK}
        box.attrib |= {"stroke-width": "0.5"}
        size = f"{buffer.size:,}"
        add(box, "title", f"{buffer.name}: {size} bytes of {buffer.dtype} at {buffer.address:,}")
        # At its start: where two overlap, their middles may be one place.
        if height >= 16 and width >= len(size) * _DIGIT_WIDTH:
            add(self._svg, "text", size, x=x + 3, y=y + 12, font_size=10, pointer_events="none")

    def draw_peak(self) -> None:
        step = self._memory.peak_step
        left, right = self._x(step), self._x(step + 1)
        outline = f"M{left:.1f} {_TOP - 5}H{right:.1f}V{_TOP + _HEIGHT + 2}H{left:.1f}z"
        add(self._svg, "path", id="peak", d=outline, fill="none", stroke=ACCENT, stroke_width=2)
        x, anchor = (left, "start") if left < _LEFT + _WIDTH / 2 else (right, "end")
        text = f"peak: {self._memory.peak_bytes:,} bytes in use"
        add(self._svg, "text", text, x=x, y=_TOP - 11, fill=ACCENT, text_anchor=anchor)
