"""The options of a custom operator. The converter writes them as a map in a FlexBuffer."""

import struct

from flatbuffers import flexbuffers  # type: ignore[import-untyped]

from rosec.building.builder import check

_MOST_OPTIONS = 32
_LARGEST = 2**31 - 1


def read_custom_options(content: bytes) -> dict[str, int | None]:
    """Nothing, where the bytes are no such map: another operator's may be in any format."""
    try:
        options = flexbuffers.GetRoot(content).AsMap
        if len(options) > _MOST_OPTIONS:
            return {}
        keys, values = options.Keys, options.Values
        pairs = ((keys[at].AsKey, values[at]) for at in range(len(options)))
        return {key: x.AsInt if x.IsInt or x.IsBool else None for key, x in pairs}
    except (struct.error, TypeError, ValueError, LookupError, OverflowError):
        return {}


def check_range(name: str, value: int, low: int = 0, high: int = _LARGEST) -> None:
    check(low <= value <= high, f"its {name} is {value}, and must be from {low} to {high}")
