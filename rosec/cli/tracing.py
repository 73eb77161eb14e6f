"""What `rosec` and `rosec-opt` can print about each pass, on standard error."""

import difflib
import sys
from collections import Counter
from io import StringIO

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from rosec.dialects import kernel
from rosec.dialects.base import source_name
from rosec.dialects.types import ShapedType
from rosec.driver.pipeline import Stage
from rosec.passes.rewriting import identifier


def print_remarks(stage: Stage) -> None:
    function = "" if stage.function == "run" else f" of {stage.function}"
    for remark in stage.remarks:
        print(f"{stage.name}{function}: {remark}", file=sys.stderr)


def print_ir(stage: Stage) -> None:
    if stage.done:
        print(f"// IR after {stage.name}:\n{stable_text(stage.module)}", file=sys.stderr)


class Differ:
    """Prints what each pass changed."""

    def __init__(self) -> None:
        self._before: list[str] = []

    def __call__(self, stage: Stage) -> None:
        after = stable_text(stage.module).splitlines()
        if stage.done:
            labels = f"before {stage.name}", f"after {stage.name}"
            lines = difflib.unified_diff(self._before, after, *labels, lineterm="")
            print("\n".join(lines) or f"// {stage.name} changed no line", file=sys.stderr)
        self._before = after


class Stopwatch:
    """Prints each pass's time and the size of its result, and at the end their sum."""

    def __init__(self) -> None:
        self._total = 0.0

    def __call__(self, stage: Stage) -> None:
        self._total += stage.seconds
        if stage.done:
            size = sum(1 for _ in stage.module.walk())
            line = f"{stage.seconds * 1000:9.1f} ms {size:8} operations  {stage.name}"
            print(line, file=sys.stderr)
        if not stage.remaining:
            print(f"{self._total * 1000:9.1f} ms in all", file=sys.stderr)


def stable_text(module: ModuleOp) -> str:
    """With names that a change elsewhere leaves alone, where numbers would all shift."""
    stream = StringIO()
    _StablePrinter(stream).print_op(module)
    return stream.getvalue()


class _StablePrinter(Printer):
    """A tensor is named after its node, and scalars are numbered within their kernel."""

    def __init__(self, stream: StringIO) -> None:
        super().__init__(stream)
        self._names: dict[SSAValue, str] = {}
        self._counts: Counter[tuple[Operation | None, str]] = Counter()

    def print_ssa_value(self, value: SSAValue) -> str:
        if value not in self._names:
            stem, scope = _stem(value), _scope(value)
            count = self._counts[scope, stem]
            self._counts[scope, stem] += 1
            self._names[value] = f"{stem}.{count}".lstrip(".") if count or not stem else stem
        self.print_string(f"%{self._names[value]}")
        return self._names[value]


def _stem(value: SSAValue) -> str:
    if value.name_hint or not isinstance(value.type, ShapedType):
        return value.name_hint or ("" if isinstance(value.owner, Operation) else "i")
    if not isinstance(value.owner, Operation):
        return "arg"
    # A fused kernel lists its nodes, and its result is that of the last.
    return identifier(source_name(value.owner).split(", ")[-1], "t")


def _scope(value: SSAValue) -> Operation | None:
    op = value.owner.parent_op()
    while op is not None and not isinstance(op, kernel.GenericOp | func.FuncOp):
        op = op.parent_op()
    return op
