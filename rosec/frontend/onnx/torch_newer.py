"""What the tensors of PyTorch's newer exporter were, from its notes.

Its optimiser folds what depends on no input, and then merges equal tensors. A tensor's own notes
are so those of only one of its reads, and the others are known by their calls.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto

from rosec.frontend.onnx.origins import LITERAL, Exporter, Group, Origin, Read, notes_of
from rosec.frontend.onnx.parameters import graphs_of
from rosec.frontend.onnx.torch_calls import RECURRENT, Call, call_of, module_of

_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_KINDS = {"p": "PARAMETER", "b": "BUFFER", "c": "CONSTANT_TENSOR"}
"""By the letter that a call's name for one starts with."""


def _made_by(*operators: str) -> re.Pattern[str]:
    """A value is named after its operator."""
    return re.compile(rf"({'|'.join(operators)})(_default)?(_\d+)*")


_INNER = _made_by("val")
_FILLED = _made_by(r"(new_)?(zeros|ones|full)(_like)?", "scalar_tensor", "arange", "eye")
_KEPT = _made_by("clone", "alias", "detach", "contiguous", "to", "_to_copy", "type_as")
_TRANSPOSED = _made_by("t", "transpose", "permute", "numpy_t")
_MOVED = _made_by(
    *("view", "_unsafe_view", "reshape", "flatten", "squeeze", "unsqueeze", "flip"),
    *("select", "slice", "narrow", "getitem", "split", "split_with_sizes", "chunk", "unbind"),
)
_JOINED = _made_by("cat", "stack")
_ARITHMETIC = _made_by("add", "sub", "mul", "div")

_REMEDY = "export with optimize=False"
_BUFFER = "it is a buffer in PyTorch"
_FOLDED = f"the exporter computed it from parameters; {_REMEDY}"
_MERGED = f"the exporter merged it with an equal tensor, and lost what it was; {_REMEDY}"
_UNTOLD = f"the file does not say what it was made from; {_REMEDY}"
_REPEATED = f"the exporter stored one parameter in several forms; {_REMEDY}"
_LEAST_DISTINCT = 0.998
"""Of the values in parts of a tensor that do not overlap. A few are equal by chance."""


