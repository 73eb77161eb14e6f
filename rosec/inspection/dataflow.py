"""The graph of a module, with one vertex for all the operations that have one name."""

from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from rosec.dialects import kernel, nn
from rosec.dialects.base import CountedLoop, YieldLike, body_of, source_name, yielded
from rosec.dialects.interface import Interface, entry_function
from rosec.dialects.types import TensorType
from rosec.passes.rewriting import loads


@dataclass(frozen=True)
class _Source:
    name: str
    is_input: bool = False


@dataclass
class Vertex:
    ops: list[Operation] = field(default_factory=list)
    sources: dict[_Source, None] = field(default_factory=dict)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(source.name for source in self.sources if not source.is_input)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(source.name for source in self.sources if source.is_input)


def dataflow(module: ModuleOp) -> dict[str, Vertex]:
    """In program order. What depends on no input is left out, and so are a loop's back edges."""
    block, walk = body_of(entry_function(module)), _Walk()
    for value, argument in zip(block.args, Interface.of(module).inputs, strict=False):
        walk.sources[value] = [_Source(argument.name, is_input=True)]
    walk.follow(block)
    return walk.vertices


class _Walk:
    def __init__(self) -> None:
        self.vertices: dict[str, Vertex] = {}
        self.sources: dict[SSAValue, list[_Source]] = {}

    def follow(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, YieldLike) or not op.results:
                continue
            used = [*op.operands]
            if isinstance(op, kernel.GenericOp):
                used += (load.tensor for load in loads(op))
            elif op.regions:
                used += self._follow_regions(op)
            sources = self._sources_of(used)
            if (name := source_name(op)) and sources:
                vertex = self.vertices.setdefault(name, Vertex())
                vertex.ops.append(op)
                vertex.sources |= dict.fromkeys(s for s in sources if s != _Source(name))
                sources = [_Source(name)]
            self.sources |= dict.fromkeys(op.results, sources)

    def _follow_regions(self, op: Operation) -> list[SSAValue]:
        """Returns what they yield."""
        if isinstance(op, CountedLoop | nn.WhileOp):
            carried = [each for each in body_of(op).args if isinstance(each.type, TensorType)]
            # A state that starts as a constant still changes from trip to trip.
            loop = [_Source(name)] if (name := source_name(op)) else []
            for argument, initial in zip(carried, op.operands, strict=True):
                self.sources[argument] = self._sources_of([initial]) or loop
        for region in op.regions:
            self.follow(region.block)
        return [value for region in op.regions for value in yielded(region.block)]

    def _sources_of(self, values: list[SSAValue]) -> list[_Source]:
        return [*dict.fromkeys(each for value in values for each in self.sources.get(value, ()))]
