"""Layers with a memory: LSTM, SVDF, and circle's GRU."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rosec.building.builder import check
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, concat, contract, trained
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import clamp, sigmoid, tanh
from rosec.frontend.tflite.dynamic_range import dynamic_product, is_dynamic, weight_scales
from rosec.frontend.tflite.file import Declared, Grid
from rosec.frontend.tflite.fractions import logistic_16, rounded_product, tanh_16, trained_product
from rosec.frontend.tflite.graph import Walk
from rosec.frontend.tflite.integers import (
    NONE,
    TANH,
    Target,
    bounded,
    bounds_of,
    rescaled,
    saturated,
)
from rosec.frontend.tflite.operators.dense import dense_product
from rosec.frontend.tflite.products import sums_of
from rosec.frontend.tflite.table import FLOAT, QUANTIZED, operator
from rosec.frontend.tflite.values import Input

Step = Callable[[Dim, Tensors], Tensors]
Gates = Callable[[Tensor], Tensor]
"""The products of all four with some rows."""

_GATE = Target(np.dtype(np.int16), Grid(2.0**-12, 0), -(2**15), 2**15 - 1)
"""What a gate's nonlinearity is applied to."""
_FRACTION = 2.0**-15
"""The scale of a gate."""


def _activated(x: Tensor, activation: int) -> Tensor:
    return tanh(x) if activation == TANH else bounded(x, *bounds_of(activation))


def _keep(walk: Walk, state: Input, value: Tensor) -> None:
    check(state.declared in walk.variables, f"its state '{state.declared.name}' is no variable")
    walk.variables[state.declared] = value.reshape(state.shape)


@operator(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    on=(*FLOAT, *QUANTIZED),
    note="With four gates, and no peepholes, projection or layer normalisation",
)
def lstm(
    x: Input,
    *tensors: Input,
    walk: Walk,
    fused_activation_function: int = NONE,
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    asymmetric_quantize_inputs: bool = False,
    time_major: bool = False,
) -> Tensor:
    """The gates come in the order input, forget, cell, output."""
    weights, recurrences, biases = tensors[:4], tensors[4:8], tensors[11:15]
    check(len(tensors) >= 19 and x.rank == 3, "it needs a sequence of rank 3, and two states")
    check(None not in (*weights, *recurrences, *biases), "a gate is coupled to another, or missing")
    variants = {"peepholes": tensors[8:11], "a projection": tensors[15:17]}
    for name, parts in {**variants, "layer normalisation": tensors[19:]}.items():
        check(all(part is None for part in parts), f"an LSTM with {name} is not supported")
    hidden, cell, axis = tensors[17], tensors[18], 0 if time_major else 1
    shape = [x.shape[1 - axis], weights[0].shape[0]]
    for gate in (*weights, *recurrences, *biases):
        check(gate.shape[0] == shape[1], "its gates differ in width")
    if x.is_quantized:
        check(fused_activation_function == TANH, "in integers, its activation must be tanh")
        step = _integer_step(x, axis, weights, recurrences, biases, hidden, cell, cell_clip)
    else:
        of_input, of_hidden = (
            _float_gates(x, each, asymmetric_quantize_inputs) for each in (weights, recurrences)
        )
        projected = of_input(x.move_axis(axis, 0)) + concat(biases, 0)
        step = _float_step(projected, of_hidden, fused_activation_function, cell_clip)
    *finals, history = scan(x.shape[axis], [hidden.reshape(shape), cell.reshape(shape)], step)
    _keep(walk, hidden, finals[0])
    _keep(walk, cell, finals[1])
    return history.move_axis(0, axis)


def _float_gates(x: Input, weights: Sequence[Input], is_asymmetric: bool) -> Gates:
    def product(rows: Tensor, weight: Tensor) -> Tensor:
        return contract("tbi,gi->tbg" if rows.rank == 3 else "bi,gi->bg", rows, weight)

    joined = concat(weights, 0)
    if not is_dynamic(x, weights[0]):
        return lambda rows: product(rows, joined)
    width = known.fixed(weights[0].shape[0], "width")
    scales = np.concatenate([np.broadcast_to(weight_scales(each, 0), width) for each in weights])
    return lambda rows: dynamic_product(product, rows, joined, scales, [-1], is_asymmetric)


def _float_step(projected: Tensor, of_hidden: Gates, activation: int, clip: float) -> Step:
    def step(time: Dim, states: Tensors) -> Tensors:
        hidden, cell = states
        totals = of_hidden(hidden) + projected.at(0, time)
        admit, keep, candidate, emit = totals.chunks(1, 4)
        cell = sigmoid(keep) * cell + sigmoid(admit) * _activated(candidate, activation)
        cell = clamp(cell, -clip, clip) if clip > 0 else cell
        hidden = sigmoid(emit) * _activated(cell, activation)
        return [hidden, cell, hidden]

    return step


def _integer_gates(x: Input, weights: Sequence[Input], biases: Sequence[Input]) -> Tensor:
    """One dense layer for all four, each with its own scale."""
    grids, width = [weight.grid for weight in weights], known.fixed(weights[0].shape[0], "width")
    check(not any(grid.zero for grid in grids), "its weights must have a zero point of 0")
    stored = np.concatenate([known.array(weight, "weights") for weight in weights])
    reach = abs(stored.astype(np.int32)).sum(1).max(initial=0)
    joined = trained(stored).cast(np.int32)
    sums = sums_of(dense_product, x.centered(), joined, x.dtype == np.int16, reach)
    if biases:
        sums = sums + trained(np.concatenate([known.array(bias, "bias") for bias in biases]))
    scales = np.repeat([grid.scale for grid in grids], width)
    real = x.grid.scale * scales / _GATE.scale
    return _GATE.rescaled(sums, real).cast(np.int32)


