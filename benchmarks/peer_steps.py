"""A step of Adam on the mean squared error, in PyTorch and in JAX, with their default settings.

Each loader takes an input and a target. Its outputs are those of `first_and_last`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from benchmarks.eager import graph_of
from benchmarks.python_peers import Call
from rosec.harness.arrays import Array

CHECKED_STEPS = 4
_RATE, _BETA1, _BETA2, _EPSILON = 1e-3, 0.9, 0.999, 1e-8


def first_and_last(steps: Sequence[Sequence[Any]]) -> list[Array]:
    """The output and the loss of the first of some steps, and then those of the last."""
    return [np.array(each) for step in (steps[0], steps[-1]) for each in step[:2]]


def _load_torch(model: onnx.ModelProto, inputs: Sequence[Array], form: str) -> tuple[Call, Call]:
    import torch

    from benchmarks.torch_model import trainable_function

    torch.set_num_threads(1)
    x, target = map(torch.from_numpy, inputs)
    forward, parameters = trainable_function(model, x)
    optimizer = torch.optim.Adam(parameters, fused=form == "fused", foreach=form == "foreach")

    def step() -> tuple[Any, Any]:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(y := forward(x), target)
        torch.autograd.backward(loss)
        optimizer.step()
        return y, loss

    steps = [[each.detach().numpy() for each in step()] for _ in range(CHECKED_STEPS)]
    return step, lambda: first_and_last(steps)


def load_fused(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    return _load_torch(model, inputs, "fused")


def load_foreach(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    return _load_torch(model, inputs, "foreach")


def load_jax(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    """One compiled function, which updates the parameters and moments where they lie."""
    from benchmarks.jax_model import apply, on_one_thread

    jax = on_one_thread()
    graph, values = graph_of(model).with_parameters_as_inputs()
    forward, (x, target) = graph.function(apply, np.asarray), jax.device_put([*inputs])

    def loss_of(parameters: Any, x: Any, target: Any) -> Any:
        (y,) = forward(x, *parameters)
        return ((y - target) ** 2).mean(), y

    def adam(state: Any, x: Any, target: Any) -> Any:
        count, parameters, means, squares = state
        (loss, y), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters, x, target)
        means = jax.tree.map(lambda m, g: _BETA1 * m + (1 - _BETA1) * g, means, gradients)
        squares = jax.tree.map(lambda v, g: _BETA2 * v + (1 - _BETA2) * g * g, squares, gradients)
        size, correction = _RATE / (1 - _BETA1**count), (1 - _BETA2**count) ** -0.5

        def moved(parameter: Any, mean: Any, square: Any) -> Any:
            return parameter - size * mean / (jax.numpy.sqrt(square) * correction + _EPSILON)

        return (count + 1, jax.tree.map(moved, parameters, means, squares), means, squares), y, loss

    moments = ([np.zeros_like(each) for each in values] for _ in range(2))
    state = jax.tree.map(jax.numpy.array, (np.float32(1), values, *moments))
    compiled = jax.jit(adam, donate_argnums=0)

    def step() -> tuple[Any, Any]:
        nonlocal state
        state, y, loss = compiled(state, x, target)
        return y, loss.block_until_ready()

    steps = [step() for _ in range(CHECKED_STEPS)]
    return step, lambda: first_and_last(steps)
