"""`NAME.ll`: the functions, from the exported ones down, and then the data."""

from collections.abc import Iterator

from rosec.backends.library import Library, purpose_of
from rosec.backends.llvm import features
from rosec.backends.llvm.body import Body, Module
from rosec.backends.llvm.ir import FunctionBuilder, byte_string
from rosec.backends.llvm.target import Target
from rosec.dialects import lib


def module_text(library: Library, target: Target) -> str:
    module = Module(library)
    functions = [Body(module, each).definition() for each in library.top_down]
    members = [*map(Target.among_others, library.machine.members)]
    if members:
        asking = FunctionBuilder(module.declarations)
        functions.append(features.definitions(asking, library.machine.arch))
    groups = enumerate([target, *members])
    parts = [
        "\n".join(f"; {line}" for line in library.provenance),
        f'source_filename = "{library.name}"\ntarget triple = "{target.triple}"',
        *functions,
        *module.outlined,
        "\n".join(sorted(module.declarations)),
        "\n".join(f"attributes #{number} = {{ {each.attributes} }}" for number, each in groups),
        *_data(library),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _data(library: Library) -> Iterator[str]:
    for name, record in library.records.items():
        if not library.has_own(name):
            continue
        firsts = b"".join(
            field.first.array.tobytes() for field in record.fields.values() if field.first
        )
        content = f"[{record.bytes} x i8] zeroinitializer"
        if any(firsts):
            content = byte_string(firsts.ljust(record.bytes, b"\0"))
        yield f"@own_{name} = internal global {content}, align {lib.ALIGNMENT}"
    for symbol, op in library.constants.items():
        array = op.data.array
        yield (
            f"; {': '.join(filter(None, [f'{array.dtype}[{array.size}]', purpose_of(op)]))}\n"
            f"@{library.symbols[symbol]} = private unnamed_addr constant "
            f"{byte_string(array.tobytes())}, align {lib.ALIGNMENT}"
        )
