"""What can be compiled for. It loads no library until a target is asked for its work."""

from rosec.errors import UsageError
from rosec.options import Options
from rosec.targets.base import Target
from rosec.targets.gpu import Gpu
from rosec.targets.host import C, Fortran, Llvm
from rosec.targets.mcu import Mcu

__all__ = ["TARGETS", "Target", "target_for"]

TARGETS: dict[str, type[Target]] = {each.name: each for each in (Fortran, Mcu, Llvm, C, Gpu)}


def target_for(options: Options) -> Target:
    """Options that do not suit their target raise `UsageError`."""
    if options.target not in TARGETS:
        raise UsageError(f"unknown target '{options.target}'; choose from {', '.join(TARGETS)}")
    return TARGETS[options.target](options)
