"""The models to time, with the size of a batch and the arithmetic in a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import onnx

from rosec.errors import UsageError

BATCH_SIZES = {
    "mlp_closure": 65_536,
    "mlp_chemistry": 65_536,
    "mlp_medium": 4_096,
    "mlp_climate": 1_024,
    "residual": 4_096,
    "lstm": 256,
    "gru": 256,
    "digits": 64,
    "column": 256,
    "field": 8,
    "transformer": 64,
    **{"mlp_wide": 512, "les_3d": 4, "open_field": 2, "separable": 8, "mesh": 4, "radiation": 32},
    **{"attention": 8, "forest": 4_096, "boosted": 4_096, "mlp_int8": 1_024, "field_int8": 8},
}
"""As the peers were first measured. Other models get about `_BATCH_FLOPS` of work a call."""
OPEN_EXTENT = 192
"""For each symbolic dimension but the batch, as of a solver's tile."""
_BATCH_FLOPS = 2e8
_BATCH_RANGE = (2, 4096)


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    flops: int
    """Of one sample: two for each multiply-add in a matrix product or a direct convolution."""
    in_means: bool

    @property
    def batch(self) -> int:
        least, most = _BATCH_RANGE
        fitting: int = 2 ** round(math.log2(max(1, _BATCH_FLOPS / max(1, self.flops))))
        return BATCH_SIZES.get(self.name, min(max(fitting, least), most))


def files_in(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each model with its name. A path is a model, a folder of them, or a test case's folder."""
    for path in paths:
        for model in sorted(path.glob("*.onnx")) if path.is_dir() else [path]:
            yield model.resolve().parent.name if model.stem == "model" else model.stem, model


def matching(paths: Sequence[Path], globs: Sequence[str]) -> list[Workload]:
    workloads = [
        Workload(name, model, flops_of(onnx.load(model)), in_means=True)
        for name, model in files_in(paths)
        if any(fnmatch(name, glob) for glob in globs)
    ]
    if not workloads:
        raise UsageError(f"no workload matches {' '.join(globs)}")
    return workloads


def flops_of(model: onnx.ModelProto) -> int:
    graph = model.graph
    for value in graph.input:
        for axis, extent in enumerate(value.type.tensor_type.shape.dim):
            is_tile = axis > 1 and value.type.tensor_type.shape.dim[0].dim_value == 1
            extent.dim_value = extent.dim_value or (OPEN_EXTENT if is_tile else 1)
    del graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {tensor.name: [*tensor.dims] for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [extent.dim_value or 1 for extent in value.type.tensor_type.shape.dim]
    return 2 * sum(_multiply_adds(node, shapes) for node in graph.node)


def _multiply_adds(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> int:
    x, w, recurrence = [*(shapes.get(name, [1]) for name in node.input), [1], [1], [1]][:3]
    y = shapes.get(node.output[0], [1])
    match node.op_type:
        case "MatMul":
            return math.prod(y) * x[-1]
        case "Gemm":
            return y[0] * math.prod(w)
        case "Conv":
            return math.prod(y) * math.prod(w[1:])
        case "ConvTranspose":
            return math.prod(x) * math.prod(w[1:])
        case "RNN" | "GRU" | "LSTM":
            return math.prod(x[:2]) * (math.prod(w) + math.prod(recurrence))
    return 0
