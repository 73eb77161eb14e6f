"""What the interface and `--dim` call the extents that values decide."""

import re
from collections.abc import Mapping, Sequence

import onnx

from rosec.frontend.extents.counts import PREFIX
from rosec.frontend.signature import identifiers_for


class ExtentNames:
    def __init__(self, graph: onnx.GraphProto, own: Sequence[str], dims: Mapping[str, int]) -> None:
        """`own` are the names of the inputs' dimensions."""
        self._graph, self.own, self._taken = graph, own, [*own]
        declared = (name for at in range(len(graph.output)) for name in self._declared(at) if name)
        spellings = identifiers_for([*declared]).values()
        self.given = {
            name: int(size)
            for name, size in dims.items()
            if name not in own and (name in spellings or re.match(rf"{PREFIX}|.*_dim\d", name))
        }
        """Those of `--dim` that only the rest of the graph can account for."""

    def _declared(self, output: int) -> list[str]:
        dims = self._graph.output[output].type.tensor_type.shape.dim
        return [
            str(dim.dim_param) if re.search(r"[A-Za-z]", str(dim.dim_param)) else "" for dim in dims
        ]

    def of_output(self, output: int, axis: int) -> str:
        """The file's own name if that is free, and otherwise `OUTPUT_dimAXIS`."""
        wishes = [
            *self._declared(output)[axis : axis + 1],
            f"{self._graph.output[output].name}_dim{axis}",
        ]
        names = [identifiers_for([wish])[wish] for wish in wishes if wish]
        name = next((each for each in names if each not in self._taken), names[-1])
        while name in self._taken:
            name += "_"
        self._taken.append(name)
        return name

    @property
    def of_used(self) -> str:
        name = "used"
        while any(each.name == name for each in (*self._graph.input, *self._graph.output)):
            name += "_"
        return name
