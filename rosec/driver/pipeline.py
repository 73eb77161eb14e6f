"""Runs the passes of one compilation, and lets others watch."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from rosec.dialects import make_context
from rosec.driver.dumps import IMPORT, Dump, folder_of, later_dumps, spelled
from rosec.errors import UsageError
from rosec.options import Options
from rosec.passes import PASSES, remarks
from rosec.targets import target_for

LIBRARY = "library"
"""What a stage is of, once the networks have been linked."""

REQUIRED = frozenset(
    {
        *("lower-to-kernels", "insert-copies", "tile-batch-reproducibly", "lower-to-loops"),
        *("keep-state", "legalize-types", "expand-math", "plan-memory", "check-memory"),
        *("form-functions", "allocate-scratch", "form-state", "form-weights", "share-constants"),
        *("add-entries", "add-firmware-entries", "add-self-test", "infer-effects"),
        *("form-image", "add-image-entries", "dispatch-by-cpu", "join-overlaps"),
        *("tile-threads", "choose-gpu-schedule", "place-block-scratch", "add-barriers"),
        *("add-gpu-entries", "grow-rooms"),
        *("sum-gradient", "keep-parameters", "form-parameters", "add-firmware-optimizers"),
    }
)
"""The passes that cannot be switched off. Without any other, the code is slower but still right."""


@dataclass(frozen=True)
class Stage:
    """The IR between two passes. The next pass changes `module` in place: clone it to keep it."""

    function: str
    """`run`, a derivative, a form of one for empty calls, or `LIBRARY`.

    Each has a module and a pipeline of its own.
    """
    module: ModuleOp
    done: tuple[ModulePass, ...]
    remaining: tuple[ModulePass, ...]
    seconds: float = 0.0
    """What the last pass took."""
    remarks: tuple[str, ...] = ()
    """Why it left things alone."""

    @property
    def number(self) -> int:
        return len(self.done)

    @property
    def name(self) -> str:
        """The pass that has just run, or `IMPORT`."""
        return self.done[-1].name if self.done else IMPORT

    def dump(self, name: str | None) -> Dump:
        return Dump(self.module, name, spelled(self.done), spelled(self.remaining))


Observer: TypeAlias = Callable[[Stage], None]

_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show `observer` every stage of whatever this thread compiles meanwhile."""
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)


def passes_for(options: Options, function: str = "run") -> tuple[ModulePass, ...]:
    for name in options.disabled_passes:
        if name not in PASSES or name in REQUIRED:
            fault = "is needed" if name in PASSES else "is not a pass"
            optional = ", ".join(each for each in PASSES if each not in REQUIRED)
            raise UsageError(f"'{name}' {fault}; these can be switched off: {optional}")
    target = target_for(options).for_network(function)
    passes = target.library_passes() if function == LIBRARY else target.network_passes()
    return tuple(s for s in passes if s.name not in options.disabled_passes)


def pipeline_text(options: Options) -> str:
    """The passes that these options run, as `rosec-opt -p` takes them."""
    return spelled([*passes_for(options), *passes_for(options, LIBRARY)])


def stages(
    module: ModuleOp, passes: Sequence[ModulePass], function: str = "run", start: int = 0
) -> Iterator[Stage]:
    """Apply the passes from number `start` on, pausing before the first and after each."""
    context, passes = make_context(), tuple(passes)
    yield Stage(function, module, passes[:start], passes[start:])
    for number, step in enumerate(passes[start:], start + 1):
        with remarks.collecting() as said:
            began = time.perf_counter()
            step.apply(context, module)
            seconds = time.perf_counter() - began
        distinct = tuple(dict.fromkeys(said))
        yield Stage(function, module, passes[:number], passes[number:], seconds, distinct)


def run_passes(module: ModuleOp, options: Options, function: str = "run", start: int = 0) -> None:
    for stage in stages(module, passes_for(options, function), function, start):
        if options.dump_ir is not None:
            path = folder_of(options.dump_ir, function) / f"{stage.number:02}-{stage.name}.mlir"
            stale = later_dumps(path.parent, stage.number, PASSES)
            stage.dump(options.name).write(path, stale)
        for observer in _observers.get():
            observer(stage)
