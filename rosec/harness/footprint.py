"""The flash and the static RAM that a model adds to a firmware image."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from rosec.harness.board import BoardProgram, build_for_board
from rosec.harness.manifest import Manifest
from rosec.harness.program import Checks
from rosec.harness.tools import find_tool, run_tool


@dataclass(frozen=True)
class Footprint:
    code_bytes: int
    """Flash without the weights, and with the library routines that the model brings in."""
    static_bytes: int


def footprint(program: BoardProgram, cpu: str) -> Footprint:
    """Over the same firmware with an empty model."""
    manifest = program.manifest
    with tempfile.TemporaryDirectory(prefix="rosec-") as temporary:
        folder = Path(temporary, "output")
        folder.mkdir()
        (folder / f"{manifest.name}.h").write_text(_empty_model(manifest))
        empty = build_for_board(
            replace(manifest, weights_file=None), folder, folder.parent, cpu, Checks()
        )
        (flash, ram), (base_flash, base_ram) = _sizes(program), _sizes(empty)
    return Footprint(flash - base_flash - manifest.weight_bytes, ram - base_ram)


def _empty_model(manifest: Manifest) -> str:
    counts = {"input": len(manifest.inputs), "output": len(manifest.outputs)}
    places = (f"{kind}_{number}()" for kind, count in counts.items() for number in range(count))
    return "".join(f"#define {manifest.name}_{call} 0\n" for call in (*places, "run(...)"))


def _sizes(program: BoardProgram) -> tuple[int, int]:
    """Flash and RAM. Initialised data takes both."""
    table = run_tool("size", [find_tool(program.board.toolchain.size), program.image])
    text, data, bss = map(int, table.splitlines()[1].split()[:3])
    return text + data, data + bss
