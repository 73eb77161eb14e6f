"""Dot products of words, as the instructions that add them to an accumulator.

The x86 intrinsics have the types of LLVM 14, which later versions upgrade as they read them.
"""

from xdsl.ir import Operation, SSAValue

from rosec.backends.llvm import shuffles
from rosec.backends.llvm.ir import FunctionBuilder, Value, vector_type
from rosec.dialects import scalar
from rosec.dialects.functions import DOTS
from rosec.machine import Machine

_FEWEST_LANES = 4
_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def _is_dot(op: object) -> bool:
    return isinstance(op, scalar.ApplyOp) and op.function.data in DOTS


def is_accumulated(op: Operation) -> bool:
    """Whether it is a dot product that is printed with the addition that follows."""
    user = op.results[0].get_user_of_unique_use() if _is_dot(op) else None
    is_sum = isinstance(user, scalar.ApplyOp) and user.function.data == "add"
    return user is not None and is_sum and user.operands[1].owner is op and user.parent is op.parent


def match(op: scalar.ApplyOp) -> tuple[str, list[SSAValue]] | None:
    """A dot product's name and two words, and then what it is added to, if anything."""
    if _is_dot(op):
        return op.function.data, [*op.operands]
    term = op.operands[-1].owner
    if isinstance(term, scalar.ApplyOp) and is_accumulated(term):
        return term.function.data, [*term.operands, op.operands[0]]
    return None


def accumulate(
    function: FunctionBuilder,
    machine: Machine,
    name: str,
    a: Value,
    b: Value,
    total: Value | None = None,
) -> Value:
    """On any number of lanes: the instructions take whole registers."""
    total = total or (Value("0.0", "float") if name == "dot_bf16" else Value("0", "i32"))
    lanes = total.lanes or a.lanes or b.lanes
    count = lanes or 1
    width = min(max(1 << (count - 1).bit_length(), _FEWEST_LANES), machine.lanes(4))
    operands = [function.splat(value, count) for value in (total, a, b)]
    parts = []
    for first in range(0, count, width):
        picks = [min(lane, count - 1) for lane in range(first, first + width)]
        registers = (shuffles.pick(function, value, picks) for value in operands)
        parts.append(_instruction(function, machine.arch, name, *registers))
    result = shuffles.concatenate(function, parts)
    return shuffles.pick(function, result, range(lanes)) if lanes else function.extract(result, 0)


def _instruction(
    function: FunctionBuilder, arch: str, name: str, total: Value, a: Value, b: Value
) -> Value:
    lanes = shuffles.width(total)

    def call(intrinsic: str, *arguments: Value) -> Value:
        text = function.call_text(total.type, f"llvm.{intrinsic}", arguments)
        return function.pure(text, total.element, lanes, "dot")

    def fields(element: str, each: int) -> list[Value]:
        type, count = vector_type(element, each * lanes), each * lanes
        return [function.pure(f"bitcast {x} to {type}", element, count, "fields") for x in (a, b)]

    match name, arch:
        case "dot_u8_i8", "x86_64":
            return call(f"x86.avx512.vpdpbusd.{32 * lanes}", total, a, b)
        case "dot_i16", "x86_64":
            return function.binary("add", total, call(f"x86.{_PMADDWD[lanes]}", *fields("i16", 2)))
        case "dot_bf16", "x86_64":
            return call(f"x86.avx512bf16.dpbf16ps.{32 * lanes}", total, a, b)
        case "dot_i8", "aarch64":
            return call("aarch64.neon.sdot.v4i32.v16i8", total, *fields("i8", 4))
        case "dot_bf16", "aarch64":
            return call("aarch64.neon.bfdot.v4f32.v8bf16", total, *fields("bfloat", 2))
    raise NotImplementedError(f"{name} has no instruction on {arch}")
