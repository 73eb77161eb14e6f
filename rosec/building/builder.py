"""The function under construction: where operations go, and what is known about its sizes."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from rosec.building import limits, symbolic
from rosec.building.counted import CoordinatesOp, RequireOp
from rosec.building.shape_values import Evaluator
from rosec.dialects import index, nn
from rosec.dialects.arrays import Array
from rosec.dialects.base import named, values_read
from rosec.dialects.index import Dim
from rosec.dialects.interface import Requirement
from rosec.dialects.syntax import DType
from rosec.dialects.types import TensorType, shape_of
from rosec.errors import RosecError

T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)

_MOST_INPUTS_NAMED = 8

_current: ContextVar["Builder"] = ContextVar("builder")


def current() -> "Builder":
    return _current.get()


def is_retrainable() -> bool:
    """If so, which operations are built may not depend on a weight, a scale or a zero point."""
    return current().trained_keys is not None


def varies_in_loop(*dims: Dim) -> bool:
    return any(isinstance(symbol, index.Variable) for symbol in index.symbols(*dims))


class Builder:
    """While one is `active`, arithmetic on a `Tensor` appends to it."""

    def __init__(self, precision: DType | None = None) -> None:
        self.precision = precision
        """The type that replaces the model's floating-point types."""
        self.requirements: tuple[Requirement, ...] = ()
        self.labels: dict[SSAValue, Sequence[int | str]] = {}
        """The classes that a tensor's columns stand for."""
        self.parameter_numbers: Mapping[Hashable, int] = {}
        """Of the tensors that may be replaced after compiling, by the importer's key for each."""
        self.trained_keys: Container[Hashable] | None = None
        """Those of the tensors that an image holds, if the code has to serve every training."""
        self.relied_on: set[int] = set()
        """The parameters whose values an operator has asked for."""
        self.counts: dict[Hashable, index.Count] = {}
        """The extents that values decide, by what they count."""
        self.masks: tuple[CoordinatesOp, ...] = ()
        """The selections made so far that the current block can read."""
        self._entry = self._block = Block()
        self._blocks: list[Block] = []
        self._constant_bytes = 0
        self._source = ""
        self._location: LocationAttr = UNKNOWN_LOC
        self._evaluator = Evaluator(self.proves)
        self._inputs_behind: dict[SSAValue, frozenset[str]] = {}
        self._operations = 0

    @property
    def block(self) -> Block:
        return self._block

    @property
    def source(self) -> str:
        return self._source

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def located(self, source: str) -> Iterator[None]:
        """What is built inside comes from this node or weight of the model."""
        outer = self._source, self._location
        self._source, self._location = source, named(source)
        try:
            yield
        except Exception as error:
            # For the report of an internal error. The innermost node sees it first.
            vars(error).setdefault("node", source)
            raise
        finally:
            self._source, self._location = outer

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self._block = (self._block, self.masks), block
        self._blocks.append(block)
        try:
            yield
        finally:
            self._block, self.masks = outer

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """If this raises, the requirements and the bodies that it began leave no trace."""
        requirements, blocks = self.requirements, len(self._blocks)
        try:
            yield
        except Exception:
            for block in self._blocks[blocks:]:
                if block.parent is None:
                    block.drop_all_references()
            del self._blocks[blocks:]
            if self.requirements is not requirements:
                self.requirements = requirements
                self._evaluator.forget()
            raise

    def reserve(self, size: int) -> None:
        """Account for this many bytes of constants, before they are allocated."""
        self._constant_bytes += size
        limits.check_weights(self._constant_bytes)

    def add_input(self, name: str, type: TensorType) -> SSAValue:
        limits.check_shape(type.shape)
        value = self._entry.insert_arg(type, len(self._entry.args))
        self._inputs_behind[value] = frozenset({name})
        return value

    def add(self, op: OpT) -> OpT:
        self._operations += 1
        if self._operations > limits.OPERATIONS:
            raise limits.LimitError(
                f"the model exceeds the limit of {limits.OPERATIONS:,} operations"
            )
        behind = frozenset[str]()
        for value in values_read(op):
            more = self.inputs_behind(value)
            if len(behind) < _MOST_INPUTS_NAMED:
                behind = more if behind <= more else behind | more
        for result in op.results:
            limits.check_shape(shape_of(result))
            if varies_in_loop(*shape_of(result)):
                raise RosecError("a shape changes from one trip of a loop to the next")
            check(
                all(isinstance(n, int) or symbolic.is_manageable(n) for n in shape_of(result)),
                "an extent is too involved an expression of the symbolic dimensions; "
                "fix those with --dim or --shape",
            )
            self._inputs_behind[result] = behind
        op.location = self._location
        self._block.add_op(op)
        if isinstance(op, CoordinatesOp):
            self.masks += (op,)
        return op

    def add_argument(self, block: Block, initial: SSAValue, *others: SSAValue) -> SSAValue:
        """A value that a loop carries. It depends at least on its first value and on `others`."""
        value = block.insert_arg(initial.type, len(block.args))
        self._inputs_behind[value] = self.inputs_behind(initial).union(
            *map(self.inputs_behind, others)
        )
        return value

    def inputs_behind(self, value: SSAValue) -> frozenset[str]:
        """The names of the model's inputs, or of some, that `value` is computed from."""
        return self._inputs_behind.get(value, frozenset())

    def evaluate(self, value: SSAValue) -> Array | None:
        array = None if self.inputs_behind(value) else self._evaluator.value(value)
        if array is not None and self.parameter_numbers:
            self.relied_on |= self._evaluator.parameters_behind(value)
        return array

    def proves(self, margin: Dim) -> bool:
        """Whether `margin` is 0 or more in every call that is accepted."""
        if isinstance(margin, int):
            return margin >= 0
        return index.nonnegative(margin) or any(
            index.at_most(known.margin, margin) for known in self.requirements
        )

    def require(self, margin: Dim, reason: str) -> None:
        """Have `margin` be 0 or more: checked now if it is known, and otherwise at each call."""
        if self.proves(margin):
            return
        # A body that could only fail may never run.
        if index.counts(margin) and (not index.at_most(margin, -1) or self._block in self._blocks):
            self.add(RequireOp(self.add(nn.IndexOp(margin)).result))
            return
        if index.at_most(margin, -1) or varies_in_loop(margin):
            raise RosecError(reason)
        kept = (known for known in self.requirements if not index.at_most(margin, known.margin))
        self.requirements = (*kept, Requirement(margin, f"{self._source}: {reason}"))

    def finish(self, outputs: Sequence[SSAValue]) -> ModuleOp:
        self._block.add_op(ReturnOp(*outputs))
        _drop_unused(self._block)
        types = [value.type for value in self._block.args], [value.type for value in outputs]
        return ModuleOp([FuncOp("run", types, Region(self._block))])


