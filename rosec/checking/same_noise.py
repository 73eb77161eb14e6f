"""Gives the reference the noise that rosec draws, so that all the rest can be compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.checking.reference import NoReferenceError
from rosec.dialects import nn, threefry
from rosec.dialects.arrays import Array
from rosec.dialects.base import body_of, source_name, values_read, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.interpreter import after_running
from rosec.driver.seeding import seed_name
from rosec.frontend.noise import source_of_noise
from rosec.frontend.onnx.order import in_order, label
from rosec.frontend.onnx.pruning import pruned

SECOND_RESULT = " (second result)"
"""Follows the label of a random node, in the name of the node that gives its mask."""


class SameNoise:
    """`model` has the outputs of `module`, and an input for each random node's standard numbers."""

    def __init__(self, model: onnx.ModelProto, module: ModuleOp) -> None:
        self._interface, self._body = Interface.of(module), body_of(entry_function(module))
        self._module = module
        self._draws: dict[str, SSAValue] = {}
        self._filled: dict[str, SSAValue] = {}
        """The slots of noise that lies among padding in the IR. It is given in a row."""
        self.model = pruned(model, [each.name for each in self._interface.outputs])
        if sources := {source_name(op) for op in module.walk() if _is_generator(op)}:
            self._replace_nodes(sources)

    def _replace_nodes(self, sources: set[str]) -> None:
        graph, nodes = self.model.graph, list[NodeProto]()
        last = {source_name(op): op.results[0] for op in self._body.ops if op.results}
        types = _element_types(self.model)
        for node in in_order(graph.node):
            if (source := source_of_noise(label(node))) in sources and node.op_type in FORMULAS:
                sources.remove(source)
                filled = _filled_slots(last[source])
                formula = Formula(node, types, is_in_a_row=filled is not None)
                self._draws[formula.input] = last[source]
                if filled is not None:
                    self._filled[formula.input] = filled
                graph.input.append(
                    helper.make_tensor_value_info(formula.input, TensorProto.DOUBLE, None)
                )
                nodes += formula.nodes
            else:
                nodes.append(node)
        if sources:
            raise NoReferenceError(
                "ONNX Runtime cannot be given the noise of a loop, a branch or a function"
            )
        graph.ClearField("node")
        graph.node.extend(nodes)

    def feed(self, feed: Mapping[str, Array], arguments: Sequence[Array]) -> dict[str, Array]:
        """With noise in the place of the seed. `arguments` are those of the module."""
        given = {name: x for name, x in feed.items() if name != seed_name(self._interface)}
        if self._draws:
            pairs = zip(self._interface.inputs, arguments, strict=True)
            arguments = [np.asarray(x, each.dtype) for each, x in pairs]
            interpreter = after_running(self._module, arguments)
            for name, value in self._draws.items():
                given[name] = np.asarray(interpreter.values[value], np.float64)
            for name, value in self._filled.items():
                given[name] = _in_a_row(given[name], interpreter.values[value])
        return given


def _element_types(model: onnx.ModelProto) -> dict[str, int]:
    """ONNX knows none of ONNX Runtime's own operators. As a rule they keep their first's type."""
    plain, shape = onnx.ModelProto(), "any shape"
    plain.CopyFrom(model)
    plain.graph.input.append(helper.make_tensor_value_info(shape, TensorProto.INT64, [None]))
    for node in plain.graph.node:
        if node.domain == "com.microsoft":
            node.CopyFrom(helper.make_node("Reshape", [node.input[0], shape], node.output[:1]))
    inferred = onnx.shape_inference.infer_shapes(plain).graph
    values = (*inferred.value_info, *inferred.output)
    return {each.name: each.type.tensor_type.elem_type for each in values}


def _filled_slots(noise: SSAValue) -> SSAValue | None:
    op = noise.owner
    return op.operands[0] if isinstance(op, nn.MapOp) and op.function.data == "select" else None


def _in_a_row(numbers: Array, filled: Array) -> Array:
    """Slots keep the order of their elements. The padding goes last."""
    is_padding = ~np.broadcast_to(filled, numbers.shape).ravel()
    return numbers.ravel()[np.argsort(is_padding, kind="stable")]


