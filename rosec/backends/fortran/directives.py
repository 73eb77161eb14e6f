"""The comments that compilers act on."""

from dataclasses import dataclass

LANES = {
    # Unrolled first, a short loop would never reach the vectoriser.
    "gfortran": ("!GCC$ unroll 1", "!GCC$ ivdep"),
    "flang": ("!DIR$ VECTOR ALWAYS",),
    "generic": (),
}
"""Before a loop over lanes, by `--fortran-compiler`."""


@dataclass(frozen=True)
class Offload:
    sentinel: str
    routine: str
    constant: str
    loop: str
    input: str
    output: str
    """Like `input`, it moves nothing where the array is on the device already."""


OFFLOAD = {
    "openmp": Offload(
        "!$omp",
        "declare target",
        "declare target ({})",
        "target teams distribute parallel do",
        "map(to: {})",
        "map(from: {})",
    ),
    "openacc": Offload(
        "!$acc",
        "routine seq",
        "declare copyin({})",
        "parallel loop gang vector",
        "copyin({})",
        "copyout({})",
    ),
}
