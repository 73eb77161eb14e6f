"""What the tensors of PyTorch's older exporter were, from their names and those of the nodes.

It keeps the name of each tensor of a module, even of one that it merges with an equal one. What it
has folded is only numbered, anew for each call of a layer.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from onnx import ModelProto, NodeProto

from rosec.frontend.onnx.origins import LITERAL, Exporter, Group, Origin, Read
from rosec.frontend.onnx.torch_calls import RECURRENT, module_of

_NUMBERED = re.compile(r"onnx::.*|/.*|(val_|_v_)?\d+")
_BUFFER = re.compile(r"(.*\.)?(?!\w*log)(\w+_)?(means?|stds?|stddev|var|variance|eps)")
_REMEDY = "export with do_constant_folding=False, or with dynamo=True and optimize=False"
_FOLDED = f"the exporter computed it, and does not say from what; {_REMEDY}"
_TWINS = f"it has the values of another, and the file does not say if they were one; {_REMEDY}"
_SIMPLIFIED = "a tool may have merged it with an equal tensor; take the model as it was exported"
_GUESS = "this export does not tell parameters from buffers"
_AFFINE = {"Mul": "weight", "Add": "bias"}
_LAYERS = ("MatMul", "Conv", "ConvTranspose", "PRelu", *RECURRENT)
"""Those whose weights it rearranges."""


def has_scopes(node: NodeProto) -> bool:
    return str(node.name).startswith("/")


class OlderExporter(Exporter):
    """Also the newer one, once its notes have been stripped."""

    is_known = True

    def __init__(self, model: ModelProto) -> None:
        super().__init__(model)
        self._initializers = {each.name for each in model.graph.initializer}
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._has_scopes = any(map(has_scopes, self.nodes))
        # Tools that go on to merge tensors without a trace also infer shapes and lift constants.
        has_constants = any(node.op_type == "Constant" for node in self.nodes)
        self._is_untouched = self._has_scopes and (has_constants or not model.graph.value_info)
        named = [str(name).split(".") for name in self.tensors if self._is_named(name)]
        self._modules = {".".join(path[:end]) for path in named for end in range(len(path))}
        self._called = {module_of(node) for node in self.nodes}
        self._normalizing = {
            module_of(x) for x in self.nodes if x.op_type == "InstanceNormalization"
        } - {""}

    def _is_named(self, name: str) -> bool:
        return name in self._initializers and not _NUMBERED.fullmatch(str(name))

    def _is_literal(self, name: str) -> bool:
        """A module's own tensors are initializers."""
        if name in self._initializers:
            return bool(re.search(r"/Constant(_\d+)?_output_0$", str(name)))
        return bool(self._initializers)

    def stands_for_another(self, identity: NodeProto) -> bool:
        return not self._is_literal(identity.input[0])

    def origin(self, read: Read) -> Origin:
        name = read.tensor
        if self._is_literal(name):
            return Origin(name, unlearned=LITERAL)
        origin = self._of_named(read) if self._is_named(name) else self._of_numbered(read)
        if self._is_untouched or not self.is_fresh(name) or not self.tensors[name].dims:
            return origin
        if not has_scopes(read.node):
            return replace(origin, key=super().origin(read).key)
        return self._apart(origin, read)

    def _apart(self, origin: Origin, read: Read) -> Origin:
        """A tool may have merged fresh tensors. Only another call of a module is surely a tie."""
        name, call, reads = read.tensor, module_of(read.node), self.reads[read.tensor]
        module, beside = self._first_call(call), [x for x in reads if module_of(x.node) == call]
        origin = replace(origin, key=(name, module, [*map(id, beside)].index(id(read))))
        if not self._is_named(name):
            return origin
        if beside[1:] and read.node.op_type != "BatchNormalization":
            return replace(origin, doubt=_SIMPLIFIED)
        if module == self._first_call(module_of(reads[0].node)):
            return origin
        return replace(origin, copy_name=f"{module}.{str(name).rpartition('.')[2]}")

    def _of_named(self, read: Read) -> Origin:
        name = str(read.tensor)
        if _BUFFER.fullmatch(name) and self._has_scopes:
            return Origin(name, unlearned="its name is that of a buffer")
        is_plain = re.search(r"weight|bias", name.rpartition(".")[2])
        # A quantiser adds scalars of its own.
        is_own = self._has_scopes and not re.search("QLinear|Quantize", str(read.node.op_type))
        return Origin(name, guess="" if is_plain else _GUESS, is_whole=is_own)

    def _of_numbered(self, read: Read) -> Origin:
        name, first = read.tensor, self.reads[read.tensor][0]
        is_clear = name not in self._initializers or all(map(self._is_layer, self.reads[name]))
        key: Hashable = name
        if has_scopes(first.node) and not self.is_fresh(name):
            key = self._first_call(module_of(first.node)), *self._outline(name)
        return Origin(key, self._affine_names(first), doubt="" if is_clear else _FOLDED)

    def _affine_names(self, read: Read) -> tuple[str, ...]:
        """A group normalisation ends with a product and a sum."""
        word, module = _AFFINE.get(read.node.op_type), module_of(read.node)
        return (f"{self._first_call(module)}.{word}",) * bool(word and module in self._normalizing)

    def _is_layer(self, read: Read) -> bool:
        node = read.node
        if self._affine_names(read):
            return True
        if node.op_type == "Add":
            # An attention's bias is cut into three.
            before = (self._producers.get(name) for name in node.input)
            products = [each for each in before if each and each.op_type == "MatMul"]
            is_vector = len(self.tensors[read.tensor].dims) == 1
            return is_vector and any(not self.tensors.keys().isdisjoint(x.input) for x in products)
        return node.op_type in _LAYERS and read.position > 0

    def _first_call(self, module: str) -> str:
        """The second call of `layer` is `layer_1`, unless a module has that name."""
        path = list[str]()
        for step in module.split("."):
            first = re.sub(r"_\d+$", "", step)
            is_module = ".".join([*path, step]) in self._modules
            prefix = ".".join([*path, first])
            was_called = first != step and any(
                f"{each}.".startswith(f"{prefix}.") for each in self._called
            )
            path.append(first if was_called and not is_module else step)
        return ".".join(path)

    def _outline(self, name: str) -> tuple[int, float, float]:
        """Tensors that hold the same numbers, in any order, have the same."""
        values = self.values(name)
        return values.size, float(values.min()), float(values.max())

    def review(self, groups: Sequence[Group]) -> None:
        alike = defaultdict[Hashable, list[Group]](list)
        for group in (each for each in groups if not each.origin.unlearned):
            alike[self._outline(group.reads[0].tensor)].append(group)
        pairs = [pair for each in alike.values() for pair in combinations(each, 2)]
        names = ((a.reads[0].tensor, b.reads[0].tensor) for a, b in pairs)
        copies = {
            _parting(str(a), str(b))
            for a, b in names
            if self._is_named(a) and self._is_named(b) and not self.is_fresh(a)
        }
        for pair in (each for each in pairs if self._may_be_one(*each, copies)):
            for group in pair:
                group.origin = replace(group.origin, doubt=group.origin.doubt or _TWINS)

    def _may_be_one(self, first: Group, second: Group, copies: set[frozenset[str]]) -> bool:
        """`copies` are pairs of modules whose named weights show that one was copied."""
        a, b = first.reads[0], second.reads[0]
        if self._is_named(a.tensor) and self._is_named(b.tensor):
            return False
        one, other = (self._first_call(module_of(each.node)) for each in (a, b))
        if self.is_fresh(a.tensor):
            is_alike = (a.node.op_type, a.position) == (b.node.op_type, b.position)
            return is_alike and one == other and module_of(a.node) != module_of(b.node)
        if _parting(one, other) in copies:
            return False
        return np.array_equal(np.sort(first.values, None), np.sort(second.values, None))


def _parting(first: str, second: str) -> frozenset[str]:
    """The outermost modules that hold only one of the two."""
    paths = first.split("."), second.split(".")
    end = next((at for at, (a, b) in enumerate(zip(*paths, strict=False), 1) if a != b), 0)
    return frozenset(".".join(path[:end]) for path in paths)
