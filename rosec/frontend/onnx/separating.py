"""Undoes what exporters do with a tensor because of the values that it happens to have.

An untrained model then has the parameters of a trained one, and the same function as before.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
    numpy_helper,
)

from rosec.dialects.arrays import Array
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.origins import (
    LOST,
    NAMES,
    Exporter,
    Group,
    Origin,
    Read,
    add_notes,
    notes_of,
)
from rosec.frontend.onnx.parameters import graphs_of, learned_attributes
from rosec.frontend.onnx.torch_calls import CALL
from rosec.frontend.onnx.torch_newer import NewerExporter
from rosec.frontend.onnx.torch_older import OlderExporter, has_scopes

_OLDEST_IR_WITH_PLAIN_WEIGHTS = 4


def separated(model: ModelProto) -> ModelProto:
    """A copy with one tensor for each parameter, under a name that nothing else has.

    Those of a known exporter get notes of their origins, and are left alone from then on.
    """
    copy = ModelProto()
    copy.CopyFrom(model)
    editor = _Editor(copy)
    editor.rename_in_subgraphs()
    editor.replace_aliases(_exporter_of(copy))
    _Regrouping(editor, _exporter_of(copy)).apply()
    editor.place_derived()
    return copy


def _exporter_of(model: ModelProto) -> Exporter:
    nodes = [*all_nodes(model.graph.node)]
    if any(CALL in notes_of(node) for node in nodes):
        return NewerExporter(model)
    is_older = model.producer_name == "pytorch" or any(map(has_scopes, nodes))
    return OlderExporter(model) if is_older else Exporter(model)


class _Editor:
    def __init__(self, model: ModelProto) -> None:
        self._model, self.graph = model, model.graph
        self._defined = Counter(name for graph in graphs_of(model) for name in _defined_in(graph))
        self.outputs = {each.name for graph in graphs_of(model) for each in graph.output}
        self._derived = dict[str, NodeProto]()

    def free_name(self, wish: str) -> str:
        while self._defined[wish]:
            wish += "_"
        self._defined[wish] += 1
        return wish

    def add(self, name: str, values: Array) -> TensorProto:
        added: TensorProto = self.graph.initializer.add()
        added.CopyFrom(numpy_helper.from_array(values, name))
        if self._model.ir_version < _OLDEST_IR_WITH_PLAIN_WEIGHTS:
            self.graph.input.append(
                helper.make_tensor_value_info(name, added.data_type, added.dims)
            )
        return added

    def remove(self, name: str) -> bool:
        """Whether it was an initializer of the model's own graph, and is gone."""
        if name in self.outputs or all(each.name != name for each in self.graph.initializer):
            return False
        for values in (self.graph.initializer, self.graph.input, self.graph.value_info):
            for position in reversed([at for at, each in enumerate(values) if each.name == name]):
                del values[position]
        self._defined[name] = 0
        return True

    def derive(self, operator: str, name: str) -> str:
        """The result of a new node on an initializer, which `place_derived` adds."""
        result = self.free_name(f"{name}/{operator}")
        self._derived[result] = helper.make_node(operator, [name], [result])
        return result

    def place_derived(self) -> None:
        """Each before its first reader, so that the order depends on no value."""
        position = 0
        while self._derived:
            names = (name for node in all_nodes([self.graph.node[position]]) for name in node.input)
            if found := next(filter(self._derived.__contains__, names), None):
                self.graph.node.insert(position, self._derived.pop(found))
            position += 1

    def rename_in_subgraphs(self) -> None:
        """The two branches of an `If` may use one name for different things."""
        graphs = [*graphs_of(self._model)]
        holders = {name for graph in graphs for name in _holders_in(graph)}
        for number, graph in enumerate(graphs[1:], 2):
            names = (name for name in _defined_in(graph) if self._defined[name] > 1)
            if wishes := sorted(
                name for name in names if name in holders and isinstance(name, str)
            ):
                _rename(graph, {name: self.free_name(f"{name}.{number}") for name in wishes})

    def replace_aliases(self, exporter: Exporter) -> None:
        """PyTorch's older exporter leaves an `Identity` in the place of a tensor that it drops."""
        roots, aliases = {name: name for name in exporter.tensors}, []
        for position, node in enumerate(self.graph.node):
            is_identity = node.op_type == "Identity" and len(node.input) == len(node.output) == 1
            if not is_identity or node.input[0] not in roots or node.output[0] in self.outputs:
                continue
            if node.output[0] in roots or CALL in notes_of(node):
                continue
            root = roots[node.output[0]] = node.input[0] = roots[node.input[0]]
            aliases.append(position)
            if exporter.stands_for_another(node):
                self.add(node.output[0], exporter.values(root))
                continue
            for read in exporter.reads[node.output[0]]:
                read.node.input[read.position] = root
        for position in reversed(aliases):
            del self.graph.node[position]


