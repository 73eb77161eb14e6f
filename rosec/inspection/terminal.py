"""An inspection as plain text."""

from collections.abc import Iterable, Iterator, Sequence

from rosec.inspection import summary
from rosec.inspection.findings import Findings


def as_text(report: Findings) -> str:
    if report.unsupported:
        sections = {"Unsupported": [*report.unsupported]}
    else:
        rows = [summary.LAYER_COLUMNS, *summary.layer_rows(report)]
        totals = [f"{topic + ':':<9}{text}" for topic, text in summary.totals(report)]
        listed = [summary.PARAMETER_COLUMNS, *summary.parameter_rows(report)]
        sections = {
            "Interface": [*summary.arguments(report)],
            "In C": [*report.c],
            "In Fortran": [*report.fortran],
            "Layers": [*table(rows, numeric=4)] if report.layers else [],
            "Parameters": [*table(listed, numeric=1)] if listed[1:] else [],
            "In all": [*totals, *(f"{'':<11}{line}" for line in summary.peak(report))],
        }
    parts = ("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)
    return "\n\n".join([summary.title(report), *parts])


def table(rows: Iterable[Sequence[str]], numeric: int) -> Iterator[str]:
    """The first `numeric` columns are aligned to the right."""
    rows = [*rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if column < numeric else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
