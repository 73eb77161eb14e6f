"""What the schedule and the build need to know about a processor."""

import platform
import sys
from collections.abc import Sequence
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
    """`x86_64`, `aarch64`, `thumb`, `riscv32` or `gpu`, or what another host calls itself."""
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
    """Arm's instructions on two halves of a word, and on its bytes."""
    has_helium: bool = False
    """Arm's vector extension for Cortex-M, which integers use."""
    dot_features: tuple[str, ...] = ()
    """Those of `DOT_FEATURES` that it has."""
    members: tuple["Machine", ...] = ()
    """If `cpu` is a list: its processors, the ablest first. All else is then their baseline's."""

    @property
    def is_microcontroller(self) -> bool:
        return self.arch in ("thumb", "riscv32")

    @property
    def core(self) -> str:
        """Without options such as `+nofp`."""
        return self.cpu.partition("+")[0]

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
        if not self.is_microcontroller:
            return 0
        is_thumb1 = self.core in ("cortex-m0", "cortex-m0plus", "cortex-m23")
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
    **_family(_SOFT_FLOAT, "cortex-m0 cortex-m0plus cortex-m3 cortex-m23"),
    **_family(_SCALAR_FPU, "cortex-m4 cortex-m7 cortex-m33"),
    **_family(replace(_SCALAR_FPU, has_helium=True), "cortex-m55 cortex-m85"),
    **_family(replace(_SOFT_FLOAT, arch="riscv32"), "rv32imc"),
    **_family(replace(_SCALAR_FPU, arch="riscv32", has_dsp=False), "rv32imafc"),
}
MICROCONTROLLERS = tuple(name for name, each in MACHINES.items() if each.is_microcontroller)
HOSTS = ("native", *(name for name in MACHINES if name not in MICROCONTROLLERS))

_CORE_OPTIONS = {
    "cortex-m4": ("nofp",),
    "cortex-m7": ("nofp", "nofp.dp"),
    "cortex-m33": ("nofp", "nodsp"),
    "cortex-m55": ("nofp", "nodsp", "nomve", "nomve.fp"),
    "cortex-m85": ("nofp", "nodsp", "nomve", "nomve.fp", "nopacbti"),
}
"""The parts that a chip may leave out, as GCC's `-mcpu` spells them."""

GPU_THREAD = replace(_SCALAR_FPU, cpu="gpu-thread", arch="gpu", has_dsp=False)
"""What `--offload` schedules for: one sample, many registers and no lanes."""
GPU = replace(GPU_THREAD, cpu="gpu")
"""Of any make. Its own compiler is told the architecture."""
BLOCK_THREADS = 128
"""Whole warps of every make, and few enough that each thread may have all its 255 registers."""
BLOCK_SHARED_BYTES = 48 * KIB
"""What a block gets on every GPU without asking for more."""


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


def machine_for(cpu: str, offered: Sequence[str] = (*HOSTS, *MICROCONTROLLERS)) -> Machine:
    """`offered` is what the message lists, if there is no such processor."""
    if cpu == "native":
        return _native()
    if cpu in (GPU_THREAD.cpu, GPU.cpu):
        return replace(GPU, cpu=cpu)
    if "," in cpu:
        return _cluster(cpu, offered)
    core, *options = cpu.split("+")
    if core in _CORE_OPTIONS:
        return _without(MACHINES[core], options)
    if cpu not in MACHINES:
        raise UsageError(f"unknown CPU '{cpu}'; choose from {', '.join(offered)}")
    return MACHINES[cpu]


def _without(machine: Machine, options: Sequence[str]) -> Machine:
    known = _CORE_OPTIONS[machine.cpu]
    if wrong := [each for each in options if each not in known]:
        listed = ", ".join(f"+{each}" for each in known)
        raise UsageError(f"{machine.cpu} has no option '+{wrong[0]}'; choose from {listed}")
    return replace(
        _SOFT_FLOAT if "nofp" in options else machine,
        cpu="+".join([machine.cpu, *options]),
        has_dsp="nodsp" not in options,
        # Helium's integers need the DSP extension, but no FPU.
        has_helium=machine.has_helium and {"nodsp", "nomve"}.isdisjoint(options),
    )


def _cluster(cpu: str, offered: Sequence[str]) -> Machine:
    members = [machine_for(each, offered) for each in cpu.split(",")]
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
