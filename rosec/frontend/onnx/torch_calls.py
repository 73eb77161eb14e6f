"""The notes in which PyTorch's exporters say what call a node came from."""

import re
from dataclasses import dataclass
from itertools import pairwise

from onnx import NodeProto

from rosec.frontend.onnx.origins import notes_of

CALL = "pkg.torch.onnx.fx_node"
RECURRENT = ("RNN", "GRU", "LSTM")
_SCOPES = "pkg.torch.onnx.name_scopes"
_FORM = re.compile(r"%(\w+).*?target=([\w.]*).*?args = \((.*)\), kwargs = (.*)", re.DOTALL)
_PLACES: dict[str, dict[str, tuple[int | None, ...]]] = {
    "linear": {"MatMul": (0, 1), "Gemm": (0, 1, 2), "Add": (None, 2)},
    "addmm": {"Gemm": (1, 2, 0)},
    r"conv(\dd|olution|_transpose\dd)": dict.fromkeys(("Conv", "ConvTranspose"), (0, 1, 2)),
    r"\w*batch_norm\w*": {
        "BatchNormalization": (0, 1, 2, 3, 4),
        **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), (None, 1, 2)),
    },
    "instance_norm": {"InstanceNormalization": (0, 1, 2)},
    "group_norm": {"InstanceNormalization": (0, 1, 1), "Mul": (None, 2), "Add": (None, 3)},
    "(native_)?layer_norm": {"LayerNormalization": (0, 2, 3)},
    "rms_norm": {"RMSNormalization": (0, 2)},
    "prelu": {"PRelu": (0, 1)},
}
"""For a layer's call and each of its nodes, the argument that each input is made from. The ones
and zeros inside a group normalisation are made from its number of groups."""


@dataclass(frozen=True)
class Call:
    name: str
    operator: str
    arguments: tuple[tuple[str, ...], ...]
    """For each the values that it names: none for a number, and several for a list."""
    is_scaled: bool

    @property
    def values(self) -> list[str]:
        return [name for names in self.arguments for name in names]

    def layer_argument(self, node: NodeProto, position: int) -> tuple[str, ...] | None:
        """What an input of a layer's node is at most a rearrangement of, if that is known."""
        if node.op_type in RECURRENT and position >= 5:
            return self._at(1)[position - 5 :][:1]
        for pattern, nodes in _PLACES.items():
            if re.fullmatch(pattern, self.operator):
                place = dict(enumerate(nodes.get(node.op_type, ()))).get(position)
                return None if place is None else self._at(place)
        return None

    def plain_argument(self, position: int) -> tuple[str, ...] | None:
        """The same for a call that has become one node."""
        if self.operator in ("cat", "concat", "einsum"):
            return (*self.values[position:][:1],)
        return None if self.is_scaled or len(self._at(position)) > 1 else self._at(position)

    def _at(self, place: int) -> tuple[str, ...]:
        return self.arguments[place] if place < len(self.arguments) else ()


def call_of(node: NodeProto) -> Call | None:
    """Only the newer exporter notes it."""
    if not (found := _FORM.match(notes_of(node).get(CALL, ""))):
        return None
    name, target, listed, keywords = found.groups()
    arguments, depth = [list[str]()], 0
    for token in re.findall(r"%\w+|[][(),]", listed):
        depth += (token in "[(") - (token in "])")
        if token == "," and not depth:
            arguments.append([])
        arguments[-1] += [token[1:]] * token.startswith("%")
    operator = target.removeprefix("torch.ops.aten.").partition(".")[0]
    return Call(name, operator, (*map(tuple, arguments),), "alpha" in keywords)


def module_of(node: NodeProto) -> str:
    """The newer exporter notes it. The older one names a node as in `/block/block.2/MatMul`."""
    if (scopes := notes_of(node).get(_SCOPES)) is not None:
        return "".join(re.findall(r"'([^']*)'", scopes)[-2:-1])
    root, *steps = str(node.name).split("/")
    own = (step for step, following in pairwise(steps) if not following.startswith(f"{step}."))
    return "" if root else ".".join(own)
