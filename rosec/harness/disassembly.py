"""The instructions of a firmware image, as objdump lists them."""

import re
from dataclasses import dataclass

_FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:")
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t([a-z][\w.]*)\t?([^\t;@]*).*")


@dataclass(frozen=True)
class Instruction:
    address: int
    size: int
    function: str
    mnemonic: str
    operands: str


def instructions_in(listing: str) -> dict[int, Instruction]:
    """By address. `listing` is what `objdump -d` printed."""
    instructions, function = {}, ""
    for line in listing.splitlines():
        if heading := _FUNCTION.fullmatch(line):
            function = heading[1]
        elif fields := _INSTRUCTION.fullmatch(line):
            address, size = int(fields[1], 16), len(bytes.fromhex(fields[2]))
            instructions[address] = Instruction(address, size, function, *fields.group(3, 4))
    return instructions
