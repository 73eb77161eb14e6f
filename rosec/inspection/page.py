"""An inspection as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring

from rosec.inspection import summary
from rosec.inspection.arena_picture import arena_picture
from rosec.inspection.findings import Findings
from rosec.inspection.graph_picture import graph_picture
from rosec.inspection.markup import INK, add

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LONGEST_LABEL = 160
_STYLE = f"""
body {{ font: 15px/1.45 system-ui, sans-serif; color: {INK}; background: white;
  max-width: 960px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }}
h2 {{ margin-top: 1.6em; border-bottom: 1px solid #e4e7eb; }}
h3 {{ margin: 1em 0 .3em; font-size: 1em; }}
svg {{ max-width: 100%; }}
.code {{ font: 13px/1.5 monospace; background: #f5f7fa; padding: .6em; }}
table {{ border-collapse: collapse; }}
th, td {{ padding: .15em .6em; text-align: left; vertical-align: top; }}
th {{ white-space: nowrap; }}
#layers {{ font-size: 13px; width: 100%; }}
#layers tr:nth-child(even) {{ background: #f5f7fa; }}
#layers :is(th, td):nth-child(-n+4) {{ text-align: right; }}
#layers td:nth-child(-n+5) {{ overflow-wrap: normal; }}
#layers td:nth-child(5) {{ min-width: 8em; }}
.buffer:hover {{ fill-opacity: .9; }}
"""


def as_html(report: Findings) -> str:
    html = Element("html", lang="en")
    head = add(html, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=_POLICY)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", summary.title(report))
    add(head, "style").text = _STYLE
    body = add(html, "body")
    add(body, "h1", summary.title(report))
    if report.unsupported:
        add(body, "h2", "Unsupported")
        _items(body, report.unsupported)
    else:
        for section in (_totals, _interface, _memory, _layers, _parameters, _graph):
            section(body, report)
    return f"<!DOCTYPE html>\n{tostring(html, 'unicode', method='html')}\n"


def _items(parent: Element, lines: Iterable[str]) -> None:
    items = add(parent, "ul")
    for line in lines:
        add(items, "li", line)


def _totals(body: Element, report: Findings) -> None:
    table = add(body, "table", id="totals")
    for topic, text in summary.totals(report):
        row = add(table, "tr")
        add(row, "th", topic.capitalize())
        add(row, "td", text)


def _interface(body: Element, report: Findings) -> None:
    add(body, "h2", "Interface")
    _items(body, summary.arguments(report))
    for heading, lines in (("In C", report.c), ("In Fortran", report.fortran)):
        if lines:
            add(body, "h3", heading)
            code = add(body, "div", class_="code")
            for line in lines:
                add(code, "div", line)


def _memory(body: Element, report: Findings) -> None:
    add(body, "h2", "Memory")
    if report.memory is None:
        is_fixed = isinstance(report.scratch_bytes, int)
        open_sizes = "The plan depends on each call's sizes. Fix them with --dim to see it."
        add(body, "p", "No tensor is stored between layers." if is_fixed else open_sizes)
        return
    body.append(arena_picture(report, report.memory))
    notes = ["Each box is a tensor, from its first use to its last. Point at one for its name."]
    if any(layer.microkernel for layer in report.layers):
        notes += ["Where two overlap, a layer writes its result over what it has already read."]
    if report.functions["run"]["batch"]:
        notes += ["The network appears once for each size of batch tile that it is compiled for."]
    add(body, "p", " ".join([*notes, "The largest tensors at the peak are:"]))
    _items(body, summary.peak(report))


def _layers(body: Element, report: Findings) -> None:
    _table(body, "Layers", summary.LAYER_COLUMNS, summary.layer_rows(report, _LONGEST_LABEL))


def _parameters(body: Element, report: Findings) -> None:
    if rows := summary.parameter_rows(report):
        _table(body, "Parameters", summary.PARAMETER_COLUMNS, rows)


def _table(body: Element, title: str, head: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    add(body, "h2", title)
    table = add(body, "table", id=title.lower())
    for number, cells in enumerate([head, *rows]):
        row = add(table, "tr")
        for cell in cells:
            add(row, "td" if number else "th", cell)


def _graph(body: Element, report: Findings) -> None:
    add(body, "h2", "Before and after fusion")
    add(
        body,
        "p",
        "A dashed node needs no code of its own: it only changes how a tensor is indexed, is part "
        "of a neighbour's integer arithmetic, or is unused. Nodes that compute constants are left "
        "out. Point at a box for its whole name.",
    )
    body.append(graph_picture(report))
