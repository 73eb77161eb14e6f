"""What an ONNX model says of its parameters: which are not learned, and whose they are."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from onnx import ModelProto, NodeProto

from rosec.dialects.parameters import Parameters
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.parameters import Key, learned_attributes, numbers_of
from rosec.frontend.statistics import STATISTIC, is_named_as_statistic

_ANONYMOUS = re.compile(r"(onnx::)?\w+_\d+(\.\d+)?")
_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_CONVERSIONS = ("Cast", "CastLike", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_LAYERS = {
    **dict.fromkeys(
        ("MatMul", "Gemm", "Conv", "ConvTranspose", "PRelu", "RMSNormalization"), ("weight", "bias")
    ),
    **{f"{kind}Normalization": ("weight", "bias") for kind in ("Batch", "Instance", "Layer")},
    **dict.fromkeys(("RNN", "GRU", "LSTM"), ("weight_ih", "weight_hh", "bias")),
}
"""PyTorch's words for their inputs after the first."""


def with_roles(parameters: Parameters, model: ModelProto) -> Parameters:
    """For a model that has been `separated`."""
    graph, numbers = _Graph(model), numbers_of(model).items()
    aliases = ((number, graph.alias(key)) for key, number in numbers if isinstance(key, str))
    reasons = ((number, graph.why_unlearned(key)) for key, number in numbers)
    return replace(
        parameters,
        aliases=tuple(pair for pair in aliases if pair[1]),
        unlearned=tuple(pair for pair in reasons if pair[1]),
    )


class _Graph:
    def __init__(self, model: ModelProto) -> None:
        self._reads = defaultdict[str, list[tuple[NodeProto, int]]](list)
        self._statistics, self._literals = set[Key](), set[str]()
        # PyTorch writes each of a module's parameters as an initializer.
        has_literals = model.producer_name == "pytorch" and bool(model.graph.initializer)
        for node in all_nodes(model.graph.node):
            for position, name in enumerate(node.input):
                self._reads[name].append((node, position))
            if node.op_type in ("Scaler", "Imputer"):
                self._statistics.update(learned_attributes(node))
            if node.op_type == "Constant" and has_literals:
                self._literals.update(node.output)

    def why_unlearned(self, key: Key) -> str:
        if not isinstance(key, str):
            return STATISTIC * (key in self._statistics)
        reads = [(node.op_type, position) for node, position in self._final_reads(key)]
        if ("BatchNormalization", 3) in reads or ("BatchNormalization", 4) in reads:
            return STATISTIC
        # An exporter that merges equal tensors may leave a bias under the name of a mean.
        if is_named_as_statistic(str(key)) and not any(kind in _LAYERS for kind, _ in reads):
            return STATISTIC
        return "it is a constant in PyTorch's code" * (key in self._literals)

    def _final_reads(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._reads[pending.pop()]:
                if node.op_type in _CONVERSIONS and position == 0:
                    pending += (more := sorted(set(node.output) - seen, key=str))
                    seen.update(more)
                else:
                    yield node, position

    def alias(self, name: str) -> str:
        """For a tensor that the exporter has only numbered, a name by its layer."""
        if not _ANONYMOUS.fullmatch(name) or not (read := next(self._final_reads(name), None)):
            return ""
        node, position = read
        if node.op_type == "MatMul" and node.output:
            adders = (each for each, _ in self._reads[node.output[0]] if each.op_type == "Add")
            for bias in (str(other) for each in adders for other in each.input):
                if bias.endswith((".bias", "_bias")):
                    return bias.removesuffix("bias") + "weight"
        if module := _torch_module(node):
            words = dict(enumerate(_LAYERS.get(node.op_type, ()), 1))
            return f"{module}.{words.get(position, name)}"
        # TensorFlow's nodes begin with the names of their layers.
        return f"{node.name}/{name}" if "/" in str(node.name)[1:] else ""


def _torch_module(node: NodeProto) -> str:
    """The newer exporter notes it. The older one names a node as in `/block/block.2/MatMul`."""
    for note in (each for each in node.metadata_props if each.key == _TORCH_SCOPES):
        return "".join(re.findall(r"'([^']*)'", str(note.value))[-2:-1])
    root, *steps = str(node.name).split("/")
    own = (step for step, following in pairwise(steps) if not following.startswith(f"{step}."))
    return "" if root else ".".join(own)
