"""The files of `--dump-ir`: IR with all its data, under comments that say how far it has come."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException, ParseError

from rosec.dialects import make_context, to_text
from rosec.errors import RosecError, summary

IMPORT = "import"
"""The name of the stage before the first pass."""


def spelled(passes: Iterable[ModulePass]) -> str:
    """As `rosec-opt -p` takes them."""
    return ",".join(str(step.spec()) for step in passes)


def folder_of(root: Path, function: str) -> Path:
    return root if function == "run" else root / function


def refusal(error: Exception) -> RosecError:
    """For IR that does not parse or verify. xDSL keeps the place of the fault in notes."""
    return RosecError("\n".join([str(error), *getattr(error, "__notes__", [])]))


@contextmanager
def reading_ir() -> Iterator[None]:
    """Parsers and verifiers assume the kinds of their operands, which edited text may not have."""
    try:
        yield
    except (AssertionError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise RosecError(f"the IR is malformed: {summary(error)}") from error


@dataclass(frozen=True)
class Dump:
    module: ModuleOp
    name: str | None
    """Of the generated code."""
    done: str
    remaining: str

    def text(self) -> str:
        fields = {"name": self.name, "done": self.done, "remaining": self.remaining}
        heading = "".join(f"// {key}: {value}\n" for key, value in fields.items() if value)
        return heading + to_text(self.module)

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        """A file without the comments has been through no pass."""
        try:
            with reading_ir():
                text = path.read_text(encoding="utf-8-sig")
                module = Parser(make_context(), text, str(path)).parse_module()
                module.verify()
        except (ParseError, DiagnosticException) as error:
            raise refusal(error) from error
        if not isinstance(module.body.block.last_op, FuncOp):
            raise RosecError(f"{path} does not end with a function")
        fields = dict(re.findall(r"^// (name|done|remaining): (.+)$", text, re.MULTILINE))
        return cls(module, fields.get("name"), fields.get("done", ""), fields.get("remaining", ""))
