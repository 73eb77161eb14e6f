"""A launch, through the entry points that GCC's and LLVM's OpenMP libraries share."""

from collections.abc import Sequence

from rosec.backends.llvm.ir import FunctionBuilder, Value, integer
from rosec.dialects.status import Status


def launch(function: FunctionBuilder, thunk: str, arguments: Sequence[Value]) -> Value:
    """The threads share an array of words: the status, and then the arguments."""
    words = function.alloca("i64", 1 + len(arguments), 8, "words")
    for position, word in enumerate([integer(Status.OK, "i32"), *arguments]):
        function.statement(f"store {word}, {function.offset(words, 'i64', integer(position))}")
    # No number of threads and no flags: OpenMP's settings decide.
    function.perform("GOMP_parallel", Value(thunk, "ptr"), words, *[integer(0, "i32")] * 2)
    return function.load("i32", words, "status")


def thunk(function: FunctionBuilder, name: str, callee: str, arguments: Sequence[Value]) -> str:
    """Of `n` threads, each takes every `n`-th index."""
    binary, words = function.binary, function.parameter("ptr", "words")
    count, *rest = (
        function.load(each.element, function.offset(words, "i64", integer(position)), "argument")
        for position, each in enumerate(arguments, 1)
    )
    thread, threads = (
        function.convert("sext", function.call("i32", f"omp_get_{what}", hint=what), "i64")
        for what in ("thread_num", "num_threads")
    )
    left = binary("add", binary("sub", count, thread), binary("sub", threads, integer(1)))
    with function.counting(binary("sdiv", left, threads, "turns"), "turn") as turn:
        passed = [binary("add", thread, binary("mul", turn.index, threads), "index"), *rest]
        text = f"call i32 @{callee}({', '.join(map(str, passed))})"
        function.statement(
            f"atomicrmw max {words}, {function.assign(text, 'i32', None, 'status')} monotonic"
        )
    function.statement("ret void")
    return function.text(f"internal void {name}")
