"""QONNX's quantisers, against the rounding of Python's `decimal`."""

import decimal

import numpy as np
import pytest
from small_models import Input, agrees, floats, one_node, refusal

from rosec.frontend.onnx.table import QONNX

X = np.arange(-24, 25, dtype=np.float32) / 8
MODES = {"ROUND": "HALF_EVEN", "CEIL": "CEILING"}
MODES |= {mode: mode for mode in ("FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")}


def quant(bits, domain=QONNX, **attributes):
    operands = Input(X), *map(np.float32, (0.5, 1, bits))
    return one_node("Quant", *operands, domain=domain, opset=1, **attributes)


def expected(mode, low, high):
    steps = [decimal.Decimal(2 * float(x) + 1).to_integral_value(f"ROUND_{mode}") for x in X]
    return [(np.clip(np.float32(steps), low, high) - 1) / 2]


@pytest.mark.parametrize("mode", MODES)
def test_rounding(mode):
    agrees(*quant(3, signed=1, narrow=0, rounding_mode=mode), expected(MODES[mode], -4, 3))


@pytest.mark.parametrize(
    ("signed", "narrow", "low", "high"), [(1, 0, -2, 1), (1, 1, -1, 1), (0, 0, 0, 3), (0, 1, 0, 2)]
)
def test_range(check_model, signed, narrow, low, high):
    check_model(*quant(2, signed=signed, narrow=narrow), expected=expected("HALF_EVEN", low, high))


def test_one_bit_is_a_sign():
    agrees(*quant(1, signed=1, narrow=0), [np.float32(np.where(X >= -0.5, 0, -1))])
    model, inputs = one_node("BipolarQuant", Input(X), floats(3), domain=QONNX, opset=1)
    agrees(model, inputs, [np.float32(np.where(X >= 0, 3, -3))])


@pytest.mark.parametrize("domain", ["onnx.brevitas", "finn.custom_op.general"])
def test_older_domains_need_no_import(domain):
    model, inputs = quant(3, domain, signed=1, narrow=0)
    del model.opset_import[1:]
    agrees(model, inputs, expected("HALF_EVEN", -4, 3))


@pytest.mark.parametrize("bits", [0, 2.5, 1e9, np.nan])
def test_a_width_that_makes_no_sense(bits):
    assert "bit width" in refusal(quant(bits, signed=1, narrow=0)[0])
