"""An ONNX graph that is run, a node at a time, as it grows.

ONNX Runtime computes each new node on a few sets of inputs. That gives its shapes and types with
no inference, and shows how far rounding could move it. A value that two correct programs might
disagree on, such as a comparison beside a tie, never becomes part of a graph.
"""

import copy
import itertools
from dataclasses import dataclass

import numpy as np
from onnx import defs, helper, numpy_helper

from rosec.checking.reference import NoReferenceError
from rosec.harness.compare import RELATIVE_TOLERANCE
from rosec.onnx_runtime import OnnxRuntime

MOST_ELEMENTS = 60_000
_TOLERANCE = RELATIVE_TOLERANCE["float32"]
_ROUNDING = _TOLERANCE / 50
_EXACT_BITS = 19
_TAKE_EMPTY = ("Abs", "Neg", "ReduceSum", "Concat", "ConcatFromSequence")


class UnsuitableError(Exception):
    """A step does not suit the value that it was tried on."""


def require(condition):
    if not condition:
        raise UnsuitableError


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: list
    """One for each set of inputs."""
    errors: list | None = None
    """How far rounding may have moved each element. None if every program gets the same bits."""

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def shape(self):
        """An extent that varies is the tuple of what it is for each set of inputs."""
        extents = zip(*(array.shape for array in self.arrays), strict=True)
        return tuple(each[0] if len(set(each)) == 1 else each for each in extents)

    @property
    def least_shape(self):
        return tuple(map(min, zip(*(array.shape for array in self.arrays), strict=True)))

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def fixed_axes(self):
        return [axis for axis, extent in enumerate(self.shape) if isinstance(extent, int)]

    @property
    def largest(self):
        return max(float(abs(array.astype(float)).max(initial=0)) for array in self.arrays)

    @property
    def is_stable(self):
        """Whether rounding uses at most half of the tolerance."""
        return self.errors is None or all(
            abs(array).max() > 0.03 and (error <= _TOLERANCE / 2 * _magnitudes(array)).all()
            for array, error in zip(self.arrays, self.errors, strict=True)
        )

    def exact(self):
        return Value(self.name, self.arrays)

    def declared(self, shape=None):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


