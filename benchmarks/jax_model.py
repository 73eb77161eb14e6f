"""An ONNX graph as a function that `jax.jit` compiles with XLA.

It knows the operators of the benchmark's float networks. Constants and shapes stay in numpy, so
that tracing folds them. The outputs are checked before they are timed.
"""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import onnx
from jax import lax
from jax import numpy as jnp

from benchmarks.eager import graph_of
from benchmarks.graphs import slices

_DIRECT: dict[str, Callable[..., Any]] = {
    **{"Add": jnp.add, "Sub": jnp.subtract, "Mul": jnp.multiply, "Div": jnp.divide},
    **{"MatMul": jnp.matmul, "Tanh": jnp.tanh, "Erf": lax.erf, "Clip": jnp.clip},
    **{"Relu": jax.nn.relu, "Sigmoid": jax.nn.sigmoid, "HardSwish": jax.nn.hard_swish},
    "Gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "Identity": lambda x: x,
    "Shape": lambda x: np.array(x.shape),
    "Flatten": lambda x: x.reshape(len(x), -1),
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Unsqueeze": lambda x, axes: _library(x).expand_dims(x, tuple(axes)),
    "Expand": lambda x, shape: _library(x).broadcast_to(x, np.broadcast_shapes(x.shape, shape)),
    "Slice": lambda x, *bounds: x[slices(x.ndim, *(each.tolist() for each in bounds))],
    "Reshape": lambda x, shape: x.reshape([size or x.shape[at] for at, size in enumerate(shape)]),
}


def on_one_thread() -> Any:
    """Set JAX up, before its first computation."""
    # XLA sizes its pool of threads by the processors that it may use.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jitted_function(model: onnx.ModelProto) -> Any:
    return jax.jit(graph_of(model).function(apply, np.asarray))


def _library(*arrays: Any) -> Any:
    return jnp if any(isinstance(each, jax.Array) for each in arrays) else np


def apply(operator: str, operands: list[Any], settings: dict[str, Any]) -> Any:
    if operator in _DIRECT:
        return _DIRECT[operator](*operands)
    padded: list[Any] = [*operands, None, None, None]
    x, second, third = padded[:3]
    axis = settings.get("axis")
    match operator:
        case "Constant":
            return settings["value"]
        case "ConstantOfShape":
            return jnp.full(x, settings["value"].item(), settings["value"].dtype)
        case "LeakyRelu":
            return jax.nn.leaky_relu(x, settings.get("alpha", 0.01))
        case "Gemm":
            return x @ (second.T if settings.get("transB") else second) + third
        case "Conv":
            rank = x.ndim - 2
            pads = np.reshape(settings.get("pads", [0, 0] * rank), (2, rank)).T.tolist()
            strides, groups = settings.get("strides", [1] * rank), settings.get("group", 1)
            sums = lax.conv_general_dilated(x, second, strides, pads, feature_group_count=groups)
            return sums if third is None else sums + third.reshape(-1, *[1] * rank)
        case "MaxPool":
            window, strides = ((1, 1, *settings[name]) for name in ("kernel_shape", "strides"))
            return lax.reduce_window(x, -np.inf, lax.max, window, strides, "VALID")
        case "LayerNormalization":
            return jax.nn.standardize(x, epsilon=settings.get("epsilon", 1e-5)) * second + third
        case "Softmax":
            return jax.nn.softmax(x, -1 if axis is None else axis)
        case "ReduceMean":
            return x.mean(second.tolist(), keepdims=bool(settings.get("keepdims", 1)))
        case "LSTM" | "GRU":
            ways = [_recurrent(operator, operands, way) for way in range(len(second))]
            return jnp.stack(ways, axis=1)
        case "Transpose":
            return x.transpose(settings["perm"])
        case "Concat":
            return _library(*operands).concatenate(operands, axis)
        case "Split":
            return tuple(jnp.split(x, np.cumsum(second)[:-1], axis))
        case "Gather":
            return _library(x, second).take(x, second, axis or 0)
        case "ScatterElements" if settings.get("reduction") == b"add":
            # The exporter spread one row of indices over the other axes.
            rows = np.moveaxis(second, axis or 0, -1)[(0,) * (x.ndim - 1)]
            return x.at[(*[slice(None)] * (axis or 0), rows)].add(third)
    raise NotImplementedError(f"the benchmark has no JAX form of {operator}")


def _recurrent(cell: str, operands: list[Any], way: int) -> Any:
    x, weights, recurrence, biases, _, *states = operands
    input_bias, state_bias = _library(biases).split(biases[way], 2)

    def step(state: Any, driven: Any) -> Any:
        recurrent = state[0] @ recurrence[way].T + state_bias
        if cell == "LSTM":
            admit, emit, keep, candidate = jnp.split(driven + recurrent, 4, axis=-1)
            memory = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
            hidden = jax.nn.sigmoid(emit) * jnp.tanh(memory)
            return [hidden, memory], hidden
        size = state[0].shape[-1]
        keep, reset = jnp.split(jax.nn.sigmoid((driven + recurrent)[:, :-size]), 2, axis=-1)
        candidate = jnp.tanh(driven[:, -size:] + reset * recurrent[:, -size:])
        hidden = keep * state[0] + (1 - keep) * candidate
        return [hidden], hidden

    first = [each[way] for each in states]
    return lax.scan(step, first, x @ weights[way].T + input_bias, reverse=way == 1)[1]