def _drop_unused(block: Block) -> None:
    """Shape arithmetic has done its work by now."""
    live: set[SSAValue] = set()
    for op in reversed(list(block.ops)):
        if op is block.last_op or any(result in live for result in op.results):
            for region in op.regions:
                _drop_unused(region.block)
            live.update(values_read(op))
        else:
            block.erase_op(op, safe_erase=False)


def require(margin: Dim, reason: str) -> None:
    current().require(margin, reason)


def proves(margin: Dim) -> bool:
    return current().proves(margin)


def agree(a: Dim, b: Dim, reason: str = "") -> Dim:
    """The simpler of two extents, which are required to be equal."""
    if a == b:
        return a
    reason = reason or f"extents {a} and {b} do not match"
    require(a - b, reason)
    require(b - a, reason)
    return min(a, b, key=lambda n: (len(index.counts(n)), len(list(index.nested_atoms(n)))))


def smaller(a: Dim, b: Dim) -> Dim:
    return a if proves(b - a) else b if proves(a - b) else index.minimum(a, b)


def larger(a: Dim, b: Dim) -> Dim:
    # One crop after another: max(max(n - 2, 0) - 2, 0) is max(n - 4, 0).
    for atom in index.atoms(a):
        if isinstance(atom, index.Extremum) and atom.kind == "max":
            offset = a - index.of(atom)
            kept = [each + offset for each in atom.operands if not proves(b - each - offset)]
            if isinstance(offset, int) and len(kept) == 1:
                return larger(kept[0], b)
    return b if proves(b - a) else a if proves(a - b) else index.maximum(a, b)


def check(condition: object, reason: str) -> None:
    if not condition:
        raise RosecError(reason)


def choose(attribute: str, value: object, meanings: Mapping[Any, T]) -> T:
    """What an attribute's value means, where only some values mean anything."""
    listed = ", ".join(map(str, meanings))
    check(value in meanings, f"{attribute} {value!r} is not supported; it may be {listed}")
    return meanings[value]


def check_choice(attribute: str, value: object, *allowed: object) -> None:
    choose(attribute, value, dict.fromkeys(allowed))
