"""Writing LLVM IR as text: typed values, instructions, and structured control flow."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from rosec.dialects.arrays import Array
from rosec.dialects.syntax import DType


def register_type(dtype: DType) -> str:
    """Unsigned integers and float16 are bit patterns by the time that they are printed."""
    special = {"b1": "i1", "f4": "float", "f8": "double"}
    return special.get(dtype.str[1:], f"i{8 * dtype.itemsize}")


def memory_type(dtype: DType) -> str:
    return "i8" if dtype.kind == "b" else register_type(dtype)


def vector_type(element: str, lanes: int | None) -> str:
    return element if lanes is None else f"<{lanes} x {element}>"


@dataclass(frozen=True)
class Value:
    text: str
    element: str
    lanes: int | None = None
    """None for a scalar."""

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """The type as the name of an intrinsic spells it."""
        element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(self.element, self.element)
        return element if self.lanes is None else f"v{self.lanes}{element}"

    @property
    def stem(self) -> str:
        """The name, without what makes it unique."""
        return self.text[1:].partition(".")[0]

    @property
    def is_constant(self) -> bool:
        return not self.text.startswith(("%", "@"))

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


NULL = Value("null", "ptr")
TRUE = Value("true", "i1")


def integer(number: int, element: str = "i64") -> Value:
    return Value(f"{number:d}", element)


def integers(numbers: Sequence[int | None], element: str = "i64") -> Value:
    """A constant vector. None stands for a lane that does not matter."""
    items = ", ".join(f"{element} {'poison' if n is None else n}" for n in numbers)
    return Value(f"<{items}>", element, len(numbers))


def literal(number: Array) -> Value:
    element = register_type(number.dtype)
    if element == "i1":
        return Value("true" if number else "false", element)
    if element.startswith("i"):
        return integer(int(number.view(f"i{number.itemsize}")), element)
    # A float is written as the double that equals it.
    wide = number.astype(np.float64)
    if not np.isfinite(wide):
        return Value(f"0x{int(wide.view(np.uint64)):016X}", element)
    return Value(re.sub(r"^(-?\d)e", r"\1.0e", repr(float(wide))), element)


def byte_string(content: bytes) -> str:
    """`[N x i8] c"..."`, which LLVM parses a hundred times faster than a list of numbers."""
    digits = content.hex("\\").upper()
    return f'[{len(content)} x i8] c"' + ("\\" if digits else "") + f'{digits}"'


@dataclass
class Loop:
    index: Value
    carried: list[Value]
    following: Sequence[Value] = ()
    """The carried values of the next trip, which the body sets."""
    results: Sequence[Value] = ()


@dataclass
class FunctionBuilder:
    """Writes the text of one function, from top to bottom."""

    declarations: set[str]
    """Of the intrinsics and library functions that the whole module calls."""
    _parameters: list[str] = field(default_factory=list)
    _allocas: list[str] = field(default_factory=list)
    _lines: list[str] = field(default_factory=list)
    _block: str = "entry"
    _names: Counter[str] = field(default_factory=lambda: Counter(["entry"]))
    _computed: ChainMap[str, Value] = field(default_factory=ChainMap)

    def text(self, head: str, attributes: int = 0) -> str:
        parameters = ",".join(f"\n    {parameter}" for parameter in self._parameters)
        lines = [f"define {head}({parameters}) #{attributes} {{", "entry:"]
        return "\n".join([*lines, *self._allocas, *self._lines, "}"])

    def fresh(self, hint: str | None) -> str:
        stem = re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", hint or "t")
        self._names[stem] += 1
        return stem if self._names[stem] == 1 else f"{stem}.{self._names[stem]}"

    def parameter(self, element: str, hint: str | None, attributes: Sequence[str] = ()) -> Value:
        value = Value(f"%{self.fresh(hint)}", element)
        self._parameters.append(" ".join([element, *attributes, value.text]))
        return value

    def alloca(self, element: str, count: int, alignment: int, hint: str | None) -> Value:
        value = Value(f"%{self.fresh(hint)}", "ptr")
        self._allocas.append(f"  {value.text} = alloca [{count} x {element}], align {alignment}")
        return value

    def statement(self, text: str) -> None:
        self._lines.append(f"  {text}")

    def assign(self, text: str, element: str, lanes: int | None, hint: str | None) -> Value:
        value = Value(f"%{self.fresh(hint)}", element, lanes)
        self.statement(f"{value.text} = {text}")
        return value

    def pure(self, text: str, element: str, lanes: int | None, hint: str | None) -> Value:
        """An instruction without effects, which is written once where it is wanted twice."""
        if (value := self._computed.get(text)) is None:
            value = self._computed[text] = self.assign(text, element, lanes, hint)
        return value

    def load(self, element: str, address: Value, hint: str) -> Value:
        return self.assign(f"load {element}, {address}", element, None, hint)

    def splat(self, value: Value, lanes: int | None) -> Value:
        if value.lanes == lanes:
            return value
        assert value.lanes is None and lanes is not None
        if value.is_constant:
            return Value(f"splat ({value})", value.element, lanes)
        first = self.insert(Value("poison", value.element, lanes), value, 0)
        text = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(text, value.element, lanes, "splat")

    def alike(self, *values: Value) -> list[Value]:
        """The values as vectors if any is one."""
        lanes = next((value.lanes for value in values if value.lanes), None)
        return [self.splat(value, lanes) for value in values]

    def binary(self, opcode: str, left: Value, right: Value, hint: str | None = None) -> Value:
        left, right = self.alike(left, right)
        element = "i1" if "cmp" in opcode else left.element
        hint = hint or opcode.split()[element == "i1" and "cmp" in opcode]
        return self.pure(f"{opcode} {left}, {right.text}", element, left.lanes, hint)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        condition, chosen, otherwise = self.alike(condition, chosen, otherwise)
        text = f"select {condition}, {chosen}, {otherwise}"
        return self.pure(text, chosen.element, chosen.lanes, "select")

    def convert(self, opcode: str, value: Value, element: str) -> Value:
        text = f"{opcode} {value} to {vector_type(element, value.lanes)}"
        return self.pure(text, element, value.lanes, opcode)

    def insert(self, vector: Value, value: Value, lane: int) -> Value:
        text = f"insertelement {vector}, {value}, i64 {lane}"
        return self.pure(text, vector.element, vector.lanes, "insert")

    def extract(self, vector: Value, lane: int) -> Value:
        return self.pure(f"extractelement {vector}, i64 {lane}", vector.element, None, "extract")

    def shuffle(self, left: Value, right: Value | None, picks: Sequence[int | None]) -> Value:
        right = right or Value("poison", left.element, left.lanes)
        text = f"shufflevector {left}, {right}, {integers(picks, 'i32')}"
        return self.pure(text, left.element, len(picks), "shuffle")

    def offset(self, pointer: Value, element: str, count: Value, hint: str = "at") -> Value:
        if count.text == "0":
            return pointer
        text = f"getelementptr {element}, {pointer}, {count}"
        return self.pure(text, "ptr", pointer.lanes or count.lanes, hint)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """One whose arguments and result all have the same type."""
        first, *_ = alike = self.alike(*arguments)
        text = self.call_text(first.type, f"llvm.{name}.{first.suffix}", alike)
        return self.pure(text, first.element, first.lanes, name)

    def call_text(
        self, result: str, name: str, arguments: Sequence[Value], traits: str = ""
    ) -> str:
        """A call to a function outside the module, which this declares."""
        types = ", ".join(argument.type for argument in arguments)
        self.declarations.add(f"declare {result} @{name}({types}) {traits}".rstrip())
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def call(self, result: str, name: str, *arguments: Value, hint: str | None = None) -> Value:
        return self.assign(self.call_text(result, name, arguments), result, None, hint or name)

    def perform(self, name: str, *arguments: Value) -> None:
        self.statement(self.call_text("void", name, arguments))

    def _start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def _branch(self, condition: Value, taken: str, otherwise: str) -> None:
        self.statement(f"br {condition}, label %{taken}, label %{otherwise}")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        self._computed = self._computed.new_child()
        yield
        self._computed = self._computed.parents

    @contextmanager
    def leaving_if(self, condition: Value, hint: str) -> Iterator[None]:
        """A branch whose body ends in a return."""
        leave, stay = self.fresh(hint), self.fresh("passed")
        self._branch(condition, leave, stay)
        self._start(leave)
        with self._scope():
            yield
        self._start(stay)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        then, end = self.fresh("then"), self.fresh("endif")
        self._branch(condition, then, end)
        self._start(then)
        with self._scope():
            yield
        self.statement(f"br label %{end}")
        self._start(end)

    @contextmanager
    def repeating(self) -> Iterator[str]:
        """A loop that `break_unless` ends, given the label that this yields."""
        head, end = self.fresh("while"), self.fresh("endwhile")
        self.statement(f"br label %{head}")
        self._start(head)
        with self._scope():
            yield end
        self.statement(f"br label %{head}")
        self._start(end)

    def break_unless(self, condition: Value, end: str) -> None:
        body = self.fresh("do")
        self._branch(condition, body, end)
        self._start(body)

    @contextmanager
    def counting(
        self,
        count: Value,
        hint: str | None,
        initial: Sequence[Value] = (),
        *,
        always_runs: bool = False,
    ) -> Iterator[Loop]:
        """A loop from 0 to below `count`, with its test at the bottom."""
        name, before = self.fresh(hint or "i"), self._block
        head, end = f"{name}.loop", f"{name}.done"
        if always_runs:
            self.statement(f"br label %{head}")
        else:
            self._branch(self.binary("icmp sgt", count, integer(0), "any"), head, end)
        self._start(head)
        carried = [Value(f"%{self.fresh('acc')}", v.element, v.lanes) for v in initial]
        loop, phis = Loop(Value(f"%{name}", "i64"), carried), len(self._lines)
        with self._scope():
            yield loop

        def phi(first: Value, later: Value) -> str:
            return f"phi {first.type} [{first.text}, %{before}], [{later.text}, %{last}]"

        last, following = self._block, Value(f"%{name}.next", "i64")
        starts, steps = [integer(0), *initial], [following, *loop.following]
        self._lines[phis:phis] = [
            f"  {value.text} = {phi(first, later)}"
            for value, first, later in zip([loop.index, *carried], starts, steps, strict=True)
        ]
        self.statement(f"{following.text} = add nuw nsw {loop.index}, 1")
        self.statement(f"%{name}.more = icmp slt {following}, {count.text}")
        self.statement(f"br i1 %{name}.more, label %{head}, label %{end}")
        self._start(end)
        loop.results = [
            later
            if always_runs
            else self.assign(phi(first, later), first.element, first.lanes, "r")
            for first, later in zip(initial, loop.following, strict=True)
        ]
