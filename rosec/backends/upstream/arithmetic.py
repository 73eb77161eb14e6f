"""The scalar functions in `arith` and `math`, wherever those have the same meaning."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue

from rosec.backends.upstream.emitter import Emitter
from rosec.dialects import functions, scalar
from rosec.dialects.syntax import DType
from rosec.dialects.types import dtype_of
from rosec.errors import NotLoweredError

_OF_FLOATS: dict[str, Callable[..., Operation]] = {
    "add": arith.AddfOp,
    "sub": arith.SubfOp,
    "mul": arith.MulfOp,
    "div": arith.DivfOp,
    "neg": arith.NegfOp,
    "min": arith.MinimumfOp,
    "max": arith.MaximumfOp,
    "select": arith.SelectOp,
    **{name: partial(arith.CmpfOp, arg=f"o{name}") for name in ("eq", "lt", "le")},
    "abs": math.AbsFOp,
    "round": math.RoundEvenOp,
    "pow": math.PowFOp,
    "unchecked_pow": math.PowFOp,
    # `math` has most of the others under the same names.
    **{
        name: op
        for op in math.Math.operations
        if (name := op.name.removeprefix("math.")) in functions.FUNCTIONS and name != "round"
    },
}
_OF_INTEGERS: dict[str, Callable[..., Operation]] = {
    **{
        f"{prefix}{name}": op
        for name, op in {"add": arith.AddiOp, "sub": arith.SubiOp, "mul": arith.MuliOp}.items()
        for prefix in ("", "unchecked_")
    },
    "unchecked_div": arith.DivSIOp,
    "unchecked_rem": arith.RemSIOp,
    "unchecked_shl": arith.ShLIOp,
    "unchecked_shr": arith.ShRSIOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
    "min": arith.MinSIOp,
    "max": arith.MaxSIOp,
    "abs": math.AbsIOp,
    "select": arith.SelectOp,
    "eq": partial(arith.CmpiOp, arg="eq"),
    "lt": partial(arith.CmpiOp, arg="slt"),
    "le": partial(arith.CmpiOp, arg="sle"),
}
_OF_LIBM = {"erfc": "erfc", "rem": "fmod", "unchecked_rem": "fmod"}
"""MLIR 19 has no `math.erfc`, and xDSL no `arith.remf`."""


def may_trap(op: Operation) -> bool:
    return isinstance(op, scalar.ApplyOp) and op.function.data in ("unchecked_div", "unchecked_rem")


def apply(emit: Emitter, op: scalar.ApplyOp, operands: Sequence[SSAValue]) -> SSAValue:
    name, source, result = op.function.data, dtype_of(op.operands[-1]), dtype_of(op.result)
    first, type, is_float = operands[0], op.result.type, source.kind == "f"
    if kind := (_OF_FLOATS if is_float else _OF_INTEGERS).get(name):
        return emit.value(kind(*operands))
    if is_float and name in _OF_LIBM:
        symbol = _OF_LIBM[name] + "f" * (source.itemsize == 4)
        return emit.call_external(symbol, operands, [type])[0]
    match name:
        case "fence" | "conceal":
            # No operation here has a fast-math flag.
            return first
        case "sigmoid":
            one, power = emit.literal(1, type), math.ExpOp(emit.value(arith.NegfOp(first)))
            return emit.value(arith.DivfOp(one, emit.value(arith.AddfOp(one, emit.value(power)))))
        case "not":
            return emit.value(arith.XOrIOp(first, emit.literal(-1, type)))
        case "unchecked_clamp":
            floored = emit.value(arith.MaxSIOp(first, operands[1]))
            return emit.value(arith.MinSIOp(floored, operands[2]))
        case "cast" | "unchecked_cast" | "bitcast" if functions.is_primitive(name, source, result):
            convert = arith.BitcastOp if name == "bitcast" else _conversion(source, result)
            return first if source == result else emit.value(convert(first, type))
    raise NotLoweredError(f"{name} of {source} needs legalize-types first")


def _conversion(source: DType, result: DType) -> Callable[..., Operation]:
    is_narrowing = result.itemsize < source.itemsize
    if source.kind != result.kind:
        return arith.FPToSIOp if source.kind == "f" else arith.SIToFPOp
    if source.kind == "f":
        return arith.TruncFOp if is_narrowing else arith.ExtFOp
    return arith.TruncIOp if is_narrowing else arith.ExtSIOp
