"""TensorFlow Lite Micro and LiteRT as references. Both are optional.

They run in a child process, since they abort on some models that they do not support.
"""

import importlib
import math
import multiprocessing
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version
from typing import Any, TypeAlias, TypeVar

import numpy as np
from tflite.Model import Model  # type: ignore[import-untyped]

from rosec.checking.reference import NoReferenceError
from rosec.frontend.tflite.file import Declared, LiteModel
from rosec.frontend.tflite.graph import label
from rosec.frontend.tflite.model import saved_shapes_hold
from rosec.frontend.tflite.signed import computes_in_uint8
from rosec.frontend.tflite.table import QUANTIZED
from rosec.harness.arrays import Array

T = TypeVar("T")

Stream: TypeAlias = Sequence[Sequence[Array]]
"""The inputs, or the outputs, of calls in a row that begin with fresh variables."""

_LARGEST_ARENA = 1 << 30
_ROUNDED_OTHERWISE = {
    **dict.fromkeys(("FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM", "RELU6"), QUANTIZED),
    **dict.fromkeys(("SOFTMAX", "RSQRT"), ("int16",)),
}
"""By LiteRT than by TensorFlow Lite Micro."""
_PARTLY_WRITTEN = ("SignalEnergy", "SignalFramer", "SignalStacker")
"""Micro leaves some of their first result as it finds it in the arena."""
_INPUTS_FIELD = 6
"""In a subgraph's vtable."""


class LiteRuntime(ABC):
    title: str
    package: str
    module: str

    def __init__(self, model: LiteModel) -> None:
        try:
            importlib.import_module(self.module)
        except ImportError as error:
            raise NoReferenceError(f"{self.package} is not installed") from error
        self.description = f"{self.title} {version(self.package)}"
        self._graph = model.subgraphs[0]
        # What circle shares with TensorFlow Lite, it spells in the same way.
        self._content = model.content[:4] + b"TFL3" + model.content[8:]
        self._nodes = model.nodes

    def run(self, streams: Sequence[Stream]) -> list[Stream]:
        return self._in_child(self._run, streams)

    def node_values(self, calls: Stream) -> list[tuple[str, list[Array]]]:
        """What each node of the first subgraph gives in the last call, by the importer's names."""
        return self._in_child(self._node_values, calls)

    def _in_child(self, work: Callable[[Any], T], argument: Any) -> T:
        context = multiprocessing.get_context("fork")
        try:
            with ProcessPoolExecutor(1, context, _silence) as child:
                return child.submit(work, argument).result()
        except (BrokenProcessPool, RuntimeError, ValueError, AttributeError) as error:
            raise NoReferenceError(f"{self.title} cannot run the model") from error

    def _run(self, streams: Sequence[Stream]) -> list[Stream]:
        inputs = (x for node in self._nodes for x in node.inputs if x)
        has_state = any(x.is_variable or x.type_name == "resource" for x in inputs)
        has_state |= any(node.is_custom for node in self._nodes)
        results: list[Stream] = []
        for stream in streams:
            if has_state or not results:
                interpreter = self._start(keeps_all=False)
            results.append([self._call(interpreter, inputs) for inputs in stream])
        return results

    def _node_values(self, calls: Stream) -> list[tuple[str, list[Array]]]:
        interpreter = self._start(keeps_all=True)
        for inputs in calls:
            self._call(interpreter, inputs)
        return [
            (label(node.outputs[0]), [self._tensor(interpreter, x) for x in node.outputs])
            for node in self._graph.nodes
            if node.outputs and all(x.type_name != "resource" for x in node.outputs)
        ]

    @abstractmethod
    def _start(self, keeps_all: bool) -> Any: ...

    @abstractmethod
    def _call(self, interpreter: Any, inputs: Sequence[Array]) -> list[Array]: ...

    @abstractmethod
    def _tensor(self, interpreter: Any, tensor: Declared) -> Array: ...


