"""The peers that are called from Python, each in a process that may crash without harm.

Only batches are timed. The time of the same call on a model that does next to nothing is
subtracted, which also forgives them their own fixed cost. A step of training is timed whole.
"""

import math
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import onnx

from benchmarks import networks
from rosec.errors import RosecError
from rosec.harness.arrays import Array
from rosec.harness.manifest import Manifest

Call: TypeAlias = Callable[[], Any]
Loader: TypeAlias = Callable[[onnx.ModelProto, Sequence[Array]], tuple[Call, Call]]
"""Gives a function that runs the model on these inputs, and one that gives its outputs."""


def load_openvino(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model.SerializeToString())
    graph.reshape({position: [*array.shape] for position, array in enumerate(inputs)})
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        # It would otherwise choose bfloat16 where the processor has it.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    for tensor, array in zip(request.input_tensors, inputs, strict=True):
        tensor.data[...] = array

    def run() -> None:
        request.infer(share_outputs=True)

    def outputs() -> list[Array]:
        run()
        return [tensor.data.copy() for tensor in request.output_tensors]

    return run, outputs


def load_torch(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    import torch

    from benchmarks.torch_model import frozen_module

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    tensors = [torch.from_numpy(array) for array in inputs]
    module = frozen_module(model, tensors)
    return lambda: module(*tensors), lambda: [each.numpy() for each in module(*tensors)]


def load_xla(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    from benchmarks.jax_model import jitted_function, on_one_thread

    jax = on_one_thread()
    function, arrays = jitted_function(model), jax.device_put(inputs)

    def run() -> Any:
        return jax.block_until_ready(function(*arrays))

    return run, lambda: [np.asarray(each) for each in run()]


def load_iree(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    from iree import compiler, runtime
    from iree.compiler.tools.import_onnx import __main__ as importer

    for value, array in zip(model.graph.input, inputs, strict=True):
        for extent, size in zip(value.type.tensor_type.shape.dim, array.shape, strict=True):
            extent.dim_value = size
    del model.graph.value_info[:]
    for value in model.graph.output:
        for extent in value.type.tensor_type.shape.dim:
            extent.Clear()
    model.graph.name = "network"
    with TemporaryDirectory() as folder:
        source, imported = f"{folder}/model.onnx", f"{folder}/model.mlir"
        onnx.save(model, source)
        importer.main(importer.parse_arguments([source, "-o", imported]))
        flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
        binary = compiler.compile_file(imported, target_backends=["llvm-cpu"], extra_args=flags)
    config = runtime.Config("local-sync")
    context = runtime.SystemContext(config=config)
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
    function = context.modules.module["network"]
    arrays = [runtime.asdevicearray(config.device, array) for array in inputs]

    def outputs() -> list[Array]:
        results = function(*arrays)
        return [np.array(each) for each in (results if isinstance(results, tuple) else [results])]

    return lambda: function(*arrays), outputs


def load_tl2cgen(model: onnx.ModelProto, inputs: Sequence[Array]) -> tuple[Call, Call]:
    import tl2cgen

    from benchmarks.treelite_model import ensemble_of

    (samples,) = inputs
    with TemporaryDirectory() as folder:
        library = f"{folder}/trees.so"
        ensemble = ensemble_of(model, samples.shape[1])
        tl2cgen.export_lib(ensemble, "gcc", library, options=["-march=native"])
        predictor = tl2cgen.Predictor(library, nthread=1)
    matrix = tl2cgen.DMatrix(samples)
    return lambda: predictor.predict(matrix), lambda: [predictor.predict(matrix)[:, 0]]


def _best_call(run: Call, seconds: float) -> float:
    best, deadline = math.inf, time.perf_counter() + seconds
    while best == math.inf or time.perf_counter() < deadline:
        start = time.perf_counter_ns()
        run()
        best = min(best, time.perf_counter_ns() - start)
    return best


@cache
def _overhead(loader: Loader) -> float:
    model = networks.stump() if loader is load_tl2cgen else networks.chain(1)
    run, _ = loader(model, [np.ones((1, 4), np.float32)])
    run()
    return _best_call(run, 0.1)


_loaded: list[Call] = []
"""In the worker, the function that runs the last model that it checked."""


def _load_and_run(loader: Loader, model: Path, inputs: Sequence[Array]) -> Any:
    run, outputs = loader(onnx.load(model), inputs)
    _loaded[:] = [run]
    # TorchScript optimises a graph once it has seen two calls.
    run(), run()
    return outputs()


def _time(loader: Loader, seconds: float, forgives_calls: bool) -> float:
    nanoseconds = _best_call(_loaded[0], seconds)
    if not forgives_calls:
        return nanoseconds
    # In a call that short, the difference of the two would be mostly noise.
    return nanoseconds - min(_overhead(loader), nanoseconds / 2)


class PythonPeer:
    times_single_samples = False

    def __init__(
        self, title: str, package: str, loader: Loader, forgives_calls: bool = True
    ) -> None:
        try:
            self.description = f"{title} {metadata.version(package)}"
        except metadata.PackageNotFoundError as error:
            raise RosecError(f"{title} is not installed; `make bench` installs it") from error
        self._loader, self.forgives_calls = loader, forgives_calls
        self._worker: ProcessPoolExecutor | None = None

    def contender(self, model: Path, manifest: Manifest, inputs: Sequence[Array]) -> "_Contender":
        return _Contender(self, model)

    def close(self) -> None:
        if self._worker:
            self._worker.shutdown()

    def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._worker = self._worker or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._worker.submit(function, self._loader, *arguments).result()
        except Exception as error:  # whatever another runtime raises, or its death
            if isinstance(error, BrokenExecutor):
                self._worker = None
            raise RosecError(f"{type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class _Contender:
    """`time` measures what the last `run` loaded."""

    peer: PythonPeer
    model: Path

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return [*self.peer.ask(_load_and_run, self.model, inputs)]

    def time(self, inputs: Sequence[Array], seconds: float) -> float:
        return float(self.peer.ask(_time, seconds, self.peer.forgives_calls))
