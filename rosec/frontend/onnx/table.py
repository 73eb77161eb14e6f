"""The table of operators, by domain, name and opset.

An operator is a function. A node's inputs are its positional arguments, with None for those left
out, and the node's attributes are its keyword arguments, so what it does not name is refused.
ONNX's schema supplies the defaults. It may also name `opset`, `outputs` for the number of
results that the node has, and `noise` for its random numbers.
"""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import onnx

F = TypeVar("F", bound=Callable[..., Any])

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"
QONNX = "qonnx.custom_op.general"
OLDEST_OPSET = 7


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    since: int
    wide: bool
    structured: bool

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.build).parameters

    @property
    def forwards_attributes(self) -> bool:
        """Whether it hands attributes on to a shared function, which names them in turn."""
        return any(p.kind == p.VAR_KEYWORD for p in self.parameters.values())


_TABLE: dict[tuple[str, str], list[Operator]] = {}


def operator(
    *names: str, since: int = 1, domain: str = "", wide: bool = False, structured: bool = False
) -> Callable[[F], F]:
    """Define operators from opset `since` on.

    A `wide` one computes float16 in float32. A `structured` one takes sequences as well as tensors.
    """

    def define(build: F) -> F:
        for name in names:
            _TABLE.setdefault((domain, name), []).append(Operator(build, since, wide, structured))
        return build

    return define


@cache
def _table() -> dict[tuple[str, str], list[Operator]]:
    importlib.import_module("rosec.frontend.onnx.operators")
    return _TABLE


def find_operator(domain: str, name: str, opset: int) -> Operator | None:
    versions = [entry for entry in _table().get((domain, name), []) if entry.since <= opset]
    return max(versions, key=lambda entry: entry.since, default=None)


@cache
def find_schema(domain: str, name: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(name, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def has_body(schema: onnx.defs.OpSchema) -> bool:
    """Whether ONNX defines the operator through others."""
    written: Any = schema
    return bool(written.has_function or written.has_context_dependent_function)


def qualified(domain: str, name: str) -> str:
    return f"{domain}.{name}" if domain else name


def operator_names() -> list[str]:
    """Every operator that has a definition, here or as an ONNX function, after its domain."""
    bodies = {(s.domain, s.name) for s in onnx.defs.get_all_schemas() if has_body(s)}
    return sorted(qualified(*key) for key in bodies | _table().keys())
