"""The random operators. Their numbers are drawn here as the manual says, to see what follows."""

import hashlib

import numpy as np
from onnx import TensorProto, defs, helper

from rosec.dialects.threefry import threefry
from tests.fuzz.graph import require
from tests.fuzz.steps.arithmetic import as_float
from tests.fuzz.steps.layers import fixed
from tests.fuzz.steps.views import with_rank

_MARGIN = 1e-5
"""Between a uniform number and a probability that has been rounded."""


def words(name, seed, shape, axis):
    """With a seed for each sample, those lie along `axis`."""
    digest = np.frombuffer(hashlib.sha256(name.encode()).digest()[:8], "<u4")
    seeds = seed.reshape(-1, 1)
    key = threefry(seeds, seeds >> 32, digest[:1], digest[1:])
    if seed.ndim == 0 or axis is None:
        key, axis = [word[:1] for word in key], 0
    before, samples = int(np.prod(shape[:axis])), len(key[0])
    places = np.arange(np.prod(shape) // samples).reshape(before, 1, -1)
    return [word.reshape(shape) for word in threefry(*key, places, 0 * places)]


def _uniform(first, _):
    return (first >> 8) / 2**24


def _normal(first, second):
    radius = np.sqrt(-2 * np.log(((first >> 1) + 0.5) / 2**31))
    return radius * np.sin(np.pi * second.view(np.int32) / 2**32)


def drawn(g, operator, operands, shapes, standard, formula, **attributes):
    """`formula` takes the standard numbers of a set of inputs, and the number of that set."""
    require(defs.has(operator, g.opset) and all(0 not in shape for shape in shapes))
    extents = [*enumerate(zip(*shapes, strict=True))]
    batches = [seed.size for seed in g.seeds if seed.ndim]
    multiples = (at for at, each in extents if all(map(_divides, batches, each)))
    axis = next((at for at in multiples if len({*extents[at][1]}) > 1), None)
    y = g.fresh([], [])
    for feed, (seed, shape) in enumerate(zip(g.seeds, shapes, strict=True)):
        y.arrays.append(np.asarray(formula(standard(*words(y.name, seed, shape, axis)), feed)))
        y.errors.append(np.full(shape, 4e-7 * abs(y.arrays[-1].astype(float)).max()))
    g.nodes.append(helper.make_node(operator, [x.name for x in operands], [y.name], **attributes))
    return y


def _divides(batch, extent):
    return extent % batch == 0


def shapes_of(x):
    return [array.shape for array in x.arrays]


def perturbation(g, x):
    x = as_float(g, x)
    operands, shapes, attributes = [x], shapes_of(x), {}
    if g.chance(0.25):
        shape = [n if isinstance(n, int) else 1 for n in x.shape] or [1]
        operands, shapes, attributes = [], [tuple(shape)] * g.feeds, {"shape": shape}
    offset, scale = g.pick(0.0, 1.0, -0.5), g.pick(1.0, 0.25, 2.0)
    kind, standard, settings = g.pick(
        ("Normal", _normal, {"mean": offset, "scale": scale}),
        ("Uniform", _uniform, {"low": offset, "high": offset + scale}),
    )
    noise = drawn(
        *(g, f"Random{kind}" + "Like" * len(operands), operands, shapes, standard),
        lambda numbers, _: np.float32(offset + scale * numbers),
        **attributes | settings,
    )
    return g.node(g.pick("Add", "Mul"), x, noise, rounds=True)


def bernoulli(g, x):
    p, dtype = g.node("Sigmoid", as_float(g, x), rounds=True), np.dtype(g.pick("f4", "?", "i8"))

    def formula(u, feed):
        require((abs(u - p.arrays[feed]) > _MARGIN).all())
        return np.array(u < p.arrays[feed], dtype)

    code = helper.np_dtype_to_tensor_dtype(dtype)
    return drawn(g, "Bernoulli", [p], shapes_of(p), _uniform, formula, dtype=code).exact()


def dropout(g, x):
    x, ratio = as_float(g, x), np.float32(g.pick(0.5, 0.25, 0.1))

    def formula(u, feed):
        require((abs(u - ratio) > 2**-23).all())
        return np.float32(x.arrays[feed] * (u >= ratio) / (1 - ratio))

    operands = [x, g.constant(ratio), g.constant(True)]
    y = drawn(g, "Dropout", operands, shapes_of(x), _uniform, formula)
    for error, inherited in zip(y.errors, x.errors or (), strict=False):
        error += inherited / (1 - ratio)
    return y


def multinomial(g, x):
    x, count = with_rank(g, as_float(g, x), 2), g.number(1, 3)
    require(fixed(x, 1) > 1 and x.largest < 16)

    def formula(u, feed):
        sums = np.exp(x.arrays[feed].astype(float)).cumsum(1)
        margins = u[..., None] - (sums / sums[:, -1:])[:, None]
        require((abs(margins) > _MARGIN * (1 + x.largest)).all())
        return (margins > 0).sum(2)

    shapes = [(len(array), count) for array in x.arrays]
    attributes = {"sample_size": count, "dtype": TensorProto.INT64}
    return drawn(g, "Multinomial", [x], shapes, _uniform, formula, **attributes).exact()
