"""What NVIDIA's and AMD's compilers say of each kernel, and the loops in its assembly."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rosec.errors import RosecError

_MULTIPLY_ADD = re.compile(r"[FD]FMA|v_(pk_)?fma(c|ak|mk)?_f(32|64)")
"""Fused ones only: AMD's others come from dividing integers."""
_LABEL = re.compile(r"(\.L\w+):")
_BRANCH = re.compile(r"(?:BRA|s_c?branch).*?(\.L\w+)")
_NVIDIA = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?:@!?U?P\w+\s+)?(?!NOP)([A-Z].*)")
_AMD = re.compile(r"\t([a-z]\w+.*)")


class Mix(NamedTuple):
    multiply_adds: int
    instructions: int


@dataclass(frozen=True)
class Kernel:
    symbol: str
    registers: int
    spilled_bytes: int
    """Of one thread. AMD's scalar registers count, though they spill into vector registers."""
    stack_bytes: int
    """Spills, and arrays that did not become registers."""
    shared_bytes: int
    whole: Mix
    inner_loops: list[Mix]
    """Those that have a multiply-add."""


def nvidia_kernels(ptxas_report: str, disassembly: str) -> Iterator[Kernel]:
    sections = _parts(r"^\s*\.section\s+([^,\s]+)", disassembly)
    for symbol, report in _parts(r"Compiling entry function '(\w+)'", ptxas_report).items():
        # Each function that the kernel calls has such a line too.
        spills = _numbers(r"(\d+) bytes spill stores", report)
        yield Kernel(
            symbol,
            _numbers(r"Used (\d+) registers", report)[0],
            sum(spills),
            _numbers(r"(\d+) bytes stack frame", report)[0],
            sum(map(int, re.findall(r"(\d+) bytes smem", report))),
            *_mixes(sections[f".text.{symbol}"], _NVIDIA),
        )


def amd_kernels(assembly: str) -> Iterator[Kernel]:
    code, _, metadata = assembly.partition("amdhsa.kernels:")
    functions = _parts(r"^([A-Za-z_]\w*):", code)
    for entry in re.split(r"^  - ", metadata, flags=re.MULTILINE):
        if name := re.search(r"\.symbol:\s+(\w+)\.kd", entry):
            registers, vectors, scalars, stack, shared = (
                _numbers(rf"\.{key}:\s+(\d+)", entry)[0]
                for key in (
                    *("vgpr_count", "vgpr_spill_count", "sgpr_spill_count"),
                    *("private_segment_fixed_size", "group_segment_fixed_size"),
                )
            )
            mixes = _mixes(functions[name[1]].partition(".Lfunc_end")[0], _AMD)
            yield Kernel(name[1], registers, 4 * (vectors + scalars), stack, shared, *mixes)


def _parts(heading: str, text: str) -> dict[str, str]:
    pieces = re.split(heading, text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def _numbers(pattern: str, text: str) -> list[int]:
    """A figure that is missing must not pass for 0."""
    if found := re.findall(pattern, text):
        return [*map(int, found)]
    raise RosecError(f"the compiler's report has nothing like '{pattern}'")


def _mixes(listing: str, instruction: re.Pattern[str]) -> tuple[Mix, list[Mix]]:
    """Of the whole, and of each inner loop. A loop is what a backward branch spans."""
    multiplies: list[bool] = []
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for line in listing.splitlines():
        if label := _LABEL.match(line):
            labels[label[1]] = len(multiplies)
        elif found := instruction.match(line):
            multiplies.append(bool(_MULTIPLY_ADD.match(found[1])))
            if (branch := _BRANCH.match(found[1])) and branch[1] in labels:
                ends[labels[branch[1]]] = len(multiplies)
    loops = [
        Mix(sum(multiplies[start:end]), end - start)
        for start, end in sorted(ends.items())
        if not any(start < other and ends[other] <= end for other in ends)
    ]
    return Mix(sum(multiplies), len(multiplies)), [each for each in loops if each.multiply_adds]
