"""The files of `--dump-ir`: IR with all its data, under comments that say how far it has come."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException, ParseError

from rosec.artifact.replacing import (
    EDITED,
    FOREIGN,
    digest,
    has_digest,
    plain_content,
    refuse,
    replace_files,
    why_not_plain,
)
from rosec.dialects import make_context, to_text
from rosec.dialects.lib import is_library
from rosec.errors import RosecError, summary
from rosec.passes.levels import verify_level

IMPORT = "import"
"""The name of the stage before the first pass."""
_SEAL = b"\n// sha256: "


def spelled(passes: Iterable[ModulePass]) -> str:
    """As `rosec-opt -p` takes them."""
    return ",".join(str(step.spec()) for step in passes)


def folder_of(root: Path, function: str) -> Path:
    return root if function == "run" else root / function


def later_dumps(folder: Path, after: int, passes: Collection[str]) -> list[Path]:
    """Those of an earlier compilation, whose passes may have had other numbers."""
    paths = folder.glob("[0-9][0-9]-*.mlir")
    return [path for path in paths if int(path.name[:2]) > after and path.stem[3:] in passes]


def _why_it_stays(path: Path) -> str | None:
    if not os.path.lexists(path):
        return None
    if (content := plain_content(path)) is None:
        return why_not_plain(path)
    text, seal, wanted = content.rpartition(_SEAL)
    if seal:
        return None if has_digest(text, wanted.decode(errors="replace").strip()) else EDITED
    # Version 0.1.0 wrote the heading alone.
    return None if re.match(rb"(// name: .+\n)?// (done|remaining): ", content) else FOREIGN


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

    def write(self, path: Path, stale: Sequence[Path] = ()) -> None:
        """The last line is a digest of the others, by which an edited dump is told."""
        content = self.text().encode()
        files = {path.name: content + _SEAL + f"{digest(content)}\n".encode()}
        obstacles = {each: why for each in (path, *stale) if (why := _why_it_stays(each))}
        # It may be the edited file from which this compilation resumes.
        with suppress(RosecError, UnicodeDecodeError):
            if obstacles.get(path) == EDITED and Dump.read(path).text().encode() == content:
                del obstacles[path], files[path.name]
        refuse(obstacles)
        replace_files(path.parent, files, [each.name for each in stale])

    @classmethod
    def read(cls, path: Path) -> Self:
        """A file without the comments has been through no pass."""
        try:
            with reading_ir():
                text = path.read_text(encoding="utf-8-sig")
                module = Parser(make_context(), text, str(path)).parse_module()
                module.verify()
                verify_level(module)
        except (ParseError, DiagnosticException) as error:
            raise refusal(error) from error
        if not isinstance(module.body.block.last_op, FuncOp) and not is_library(module):
            raise RosecError(f"{path} does not end with a function")
        fields = dict(re.findall(r"^// (name|done|remaining): (.+)$", text, re.MULTILINE))
        return cls(module, fields.get("name"), fields.get("done", ""), fields.get("remaining", ""))
