"""Results as Markdown, aligned so that it reads in a terminal too."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from benchmarks.markdown import table
from benchmarks.onnxruntime_peer import ONNX_RUNTIME
from benchmarks.results import Results, Row

STYLES = {False: "One sample a call", True: "Batched"}


def speedup(row: Row, contender: str, rivals: Sequence[str]) -> float | None:
    """Over the fastest of the rivals."""
    times = [row.nanoseconds[rival] for rival in rivals if rival in row.nanoseconds]
    own = row.nanoseconds.get(contender)
    return min(times) / own if times and own else None


def _name(row: Row) -> str:
    return row.workload if row.in_means else f"{row.workload} †"


def _time(row: Row, contender: str) -> str:
    value = row.nanoseconds.get(contender)
    return "-" if value is None else f"{value:,.{1 if value < 100 else 0}f}"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def _mean_and_extreme(ratios: Mapping[str, float], lowest: bool) -> list[str]:
    worst = (min if lowest else max)(ratios, key=ratios.__getitem__)
    return [_times(statistics.geometric_mean(ratios.values())), f"{_times(ratios[worst])}, {worst}"]


def _ratios(rows: Sequence[Row], contender: str, rivals: Sequence[str]) -> dict[str, float]:
    found = ((row, speedup(row, contender, rivals)) for row in rows if row.in_means)
    several = len({row.workload for row in rows}) < len(rows)
    return {f"{r.workload}{f' at {r.batch}' * several}": ratio for r, ratio in found if ratio}


def against_peers(results: Results, variants: Sequence[str], peers: Sequence[str]) -> Iterator[str]:
    summary = []
    for batched, style in STYLES.items():
        rows = results.at(batched)
        shown = [peer for peer in peers if any(peer in row.nanoseconds for row in rows)]
        headings = [f"{style}, ns a sample", *["Batch"] * batched, *shown]
        yield table(
            [*headings, *(heading for each in variants for heading in (each, "Gain"))],
            (_row_against_peers(row, variants, shown) for row in rows),
        )
        rivalries = {ONNX_RUNTIME: [ONNX_RUNTIME]}
        if len(shown) > 1:
            rivalries["the fastest peer"] = [*shown]
        summary += [
            [f"{style}: {variant} over {title}", *_mean_and_extreme(ratios, lowest=True)]
            for title, rivals in rivalries.items()
            for variant in variants
            if (ratios := _ratios(rows, variant, rivals))
        ]
    yield table(["Gain", "Geometric mean", "Worst"], summary)
    yield f"A gain in the tables of times is over {ONNX_RUNTIME}, called through its C API."
    if len(peers) > 1:
        yield "The other peers are called from Python, less the measured cost of an empty call."
    yield table(
        [
            "Workload, target",
            *("GFLOP/s", "Of peak", "Scratch, bytes", "Library, bytes", "Compile, s", "Build, s"),
        ],
        _cost_rows(results),
    )
    yield (
        f"One core's peak is {results.peak_gigaflops:.0f} GFLOP/s in float32, measured in this run."
        " Rates are of the largest batch, and count the multiply-adds of the direct algorithm,"
        " so code that needs fewer, as Winograd's does, can pass the peak."
    )


def _row_against_peers(row: Row, variants: Sequence[str], peers: Sequence[str]) -> list[str]:
    cells = [_name(row), *[f"{row.batch:,}"] * (row.batch > 1)]
    cells += [_time(row, peer) for peer in peers]
    for variant in variants:
        cells += [_time(row, variant), _times(speedup(row, variant, [ONNX_RUNTIME]))]
    return cells


def _cost_rows(results: Results) -> Iterator[list[str]]:
    largest = {row.workload: row for row in sorted(results.rows, key=lambda row: row.batch)}
    for workload, row in largest.items():
        for variant in (each for each in results.costs[workload] if each in row.nanoseconds):
            cost, rate = results.costs[workload][variant], row.flops / row.nanoseconds[variant]
            yield [
                *(f"{workload}, {variant}", f"{rate:.0f}", f"{rate / results.peak_gigaflops:.0%}"),
                f"{cost.scratch_bytes:,}" if isinstance(cost.scratch_bytes, int) else "varies",
                f"{cost.library_bytes:,}",
                *(f"{cost.compile_seconds:.1f}", f"{cost.build_seconds:.1f}"),
            ]


def against_baselines(results: Results, baselines: Mapping[str, str]) -> Iterator[str]:
    """The time of each variant, as a multiple of its baseline's."""
    names = [*dict.fromkeys(name for new, old in baselines.items() for name in (old, new))]

    def cell(row: Row, name: str) -> str:
        ratio = speedup(row, baselines[name], [name]) if name in baselines else None
        return _time(row, name) + (f" ({_times(ratio)})" if ratio else "")

    summary = []
    for batched, style in STYLES.items():
        rows = results.at(batched)
        cells = ([_name(row), *(cell(row, name) for name in names)] for row in rows)
        yield table([f"{style}, ns a sample", *names], cells)
        summary += [
            [f"{style}: {new} over {old}", *_mean_and_extreme(ratios, lowest=False)]
            for new, old in baselines.items()
            if (ratios := _ratios(rows, old, [new]))
        ]
    yield table(["Ratio of times", "Geometric mean", "Worst"], summary)


def by_batch_size(results: Results, variants: Sequence[str]) -> Iterator[str]:
    """The time of a sample in each batch, as a multiple of its time alone."""
    sizes = sorted({row.batch for row in results.at(batched=True)})
    times = {
        (row.workload, variant, row.batch): time
        for row in results.rows
        for variant, time in row.nanoseconds.items()
    }
    for variant in variants:
        rows = []
        for alone in (row for row in results.at(batched=False) if variant in row.nanoseconds):
            found = (times.get((alone.workload, variant, size), 0) for size in sizes)
            ratios = [time / alone.nanoseconds[variant] for time in found]
            cells = (f"{ratio:.2f}" if ratio else "failed" for ratio in (*ratios, max(ratios)))
            rows.append([_name(alone), *cells])
        yield table([f"{variant}: a sample, over one alone", *map(str, sizes), "Worst"], rows)