def _silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class Micro(LiteRuntime):
    """It takes only the shapes that the file was saved with."""

    title, package, module = "TensorFlow Lite Micro", "tflite-micro", "tflite_micro"

    def __init__(self, model: LiteModel) -> None:
        super().__init__(model)
        if computes_in_uint8(model):
            raise NoReferenceError(f"{self.title} has no uint8 kernels")
        # It would run either of these, and give wrong numbers without a word.
        if model.has_dynamic_range:
            raise NoReferenceError(f"{self.title} has no dynamic-range quantisation")
        if not saved_shapes_hold(model):
            raise NoReferenceError(f"{self.title} cannot run a model whose saved shapes are wrong")
        # As further inputs they can be cleared, and then hold the zeros that rosec gives.
        self._cleared = [n.outputs[0] for n in self._graph.nodes if n.operator in _PARTLY_WRITTEN]
        if self._cleared:
            self._content = _with_inputs(self._content, [*self._graph.inputs, *self._cleared])

    def _start(self, keeps_all: bool) -> Any:
        from tflite_micro import runtime

        nodes = self._nodes
        elements = sum(math.prod(x.shape) for n in nodes for x in (*n.inputs, *n.outputs) if x)
        arena = min(16 * elements + 1024 * len(nodes) + (1 << 20), _LARGEST_ARENA)
        kinds = runtime.InterpreterConfig
        kind = kinds.kPreserveAllTensors if keeps_all else kinds.kAllocationRecording
        return runtime.Interpreter.from_bytes(self._content, None, arena, kind)

    def _call(self, interpreter: Any, inputs: Sequence[Array]) -> list[Array]:
        zeros = [np.zeros(x.shape, x.dtype) for x in self._cleared]
        for number, array in enumerate([*inputs, *zeros]):
            interpreter.set_input(np.array(array, order="C"), number)
        interpreter.invoke()
        return [np.array(interpreter.get_output(n)) for n in range(len(self._graph.outputs))]

    def _tensor(self, interpreter: Any, tensor: Declared) -> Array:
        return np.array(interpreter.GetTensor(tensor.number, 0)["tensor_data"])


def _with_inputs(content: bytes, inputs: Sequence[Declared]) -> bytes:
    """A new list goes at the end of the file, and the first subgraph points to that."""
    graph, patched = Model.GetRootAs(content).Subgraphs(0)._tab, bytearray(content)
    if not (offset := graph.Offset(_INPUTS_FIELD)):
        raise NoReferenceError("the model has no list of inputs")
    patched += bytes(-len(patched) % 4)
    struct.pack_into("<I", patched, graph.Pos + offset, len(patched) - graph.Pos - offset)
    return bytes(patched) + np.array([len(inputs), *(x.number for x in inputs)], "<i4").tobytes()


class LiteRT(LiteRuntime):
    """With its reference kernels, and no delegate. It rounds some integers in its own way."""

    title, package, module = "LiteRT", "ai-edge-litert", "ai_edge_litert.interpreter"

    @staticmethod
    def agrees_with_micro(model: LiteModel) -> bool:
        return not any(
            x.is_quantized and x.type_name in _ROUNDED_OTHERWISE.get(node.operator, ())
            for node in model.nodes
            for x in node.outputs
        )

    def _start(self, keeps_all: bool) -> Any:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        return Interpreter(
            model_content=self._content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=keeps_all,
        )

    def _call(self, interpreter: Any, inputs: Sequence[Array]) -> list[Array]:
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(details["shape"]) != array.shape:
                interpreter.resize_tensor_input(details["index"], array.shape)
        # This does nothing, and keeps the variables, unless a shape has changed.
        interpreter.allocate_tensors()
        for tensor, array in zip(self._graph.inputs, inputs, strict=True):
            interpreter.set_tensor(tensor.number, array)
        interpreter.invoke()
        return [self._tensor(interpreter, tensor) for tensor in self._graph.outputs]

    def _tensor(self, interpreter: Any, tensor: Declared) -> Array:
        return np.array(interpreter.get_tensor(tensor.number))
