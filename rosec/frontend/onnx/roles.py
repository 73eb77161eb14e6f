"""What an ONNX model says of its parameters: which are not learned, and whose they are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from onnx import ModelProto, NodeProto

from rosec.dialects.parameters import Parameters
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.origins import DOUBT, GUESS, NAMES, UNLEARNED, lost_in, notes_of
from rosec.frontend.onnx.parameters import Key, learned_attributes, numbers_of, real_tensors
from rosec.frontend.onnx.torch_calls import module_of
from rosec.frontend.statistics import STATISTIC, is_named_as_statistic

_ANONYMOUS = re.compile(r"(onnx::)?\w+_\d+(\.\d+)?")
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

    def listed(text: Callable[[Key], str]) -> tuple[tuple[int, str], ...]:
        return tuple((number, each) for key, number in numbers for each in text(key).splitlines())

    return replace(
        parameters,
        aliases=listed(graph.aliases),
        unlearned=listed(graph.why_unlearned),
        doubts=listed(lambda key: graph.note(key, DOUBT)),
        guesses=listed(lambda key: graph.note(key, GUESS)),
        lost=lost_in(model),
    )


class _Graph:
    def __init__(self, model: ModelProto) -> None:
        self._reads = defaultdict[str, list[tuple[NodeProto, int]]](list)
        self._statistics = set[Key]()
        self._notes: dict[Key, dict[str, str]] = {
            name: notes_of(tensor) for name, tensor in real_tensors(model).items()
        }
        for node in all_nodes(model.graph.node):
            for position, name in enumerate(node.input):
                self._reads[name].append((node, position))
            if node.op_type in ("Scaler", "Imputer"):
                self._statistics.update(learned_attributes(node))

    def note(self, key: Key, title: str) -> str:
        return self._notes.get(key, {}).get(title, "")

    def why_unlearned(self, key: Key) -> str:
        if not isinstance(key, str):
            return STATISTIC * (key in self._statistics)
        reads = [(node.op_type, position) for node, position in self._final_reads(key)]
        if ("BatchNormalization", 3) in reads or ("BatchNormalization", 4) in reads:
            return STATISTIC
        # An exporter that merges equal tensors may leave a bias under the name of a mean.
        if is_named_as_statistic(str(key)) and not any(kind in _LAYERS for kind, _ in reads):
            return STATISTIC
        return self.note(key, UNLEARNED)

    def _final_reads(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._reads[pending.pop()]:
                if node.op_type in _CONVERSIONS and position == 0:
                    pending += (more := sorted(set(node.output) - seen, key=str))
                    seen.update(more)
                else:
                    yield node, position

    def aliases(self, key: Key) -> str:
        """A line for each. What has no name in the exported code gets none here."""
        if names := self.note(key, NAMES):
            return "" if names == key else names
        return self._by_layer(key) if isinstance(key, str) and not self.note(key, UNLEARNED) else ""

    def _by_layer(self, name: str) -> str:
        """For a tensor that the exporter has only numbered."""
        if not _ANONYMOUS.fullmatch(name) or not (read := next(self._final_reads(name), None)):
            return ""
        node, position = read
        if node.op_type == "MatMul" and node.output:
            adders = (each for each, _ in self._reads[node.output[0]] if each.op_type == "Add")
            for bias in (str(other) for each in adders for other in each.input):
                if bias.endswith((".bias", "_bias")):
                    return bias.removesuffix("bias") + "weight"
        if module := module_of(node):
            words = dict(enumerate(_LAYERS.get(node.op_type, ()), 1))
            return f"{module}.{words.get(position, name)}"
        # TensorFlow's nodes begin with the names of their layers.
        return f"{node.name}/{name}" if "/" in str(node.name)[1:] else ""
