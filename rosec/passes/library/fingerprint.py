"""A hash of what a library's code does, which no name in it changes."""

import hashlib
from collections.abc import Hashable, Iterator

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from rosec.dialects import lib, loop
from rosec.dialects.microkernel import header_text
from rosec.passes.library.networks import networks_of
from rosec.weights_image import FINGERPRINT_BYTES

_NAMES = ("sym_name", "field_name", "field")
_PROSE = ("note", "interface", "text")


def fingerprint(module: ModuleOp, image: lib.RecordOp) -> str:
    """Of all but the values in `image`. The routines' sources count, as they define its layout."""
    calls = (op for op in module.walk() if isinstance(op, loop.CallOp))
    headers = sorted({name for call in calls for name in call.microkernel.data.headers})
    arguments = [
        (x.dtype.name, x.shape) for n in networks_of(module) for x in n.interface.arguments
    ]
    digest, numbers = hashlib.sha256(repr(arguments).encode()), dict[Hashable, int]()
    for name in headers:
        digest.update(header_text(name))
    for each in module.ops:
        for op in each.walk():
            digest.update(repr([*_described(op, numbers, op.parent_op() is image)]).encode())
    return digest.hexdigest()[: 2 * FINGERPRINT_BYTES]


def _described(op: Operation, numbers: dict[Hashable, int], is_in_image: bool) -> Iterator[object]:
    """Values, blocks and names go by the order in which they first appear."""

    def numbered(*things: Hashable) -> list[int]:
        return [numbers.setdefault(each, len(numbers)) for each in things]

    blocks = [region.block for region in op.regions]
    defined = [*op.results, *(argument for block in blocks for argument in block.args)]
    yield op.name, numbered(op.parent, *blocks), numbered(*op.operands), numbered(*defined)
    yield [str(value.type) for value in defined]
    for key, attribute in sorted((op.properties | op.attributes).items()):
        if isinstance(attribute, SymbolRefAttr):
            yield key, numbered(attribute.root_reference.data)
        elif key in _NAMES and isinstance(attribute, StringAttr):
            # A state's field and an image's may happen to have one name.
            yield key, numbered(attribute.data if key == "sym_name" else _field(op, attribute))
        elif key not in _PROSE and not (is_in_image and key == "first"):
            yield key, str(attribute)


def _field(op: Operation, name: StringAttr) -> Hashable:
    if isinstance(op, lib.MemberOp):
        return op.object.type, name.data
    record = op.parent_op()
    assert isinstance(record, lib.RecordOp)
    return lib.ObjectType(record.sym_name.data), name.data
