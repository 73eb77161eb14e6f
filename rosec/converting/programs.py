"""The two kinds of file in which PyTorch saves a graph, each with the exporter that takes it."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils import _pytree as pytree

from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.text import printable

_OPSET = 18


class Program(ABC):
    inputs: list[str]
    samples: dict[str, Array]
    """The inputs that it was exported with, if the file has them."""
    open_inputs: list[str] | None = None
    """Those whose first axis the file leaves open, where it says so."""
    assumes_sizes = False
    """Whether its graph is only known to be right for the samples' sizes."""
    _module: Any

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        with torch.no_grad():
            results = pytree.tree_leaves(self._call(_tensors(arrays)))
        if not results or not all(isinstance(each, torch.Tensor) for each in results):
            raise RosecError("the model must return tensors, and nothing else")
        return [each.detach().numpy().copy() for each in results]

    def widths(self) -> list[int]:
        """How many features each of its matrices takes."""
        matrices = (each for each in self._weights() if each.ndim == 2)
        return [*dict.fromkeys(each.shape[1] for each in matrices)]

    def real_type(self) -> np.dtype[Any]:
        reals = (each for each in self._weights() if each.is_floating_point() and each.ndim)
        largest = max(reals, key=torch.numel, default=torch.zeros(0))
        dtype: np.dtype[Any] = largest.detach().numpy().dtype
        return dtype

    def _weights(self) -> list[Any]:
        return [*self._module.parameters(), *self._module.buffers()]

    @abstractmethod
    def _call(self, tensors: Sequence[Any]) -> Any: ...

    @abstractmethod
    def export(
        self, arrays: Sequence[Array], batched: Sequence[str], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        """With the first axis of the inputs `batched` left open."""


def _tensors(arrays: Sequence[Array]) -> tuple[Any, ...]:
    # Copies, since a model may write to its inputs.
    return tuple(torch.from_numpy(np.array(each, order="C")) for each in arrays)


def _not_a_tensor(name: str) -> RosecError:
    return RosecError(
        f"input '{printable(name)}' is not a tensor; save a module that takes only tensors"
    )


class Script(Program):
    def __init__(self, path: Path) -> None:
        self._module = torch.jit.load(path, map_location="cpu").eval()
        _, *arguments = self._module.forward.schema.arguments
        required = [each for each in arguments if not each.has_default_value()]
        for each in required:
            if not isinstance(each.type, torch.TensorType):
                raise _not_a_tensor(each.name)
        self.inputs = [each.name for each in required]
        self.samples = {}
        self._defaults = {each.name: each.default_value for each in arguments[len(required) :]}

    def _weights(self) -> list[Any]:
        """Freezing a module, as FTorch's script does, makes its parameters constants."""
        values = (node.output() for node in self._module.graph.findAllNodes("prim::Constant"))
        frozen = (each.toIValue() for each in values if isinstance(each.type(), torch.TensorType))
        return [*super()._weights(), *frozen]

    def _call(self, tensors: Sequence[Any]) -> Any:
        with torch.jit.optimized_execution(False):
            return self._module(*tensors)

    def export(
        self, arrays: Sequence[Array], batched: Sequence[str], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        given = {name: value for name, value in self._defaults.items() if value is not None}
        # The newer exporter does not take TorchScript.
        torch.onnx.export(
            self._module,
            (*_tensors(arrays), *self._defaults.values()),
            file := io.BytesIO(),
            dynamo=False,
            opset_version=_OPSET,
            input_names=[*self.inputs, *given],
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in batched},
        )
        model = onnx.load_model_from_string(file.getvalue())
        # It makes inputs of the arguments that have defaults.
        for value in [each for each in model.graph.input if each.name in given]:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            default = np.array(given[value.name], dtype)
            model.graph.initializer.append(onnx.numpy_helper.from_array(default, value.name))
            model.graph.input.remove(value)
        return model


class Exported(Program):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:  # by name, it would insist on the suffix
            self._program = torch.export.load(file)
        names = {
            each.arg.name for each in self._program.graph_signature.input_specs if not each.target
        }
        declared = {
            node.name: node.meta["val"]
            for node in self._program.graph.find_nodes(op="placeholder")
            if node.name in names
        }
        for name, value in declared.items():
            if not isinstance(value, torch.Tensor):
                raise _not_a_tensor(name)
        self.inputs = [*declared]
        examples = pytree.tree_leaves(self._program.example_inputs or ())
        self.samples = {
            name: each.detach().numpy() for name, each in zip(self.inputs, examples, strict=False)
        }
        self._open_axes = {
            name: [axis for axis, extent in enumerate(value.shape) if not isinstance(extent, int)]
            for name, value in declared.items()
        }
        first = [
            str(declared[name].shape[0]) for name, axes in self._open_axes.items() if 0 in axes
        ]
        if first:
            self.open_inputs = [
                name for name, x in declared.items() if x.ndim and str(x.shape[0]) == first[0]
            ]
        self.assumes_sizes = not first
        self._module = self._program.module(check_guards=False)
        self._module.validate_inputs = not self.assumes_sizes

    def _arguments(self, tensors: Sequence[Any]) -> Any:
        return pytree.tree_unflatten(tensors, self._program.call_spec.in_spec)

    def _call(self, tensors: Sequence[Any]) -> Any:
        positional, named = self._arguments(tensors)
        return self._module(*positional, **named)

    def export(
        self, arrays: Sequence[Array], batched: Sequence[str], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        program = self._program
        if batched and self.assumes_sizes:
            tensors, shapes = _tensors(arrays), torch.export.ShapesCollection()
            for name, tensor in zip(self.inputs, tensors, strict=True):
                axes = [*self._open_axes[name], *[0] * (name in batched)]
                shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
            program = torch.export.export(
                self._module, *self._arguments(tensors), dynamic_shapes=shapes
            )
        model: onnx.ModelProto = torch.onnx.export(
            program, input_names=self.inputs, output_names=outputs, verbose=False
        ).model_proto
        _call_batch(model.graph, batched)
        return model


def _call_batch(graph: onnx.GraphProto, batched: Sequence[str]) -> None:
    """In place of the exporter's names, such as s77."""
    leading = (x.type.tensor_type.shape.dim[0] for x in graph.input if x.name in batched)
    names = {dim.dim_param for dim in leading} - {""}
    for value in (*graph.input, *graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = "batch"
