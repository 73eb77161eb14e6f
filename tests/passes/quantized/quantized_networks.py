"""Seeded networks in the QDQ form, whose activations neither die out nor saturate."""

import math
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from rosec import api
from rosec.dialects import make_context
from rosec.dialects.interpreter import interpret
from rosec.passes.nn.use_integers import UseIntegers


@dataclass(frozen=True)
class Bytes:
    name: str
    shape: tuple
    scale: float
    zero: int


class Network:
    def __init__(self, seed, dtype=np.int8):
        self.random, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.middle = 128 if dtype == np.uint8 else 0
        self.nodes, self.constants, self.inputs = [], [], []

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def constant(self, value, dtype):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def node(self, operator, *inputs, **attributes):
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def input(self, *shape, scale=0.043):
        zero = self.middle + self.number(-20, 20)
        self.inputs.append(Bytes(f"x{len(self.inputs)}", shape, scale, zero))
        return self.inputs[-1]

    def grid(self, scale, zero):
        return self.constant(scale, np.float32), self.constant(zero, self.dtype)

    def real(self, x):
        return self.node("DequantizeLinear", x.name, *self.grid(x.scale, x.zero))

    def quantize(self, real, shape, scale=None, zero=None):
        scale = self.random.uniform(0.03, 0.06) if scale is None else scale
        zero = self.middle + (self.number(-20, 20) if zero is None else zero)
        name = self.node("QuantizeLinear", real, *self.grid(scale, zero))
        return Bytes(name, tuple(shape), scale, zero)

    def parameters(self, x, shape, dead=(), scale=None):
        """Weights and biases, with filters first. `dead` filters are all zeros."""
        filters, taps = shape[0], math.prod(shape[1:])
        is_per_channel, has_zeros = self.random.random(2) < (0.6, 0.3)
        count = filters if is_per_channel and scale is None else 1
        scales = self.random.uniform(0.7, 1.2, count) / 70 / math.sqrt(taps)
        scales = (scales if scale is None else np.full(1, scale)).astype(np.float32)
        zeros = self.random.integers(-20, 20, count) * has_zeros + self.middle
        weight = self.random.integers(-128, 128, shape) + self.middle
        for row in dead:
            weight[row] = zeros[row % count]

        def real(values, dtype, scales, zeros):
            grid = self.constant(scales.squeeze(), "f"), self.constant(zeros.squeeze(), dtype)
            return self.node("DequantizeLinear", self.constant(values, dtype), *grid, axis=0)

        bias = self.random.integers(-2000, 2000, filters)
        return (
            real(weight, self.dtype, scales, zeros),
            real(bias, np.int32, scales * np.float32(x.scale), zeros * 0),
        )

    def activated(self, real, shape, scale=None):
        if self.random.random() < 0.3:
            real = self.node("Clip", real, self.constant(-1.5, "f"), self.constant(2, "f"))
        return self.quantize(real, shape, scale)

    def conv(self, x, filters, window, groups=1, dead=(), scales=(None, None), **sliding):
        rank = len(window)
        sliding = {"strides": [1] * rank, "dilations": [1] * rank, "pads": [0] * 2 * rank} | sliding
        pads, steps, gaps = sliding["pads"], sliding["strides"], sliding["dilations"]
        space = [
            (x.shape[2 + i] + pads[i] + pads[rank + i] - (window[i] - 1) * gaps[i] - 1) // steps[i]
            + 1
            for i in range(rank)
        ]
        parameters = self.parameters(x, (filters, x.shape[1] // groups, *window), dead, scales[0])
        y = self.node("Conv", self.real(x), *parameters, group=groups, **sliding)
        return self.activated(y, (x.shape[0], filters, *space), scales[1])

    def random_conv(self, x, depthwise=False, most_stride=2, dead_share=0.0):
        rank = len(x.shape) - 2
        window = [3] * rank if self.number(0, 2) == 0 else [self.number(1, 4) for _ in range(rank)]
        gaps = [2 if self.number(0, 4) == 0 else 1 for _ in range(rank)]
        pads = [self.number(0, 2) for _ in range(2 * rank)]
        for i in range(rank):
            pads[i] = max(pads[i], (window[i] - 1) * gaps[i] + 2 - x.shape[2 + i])
        filters, groups = (x.shape[1],) * 2 if depthwise else (self.number(1, 37), 1)
        dead = np.flatnonzero(self.random.random(filters) < dead_share)
        strides = [self.number(1, most_stride) for _ in range(rank)]
        return self.conv(
            x, filters, window, groups, dead, strides=strides, dilations=gaps, pads=pads
        )

    def dense(self, x, filters, dead=(), scales=(None, None)):
        parameters = self.parameters(x, (filters, x.shape[-1]), dead, scales[0])
        y = self.node("Gemm", self.real(x), *parameters, transB=1)
        return self.activated(y, (x.shape[0], filters), scales[1])

    def binary(self, operator, a, b):
        return self.activated(self.node(operator, self.real(a), self.real(b)), a.shape)

    def unary(self, operator, x, shape=None, scale=None, zero=None, **attributes):
        y = self.node(operator, self.real(x), **attributes)
        return self.quantize(y, shape or x.shape, scale, zero)

    def flatten(self, x):
        return self.unary("Flatten", x, (1, math.prod(x.shape)), x.scale, x.zero - self.middle)

    def model(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        ends = (
            [helper.make_tensor_value_info(x.name, kind, x.shape) for x in tensors]
            for tensors in (self.inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, "net", *ends, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)

    def sample(self):
        draws = (self.random.integers(-128, 128, x.shape) + self.middle for x in self.inputs)
        return [draw.astype(self.dtype) for draw in draws]


def after(model, *passes):
    module = api.import_module(model, api.Options("llvm"))
    for each in (UseIntegers(), *passes):
        each.apply(make_context(), module)
        module.verify()
    return module


def in_integers(model, inputs):
    """What every target must give, bit for bit."""
    return interpret(after(model), inputs)
