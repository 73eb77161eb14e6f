"""Turning a model's names, which are any text, into identifiers and comments."""

import re
from collections.abc import Iterable

from rosec.backends.reserved import RESERVED
from rosec.errors import UsageError

LONGEST_NAME = 40
_LONGEST_STEM = 32
_LONGEST_COMMENT = 240


def _squeeze(text: str) -> str:
    """Letters and digits, with one underscore for each run of anything else."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def default_name(stem: str) -> str:
    """NAME for a model file with this stem."""
    is_identifier = re.fullmatch(r"[A-Za-z]\w*", stem, re.ASCII)
    name = stem if is_identifier else _squeeze(stem) or "model"
    name = (name if name[0].isalpha() else f"model_{name}")[:LONGEST_NAME]
    return f"{name}_model" if name.lower() in RESERVED else name


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise UsageError(f"the name {name!r} must be a letter, then letters, digits or underscores")
    if len(name) > LONGEST_NAME:
        raise UsageError(f"the name '{name}' is longer than {LONGEST_NAME} characters")
    if name.lower() in RESERVED:
        raise UsageError(
            f"the name '{name}' clashes with a keyword, an intrinsic or a standard header of "
            f"Fortran or C; try '{name}_model'"
        )


def comment_text(text: str, longest: int = _LONGEST_COMMENT) -> str:
    """Printable ASCII that neither ends a comment nor continues it, in any of the languages."""
    text = re.sub(r"[^ -~]|\\|\*(?=/)|(?<=/)\*|\?(?=\?)|\$", "_", text)
    return text if len(text) <= longest else text[: longest - 3] + "..."


class Namespace:
    """Hands out identifiers that are legal and distinct in every target language.

    They are in lower case, since Fortran ignores case and C's macros are in upper case.
    """

    def __init__(self, taken: Iterable[str] = (), outer: "Namespace | None" = None) -> None:
        self._taken = {name.lower() for name in taken}
        self._outer = outer
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken or name in (RESERVED if self._outer is None else self._outer)

    def claim(
        self, wish: str, fallback: str = "v", prefix: str = "", longest: int = _LONGEST_STEM
    ) -> str:
        """The free identifier nearest to `wish`. A long one keeps its end, which says the most."""
        stem = _squeeze(_squeeze(wish)[-longest:]).lower() or fallback
        stem = prefix + stem if prefix or stem[0].isalpha() else f"{fallback}_{stem}"
        if stem in self:
            return self.numbered(f"{stem}_", first=2)
        self._taken.add(stem)
        return stem

    def numbered(self, stem: str, first: int = 1) -> str:
        number = self._counts.get(stem, first)
        while f"{stem}{number}" in self:
            number += 1
        self._counts[stem] = number + 1
        self._taken.add(f"{stem}{number}")
        return f"{stem}{number}"

    def release(self, name: str) -> None:
        self._taken.remove(name)
