"""Free-form source text: procedures, comments, and lines that fit."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

INDENT = "  "
WIDTH = 100
_DEEPEST_MARGIN = 48

_WORD = re.compile(r"""(?:"[^"]*"|[^ "])+""")


def comment(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH - 4, initial_indent="! ", subsequent_indent="! ")


def string(text: str) -> str:
    """A character literal of text that `comment_text` has cleaned."""
    return '"{}"'.format(text.replace('"', "'"))


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else "" for line in lines]


def fitted(line: str) -> Iterator[str]:
    """One statement as continued lines, broken between words where that is possible."""
    statement = line.lstrip()
    if len(line) <= WIDTH or statement.startswith("!"):
        yield line
        return
    margin = " " * min(len(line) - len(statement), _DEEPEST_MARGIN)
    first, *words = _WORD.findall(statement)
    current, margin = margin + first, margin + 2 * INDENT
    for word in words:
        if len(f"{current} {word} &") > WIDTH:
            yield from _split(f"{current} &", margin)
            current = margin + word
        else:
            current += f" {word}"
    yield from _split(current, margin)


def _split(line: str, margin: str) -> Iterator[str]:
    """With an ampersand on both sides, a break may fall inside a name or a string."""
    while len(line) > WIDTH:
        cut = min(WIDTH - 1, len(line) - 4)
        yield line[:cut] + "&"
        line = f"{margin}&{line[cut:]}"
    yield line


class Declarations:
    """Variables, with those of one type and attributes in one statement."""

    _MOST_NAMES = 200
    """Keeps a statement well within the standard's 255 continuation lines."""

    def __init__(self) -> None:
        self._entities: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, attributes: str, *entities: str) -> None:
        for entity in entities:
            self._entities[attributes][entity] = None

    def lines(self) -> list[str]:
        return [
            f"{attributes} :: {', '.join([*entities][start : start + self._MOST_NAMES])}"
            for attributes, entities in self._entities.items()
            for start in range(0, len(entities), self._MOST_NAMES)
        ]


class Procedure:
    """A procedure under construction. Each is `recursive`, so that no local is ever static."""

    def __init__(self, name: str, purpose: str = "", kind: str = "pure subroutine") -> None:
        self.name, self._purpose, self._kind = name, purpose, kind
        self.suffix = ""
        self.uses: list[str] = []
        self.declarations = Declarations()
        self.body: list[str] = []
        self.dummies: dict[str, tuple[str, str]] = {}
        """The attributes and the bounds of each."""
        self.needs: set[str] = set()
        """What it calls or names, which the module may have to define."""
        self.is_interface = False
        self._depth = 1

    def dummy(self, attributes: str, name: str, bounds: str = "") -> None:
        self.dummies[name] = attributes, bounds
        self.declarations.add(attributes, f"{name}({bounds})" if bounds else name)

    def line(self, text: str) -> None:
        self.body.append(INDENT * self._depth + text)

    @property
    def is_pure(self) -> bool:
        return self._kind.startswith("pure")

    def mention(self, argument: str) -> None:
        """Use an argument that nothing else does, so that no compiler warns of it."""
        with self.nested(f"associate (not_needed => {argument})", "end associate"):
            self.line("! Nothing else uses it.")

    def call(self, callee: str, arguments: Sequence[str]) -> None:
        self.needs.add(callee)
        self.line(f"call {callee}({', '.join(arguments)})")

    @contextmanager
    def nested(self, opening: str, closing: str | None) -> Iterator[None]:
        self.line(opening)
        self._depth += 1
        yield
        self._depth -= 1
        if closing:
            self.line(closing)

    @contextmanager
    def leaving_if(self, condition: str) -> Iterator[None]:
        with self.nested(f"if ({condition}) then", "end if"):
            yield
            self.line("return")

    def lines(self, on_device: str = "") -> list[str]:
        """`on_device` is the directive that every pure procedure has under `--offload`."""
        *prefixes, keyword = self._kind.split()
        head = " ".join([*prefixes, *["recursive"] * (not self.is_interface), keyword, self.name])
        return [
            *comment(self._purpose),
            f"{head}({', '.join(self.dummies)}){self.suffix}",
            *indented([*self.uses, *["import"] * self.is_interface, *self.declarations.lines()]),
            *[INDENT + on_device] * (self.is_pure and bool(on_device)),
            *[""] * (not self.is_interface),
            *self.body,
            f"end {keyword} {self.name}",
        ]
