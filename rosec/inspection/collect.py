"""Compiles a model, and takes notes on the way."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from rosec.artifact import Artifact
from rosec.backends.fortran.module import usage
from rosec.backends.header import prototypes
from rosec.dialects import index, kernel, loop, nn
from rosec.dialects.base import body_of
from rosec.dialects.index import Dim, Size
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import shape_of
from rosec.driver import compilation
from rosec.driver.dumps import IMPORT
from rosec.driver.pipeline import LIBRARY, Stage, observing
from rosec.driver.sources import stem_of
from rosec.errors import Faults, RosecError, UsageError
from rosec.frontend import load_model
from rosec.inspection import work
from rosec.inspection.dataflow import Vertex, dataflow
from rosec.inspection.findings import Count, Layer, Node
from rosec.inspection.layers import calls_of, layer_of, nodes_in
from rosec.inspection.memory import memory_of
from rosec.inspection.report import Inspection
from rosec.options import Options
from rosec.passes.kernel.insert_copies import InsertCopies
from rosec.passes.rewriting import tensor_ops
from rosec.targets import target_for
from rosec.text import printable

_ARITHMETIC = (nn.ContractOp, nn.ConvOp, nn.PoolOp, nn.ReduceOp, nn.MapOp, nn.RequantizeOp)


def inspect(source: compilation.Source, options: Options) -> Inspection:
    name = compilation.name_for(stem_of(source), options)
    model, notes = load_model(source) if isinstance(source, Path) else source, Notes()
    try:
        with observing(notes.take):
            # What does not fit is what most needs looking at.
            artifact = compilation.compile_model(model, replace(options, name=name, max_ram=None))
    except UsageError:
        raise
    except RosecError as error:
        lines = error.lines if isinstance(error, Faults) else [printable(str(error))]
        return Inspection(name, options.target, target_for(options).machine.cpu, (*lines,))
    return notes.report(artifact, options)


class Notes:
    """An observer of the pipeline."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        """A model whose packed weights turn out too large to embed is compiled a second time."""
        self._nodes: dict[str, Node] = {}
        self._stated: Dim = 0
        self._by_node: dict[str, Dim] = {}
        """Multiply-adds, as last seen before a microkernel hid them."""
        self._vertices: dict[str, Vertex] = {}
        self._multiply_adds: dict[str, Dim] = defaultdict(int)
        self._others: dict[str, Dim] = defaultdict(int)
        self._lowered: ModuleOp
        self._library: ModuleOp

    def take(self, stage: Stage) -> None:
        if stage.function == LIBRARY:
            self._library = stage.module
        if stage.function != "run":
            return
        if not stage.remaining:
            # The library is about to take its operations.
            self._lowered = stage.module.clone()
        if stage.name == IMPORT:
            self._clear()
            self._take_nodes(stage.module)
        if stage.name == InsertCopies.name:
            # Fusion is over, and no layer has been copied for the tiles of a batch yet.
            self._take_kernels(stage.module)
        elif stage.remaining and stage.remaining[0].name.endswith("microkernels"):
            ops = tensor_ops(body_of(entry_function(stage.module)))
            self._by_node |= _multiply_adds_by_name(ops)

    def _take_nodes(self, module: ModuleOp) -> None:
        for name, vertex in dataflow(module).items():
            shape = tuple(map(_count, shape_of(vertex.ops[-1].results[0])))
            operations = _described(vertex.ops)
            self._nodes[name] = Node(name, operations, shape, vertex.reads, vertex.inputs)
            self._stated += index.total(map(work.multiply_adds, vertex.ops))

    def _take_kernels(self, module: ModuleOp) -> None:
        self._vertices = dataflow(module)
        for op in tensor_ops(body_of(entry_function(module))):
            name = layer_of(op)
            if isinstance(op, kernel.CallOp) and name in self._by_node:
                self._multiply_adds[name] = self._by_node[name]
            else:
                self._multiply_adds[name] += work.multiply_adds(op)
                self._others[name] += work.other_operations(op)

    def report(self, artifact: Artifact, options: Options) -> Inspection:
        library = target_for(options).library(self._library)
        manifest = json.loads(artifact.files[f"{artifact.name}.json"])
        scratch = manifest["scratch_bytes"]
        return Inspection(
            name=artifact.name,
            target=manifest["target"],
            cpu=manifest["cpu"],
            c=(*prototypes(library),),
            fortran=(*filter(None, usage(library)),) if options.target == "fortran" else (),
            functions=manifest["functions"],
            multiply_adds=self._for_one_sample(self._stated),
            weight_bytes=manifest["weight_bytes"],
            weights_file=manifest["weights_file"],
            scratch_bytes=scratch,
            state_bytes=manifest["state_bytes"],
            training_bytes=manifest.get("training_bytes", 0),
            nodes=(*self._nodes.values(),),
            layers=self.layers(),
            memory=memory_of(self._lowered, scratch) if isinstance(scratch, int) else None,
            parameters=(*manifest.get("parameters", ()),),
        )

    def layers(self) -> tuple[Layer, ...]:
        calls = calls_of(self._lowered)
        weights = _weight_bytes(calls)
        routines = {
            layer_of(op): op.microkernel.data.name for op in calls if isinstance(op, loop.CallOp)
        }
        members = {
            name: nodes_in(name, self._nodes) for name in dict.fromkeys(map(layer_of, calls))
        }
        last_layer = {node: name for name, nodes in members.items() for node in nodes}
        layers = []
        for name, nodes in members.items():
            vertex = self._vertices.get(name, Vertex())
            finished = [node for node in nodes if last_layer[node] == name]
            layer = Layer(
                name=name,
                nodes=nodes,
                unfinished=tuple(node for node in nodes if node not in finished),
                reads=tuple(each for each in vertex.reads if each in members),
                inputs=vertex.inputs,
                shape=self._nodes[finished[-1]].shape if finished else None,
                multiply_adds=self._for_one_sample(self._multiply_adds[name]),
                other_operations=self._for_one_sample(self._others[name]),
                weight_bytes=weights[name],
                microkernel=routines.get(name),
            )
            layers.append(layer)
        return tuple(layers)

    def _for_one_sample(self, dim: Dim) -> Count:
        batch = Interface.of(self._lowered).batch
        return _count(index.substitute(dim, {Size(batch): 1}) if batch else dim)


def _multiply_adds_by_name(ops: Iterable[Operation]) -> dict[str, Dim]:
    totals: dict[str, Dim] = defaultdict(int)
    for op in ops:
        if (count := work.multiply_adds(op)) != 0:
            totals[layer_of(op)] += count
    return totals


def _weight_bytes(calls: Iterable[Operation]) -> Counter[str]:
    totals, seen = Counter[str](), set[SSAValue]()
    for call in calls:
        for value in call.operands:
            if isinstance(value.owner, loop.ConstantOp) and value not in seen:
                seen.add(value)
                totals[layer_of(call)] += value.owner.data.array.nbytes
    return totals


def _described(ops: list[Operation]) -> tuple[str, ...]:
    """Loops and arithmetic; or for a node that has neither, how it moves data."""

    def word(op: Operation) -> str:
        return op.function.data if isinstance(op, nn.MapOp) else op.name.removeprefix("nn.")

    loops = [op for op in ops if op.regions]
    arithmetic = [op for op in ops if isinstance(op, _ARITHMETIC)]
    return tuple(dict.fromkeys(map(word, loops + arithmetic or ops)))


def _count(dim: Dim) -> Count:
    return dim if isinstance(dim, int) else index.render(dim)
