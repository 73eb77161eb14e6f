"""The comments that compilers act on."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

_CLAUSE_WIDTH = 72


def before_lanes(compiler: str, assigned: Iterable[str]) -> list[str]:
    """For a loop over lanes that assigns these variables, by `--fortran-compiler`."""
    match compiler:
        case "gfortran":
            # Unrolled first, a short loop would never reach the vectoriser.
            return ["!GCC$ unroll 1", "!GCC$ ivdep"]
        case "flang":
            return ["!DIR$ VECTOR ALWAYS"]
        case "ifx":
            # Nothing else makes it vectorise a loop that holds another. It needs no -qopenmp.
            names = ", ".join(assigned)
            *lines, last = textwrap.wrap("simd" + f" private({names})" * bool(names), _CLAUSE_WIDTH)
            return [*(f"!$omp {line} &" for line in lines), f"!$omp {last}"]
    return []


STAYS_SCALAR = ("!GCC$ unroll 1", "!GCC$ novector")
"""gfortran would use gather instructions, which are slower than the loads that they replace."""


@dataclass(frozen=True)
class Offload:
    sentinel: str
    routine: str
    constant: str
    loop: str
    input: str
    output: str
    """Like `input`, it moves nothing where the array is on the device already."""
    region: str
    both: str


OFFLOAD = {
    "openmp": Offload(
        "!$omp",
        "declare target",
        "declare target ({})",
        "target teams distribute parallel do",
        "map(to: {})",
        "map(from: {})",
        "target data",
        "map(tofrom: {})",
    ),
    "openacc": Offload(
        "!$acc",
        "routine seq",
        "declare copyin({})",
        "parallel loop gang vector",
        "copyin({})",
        "copyout({})",
        "data",
        "copy({})",
    ),
}
