"""What a compilation starts from: a model, its file, or the int8 model that `--quantize` made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rosec.options import Options
from rosec.quantizing.report import Quantization

if TYPE_CHECKING:
    from onnx import ModelProto

    from rosec.frontend import Model


@dataclass(frozen=True)
class Quantized:
    origin: Path | Model
    """What the user gave, which the code is named after and says that it came from."""
    float_model: ModelProto
    quantization: Quantization
    frozen: tuple[str, ...] = ()
    """What `--freeze` comes to in the int8 model, whose tensors have other names."""

    def unwrapped(self, options: Options) -> tuple[ModelProto, Options]:
        """The int8 model, and the options still to act: bound inputs are weights by now."""
        shapes = {name: shape for name, shape in options.shapes.items() if name not in options.bind}
        options = replace(options, quantize={}, bind={}, shapes=shapes, freeze=self.frozen)
        return self.quantization.model, options


Source: TypeAlias = "Path | Model | Quantized"


def stem_of(source: Source) -> str:
    origin = source.origin if isinstance(source, Quantized) else source
    return origin.stem if isinstance(origin, Path) else "net"
