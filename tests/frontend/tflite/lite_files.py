"""Small `.tflite` and `.circle` files, written with the schemas' own object classes."""

import importlib
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from circle_schema import circle
from flatbuffers import flexbuffers

from rosec.frontend.tflite.reader import read_model

EXPORTED = Path(__file__).parent / "exported"
"""The files that scripts/export_keras.py and scripts/export_circle.py wrote."""


@dataclass(frozen=True)
class Slot:
    """A tensor of a subgraph."""

    number: int
    shape: tuple
    dtype: str
    grid: tuple | None
    """The scale and the zero point."""

    @property
    def scale(self):
        return self.grid[0]


class File:
    def __init__(self, is_circle=False):
        self.schema = (
            circle if is_circle else importlib.import_module("ai_edge_litert.schema_py_generated")
        )
        self.identifier = b"CIR0" if is_circle else b"TFL3"
        self.root = self.table("Model", version=3, operator_codes=[], subgraphs=[])
        self.root.buffers = [self.table("Buffer")]
        self.main = Graph(self)

    def member(self, name):
        return getattr(getattr(self.schema, name.removesuffix("T")), name, None) or getattr(
            self.schema, name
        )

    def table(self, kind, **fields):
        table = self.member(f"{kind}T")()
        for name, value in fields.items():
            first, *others = name.split("_")
            name = first + "".join(word.title() for word in others)
            assert hasattr(table, name), name
            setattr(table, name, value)
        return table

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), self.identifier)
        return bytes(builder.Output())

    def model(self):
        return read_model(self.content())


class Graph:
    def __init__(self, file):
        self.file, self.number = file, len(file.root.subgraphs)
        self.table = file.table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        file.root.subgraphs.append(self.table)
        self.prefix = ""
        """For the names of tensors, so that a failure says which case it is in."""

    def tensor(self, shape, dtype="float32", grid=None, axis=0, data=None, **fields):
        file, number = self.file, len(self.table.tensors)
        kind = getattr(file.member("TensorType"), dtype.upper())
        fields.setdefault("name", f"{self.prefix}t{number}")
        tensor = file.table("Tensor", shape=[*map(int, shape)], type=kind, **fields)
        if grid is not None:
            scales, zeros = np.broadcast_arrays(*map(np.ravel, grid))
            tensor.quantization = file.table(
                "QuantizationParameters",
                scale=scales.tolist(),
                zero_point=zeros.tolist(),
                quantized_dimension=axis,
            )
        if data is not None:
            tensor.buffer = len(file.root.buffers)
            file.root.buffers.append(file.table("Buffer", data=np.frombuffer(data, np.uint8)))
        self.table.tensors.append(tensor)
        return Slot(number, tuple(shape), dtype, grid)

    def like(self, x, shape=None):
        return self.tensor(x.shape if shape is None else shape, x.dtype, x.grid)

    def input(self, *description, **fields):
        x = self.tensor(*description, **fields)
        self.table.inputs.append(x.number)
        return x

    def constant(self, values, dtype="int32", grid=None, axis=0):
        array = np.asarray(values, dtype)
        return self.tensor(array.shape, dtype, grid, axis, array.tobytes())

    def node(self, operator, inputs, outputs, kind=None, custom=None, **options):
        """Lists and numbers among the inputs become int32 constants. It returns `outputs`."""
        file = self.file
        code = getattr(file.member("BuiltinOperator"), operator)
        file.root.operatorCodes.append(
            file.table(
                "OperatorCode",
                builtin_code=code,
                deprecated_builtin_code=min(code, 127),
                custom_code=custom,
            )
        )
        inputs = [x if x is None or isinstance(x, Slot) else self.constant(x) for x in inputs]
        node = file.table(
            "Operator",
            opcode_index=len(file.root.operatorCodes) - 1,
            inputs=[-1 if x is None else x.number for x in inputs],
            outputs=[x.number for x in (outputs if isinstance(outputs, list) else [outputs])],
        )
        if kind:
            node.builtinOptionsType = getattr(file.member("BuiltinOptions"), f"{kind}Options")
            node.builtinOptions = file.table(f"{kind}Options", **options)
        self.table.operators.append(node)
        return outputs

    def custom(self, name, inputs, outputs, **options):
        self.node("CUSTOM", inputs, outputs, custom=name)
        self.table.operators[-1].customOptions = list(flexbuffers.Dumps(options))
        return outputs

    def give(self, *outputs):
        self.table.outputs += [x.number for x in outputs]
        return self.file


def random_inputs(model, dice):
    """Small integers take their whole range, and wider ones are indices below 3."""

    def random(x):
        if x.dtype.kind == "f":
            return (2 * dice.standard_normal(x.shape)).astype(x.dtype)
        if x.dtype.kind == "b" or x.dtype.itemsize > 2:
            return dice.integers(0, 2 if x.dtype.kind == "b" else 3, x.shape).astype(x.dtype)
        limits = np.iinfo(x.dtype)
        return dice.integers(limits.min, limits.max, x.shape, x.dtype, endpoint=True)

    return [np.asarray(random(x)) for x in model.subgraphs[0].inputs]
