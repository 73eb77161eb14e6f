"""Finds out where a bug in rosec struck: the pass, the node, and IR that shows it again."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import IRNode, Operation, SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import loop, nn
from rosec.dialects.base import node_of
from rosec.driver.dumps import spelled
from rosec.driver.pipeline import Stage, observing
from rosec.errors import InternalError, Reproducer
from rosec.options import Options
from rosec.passes.levels import verify_level
from rosec.targets import target_for

_PRINTING_OPTIONS = (
    *("name", "fortran_compiler", "layout", "offload"),
    *("parallel", "reproducible", "stateless", "max_ram"),
)


class Witness:
    """Verifies each stage that it sees, and keeps a copy of the last sound one."""

    def __init__(self, options: Options, verifies: bool = True) -> None:
        self._options, self._verifies = options, verifies
        self._sound: dict[IRNode, Stage] = {}
        """By the module that it is a copy of: each function has its own, and the latest is last."""
        self._invalid: Stage | None = None

    @property
    def has_seen_any(self) -> bool:
        return bool(self._sound or self._invalid)

    def see(self, stage: Stage) -> None:
        if self._verifies:
            self._invalid = stage
            stage.module.verify()
            verify_level(stage.module)
            self._invalid = None
        self._sound[stage.module] = replace(stage, module=stage.module.clone())

    def report(self, error: Exception) -> InternalError:
        node = _node_behind(error)
        if self._invalid is not None and not self._invalid.done:
            return InternalError(error, f"the IR of '{self._invalid.function}' as built", node)
        if not self._sound:
            return InternalError(error, "the importer", node)
        roots = (op.get_toplevel_object() for op in _operations(error))
        module = next((root for root in roots if root in self._sound), [*self._sound][-1])
        sound = self._sound[module]
        if sound.remaining:
            place = f"pass '{sound.remaining[0].name}'"
            arguments: tuple[str, ...] = ("-p", spelled(sound.remaining[:1]))
        else:
            place, arguments = f"the {self._options.target} back end", _back_end(self._options)
        return InternalError(
            error, place, node, Reproducer(sound.dump(self._options.name).text, arguments)
        )


def investigate(
    error: Exception, compile: Callable[[], object], load: Callable[[], ModuleOp], options: Options
) -> InternalError:
    """Compile once more, before a witness. A compilation that succeeds pays nothing for this."""
    witness = Witness(options)
    try:
        with observing(witness.see):
            compile()
    except Exception as repeated:
        steps = [each for each in _variables(repeated) if isinstance(each, ModulePass)]
        # `differentiate` runs before any pipeline, on the model as it was imported.
        if steps and not witness.has_seen_any:
            witness.see(Stage("run", load(), (), (steps[-1],)))
        return witness.report(repeated)
    return InternalError(error, "one of two identical compilations", _node_behind(error))


def _back_end(options: Options) -> tuple[str, ...]:
    """The arguments with which `rosec-opt` prints IR as these options do."""
    arguments = ["-t", options.target, f"--cpu={target_for(options).machine.cpu}"]
    defaults = Options(options.target)
    for field in _PRINTING_OPTIONS:
        if (value := getattr(options, field)) != getattr(defaults, field):
            flag = "--" + field.replace("_", "-")
            arguments.append(flag if value is True else f"{flag}={value}")
    return tuple(arguments)


def _variables(error: Exception) -> Iterator[object]:
    """Those of the frames that `error` left, innermost first."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        yield from frame.f_locals.values()


def _operations(error: Exception) -> Iterator[Operation]:
    held = (each.owner if isinstance(each, SSAValue) else each for each in _variables(error))
    return (op for op in held if isinstance(op, Operation))


def _node_behind(error: Exception) -> str:
    """The source of what the innermost function that held an operation was working on."""
    if isinstance(node := vars(error).get("node"), str):
        return node
    ops = _operations(error)
    layers = (op for op in ops if not isinstance(op, nn.ConstantOp | loop.ConstantOp))
    return next(filter(None, map(node_of, layers)), "")
