"""The primitive scalar functions as instructions, on scalars or on vectors of lanes."""

from collections.abc import Sequence

from rosec.backends.llvm.ir import FunctionBuilder, Value, integer, register_type
from rosec.dialects.syntax import DType

# `contract` lets a product and a sum become one fused multiply-add, and allows nothing else.
_FLOAT_OPCODES = {
    "add": "fadd contract",
    "sub": "fsub contract",
    "mul": "fmul contract",
    "div": "fdiv",
    "unchecked_rem": "frem",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
}
_INTEGER_OPCODES = {
    **{name: name for name in ("add", "sub", "mul", "and", "or", "xor")},
    **{f"unchecked_{name}": name for name in ("add", "sub", "mul", "shl")},
    "unchecked_div": "sdiv",
    "unchecked_rem": "srem",
    "unchecked_shr": "ashr",
    "eq": "icmp eq",
    "lt": "icmp slt",
    "le": "icmp sle",
}
_FLOAT_INTRINSICS = {"abs": "fabs", "copysign": "copysign", "sqrt": "sqrt"}
_INTEGER_INTRINSICS = {"min": "smin", "max": "smax"}


def apply(
    function: FunctionBuilder,
    name: str,
    operands: Sequence[Value],
    source: DType,
    result: DType,
    may_fuse: bool,
) -> Value:
    """`source` is the type of the last operand."""
    first, is_float = operands[0], source.kind == "f"
    if opcode := (_FLOAT_OPCODES if is_float else _INTEGER_OPCODES).get(name):
        return function.binary(
            opcode if may_fuse else opcode.removesuffix(" contract"), first, operands[1]
        )
    if intrinsic := (_FLOAT_INTRINSICS if is_float else _INTEGER_INTRINSICS).get(name):
        return function.intrinsic(intrinsic, *operands)
    match name:
        case "fence" | "conceal":
            # No instruction here allows fast-math, and clang's flags do not reach into IR.
            return first
        case "select":
            return function.select(*operands)
        case "unchecked_clamp":
            floored = function.intrinsic("smax", first, operands[1])
            return function.intrinsic("smin", floored, operands[2])
        case "not":
            return function.binary("xor", first, integer(-1, first.element), "not")
        case "neg":
            return function.pure(f"fneg {first}", first.element, first.lanes, "neg")
        case "cast" | "unchecked_cast" | "bitcast":
            if source == result:
                return first
            opcode = name if name == "bitcast" else _conversion(source, result)
            return function.convert(opcode, first, register_type(result))
    symbol = name.removeprefix("unchecked_") + ("f" if source.itemsize == 4 else "")
    return _library_call(function, symbol, function.alike(*operands))


def _conversion(source: DType, result: DType) -> str:
    if source.kind != result.kind:
        return "fptosi" if source.kind == "f" else "sitofp"
    narrowing, widening = ("fptrunc", "fpext") if source.kind == "f" else ("trunc", "sext")
    return narrowing if result.itemsize < source.itemsize else widening


def _library_call(function: FunctionBuilder, symbol: str, operands: Sequence[Value]) -> Value:
    """C's math library takes one number at a time."""
    element, lanes = operands[0].element, operands[0].lanes
    if lanes is None:
        text = function.call_text(element, symbol, operands, "nounwind willreturn memory(none)")
        return function.pure(text, element, None, symbol)
    vector = Value("poison", element, lanes)
    for lane in range(lanes):
        scalars = [function.extract(operand, lane) for operand in operands]
        vector = function.insert(vector, _library_call(function, symbol, scalars), lane)
    return vector
