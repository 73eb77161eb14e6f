"""Flags for speed that GCC's and LLVM's front ends share, by the reason that is given for them."""

from rosec.machine import Machine

AGAINST_FAST_MATH = "Under a solver's fast-math, the code would take its slower, guarded forms."
GCC_BLENDS = "-fno-trapping-math -fno-tree-pre -fno-thread-jumps -fno-split-paths"
"""`-fno-fast-math` undoes the first, so they follow it."""
FULL_WIDTH = "Intel's cores would get half the vector width."

_NEWER_THAN_GCC_12 = {
    **dict.fromkeys(["znver4", "znver5"], "x86-64-v4"),
    **dict.fromkeys(["emeraldrapids", "graniterapids"], "sapphirerapids"),
    **dict.fromkeys(["raptorlake", "sierraforest"], "x86-64-v3"),
    **dict.fromkeys(["neoverse-v2", "neoverse-v3"], "neoverse-n2"),
}
"""Processors that it has no name for, each with one whose instructions it has too."""


def optimised_for(arch: str, cpu: str) -> str:
    """Other architectures do not agree on a flag, and get the compiler's default processor."""
    return {"x86_64": f"-O3 -march={cpu}", "aarch64": f"-O3 -mcpu={cpu}"}.get(arch, "-O3")


def gcc_flags(machine: Machine) -> dict[str, str]:
    """None relaxes arithmetic."""
    flags = {
        "": optimised_for(machine.arch, _NEWER_THAN_GCC_12.get(machine.cpu, machine.cpu)),
        AGAINST_FAST_MATH: "-fno-fast-math",
    }
    if machine.arch == "x86_64":
        flags["Tuned for other cores, GCC loads an operand again for each multiply-add."] = (
            f"-mtune=skylake-avx512 -mprefer-vector-width={8 * machine.vector_bytes} "
            "-malign-data=cacheline"
        )
    if machine.registers <= 16:
        flags["A tile of accumulators leaves no register to spare."] = (
            "-fschedule-insns -fsched-pressure"
        )
    return flags | {
        "Choices become vector blends, and stay before the arithmetic that they guard.": GCC_BLENDS,
        "Short copies stay vector moves, and layers stay apart so that the build is quick.": (
            "-fno-tree-loop-distribute-patterns -fno-inline-functions-called-once"
        ),
        "Inlined in the loop over samples, a layer would first copy its weights to the stack.": (
            "--param=large-stack-frame-growth=0"
        ),
    }


def make_lines(tuning: dict[str, str]) -> list[str]:
    """The first entry has no reason."""
    return [
        f"# {reason}\nTUNING += {words}" if reason else f"TUNING := {words}"
        for reason, words in tuning.items()
    ]
