"""An int8 model and what it has lost, as plain data. It loads no library."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from rosec.text import printable, shortened

if TYPE_CHECKING:
    from onnx import ModelProto

_LAYERS_SHOWN = 5
_LONGEST_NAME = 60


@dataclass(frozen=True)
class OutputError:
    """Of one output of the int8 model against the float model's, on the held-out samples."""

    name: str
    snr: float | None
    """In decibels. This and the next three are None for an output that is not real."""
    rms_error: float | None
    max_error: float | None
    max_value: float | None
    """The largest magnitude in the float model's output."""
    agreement: float | None
    """The share of vectors whose arg-max is the same; or of integers and labels, that are equal."""

    def __str__(self) -> str:
        agreement = f"{math.floor(1000 * (self.agreement or 0) + 1e-9) / 10:g}%"
        if self.snr is None:
            return f"output '{printable(self.name)}': {agreement} of its values are the same"
        return (
            f"output '{printable(self.name)}': SNR {self.snr:.1f} dB; error {self.rms_error:.2g} "
            f"RMS and {self.max_error:.2g} at worst, in values up to {self.max_value:.3g}"
            + f"; the same arg-max in {agreement}"
            * (self.agreement is not None)
        )


@dataclass(frozen=True)
class LayerError:
    """Signal-to-noise ratios at a node's result, in decibels."""

    name: str
    operator: str
    snr: float
    """Given the float model's operands: the loss to rounding those, its weights and its result."""
    cumulative_snr: float
    """In the int8 model, with the loss of all before it."""


@dataclass(frozen=True)
class Quantization:
    """What `quantize_model` returns."""

    model: ModelProto = field(repr=False)
    quantizer: str
    calibration_samples: int
    held_out_samples: int
    outputs: tuple[OutputError, ...]
    layers: tuple[LayerError, ...]
    """The worst first."""
    float_layers: tuple[str, ...]
    """The nodes whose weights are still floats."""

    def summary(self) -> dict[str, Any]:
        """For `NAME.json`, which has no way to write an infinity."""

        def finite(value: object) -> object:
            return None if isinstance(value, float) and not math.isfinite(value) else value

        return {
            "quantizer": self.quantizer,
            "calibration_samples": self.calibration_samples,
            "held_out_samples": self.held_out_samples,
            "outputs": [{k: finite(v) for k, v in asdict(each).items()} for each in self.outputs],
        }

    def __str__(self) -> str:
        return "\n  ".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield (
            f"quantised to int8 on {self.calibration_samples:,} samples; "
            f"against the float model on {self.held_out_samples:,} more:"
        )
        yield from map(str, self.outputs)
        yield "SNR alone  cumulative  the layers that lose the most"
        for each in self.layers[:_LAYERS_SHOWN]:
            name = shortened(each.name, _LONGEST_NAME)
            yield f"{each.snr:6.1f} dB  {each.cumulative_snr:7.1f} dB  {name} ({each.operator})"
        if self.float_layers:
            names = [shortened(each, _LONGEST_NAME) for each in self.float_layers[:_LAYERS_SHOWN]]
            more = len(self.float_layers) - len(names)
            yield f"left in float: {', '.join(names)}" + f", and {more} more" * (more > 0)
