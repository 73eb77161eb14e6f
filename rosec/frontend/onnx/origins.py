"""What a stored tensor was before it was exported, and how a model keeps a note of that."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from rosec.dialects.arrays import Array
from rosec.frontend.onnx.loading import all_nodes
from rosec.frontend.onnx.parameters import real_tensors, values_of

LITERAL = "it is a constant in PyTorch's code"
NAMES, UNLEARNED, DOUBT, GUESS, LOST = (
    f"rosec.{word}" for word in ("names", "unlearned", "doubt", "guess", "lost")
)
"""Keys of notes. The last is the graph's, and the others are a tensor's."""


class Read(NamedTuple):
    tensor: str
    node: NodeProto
    position: int


@dataclass(frozen=True)
class Origin:
    key: Hashable
    """Reads of equal values with equal keys are those of one tensor."""
    names: tuple[str, ...] = ()
    """Of what it was made from, in the code that was exported."""
    unlearned: str = ""
    doubt: str = ""
    """Why training it might not be what training the original is."""
    guess: str = ""
    """What is assumed in training it."""
    is_whole: bool = False
    """It is a module's own tensor, so that even a scalar is no number of a formula."""
    is_transposed: bool = False
    keeps_name: bool = True
    """Unless the stored tensor's name is that of something else."""
    copy_name: str = ""

    def note_on(self, tensor: TensorProto) -> None:
        texts = {UNLEARNED: self.unlearned, DOUBT: self.doubt, GUESS: self.guess}
        add_notes(tensor, {NAMES: "\n".join(self.names)} | {k: x for k, x in texts.items() if x})


@dataclass(eq=False)
class Group:
    """The reads that are to have one tensor."""

    origin: Origin
    values: Array
    reads: list[Read] = field(default_factory=list)


class Exporter:
    """One that is not known, and may have merged tensors of equal values."""

    is_known = False

    def __init__(self, model: ModelProto) -> None:
        self.tensors, self.nodes = real_tensors(model, least_rank=0), [*all_nodes(model.graph.node)]
        self.reads = defaultdict[str, list[Read]](list)
        for node in self.nodes:
            for position, name in enumerate(node.input):
                self.reads[name].append(Read(name, node, position))
        self.values = cache(lambda name: values_of(name, self.tensors[name]))
        self.is_fresh = cache(lambda name: is_uniform(self.values(name)))

    def stands_for_another(self, identity: NodeProto) -> bool:
        """Whether this `Identity` is in the place of a tensor that was equal to its operand."""
        return bool(self.tensors[identity.input[0]].dims) and self.is_fresh(identity.input[0])

    def origin(self, read: Read) -> Origin:
        """Weights are tied unless they are one value repeated: that is how layers start."""
        is_apart = self.tensors[read.tensor].dims and self.is_fresh(read.tensor)
        return Origin((read.tensor, id(read) if is_apart else None))

    def dropped_bias(self, node: NodeProto) -> Origin | None:
        """Of a layer that has none."""
        return None

    def review(self, groups: Sequence[Group]) -> None:
        """Add the doubts that only several of them together raise."""

    def lost(self, groups: Sequence[Group]) -> Iterable[str]:
        """The parameters that the model depends on in ways that no tensor stands for."""
        return ()


def is_uniform(array: Array) -> bool:
    return bool((array == array.flat[0]).all())


def notes_of(holder: GraphProto | NodeProto | TensorProto | ValueInfoProto) -> dict[str, str]:
    return {str(each.key): str(each.value) for each in holder.metadata_props}


def lost_in(model: ModelProto) -> tuple[str, ...]:
    """Of one that has been `separated`."""
    return (*notes_of(model.graph).get(LOST, "").splitlines(),)


def add_notes(holder: GraphProto | TensorProto, notes: dict[str, str]) -> None:
    helper.set_metadata_props(holder, notes_of(holder) | notes)
