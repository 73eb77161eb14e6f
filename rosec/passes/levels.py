"""The levels of the IR: what is legal in each, and which of them a pass takes."""

from enum import IntEnum

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from rosec.dialects import lib
from rosec.errors import UsageError


class Level(IntEnum):
    NN = 0
    """Operations on whole tensors. Microkernels may stand among them."""
    KERNEL = 1
    """Loop nests on tensors. Of `nn`, constants and control flow stay to the end."""
    LOOP = 2
    """Loops on buffers, in a function for each network and kernel."""
    LIBRARY = 3
    """The same loops in `lib` functions, with data and objects as symbols."""


_LEGAL = {
    Level.NN: {"func", "nn", "kernel.call", "kernel.empty", "kernel.require"},
    Level.KERNEL: {"func", "kernel", "scalar", "nn.constant", "nn.while", "nn.if", "nn.yield"},
    Level.LOOP: {"func", "loop", "scalar"},
    Level.LIBRARY: {"lib", "loop", "scalar"},
}
"""Whole dialects, and single operations."""
_GONE = {Level.LIBRARY: {"loop.alloc", "loop.require"}}
"""The exceptions in those dialects."""
_OF_FOLDER = {
    "nn": (Level.NN, Level.KERNEL),
    "kernel": (Level.NN, Level.KERNEL),
    "schedule": (Level.NN, Level.KERNEL),
    "loop": (Level.LOOP,),
    "library": (Level.LIBRARY,),
}
_WAY_TO = {
    Level.KERNEL: "lower-to-kernels",
    Level.LOOP: "lower-to-loops",
    Level.LIBRARY: "form-functions",
}


def level_of(module: ModuleOp) -> Level | None:
    """None for a module that has nothing but empty functions, which any pass may take."""
    if lib.is_library(module):
        return Level.LIBRARY
    return max(
        (each for each in map(_first_level, module.walk()) if each is not None), default=None
    )


def _first_level(op: Operation) -> Level | None:
    if op.dialect_name() == "loop":
        return Level.LOOP
    if op.dialect_name() == "kernel" and op.regions:
        return Level.KERNEL
    return Level.NN if op.dialect_name() in ("nn", "kernel") else None


def verify_level(module: ModuleOp) -> None:
    if (level := level_of(module)) is None:
        return
    for op in module.body.walk():
        if _LEGAL[level].isdisjoint((op.dialect_name(), op.name)) or op.name in _GONE.get(
            level, ()
        ):
            raise VerifyException(f"{op.name} is not legal in the {level.name.lower()} level")


def levels_taken_by(step: ModulePass) -> tuple[Level, ...]:
    """Those that it states as `takes`, or else those of its folder."""
    folder = type(step).__module__.rpartition(".")[0].removeprefix("rosec.passes.")
    return getattr(step, "takes", None) or _OF_FOLDER.get(folder, tuple(Level))


def check_level(step: ModulePass, module: ModuleOp) -> None:
    """On loops, a pass that is for tensors would drop every store."""
    level, taken = level_of(module), levels_taken_by(step)
    if level is None or level in taken:
        return
    if level < taken[0]:
        raise UsageError(
            f"{step.name} works on the {taken[0].name.lower()} level: run {_WAY_TO[taken[0]]} first"
        )
    raise UsageError(
        f"{step.name} works on the {taken[-1].name.lower()} level: "
        f"run it before {_WAY_TO[Level(taken[-1] + 1)]}"
    )