class Graph:
    def __init__(self, opset, feeds):
        self.opset, self.feeds = opset, feeds
        self.random = np.random.default_rng(0)
        self.nodes, self.inputs, self.constants = [], {}, []
        self.values = []
        """What later steps may use."""
        self.dequantized = {}
        """The values that are 8-bit tensors times a scale, each with its scale."""
        self.seeds = []
        """For random operators: in each set of inputs, one for each sample or one for all."""
        self.largest_extent = 0
        self._names = itertools.count()

    def inner(self):
        """The graph of a branch or a loop's body, which sees this one's values."""
        inner = copy.copy(self)
        inner.nodes, inner.values = [], [*self.values]
        return inner

    def pick(self, *options):
        require(options)
        return options[self.random.integers(len(options))]

    def number(self, low, high):
        require(low <= high)
        return int(self.random.integers(low, high + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def numbers(self, shape, dtype=np.float32, scale=1.0):
        """Floats have few bits, so that sums and products of them are exact, and ties are met."""
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            step = 2.0 ** np.round(np.log2(scale / 16))
            return np.array(np.round(self.random.normal(0, 16, shape)) * step + 0.0, dtype)
        if dtype.kind == "b":
            return np.array(self.random.random(shape) < 0.5)
        low, high = (0, 255) if dtype.kind == "u" else (-128, 127) if dtype == "i1" else (-20, 20)
        return np.array(self.random.integers(low, high + 1, shape), dtype)

    def weights(self, *shape, fan_in=1, dtype=np.float32):
        if dtype == np.float32 and self.chance(0.3):
            return np.array(self.random.normal(0, fan_in**-0.5, shape), dtype)
        return self.numbers(shape, dtype, fan_in**-0.5)

    def fresh(self, arrays, errors=None, prefix="v"):
        return Value(f"{prefix}{next(self._names)}", arrays, errors)

    def input(self, arrays, declared_shape):
        value = self.fresh(arrays, prefix="x")
        self.inputs[value] = declared_shape
        return value

    def constant(self, array):
        arrays = [np.asarray(array)] * self.feeds
        errors = None if _has_few_bits(arrays[0]) else [0.0] * self.feeds
        self.constants.append(self.fresh(arrays, errors, "c"))
        return self.constants[-1]

    def node(self, operator, *operands, outputs=1, rounds=False, captured=(), **attributes):
        """Operands are values, None, or anything that makes an array.

        `rounds` says that the result may be rounded even if the operands are exact. `captured` is
        what the node's own graphs read.
        """
        domain, _, operator = operator.rpartition(".")
        require(domain or defs.has(operator, self.opset))
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        names = [f"v{next(self._names)}" for _ in range(outputs)]
        node = helper.make_node(
            operator,
            [x.name if x else "" for x in values],
            names,
            domain=domain or None,
            **attributes,
        )
        results = self.chain([node], [*dict.fromkeys([*filter(None, values), *captured])], rounds)
        return results[0] if outputs == 1 else results

    def chain(self, nodes, read, rounds=False):
        """The results of the last node. What passes between the others need not be tensors."""
        try:
            results = self._evaluate(nodes, read, rounds)
        except NoReferenceError as error:
            raise UnsuitableError(str(error)) from error
        self.nodes += nodes
        extents = (n for value in results for array in value.arrays for n in array.shape)
        self.largest_extent = max([self.largest_extent, *extents])
        return results

    def model(self, graph):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def finished(self, outputs):
        """The model, and the values that are its inputs."""
        used = {*names_read(self.nodes), *(value.name for value in outputs)}
        first = next(iter(self.inputs))
        inputs = [value for value in self.inputs if value.name in used or value is first]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [value.declared(self.inputs[value]) for value in inputs],
            [value.declared([None] * value.rank) for value in outputs],
            [
                numpy_helper.from_array(c.arrays[0], c.name)
                for c in self.constants
                if c.name in used
            ],
        )
        return self.model(graph), inputs

    def _evaluate(self, nodes, read, rounds):
        node = nodes[-1]
        # ONNX Runtime is not to be trusted with other operators on no elements.
        require(node.op_type in _TAKE_EMPTY or all(0 not in x.least_shape for x in read))
        results = [helper.make_empty_tensor_value_info(name) for name in node.output]
        graph = helper.make_graph(nodes, "node", [value.declared() for value in read], results)
        reference = OnnxRuntime(self.model(graph))
        runs = [reference.run({x.name: x.arrays[k] for x in read}) for k in range(self.feeds)]
        arrays = [array for run in runs for array in run]
        require(all(a.size <= MOST_ELEMENTS and np.isfinite(a).all() for a in arrays))
        is_exact = all(x.errors is None for x in read) and all(map(_has_few_bits, arrays))
        if is_exact and not rounds:
            errors = [[None] * len(run) for run in runs]
        else:
            errors = [self._errors(reference, read, k, run) for k, run in enumerate(runs)]
        return [
            Value(name, [*arrays], None if errors[0] is None else [*errors])
            for name, arrays, errors in zip(
                node.output, zip(*runs, strict=True), zip(*errors, strict=True), strict=True
            )
        ]

    def _errors(self, reference, read, feed, results):
        """How far the results move when each operand is pushed both ways by its own error."""
        pushes = {}
        for x in read:
            if x.is_float and x not in self.constants:
                array = x.arrays[feed]
                error = np.maximum(
                    x.errors[feed] if x.errors else 0, _ROUNDING * _magnitudes(array)
                )
                noise = self.random.uniform(-0.2, 0.2, array.shape)
                pushes[x] = error * (noise + np.copysign(0.9, noise))
        errors = [np.zeros(y.shape) if y.dtype.kind == "f" else None for y in results]
        for sign in (1, -1):
            pushed = {x.name: x.arrays[feed] for x in read}
            for x, push in pushes.items():
                pushed[x.name] = np.array(x.arrays[feed] + sign * push, x.dtype)
            for result, moved, error in zip(results, reference.run(pushed), errors, strict=True):
                require(moved.shape == result.shape and np.isfinite(moved).all())
                if error is None:
                    require((moved == result).all())
                else:
                    np.maximum(error, abs(moved - result), out=error)
        return errors


def names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def _magnitudes(array):
    """What the tolerance of `rosec verify` is relative to."""
    return abs(array) + abs(array).max(initial=0) / 4


def _has_few_bits(array):
    if array.dtype.kind != "f":
        return True
    scaled = np.ldexp(
        array.astype(float), _EXACT_BITS - np.frexp(float(abs(array).max(initial=0)))[1]
    )
    return bool((scaled == np.round(scaled)).all())