def _integer_step(
    x: Input,
    axis: int,
    weights: Sequence[Input],
    recurrences: Sequence[Input],
    biases: Sequence[Input],
    hidden: Input,
    cell: Input,
    clip: float,
) -> Step:
    check(cell.dtype == np.int16 and cell.grid.zero == 0, "its cell must be int16, centred on 0")
    check(hidden.dtype == x.dtype, f"its hidden state must be {x.dtype}")
    to_cell, to_hidden = Target.of(cell.declared), Target.of(hidden.declared)
    coarser = round(math.log2(to_cell.scale)) + 12
    check(abs(coarser) <= 12, "the scale of its cell must lie between 2^-24 and 1")
    limit = int(min(clip / to_cell.scale, 2**15 - 1)) if clip > 0 else None

    def step(time: Dim, states: Tensors) -> Tensors:
        given = _integer_gates(Input(x.at(axis, time), x.declared), weights, biases)
        past = _integer_gates(Input(states[0], hidden.declared), recurrences, [])
        admit, keep, candidate, emit = saturated(given + past, np.int16).chunks(1, 4)
        admit, keep, emit = (logistic_16(rounded_product(g, 3, 0)) for g in (admit, keep, emit))
        fresh = admit * tanh_16(rounded_product(candidate, 3, 0))
        kept = to_cell.rescaled(keep * states[1].cast(np.int32), _FRACTION)
        added = to_cell.rescaled(fresh, _FRACTION**2 / to_cell.scale)
        total = kept.cast(np.int32) + added.cast(np.int32)
        if limit is None:
            memory = saturated(total, np.int16)
        else:
            memory = clamp(total, trained(-limit, np.int32), trained(limit, np.int32))
        squashed = tanh_16(trained_product(memory, 3 << max(coarser, 0), max(-coarser, 0)))
        result = to_hidden.rescaled(emit * squashed, _FRACTION**2 / to_hidden.scale)
        return [result, memory.cast(np.int16), result]

    return step


@operator(
    "SVDF",
    on=(*FLOAT, "int8"),
    note="Not with dynamic-range quantisation",
    ignores=("asymmetric_quantize_inputs",),
)
def svdf(
    x: Input,
    features: Input,
    filters: Input,
    bias: Input | None,
    state: Input,
    *,
    out: Declared,
    walk: Walk,
    rank: int = 0,
    fused_activation_function: int = NONE,
) -> Tensor:
    """Each feature has a filter over its latest values, and a unit sums `rank` of those."""
    (batch, _), (count, depth) = x.shape, filters.shape
    check(rank > 0 and depth != 0, "its rank and its memory must be positive")
    check(not is_dynamic(x, features), "dynamic-range quantisation is not supported for it")
    if x.is_quantized:
        target = Target.of(state.declared)
        real = x.grid.scale * features.grid.scale / target.scale
        # The runtime saturates before it adds the zero point, and lets that sum wrap.
        scaled = rescaled(dense_product(x.centered(), features.cast(np.int32)), real)
        limited = bounded(scaled, target.low, target.high)
        newest = (limited + trained(target.grid.zero, np.int32)).cast(target.dtype)
    else:
        newest = dense_product(x, features)
    older = state.reshape([batch, count, depth]).slice(2, 1, depth - 1)
    recent = Input(concat([older, newest.unsqueeze(2)], 2), state.declared)
    _keep(walk, state, recent)
    values, taps = (
        (recent.centered(), filters.cast(np.int32)) if x.is_quantized else (recent, filters)
    )
    shape = [count // rank, rank * depth]
    sums = contract("buk,uk->bu", values.reshape([batch, *shape]), taps.reshape(shape))
    sums = sums if bias is None else sums + bias.conform(shape[:1])
    if not x.is_quantized:
        return _activated(sums, fused_activation_function)
    # Both runtimes leave the activation to the result's range.
    real = state.grid.scale * filters.grid.scale / out.grid.scale
    return Target.of(out).rescaled(sums, real)


@operator("GRU", on=FLOAT, note="circle only; as onert-micro runs it: time first, last step only")
def gru(
    x: Input,
    weight: Input,
    bias: Input | None,
    recurrence: Input,
    inner_bias: Input | None,
    first: Input,
    *,
    out: Declared,
    time_major: bool = False,
) -> Tensor:
    """Keras's cell, which resets after the product. Time comes first whatever the option says."""
    projected = contract("tbi,gi->tbg", x, weight)
    projected = projected if bias is None else projected + bias.conform(weight.shape[:1])

    def step(time: Dim, states: Tensors) -> Tensors:
        past = contract("bh,gh->bg", states[0], recurrence)
        past = past if inner_bias is None else past + inner_bias.conform(recurrence.shape[:1])
        given_z, given_r, given_n = projected.at(0, time).chunks(1, 3)
        past_z, past_r, past_n = past.chunks(1, 3)
        update, reset = sigmoid(given_z + past_z), sigmoid(given_r + past_r)
        return [update * states[0] + (1 - update) * tanh(given_n + reset * past_n)]

    (last,) = scan(x.shape[0], [first.reshape([x.shape[1], recurrence.shape[1]])], step)
    return last.unsqueeze(0) if len(out.shape) == 3 else last
