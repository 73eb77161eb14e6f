"""What `rosec inspect` finds, with the ways to show it."""

import json
from dataclasses import asdict, dataclass

from rosec.errors import RosecError
from rosec.inspection.arena_picture import as_svg
from rosec.inspection.findings import Buffer, Count, Findings, Layer, Memory, Node
from rosec.inspection.page import as_html
from rosec.inspection.terminal import as_text

__all__ = ["Buffer", "Count", "Inspection", "Layer", "Memory", "Node"]


@dataclass(frozen=True)
class Inspection(Findings):
    """Its fields are those of its JSON."""

    def to_json(self) -> str:
        return json.dumps({"format": 1, **asdict(self)}, indent=2)

    def to_html(self) -> str:
        return as_html(self)

    def to_svg(self) -> str:
        """The picture of `memory`."""
        if self.memory is None:
            raise RosecError("there is no memory plan of a fixed size to draw")
        return as_svg(self, self.memory)

    def __str__(self) -> str:
        return as_text(self)
