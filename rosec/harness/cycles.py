"""The cycles that a Cortex-M4 takes, by its Technical Reference Manual (Arm DDI 0439D).

Tables 3-1, 3-2 and 7-1 there give each instruction's own cycles, and section 3.3.2 what neighbours
do to each other. docs/firmware.md lists the choices that were made where the manual gives a range.
Registers are spelled as by `objdump -Mreg-names-raw`.
"""

import re
from functools import cache

from rosec.harness.disassembly import Instruction

_SP, _PC = "r13", "r15"
_LONGEST_REFILL = 3


@cache
def _pattern(names: str) -> re.Pattern[str]:
    return re.compile(rf"({names})(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(\..*)?")


def _is(instruction: Instruction, names: str) -> bool:
    """Whatever its condition, width and type."""
    return bool(_pattern(names).fullmatch(instruction.mnemonic))


_LOAD, _STORE = "ldr(s?[bh])?", "str[bh]?"
_MULTIPLE = "v?(push|pop|(ldm|stm)(ia|db)?)"
_TRANSFER = f"{_LOAD}|{_STORE}|{_MULTIPLE}|ldrd|strd|vldr|vstr|tb[bh]"
_FLOAT_ACCUMULATE = "vn?ml[as]|vfn?m[as]"
_FLOAT_ARITHMETIC = f"{_FLOAT_ACCUMULATE}|vadd|vsub|vn?mul|vdiv|vsqrt|vcvt[rbt]?"


def own_cycles(instruction: Instruction) -> int:
    """Without the refill of the pipeline, if it branches."""
    registers = _registers(instruction.operands)
    if _is(instruction, _STORE):
        # With an immediate offset, the data goes out during the next instruction.
        return len(_address(instruction))
    if _is(instruction, _MULTIPLE):
        return 1 + _words(instruction.operands.partition("{")[2])
    if _is(instruction, "vldr|vstr"):
        return 1 + _words(registers[0])
    if _is(instruction, "vmov"):
        return 1 + (len(registers) > 1 and any(name[0] == "r" for name in registers))
    others = {
        _LOAD: 2,
        f"ldrd|strd|tb[bh]|{_FLOAT_ACCUMULATE}": 3,
        "[su]div": 12,
        "vdiv|vsqrt": 14,
    }
    return next((cycles for names, cycles in others.items() if _is(instruction, names)), 1)


def refill_cycles(instruction: Instruction, following: Instruction) -> int:
    """The manual's P, or 0 if `instruction` did not branch to `following`."""
    always = instruction.mnemonic.partition(".")[0] in ("b", "bl")
    if following.address == instruction.address + instruction.size and not always:
        return 0
    if _is(instruction, _TRANSFER):
        return _LONGEST_REFILL
    needs_two_fetches = following.size == 4 and following.address % 4 != 0
    return (1 if _is(instruction, "bl?|cbn?z") else 2) + needs_two_fetches


def pairing_cycles(previous: Instruction, instruction: Instruction) -> int:
    """What `instruction` loses, or if negative gains, by coming straight after `previous`."""
    if re.fullmatch("it[te]*", instruction.mnemonic):
        return -(previous.size == 2)
    if _is(previous, _FLOAT_ARITHMETIC):
        return _registers(previous.operands)[0] in _early_float_operands(instruction)
    if not _is(instruction, _TRANSFER):
        return 0
    address = {*_address(instruction)}
    if _is(previous, _LOAD):
        overlaps = _is(instruction, f"{_LOAD}|{_STORE}") and own_cycles(instruction) == 2
        blocks = _registers(instruction.operands)[0] == _PC
        return -(overlaps and not blocks and _registers(previous.operands)[0] not in address)
    # No path forwards a result to the address generator.
    return not address.isdisjoint(_computed_registers(previous))


def _registers(operands: str) -> list[str]:
    return re.findall(r"\b[rsd]\d+\b", operands)


def _words(registers: str) -> int:
    """In a list such as `r4, r5` or `d8-d11`."""
    spans = re.findall(r"([rsd])(\d+)(?:-.(\d+))?", registers)
    return sum(
        (int(last or first) - int(first) + 1) << (kind == "d") for kind, first, last in spans
    )


def _address(transfer: Instruction) -> list[str]:
    """The registers that it is computed from."""
    if _is(transfer, "v?(push|pop)"):
        return [_SP]
    if _is(transfer, _MULTIPLE):
        return _registers(transfer.operands)[:1]
    return _registers(transfer.operands.partition("[")[2])


def _computed_registers(instruction: Instruction) -> list[str]:
    if _is(instruction, f"{_TRANSFER}|cmp|cmn|tst|teq|bl?x?|cbn?z"):
        return []
    is_long = _is(instruction, "[su]mull|umaal|umlal|smlal(dx?|[bt]{2})?|smlsldx?")
    return _registers(instruction.operands)[: 1 + is_long]


def _early_float_operands(instruction: Instruction) -> list[str]:
    """The first register is a result, or an addend, which is read a cycle late."""
    if _is(instruction, _MULTIPLE):
        stores = _is(instruction, "vpush|vstm(ia|db)?")
        return _registers(instruction.operands.partition("{")[2])[:stores]
    return _registers(instruction.operands)[not _is(instruction, "vstr|vcmpe?") :]