class NewerExporter(Exporter):
    is_known = True

    def __init__(self, model: ModelProto) -> None:
        super().__init__(model)
        self._calls = {id(node): call for node in self.nodes if (call := call_of(node))}
        self._nodes_of = defaultdict[Call, list[NodeProto]](list)
        for node in (each for each in self.nodes if id(each) in self._calls):
            self._nodes_of[self._calls[id(node)]].append(node)
        self._stored = {str(x.name) for graph in graphs_of(model) for x in graph.initializer}
        self._computed = {str(name) for node in self.nodes for name in node.output}
        self._computed.update(str(each.name) for each in model.graph.input)
        self._folded = {
            str(each.name): re.findall(r"'([^']*)'", notes[_FOLDED_FROM])
            for graph in graphs_of(model)
            for each in graph.value_info
            if _FOLDED_FROM in (notes := notes_of(each))
        }
        signature = notes_of(model.graph).get(_SIGNATURE, "")
        self._results = re.findall(r"^(\w+): USER_OUTPUT", signature, re.MULTILINE)
        self._arguments = {name for call in self._nodes_of for name in call.values}
        rows = re.findall(r"^(\w+): (\w+) target='(.*?)'", signature, re.MULTILINE)
        self._has_signature, rows = bool(rows), rows or self._guessed_signature()
        self._targets: dict[str, str] = {argument: target for argument, _, target in rows}
        self._kinds: dict[str, str] = {target: kind for _, kind, target in rows}
        self._parameters = {target for _, kind, target in rows if kind == "PARAMETER"}
        self._called = self._parameters & {*map(self._targets.get, self._arguments)}
        self._folded_away = {name for names in self._folded.values() for name in names}
        self._unseen = self._parameters - self._called - self._folded_away - self._stored

    def _guessed_signature(self) -> list[tuple[str, str, str]]:
        stored = {name.replace(".", "_").lower(): name for name in sorted(self._stored)}
        named = (x for x in sorted(self._arguments - self._computed) if re.match("[pbc]_", x))
        return [(name, _KINDS[name[0]], stored.get(name[2:], name[2:])) for name in named]

    def stands_for_another(self, identity: NodeProto) -> bool:
        return False

    def origin(self, read: Read) -> Origin:
        origin = self._origin(read)
        if read.tensor not in self._kinds or read.tensor in origin.names or self._is_fused(read):
            return origin
        other = origin.names[0] if origin.is_whole else f"{read.node.output[0]}.{read.position}"
        return replace(origin, keeps_name=False, copy_name=other)

    def _origin(self, read: Read) -> Origin:
        name, node, position = read
        if not (call := self._calls.get(id(node))):
            return self._of_tensor(read) if self._is_own(name) else self._of_unnoted(read)
        if weights := self._recurrent_weights(call, read):
            return self._of_targets(weights)
        if (argument := call.layer_argument(node, position)) is not None:
            return self._of_argument(read, argument, is_layer=True)
        own = self._of_tensor(read)
        is_named = not {*own.names}.isdisjoint(map(self._targets.get, call.values))
        siblings = Counter(each for node in self._nodes_of[call] for each in node.input)
        if self._is_own(name) or (is_named and siblings[name] == 1):
            return own
        argument = call.plain_argument(position) if len(self._nodes_of[call]) == 1 else None
        if argument is not None:
            return self._of_argument(read, argument, is_layer=False)
        if is_named or own.unlearned or any(self._is_from(name, each) for each in call.values):
            return own
        return self._of_merged(read, call.name)

    def _is_fused(self, read: Read) -> bool:
        """A batch normalisation has become part of the layer before it."""
        call = self._calls.get(id(read.node))
        is_layer = read.node.op_type in ("Conv", "ConvTranspose", "Gemm")
        return is_layer and call is not None and "batch_norm" in call.operator

    def _is_own(self, tensor: str) -> bool:
        """Whether it has notes, and has not been merged with another."""
        return len(self.reads[tensor]) == 1 and (tensor in self._kinds or tensor in self._folded)

    def _is_from(self, tensor: str, value: str) -> bool:
        return value == tensor or value in self._folded.get(tensor, ())

    def _recurrent_weights(self, call: Call, read: Read) -> tuple[str, ...]:
        if read.node.op_type not in RECURRENT or read.position not in (1, 2, 3):
            return ()
        layers = [id(node) for node in self._nodes_of[call] if node.op_type in RECURRENT]
        kind = ("weight_ih", "weight_hh", "bias_..")[read.position - 1]
        pattern = rf"{kind}_l{layers.index(id(read.node))}(_reverse)?$"
        return tuple(x for x in map(self._targets.get, call.values) if x and re.search(pattern, x))

    def _of_targets(self, names: tuple[str, ...], is_transposed: bool = False) -> Origin:
        kind = self._kinds[names[0]]
        why = "" if kind == "PARAMETER" else _BUFFER if kind == "BUFFER" else LITERAL
        key = names, is_transposed
        return Origin(key, names, why, is_whole=True, is_transposed=is_transposed)

    def _of_argument(self, read: Read, argument: tuple[str, ...], is_layer: bool) -> Origin:
        if not argument or _FILLED.fullmatch(argument[0]):
            return Origin((read.tensor, LITERAL), unlearned=LITERAL)
        is_transposed = is_layer and (read.node.op_type, read.position) == ("MatMul", 1)
        if (target := self._targets.get(argument[0])) and self._is_fused(read):
            before = re.sub(r"\w+\.\w+$", r"before_\g<0>", target)
            return Origin(("fused", target), copy_name=before)
        if target:
            return self._of_targets((target,), is_transposed)
        if self._is_own(read.tensor) or self._is_from(read.tensor, argument[0]):
            return self._of_tensor(read, is_layer, is_transposed)
        return self._of_merged(read, argument[0])

    def _of_tensor(self, read: Read, is_layer: bool = False, is_transposed: bool = False) -> Origin:
        """By its own notes."""
        if (name := read.tensor) in self._kinds:
            return self._of_targets((name,))
        if name not in self._folded:
            is_filler = _INNER.fullmatch(str(name)) or _FILLED.fullmatch(str(name))
            if is_filler or name not in self._stored:
                return Origin((name, LITERAL), unlearned=LITERAL)
            return replace(super().origin(read), doubt=_UNTOLD * self._has_signature)
        sources = tuple(each for each in self._folded[name] if each in self._kinds)
        if not (names := tuple(each for each in sources if each in self._parameters)):
            buffers = tuple(each for each in sources if self._kinds[each] == "BUFFER")
            return Origin((name, buffers or LITERAL), buffers, _BUFFER if buffers else LITERAL)
        # What is still computed can only have given its shape.
        values = (
            x for x in (name, *self._folded[name]) if x not in sources and x not in self._computed
        )
        steps = [x for x in values if not _INNER.fullmatch(x) and not _KEPT.fullmatch(x)]
        others = [each for each in steps if not _TRANSPOSED.fullmatch(each)]
        are_moves = all(_MOVED.fullmatch(x) or (names[1:] and _JOINED.fullmatch(x)) for x in others)
        if names != sources or not are_moves or (_INNER.fullmatch(name) and not is_layer):
            return Origin((name, _FOLDED), names, doubt=_FOLDED)
        if others or (steps and self.values(name).ndim != 2):
            return Origin((names, name if self.is_fresh(name) else "part"), names)
        return self._of_targets(names, is_transposed != len(steps) % 2)

    def _of_merged(self, read: Read, value: str) -> Origin:
        """A read of something folded, whose notes went when it was merged with this tensor."""
        own, key = self._of_tensor(read), (read.tensor, value)
        if self._unseen:
            return Origin(key, doubt=_MERGED)
        if own.unlearned:
            return Origin(key, unlearned=own.unlearned)
        return Origin(key, doubt=_MERGED) if self.is_fresh(read.tensor) else own

    def _of_unnoted(self, read: Read) -> Origin:
        """The optimiser makes such nodes, as when it splits the weights of an attention."""
        own = self._of_tensor(read)
        if read.tensor not in self._parameters:
            return own
        users = (each.node for name in read.node.output for each in self.reads.get(name, ()))
        leaf = read.tensor.rpartition(".")[2]
        for target in (f"{module_of(user)}.{leaf}".removeprefix(".") for user in users):
            if target == read.tensor or target in self._unseen:
                return self._of_targets((target,))
        return self._of_merged(read, f"{read.node.output[:1]}")

    def dropped_bias(self, node: NodeProto) -> Origin | None:
        """It drops one that is all zeros."""
        if not (call := self._calls.get(id(node))):
            return None
        argument = call.layer_argument(node, 2) or call.plain_argument(2)
        if not argument or not (target := self._targets.get(argument[0])):
            return None
        if self._is_fused(Read("", node, 2)):
            return Origin(("fused", target), copy_name=f"{node.input[1]}_bias")
        return replace(self._of_targets((target,)), copy_name=target)

    def review(self, groups: Sequence[Group]) -> None:
        holders = defaultdict[str, list[Group]](list)
        for group in (each for each in groups if not each.origin.unlearned):
            for name in group.origin.names:
                holders[name].append(group)
        for forms in (each for each in holders.values() if each[1:] and not _are_disjoint(each)):
            for group in forms:
                group.origin = replace(group.origin, doubt=group.origin.doubt or _REPEATED)

    def lost(self, groups: Sequence[Group]) -> Iterable[str]:
        is_quantized = any(re.search("QLinear|Quantize", str(x.op_type), re.I) for x in self.nodes)
        if is_quantized or not self._has_signature:
            return ()
        held = {name for group in groups for name in group.origin.names} | self._stored
        for read in (x for group in groups for x in group.reads if self._is_fused(x)):
            held.update(self._targets.get(x, "") for x in self._calls[id(read.node)].values)
        lost = self._called - held
        scalars = [name for name, tensor in self.tensors.items() if not tensor.dims]
        for origin in (self._origin(read) for name in scalars for read in self.reads[name]):
            lost.update(self._parameters.intersection(origin.names) if not origin.is_whole else ())
            lost.update(self._unseen - held if origin.doubt == _MERGED else ())
        # It drops a scalar factor of 1 or term of 0, and only the name of the result remains.
        present = {*(x.name for x in self._nodes_of), *self._stored, *self._folded_away}
        if any(map(_ARITHMETIC.fullmatch, {*self._arguments, *self._results} - present)):
            lost |= self._unseen - held
        # A layer that is unused, or whose weights are tied to another's, is not seen either.
        return sorted(x for x in lost if x not in self._unseen or not re.search("weight|bias", x))


def _are_disjoint(groups: Sequence[Group]) -> bool:
    """Whether they are parts of a tensor, no two of which hold the same element."""
    if any(each.origin.is_whole or each.origin.doubt for each in groups):
        return False
    values = np.concatenate([each.values.ravel() for each in groups])
    return np.unique(values).size >= _LEAST_DISTINCT * values.size
