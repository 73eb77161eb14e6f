"""Undoes what exporters do with a tensor because of the values that it happens to have.

An untrained model then has the parameters of a trained one, and the same function as before.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.parameters import graphs_of, learned_attributes, real_tensors, values_of

_TORCH_CALL = "pkg.torch.onnx.fx_node"
"""PyTorch's newer exporter notes the call that a node came from, with its parameters' names."""
_OLDEST_IR_WITH_PLAIN_WEIGHTS = 4


def separated(model: ModelProto) -> ModelProto:
    """A copy with a tensor for each parameter, under a name that nothing else has."""
    copy = ModelProto()
    copy.CopyFrom(model)
    editor = _Editor(copy)
    editor.rename_in_subgraphs()
    editor.replace_aliases()
    editor.split_merged()
    editor.restore_biases()
    return copy


class _Editor:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._defined = Counter(name for graph in graphs_of(model) for name in _defined_in(graph))

    def _free_name(self, wish: str) -> str:
        while self._defined[wish]:
            wish += "_"
        self._defined[wish] += 1
        return wish

    def _add(self, name: str, like: TensorProto) -> TensorProto:
        graph = self._model.graph
        added: TensorProto = graph.initializer.add()
        added.CopyFrom(like)
        added.name = name
        if self._model.ir_version < _OLDEST_IR_WITH_PLAIN_WEIGHTS:
            graph.input.append(helper.make_tensor_value_info(name, like.data_type, [*like.dims]))
        return added

    def rename_in_subgraphs(self) -> None:
        """The two branches of an `If` may use one name for different things."""
        graphs = [*graphs_of(self._model)]
        holders = {name for graph in graphs for name in _holders_in(graph)}
        for number, graph in enumerate(graphs[1:], 2):
            names = (name for name in _defined_in(graph) if self._defined[name] > 1)
            if wishes := sorted(
                name for name in names if name in holders and isinstance(name, str)
            ):
                _rename(graph, {name: self._free_name(f"{name}.{number}") for name in wishes})

    def replace_aliases(self) -> None:
        """PyTorch's older exporter leaves an `Identity` in the place of a tensor that it drops."""
        tensors, nodes, aliases = real_tensors(self._model), self._model.graph.node, []
        outputs = {each.name for graph in graphs_of(self._model) for each in graph.output}
        for position, node in enumerate(nodes):
            is_identity = node.op_type == "Identity" and len(node.input) == len(node.output) == 1
            if is_identity and node.input[0] in tensors and node.output[0] not in outputs:
                tensors[node.output[0]] = self._add(node.output[0], tensors[node.input[0]])
                aliases.append(position)
        for position in reversed(aliases):
            del nodes[position]

    def split_merged(self) -> None:
        tensors, readers = real_tensors(self._model), defaultdict(list)
        for node in all_nodes(self._model.graph.node):
            for position, name in enumerate(node.input):
                if name in tensors:
                    readers[name].append((node, position))
        for name, reads in readers.items():
            names = dict[Hashable, str]()
            owners = _owners(name, tensors[name], reads) if len(reads) > 1 else [None]
            for (node, position), owner in zip(reads, owners, strict=True):
                if names and owner not in names:
                    names[owner] = self._free_name(f"{name}.{len(names) + 1}")
                    self._add(names[owner], tensors[name])
                node.input[position] = names.setdefault(owner, name)

    def restore_biases(self) -> None:
        """PyTorch's newer exporter drops a bias that is all zeros."""
        tensors = real_tensors(self._model)
        for node in all_nodes(self._model.graph.node):
            biases = [name for name in _torch_parameters(node) or () if name.endswith("bias")]
            if biases and len(node.input) == 2 and node.input[1] in tensors:
                weight = tensors[node.input[1]]
                if count := _bias_count(node, [*weight.dims]):
                    zeros = np.zeros(count, values_of(node.input[1], weight).dtype).tobytes()
                    node.input.append(self._free_name(biases[0]))
                    bias = helper.make_tensor("", weight.data_type, [count], zeros, raw=True)
                    self._add(node.input[2], bias)


def _defined_in(graph: GraphProto) -> set[str]:
    stored = [*graph.initializer, *(each.values for each in graph.sparse_initializer)]
    results = (name for node in graph.node for name in node.output if name)
    return {*(each.name for each in graph.input), *(each.name for each in stored), *results}


def _holders_in(graph: GraphProto) -> Iterator[str]:
    """The names by which stored numbers are known."""
    yield from (each.name for each in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant" or learned_attributes(node):
            yield from node.output


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for values in (graph.input, graph.output, graph.value_info, graph.initializer):
        for value in (each for each in values if each.name in names):
            value.name = names[value.name]
    for sparse in (each for each in graph.sparse_initializer if each.values.name in names):
        sparse.values.name = names[sparse.values.name]
    for node in graph.node:
        for places in (node.input, node.output):
            for position in (at for at, name in enumerate(places) if name in names):
                places[position] = names[places[position]]
        for inner in (each.g for each in node.attribute if each.type == AttributeProto.GRAPH):
            hidden = _defined_in(inner)
            _rename(inner, {old: new for old, new in names.items() if old not in hidden})


def _torch_parameters(node: NodeProto) -> tuple[str, ...] | None:
    calls = [str(each.value) for each in node.metadata_props if each.key == _TORCH_CALL]
    return (*re.findall(r"%[pb]_(\w+)", calls[0]),) if calls else None


def _owners(
    name: str, tensor: TensorProto, reads: list[tuple[NodeProto, int]]
) -> Iterator[Hashable]:
    """For each read of a shared tensor, a key that is the same where the weights are tied.

    Where no note says otherwise they are, unless the tensor is one value repeated: that is how
    layers that were never trained start.
    """
    array, owners = values_of(name, tensor), dict[str, int]()
    is_fresh = bool(np.all(array == array.flat[0]))
    for number, (node, position) in enumerate(reads):
        sources = _torch_parameters(node)
        if is_fresh:
            is_formula = sources == () and array.size == 1
            yield "formula" if is_formula else (sources, position) if sources else number
        else:
            tied = (owners[each] for each in sources or () if each in owners)
            yield (owner := next(tied, number if sources and owners else 0))
            owners.update(dict.fromkeys(sources or (), owner))


def _bias_count(node: NodeProto, weight: list[int]) -> int | None:
    numbers: dict[str, int] = {each.name: each.i for each in node.attribute}
    match node.domain, node.op_type, weight:
        case "", "Conv", [filters, *_]:
            return filters
        case "", "ConvTranspose", [_, filters, *_] if 0 < numbers.get("group", 1) <= weight[0]:
            return filters * numbers.get("group", 1)
        case "", "Gemm", [rows, columns]:
            return rows if numbers.get("transB") else columns
    return None
