"""Instructions of single layers on emulated cores, beside a peer's, after checking the outputs.

The peer's table is a CSV file with a column `model`, of relative paths, and one for each core.
"""

import argparse
import csv
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

from benchmarks.mcu import measure
from rosec.cli.errors import exit_status
from rosec.options import Options


def _instructions(path: Path, cpu: str) -> int:
    return measure(path, Options("mcu", name="net", cpu=cpu))[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mcu_layers", description=__doc__)
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table
    rows = [*csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())]
    ratios: dict[str, list[float]] = {cpu: [] for cpu in rows[0] if cpu != "model"}
    print(f"Instructions under QEMU, and in brackets their ratio to those of {table.name}.\n")
    print(f"| Layer | {' | '.join(ratios)} |\n|---|{'--:|' * len(ratios)}")
    # Instructions are counted, so a busy machine changes none.
    with ProcessPoolExecutor() as pool:
        jobs = [
            [pool.submit(_instructions, table.parent / row["model"], cpu) for cpu in ratios]
            for row in rows
        ]
        for row, counts in zip(rows, jobs, strict=True):
            cells = []
            for (cpu, found), count in zip(ratios.items(), counts, strict=True):
                found.append(count.result() / int(row[cpu]))
                cells.append(f"{count.result():,} ({found[-1]:.2f})")
            print(f"| {Path(row['model']).stem} | {' | '.join(cells)} |", flush=True)
    means = (f"{geometric_mean(each):.2f}" for each in ratios.values())
    print(f"| Geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    sys.exit(exit_status("bench-mcu", main))
