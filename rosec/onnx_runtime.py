"""A model in ONNX Runtime, which is optional, and loaded only when it is asked for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from rosec.errors import RosecError
from rosec.harness.arrays import Array

NEWEST_IR_VERSION = 10
_FATAL_ONLY = 4


class NoReferenceError(RosecError):
    """A reference runtime is not installed, or cannot run this model."""


class OnnxRuntime:
    """One thread with optimisations off, so that the graph runs as it is written."""

    def __init__(self, model: onnx.ModelProto, folded_into: Path | None = None) -> None:
        """With `folded_into`, those that suit any machine are on, and it saves their result."""
        try:
            import onnxruntime
        except ImportError as error:
            raise NoReferenceError("ONNX Runtime is not installed") from error
        self.description = f"ONNX Runtime {onnxruntime.__version__}"
        onnxruntime.disable_telemetry_events()
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if folded_into is not None:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            settings.optimized_model_filepath = str(folded_into)
        settings.intra_op_num_threads = 1
        settings.log_severity_level = _FATAL_ONLY
        # The onnx package stamps models with a format newer than ONNX Runtime knows of. In
        # protobuf the last value of a field wins, so appending lowers it without a copy.
        stamp = onnx.ModelProto(ir_version=min(model.ir_version, NEWEST_IR_VERSION))
        content = model.SerializeToString() + stamp.SerializeToString()
        try:
            self._session = onnxruntime.InferenceSession(
                content, settings, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exception types share no base class
            raise NoReferenceError(f"ONNX Runtime cannot load the model: {error}") from error

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        try:
            outputs = self._session.run(None, dict(inputs))
        except Exception as error:
            raise NoReferenceError(f"ONNX Runtime cannot run the model: {error}") from error
        return [_as_array(output) for output in outputs]


def _as_array(output: Any) -> Array:
    if isinstance(output, list):  # ZipMap gives each sample a map from label to probability
        return np.array([[*sample.values()] for sample in output], np.float32)
    return np.asarray(output)
