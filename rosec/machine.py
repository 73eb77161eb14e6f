"""What the schedule and the build need to know about a processor."""

import platform
import sys
from dataclasses import dataclass, replace
from functools import cache

from rosec.errors import UsageError

KIB = 1024
STACK_SCRATCH_LIMIT = 64 * KIB
"""A host call keeps this much scratch on the stack, and allocates anything larger."""

DOT_FEATURES = {"x86_64": ("avxvnni", "avx512vnni", "avx512bf16"), "aarch64": ("dotprod", "bf16")}
"""LLVM's names for the extensions with dot products of bytes or of bfloat16."""


@dataclass(frozen=True)
class Machine:
    cpu: str
    """The name that LLVM and GCC share, or `native`."""
    arch: str
    """`x86_64`, `aarch64`, `thumb` or `gpu`, or what another kind of host calls itself."""
    vector_bytes: int
    """0 where floating point is scalar."""
    registers: int
    """Vector registers, or floating-point ones on a scalar core."""
    chains: int
    """Independent multiply-adds that keep the arithmetic units busy: latency times units."""
    l1_bytes: int = 32 * KIB
    l2_bytes: int = 512 * KIB
    has_fpu: bool = True
    has_dsp: bool = False
    """Arm's instructions on two halves of a word, which only microkernels use."""
    has_helium: bool = False
    """Arm's vector extension for Cortex-M, which only microkernels use."""
    dot_features: tuple[str, ...] = ()
    """Those of `DOT_FEATURES` that it has."""
    members: tuple["Machine", ...] = ()
    """If `cpu` is a list: its processors, the ablest first. All else is then their baseline's."""

    @property
    def processor(self) -> str:
        """What `native` stands for."""
        if self.cpu != "native":
            return self.cpu
        from llvmlite.binding import get_host_cpu_name

        return str(get_host_cpu_name())

    @property
    def description(self) -> str:
        return f"native ({self.processor})" if self.cpu == "native" else self.cpu

    @property
    def dot_products(self) -> tuple[str, ...]:
        """The scalar functions of `functions.DOTS` for which it has an instruction, best first."""
        has = {
            "dot_u8_i8": "avxvnni" in self.dot_features or "avx512vnni" in self.dot_features,
            "dot_i8": "dotprod" in self.dot_features,
            "dot_i16": self.arch == "x86_64",
            "dot_bf16": "avx512bf16" in self.dot_features or "bf16" in self.dot_features,
        }
        return tuple(filter(has.get, has))

    @property
    def integer_registers(self) -> int:
        """Of a microcontroller, beside those for addresses and counters. Otherwise 0."""
        if self.vector_bytes or self.arch == "gpu":
            return 0
        is_thumb1 = self.cpu.startswith(("cortex-m0", "cortex-m23"))
        return 24 if self.arch != "thumb" else 4 if is_thumb1 else 10

    def lanes(self, element_bytes: int) -> int:
        return max(1, self.vector_bytes // element_bytes)


def _family(template: Machine, names: str, dot_features: str = "") -> dict[str, Machine]:
    template = replace(template, dot_features=tuple(dot_features.split()))
    return {name: replace(template, cpu=name) for name in names.split()}


_SSE = Machine("", "x86_64", vector_bytes=16, registers=16, chains=8)
_AVX2 = Machine("", "x86_64", vector_bytes=32, registers=16, chains=8)
_AVX512 = Machine("", "x86_64", vector_bytes=64, registers=32, chains=8, l2_bytes=1024 * KIB)
_NEON = Machine("", "aarch64", vector_bytes=16, registers=32, chains=16, l1_bytes=64 * KIB)
_SOFT_FLOAT = Machine("", "thumb", vector_bytes=0, registers=4, chains=1, has_fpu=False)
_SCALAR_FPU = Machine("", "thumb", vector_bytes=0, registers=32, chains=2, has_dsp=True)

MACHINES = {
    **_family(_SSE, "x86-64 x86-64-v2"),
    **_family(_AVX2, "x86-64-v3 haswell broadwell skylake znver1 znver2 znver3"),
    **_family(_AVX2, "alderlake raptorlake sierraforest", "avxvnni"),
    **_family(_AVX512, "x86-64-v4 skylake-avx512"),
    **_family(_AVX512, "cascadelake icelake-server", "avx512vnni"),
    **_family(
        _AVX512,
        "sapphirerapids emeraldrapids graniterapids znver5",
        "avxvnni avx512vnni avx512bf16",
    ),
    **_family(_AVX512, "znver4", "avx512vnni avx512bf16"),
    **_family(_NEON, "cortex-a72 a64fx"),
    **_family(_NEON, "cortex-a76 neoverse-n1", "dotprod"),
    **_family(_NEON, "neoverse-n2 neoverse-v1 neoverse-v2 neoverse-v3", "dotprod bf16"),
    **_family(_SOFT_FLOAT, "cortex-m0 cortex-m3"),
    **_family(_SCALAR_FPU, "cortex-m4 cortex-m7 cortex-m33"),
    **_family(replace(_SCALAR_FPU, has_helium=True), "cortex-m55"),
}

GPU_THREAD = replace(_SCALAR_FPU, cpu="gpu-thread", arch="gpu", has_dsp=False)
"""What `--offload` schedules for: one sample, many registers and no lanes."""


def host_architecture() -> str:
    name = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)


@cache
def _native() -> Machine:
    # Imported here so that naming a processor does not load LLVM.
    from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

    arch = host_architecture()
    if sys.byteorder != "little":
        raise UsageError(f"this {arch} machine is big-endian, and rosec's code is little-endian")
    if arch == "aarch64":
        # LLVM reports few of an Arm core's features, so they go by its name.
        return replace(MACHINES.get(get_host_cpu_name(), _NEON), cpu="native")
    if arch != "x86_64":
        # The smallest tiles of any host fit whatever registers it has.
        return replace(_SSE, cpu="native", arch=arch)
    features = get_host_cpu_features()
    family = _AVX512 if features.get("avx512vl") else _AVX2 if features.get("avx2") else _SSE
    return replace(family, cpu="native", dot_features=(*filter(features.get, DOT_FEATURES[arch]),))


def machine_for(cpu: str) -> Machine:
    if cpu == "native":
        return _native()
    if cpu == GPU_THREAD.cpu:
        return GPU_THREAD
    if "," in cpu:
        return _cluster(cpu)
    if cpu not in MACHINES:
        raise UsageError(f"unknown CPU '{cpu}'; choose from native, {', '.join(MACHINES)}")
    return MACHINES[cpu]


def _cluster(cpu: str) -> Machine:
    members = [*map(machine_for, cpu.split(","))]
    if any(each.cpu not in MACHINES for each in members):
        raise UsageError(f"a list of processors takes their names, and '{cpu}' has another word")
    if {each.arch for each in members} not in ({"x86_64"}, {"aarch64"}):
        raise UsageError(f"the processors of '{cpu}' are not all x86-64 or all AArch64")

    def ability(machine: Machine) -> tuple[int, int, bool]:
        return machine.vector_bytes, len(machine.dot_features), machine.cpu != "x86-64"

    # Of those with the same instructions, only the first could ever be chosen.
    distinct = {(ability(x), x.dot_features): x for x in reversed(members)}
    ordered = sorted(distinct.values(), key=ability, reverse=True)
    return replace(_SSE if members[0].arch == "x86_64" else _NEON, cpu=cpu, members=(*ordered,))
