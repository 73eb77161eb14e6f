"""QONNX's quantisers, as Brevitas and QKeras's converter write them. Their results stay floats."""

from collections.abc import Callable

from rosec.building.builder import check, choose
from rosec.building.tensor import Tensor, apply, scalar, where
from rosec.frontend import known
from rosec.frontend.formulas import ceil, clamp, floor, round_to_even
from rosec.frontend.onnx.table import QONNX, operator

_MOST_BITS = 64

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "ROUND": round_to_even,
    "HALF_EVEN": round_to_even,
    "CEIL": ceil,
    "FLOOR": floor,
    "UP": lambda x: apply("copysign", ceil(abs(x)), x),
    "DOWN": lambda x: apply("copysign", floor(abs(x)), x),
    "HALF_UP": lambda x: apply("copysign", floor(abs(x) + 0.5), x),
    "HALF_DOWN": lambda x: apply("copysign", ceil(abs(x) - 0.5), x),
}


def _bipolar(x: Tensor) -> Tensor:
    return where(x >= 0, scalar(1, x.dtype), -1)


@operator("Quant", "IntQuant", domain=QONNX, wide=True)
def quant(
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    bit_width: Tensor,
    *,
    signed: int,
    narrow: int,
    rounding_mode: str = "ROUND",
) -> Tensor:
    rounded = choose("rounding_mode", rounding_mode.upper(), _ROUNDINGS)
    bits = known.number(bit_width, "bit width")
    check(bits in range(1, _MOST_BITS + 1), f"its bit width must be whole, from 1 to {_MOST_BITS}")
    zero, levels, spared = zero.cast(x.dtype), 2.0**bits, bool(narrow)
    steps = x / scale + zero
    if signed and bits == 1:
        return (_bipolar(steps) - zero) * scale
    low, high = (spared - levels / 2, levels / 2 - 1) if signed else (0, levels - 1 - spared)
    return (rounded(clamp(steps, low, high)) - zero) * scale


@operator("BipolarQuant", domain=QONNX, wide=True)
def bipolar_quant(x: Tensor, scale: Tensor) -> Tensor:
    return _bipolar(x) * scale
