"""Asks the processor, once, which extensions of its instruction set a program may use.

On x86-64 that is `cpuid`, and `xgetbv` for the registers that the system saves. Linux tells an Arm
program through `getauxval`.
"""

from collections.abc import Iterable

from rosec.backends.llvm.ir import FunctionBuilder, Value, integer

_SUBLEAVES = {"basic": (1, 0), "structured": (7, 0), "further": (7, 1), "extended": (2**31 + 1, 0)}
_EAX, _EBX, _ECX = range(3)
_CPUID = {
    ("basic", _ECX): {
        **{"sse3": 0, "ssse3": 9, "fma": 12, "cx16": 13, "sse4.1": 19, "sse4.2": 20},
        **{"movbe": 22, "popcnt": 23, "xsave": 27, "avx": 28, "f16c": 29},
    },
    ("structured", _EBX): {
        **{"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17},
        **{"avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    },
    ("structured", _ECX): {"avx512vnni": 11},
    ("further", _EAX): {"avxvnni": 4, "avx512bf16": 5},
    ("extended", _ECX): {"sahf": 0, "lzcnt": 5},
}
"""The bit of each, by Intel's manual. That of `xsave` is OSXSAVE: the system has enabled it."""
_SAVED_STATE = {"avx": 0b110, "avx512f": 0b1110_0110}
_HWCAPS = {"dotprod": (16, 20), "bf16": (26, 14)}
"""Linux's AT_HWCAP or AT_HWCAP2, and the bit."""

_NAMES = {"x86_64": [name for bits in _CPUID.values() for name in bits], "aarch64": [*_HWCAPS]}
_IS_KNOWN = 1 << 62

_REMEMBERING = f"""\
@known.features = internal global i64 0

; A bit for each extension. Threads that race to fill the variable store the same word.
define internal i64 @cpu.features() #0 {{
entry:
  %known = load atomic i64, ptr @known.features monotonic, align 8
  %is_known = icmp ne i64 %known, 0
  br i1 %is_known, label %done, label %ask
done:
  ret i64 %known
ask:
  %found = call i64 @ask.features()
  %marked = or i64 %found, {_IS_KNOWN}
  store atomic i64 %marked, ptr @known.features monotonic, align 8
  ret i64 %marked
}}"""


def has_all(function: FunctionBuilder, arch: str, features: Iterable[str]) -> Value:
    wanted = integer(sum(1 << _NAMES[arch].index(name) for name in features))
    found = function.assign("call i64 @cpu.features()", "i64", None, "features")
    return function.binary("icmp eq", function.binary("and", found, wanted), wanted, "suits")


def definitions(function: FunctionBuilder, arch: str) -> str:
    """Of what `has_all` calls."""
    tests, word = (_of_x86 if arch == "x86_64" else _of_arm)(function), integer(0)
    for place, name in enumerate(_NAMES[arch]):
        bit = function.binary("shl", function.convert("zext", tests[name], "i64"), integer(place))
        word = function.binary("or", word, bit, name)
    function.statement(f"ret {word}")
    return "\n\n".join([_REMEMBERING, function.text("internal i64 @ask.features")])


def _has_bits(function: FunctionBuilder, word: Value, bits: int) -> Value:
    mask = integer(bits - 2**32 * (word.element == "i32" and bits >= 2**31), word.element)
    return function.binary("icmp eq", function.binary("and", word, mask), mask)


def _of_arm(function: FunctionBuilder) -> dict[str, Value]:
    return {
        name: _has_bits(function, function.call("i64", "getauxval", integer(entry)), 1 << bit)
        for name, (entry, bit) in _HWCAPS.items()
    }


def _of_x86(function: FunctionBuilder) -> dict[str, Value]:
    def cpuid(leaf: int, subleaf: int, register: int) -> Value:
        constraints, type = "={ax},={bx},={cx},={dx},{ax},{cx}", "{ i32, i32, i32, i32 }"
        call = f'call {type} asm "cpuid", "{constraints}"(i32 u0x{leaf:x}, i32 {subleaf})'
        registers = function.assign(call, type, None, "registers")
        return function.assign(f"extractvalue {registers}, {register}", "i32", None, "register")

    # Past its highest leaf, a processor answers with another's bits. All have the other two.
    has_leaf_7 = function.binary("icmp uge", cpuid(0, 0, _EAX), integer(7, "i32"))
    tests = {}
    for (leaf, register), bits in _CPUID.items():
        word = cpuid(*_SUBLEAVES[leaf], register)
        for name, bit in bits.items():
            tests[name] = _has_bits(function, word, 1 << bit)
            if _SUBLEAVES[leaf][0] == 7:
                tests[name] = function.binary("and", tests[name], has_leaf_7)
    slot = function.alloca("i32", 1, 4, "saved")
    function.statement(f"store i32 0, {slot}")
    with function.only_if(tests["xsave"]):
        call = 'call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)'
        function.statement(f"store {function.assign(call, 'i32', None, 'state')}, {slot}")
    saved = function.load("i32", slot, "state")
    for name, registers in _SAVED_STATE.items():
        tests[name] = function.binary("and", tests[name], _has_bits(function, saved, registers))
    return tests