def noisy_outputs(module: ModuleOp) -> list[bool]:
    """For each output, whether a random number reaches it."""
    body, noisy = body_of(entry_function(module)), set[SSAValue]()
    for op in body.ops:
        if any(map(_is_generator, op.walk())) or not noisy.isdisjoint(values_read(op)):
            noisy.update(op.results)
    return [value in noisy for value in yielded(body)]


def _is_generator(op: object) -> bool:
    return isinstance(op, nn.MapOp) and op.function.data in threefry.WORDS


class Formula:
    """A random node as plain nodes in float64, written apart from the importer's definition."""

    def __init__(
        self, node: NodeProto, types: Mapping[str, int], is_in_a_row: bool = False
    ) -> None:
        self._node, self._types = node, types
        self._stem = f"{label(node)} (same noise)"
        self._given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self.input = self._stem
        """The name of its standard uniform or normal numbers."""
        self.nodes: list[NodeProto] = []
        self.noise = self._shaped() if is_in_a_row else self.input
        for name, value in zip(node.output, FORMULAS[node.op_type](self), strict=False):
            if name:
                self._define(name, value)

    def _shaped(self) -> str:
        start, shape = self._constant([0]), self._add("Shape", self._node.input[0])
        if self._node.op_type == "Multinomial":
            count = self._constant([self._given.get("sample_size", 1)])
            shape = self._add("Concat", self._add("Gather", shape, start), count, axis=0)
        size = self._add("ReduceProd", self._add("Concat", shape, self._constant([1]), axis=0))
        return self._add("Reshape", self._add("Slice", self.input, start, size), shape)

    def _define(self, name: str, value: str) -> None:
        if not (code := self._types.get(name)):
            raise NoReferenceError(f"ONNX cannot infer the type of the random '{name}'")
        title = label(self._node) + SECOND_RESULT * (name != self._node.output[0])
        self.nodes.append(helper.make_node("Cast", [value], [name], title, to=code))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._stem} {len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _constant(self, value: float | list[int]) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.array(value)))

    def _real(self, name: str) -> str:
        return self._add("Cast", name, to=TensorProto.DOUBLE)

    def _scaled(self, scale: float, offset: float) -> list[str]:
        spread = self._add("Mul", self.noise, self._constant(scale))
        return [self._add("Add", spread, self._constant(offset))]

    def normal(self) -> list[str]:
        return self._scaled(self._given.get("scale", 1.0), self._given.get("mean", 0.0))

    def uniform(self) -> list[str]:
        low, high = self._given.get("low", 0.0), self._given.get("high", 1.0)
        return self._scaled(high - low, low)

    def bernoulli(self) -> list[str]:
        return [self._add("Less", self.noise, self._real(self._node.input[0]))]

    def multinomial(self) -> list[str]:
        chances = self._add("Softmax", self._real(self._node.input[0]), axis=1)
        sums = self._add("CumSum", chances, self._constant(1))
        tall = [self._add("Reshape", x, self._constant([0, 0, 1])) for x in (self.noise, sums)]
        is_below = self._add("Less", tall[0], self._add("Transpose", tall[1], perm=[0, 2, 1]))
        return [self._add("ArgMax", self._real(is_below), axis=2, keepdims=0)]

    def dropout(self) -> list[str]:
        x, ratio, training = self._node.input
        ratio = self._real(ratio) if ratio else self._constant(0.5)
        ratio = self._add("Mul", ratio, self._real(training))
        mask = self._add("Not", self._add("Less", self.noise, ratio))
        masked = self._add("Mul", self._real(x), self._real(mask))
        return [self._add("Div", masked, self._add("Sub", self._constant(1.0), ratio)), mask]


FORMULAS = {
    "RandomNormal": Formula.normal,
    "RandomNormalLike": Formula.normal,
    "RandomUniform": Formula.uniform,
    "RandomUniformLike": Formula.uniform,
    "Bernoulli": Formula.bernoulli,
    "Multinomial": Formula.multinomial,
    "Dropout": Formula.dropout,
}
