"""Calls of a model in ONNX Runtime, with a view of the tensors inside it."""

from collections.abc import Iterable, Mapping

import onnx

from rosec.onnx_runtime import OnnxRuntime
from rosec.quantizing.samples import Feed


class Runner:
    def __init__(self, model: onnx.ModelProto, watched: Iterable[str] = ()) -> None:
        (copy := onnx.ModelProto()).CopyFrom(model)
        known = {each.name for each in (*copy.graph.input, *copy.graph.output)}
        added = (name for name in dict.fromkeys(watched) if name not in known)
        copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
        self._names = [each.name for each in copy.graph.output]
        self._inputs = {each.name for each in copy.graph.input}
        self._runtime = OnnxRuntime(copy)
        self.description = self._runtime.description

    def run(self, tensors: Feed) -> Feed:
        """Its inputs, which it picks from these, its outputs, and what is watched."""
        feed = {name: array for name, array in tensors.items() if name in self._inputs}
        return feed | dict(zip(self._names, self._runtime.run(feed), strict=True))


def next_state(tensors: Feed, pairs: Mapping[str, str]) -> Feed:
    return {old: tensors[new] for old, new in pairs.items()}
