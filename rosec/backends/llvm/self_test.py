"""`NAME_self_test`: it runs built-in inputs, and checks the outputs."""

from rosec.backends import self_test
from rosec.backends.llvm import heap
from rosec.backends.llvm.indices import Indices
from rosec.backends.llvm.ir import TRUE, Function, Value, byte_string, integer, literal, memory_type
from rosec.backends.program import ALIGNMENT, Program
from rosec.backends.self_test import Stored
from rosec.backends.status import Status


def definitions(program: Program, function: Function) -> list[str]:
    sizes, arguments = self_test.stored_call(program)
    outputs = [each for each in arguments if not each.is_input]
    status = function.alloca("i32", 1, 4, "status")
    with heap.arrays(
        function, Indices(function), {o.name: o.values.nbytes for o in outputs}
    ) as got:
        inputs = [_constant(each) for each in arguments if each.is_input]
        passed = ", ".join(map(str, [*map(integer, sizes), *inputs, *got]))
        result = function.assign(f"call i32 @{program.name}_run({passed})", "i32", None, "result")
        function.statement(f"store {result}, {status}")
        with function.only_if(function.binary("icmp eq", result, integer(0, "i32"))):
            for output, array in zip(outputs, got, strict=True):
                with function.counting(integer(output.count), "i") as loop:
                    is_right = _is_right(function, output, array, loop.index)
                    with function.only_if(function.binary("xor", is_right, TRUE, "is_wrong")):
                        function.statement(f"store i32 {Status.ERROR_SELF_TEST.value}, {status}")
    function.statement(f"ret {function.load('i32', status, 'verdict')}")
    constants = (
        f"{_constant(each).text} = private constant {byte_string(each.values)}, align {ALIGNMENT}"
        for each in arguments
    )
    margins = (
        f"@margin.{each.name} = private constant {byte_string(each.absolute)}, align {ALIGNMENT}"
        for each in outputs
    )
    return [function.text(f"i32 @{program.name}_self_test"), *constants, *margins]


def _constant(argument: Stored) -> Value:
    return Value(f"@example.{argument.name}", "ptr")


def _is_right(function: Function, output: Stored, array: Value, at: Value) -> Value:
    element = memory_type(output.values.dtype)
    got, wanted = (
        function.load(element, function.offset(start, element, at), hint)
        for start, hint in ((array, "got"), (_constant(output), "wanted"))
    )
    kind, margins = memory_type(output.absolute.dtype), Value(f"@margin.{output.name}", "ptr")
    place = function.binary("urem", at, integer(output.absolute.size))
    absolute = function.load(kind, function.offset(margins, kind, place), "margin")
    if not output.is_real or not output.count:
        is_free = function.binary("icmp ne", absolute, integer(0, kind))
        is_equal = function.binary("fcmp oeq" if output.is_real else "icmp eq", got, wanted)
        return function.binary("or", is_equal, is_free)
    relative = literal(output.relative)
    error = function.intrinsic("fabs", function.binary("fsub", got, wanted))
    scaled = function.binary("fmul", function.intrinsic("fabs", wanted), relative)
    return function.binary("fcmp ole", error, function.binary("fadd", scaled, absolute))