class _Regrouping:
    """Gives the reads of each origin a tensor of their own."""

    def __init__(self, editor: _Editor, exporter: Exporter) -> None:
        self._editor, self._exporter = editor, exporter
        self._groups = defaultdict[Hashable, list[Group]](list)
        self._names, self._copies = dict[Group, str](), Counter[str]()
        self._kept = set[str]()

    def apply(self) -> None:
        exporter, touched = self._exporter, []
        for name, tensor in exporter.tensors.items():
            if NAMES in notes_of(tensor) or not (reads := exporter.reads[name]):
                continue
            origins = [*map(exporter.origin, reads)]
            if tensor.dims or any(map(_is_learned_whole, origins)):
                touched.append(name)
                for read, origin in zip(reads, origins, strict=True):
                    self._group(origin, exporter.values(name)).reads.append(read)
        groups = [group for each in self._groups.values() for group in each]
        for group in groups:
            self._name(group)
        for name in (each for each in touched if each not in self._kept):
            self._editor.remove(name)
        groups += self._restore_biases()
        transposes = dict(self._transposes(groups))
        exporter.review(groups := [each for each in groups if each not in transposes])
        lost = "\n".join(exporter.lost(groups))
        for group in groups:
            self._store(group)
        for group, source in transposes.items():
            self._editor.remove(self._names[group])
            _redirect(group, self._editor.derive("Transpose", self._names[source]))
        if exporter.is_known and LOST not in notes_of(self._editor.graph):
            add_notes(self._editor.graph, {LOST: lost})

    def _group(self, origin: Origin, values: Array) -> Group:
        for group in (candidates := self._groups[origin.key]):
            if group.values is values or _are_same(group.values, values):
                return group
        candidates.append(Group(origin, values))
        return candidates[-1]

    def _name(self, group: Group) -> None:
        name, origin = group.reads[0].tensor, group.origin
        if origin.keeps_name and name not in self._kept:
            self._kept.add(name)
        else:
            self._copies[name] += 1
            name = self._editor.free_name(origin.copy_name or f"{name}.{self._copies[name] + 1}")
        self._names[group] = name
        _redirect(group, name)

    def _restore_biases(self) -> list[Group]:
        """Gives the groups that are new."""
        weights = {name: group.values for group, name in self._names.items()}
        added = []
        for node in self._exporter.nodes:
            if len(node.input) != 2 or (weight := weights.get(node.input[1])) is None:
                continue
            count = _bias_count(node, [*weight.shape])
            if count and (origin := self._exporter.dropped_bias(node)):
                group = self._group(origin, np.zeros(count, weight.dtype))
                if group not in self._names:
                    self._names[group] = self._editor.free_name(origin.copy_name)
                    added.append(group)
                node.input.append(self._names[group])
                group.reads.append(Read(self._names[group], node, 2))
        return added

    def _transposes(self, groups: list[Group]) -> Iterator[tuple[Group, Group]]:
        """Tied weights that the exporter has stored both ways round."""
        whole = [each for each in groups if _is_learned_whole(each.origin) and each.origin.names]
        plain = {each.origin.names: each for each in whole if not each.origin.is_transposed}
        for group in (each for each in whole if each.origin.is_transposed):
            if (source := plain.get(group.origin.names)) and _are_same(
                source.values.T, group.values
            ):
                yield group, source

    def _store(self, group: Group) -> None:
        """A parameter has an axis, so a scalar is stored with one and read without."""
        name, editor = self._names[group], self._editor
        is_scalar = not group.values.ndim and _is_learned_whole(group.origin)
        if is_scalar and (name not in self._kept or editor.remove(name)):
            name = editor.free_name(name) if name in self._kept else name
            tensor = editor.add(name, group.values.reshape(1))
            _redirect(group, editor.derive("Squeeze", name))
        elif name in self._kept:
            tensor = self._exporter.tensors[name]
        else:
            tensor = editor.add(name, group.values)
        if self._exporter.is_known:
            group.origin.note_on(tensor)


def _is_learned_whole(origin: Origin) -> bool:
    return origin.is_whole and not origin.unlearned


def _are_same(first: Array, second: Array) -> bool:
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return is_alike and first.tobytes() == second.tobytes()


def _redirect(group: Group, name: str) -> None:
    for read in (each for each in group.reads if each.node.input[each.position] != name):
        read.node.input[read.position] = name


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
