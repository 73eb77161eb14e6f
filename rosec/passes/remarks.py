"""How a pass says why it left something alone. `--remarks` prints what it says."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

from rosec.dialects.base import node_of

_collected: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


def title(op: Operation) -> str:
    return repr(node) if (node := node_of(op)) else "an unnamed kernel"


def remark(op: Operation | None, text: str) -> None:
    """About one operation, or about the whole model."""
    if (remarks := _collected.get()) is not None:
        remarks.append(text if op is None else f"{title(op)}: {text}")


@contextmanager
def collecting() -> Iterator[list[str]]:
    remarks: list[str] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)
