"""`NAME.h`: the C interface of every target."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from xdsl.ir import Attribute, SSAValue

from rosec import weights_image
from rosec.backends import pragmas
from rosec.backends.library import Library, purpose_of
from rosec.backends.names import comment_text
from rosec.dialects import index, lib
from rosec.dialects.interface import Interface
from rosec.dialects.status import MESSAGE_BYTES, Status
from rosec.dialects.syntax import DTYPES, DType
from rosec.dialects.training import OPTIMIZER, STEPS, Setting
from rosec.dialects.types import BufferType

WIDTH = 96
_NEEDS_32_BITS = """\
#include <limits.h>
#if INT_MAX < 2147483647
#error "This network needs a 32-bit core: with a 16-bit int, as on an AVR, its sums would overflow."
#endif
"""


def c_type(dtype: DType) -> str:
    special = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
    return special.get(dtype.name, f"{dtype.name}_t")


def c_signature(head: str, parameters: Sequence[str], if_none: str = "void") -> str:
    """`head(parameters)`, broken between parameters if it is long."""
    # Null bytes hold each parameter together while the text is wrapped.
    joined = ", ".join(parameter.replace(" ", "\0") for parameter in parameters) or if_none
    text = f"{head.replace(' ', chr(0))}({joined})"
    lines = textwrap.wrap(
        text, WIDTH, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(lines).replace("\0", " ")


def c_comment(*paragraphs: str) -> list[str]:
    lines = [line for each in paragraphs for line in textwrap.wrap(each, WIDTH - 3)]
    return "/* {} */".format("\n   ".join(lines)).split("\n") if lines else []


def object_type(library: Library, record: str) -> str:
    if record in (
        "weights",
        "state",
        *[OPTIMIZER] * library.has_optimizer,
        *library.training_records,
    ):
        return f"{library.name}_{record}"
    if record == "stream":
        return "void"
    return record if record == "FILE" else f"{_keyword(library.records[record])} {record}"


def _keyword(record: lib.RecordOp) -> str:
    return "union" if record.is_union else "struct"


def declarator(library: Library, type: Attribute, parameter: lib.Parameter) -> str:
    """What precedes the name of an argument of this type."""
    qualifier = "" if parameter.is_written else "const "
    if isinstance(type, BufferType):
        return f"{qualifier}{parameter.c_type or c_type(type.dtype)} *"
    if isinstance(type, lib.HandleType):
        return f"{object_type(library, type.data)} **"
    if isinstance(type, lib.ObjectType):
        return f"{qualifier * (type.data != 'FILE')}{object_type(library, type.data)} *"
    return f"{c_type(DTYPES[type])} " if type in DTYPES else "int64_t "


def result_type(library: Library, function: lib.FuncOp) -> str:
    if function.returns is None or function.returns == lib.STATUS:
        return "int " if function.returns else "void "
    c_name = function.result_c_type.data if function.result_c_type else ""
    return declarator(library, function.returns, lib.Parameter(True, c_name))


def prototype(library: Library, function: lib.FuncOp, names: Mapping[SSAValue, str]) -> str:
    pairs = function.parameters.items()
    parameters = [declarator(library, value.type, each) + names[value] for value, each in pairs]
    return c_signature(result_type(library, function) + function.symbol, parameters)


def _meaning(library: Library, status: Status) -> str:
    if library.image and status is Status.ERROR_FORMAT:
        return "it is not a weights image, or is misaligned"
    if library.options.target == "gpu" and status is Status.ERROR_OVERLAP:
        return "an output overlaps another array"
    return status.meaning


def header(library: Library) -> str:
    guard = f"ROSEC_{library.name}_H"
    lines = [
        *c_comment(*library.provenance),
        f"#ifndef {guard}\n#define {guard}\n",
        "#include <stdbool.h>\n#include <stdint.h>\n",
        *[_NEEDS_32_BITS] * library.is_firmware,
        *(
            f"#define {library.status_name(s)} {s.value} /* {_meaning(library, s)} */"
            for s in Status
        ),
        *_shapes(library),
        *_objects(library),
        *_optimizer(library),
        *_training(library),
        '\n#ifdef __cplusplus\nextern "C" {\n#endif',
        *(line for each in _exported(library) for line in _declaration(library, each)),
        *pragmas.for_header(library),
        *[_hook(library.hook_macro)] * library.is_firmware,
        "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    return "\n".join(lines)


def prototypes(library: Library) -> Iterator[str]:
    """Each on one line."""
    for function in _exported(library):
        yield " ".join(
            f"{prototype(library, function, library.parameter_names(function))};".split()
        )


def _exported(library: Library) -> list[lib.FuncOp]:
    """The ways to run come first."""
    return sorted(library.exported, key=lambda each: not (each.interface or each.result_c_type))


def _declaration(library: Library, function: lib.FuncOp) -> Iterator[str]:
    paragraphs = [purpose_of(function)]
    if (
        function.scratch
        and (own := function.interface)
        and own.data.inputs + own.data.outputs != library.interface.arguments
    ):
        names = library.argument_names(own.data)
        paragraphs += (
            f"  {name}: {_described(library, own.data, at)}" for at, name in enumerate(names)
        )
    if comment := c_comment(*paragraphs):
        yield from ("", *comment)
    yield f"{prototype(library, function, library.parameter_names(function))};"


def _hook(macro: str) -> str:
    comment = "/* Define this as the name of a function, and a run calls that after each layer. */"
    return f"\n{comment}\n#ifdef {macro}\nvoid {macro}(void);\n#endif"


def _described(library: Library, interface: Interface, position: int) -> str:
    argument = interface.arguments[position]
    return f"{argument.dtype}[{library.extents_text(interface, argument.shape)}]"


def _shapes(library: Library) -> Iterator[str]:
    upper, interface = library.name.upper(), library.interface
    yield f"\n#define {upper}_INPUT_COUNT {len(interface.inputs)}"
    yield f"#define {upper}_OUTPUT_COUNT {len(interface.outputs)}"
    for position, argument in enumerate(interface.arguments):
        macro = f"#define {upper}_{interface.label(position).upper()}"
        yield f"\n/* {comment_text(argument.name)}: {_described(library, interface, position)} */"
        yield f"{macro}_RANK {len(argument.shape)}"
        for axis, extent in enumerate(argument.shape):
            value = extent if isinstance(extent, int) else "(-1) /* set by each call */"
            yield f"{macro}_DIM_{axis} {value}"
        if isinstance(size := index.product(argument.shape), int):
            yield f"{macro}_SIZE {size}"
        # Each image has its own.
        grids = {} if library.image else library.extras.get("quantization", {})
        if grid := grids.get(argument.name):
            yield f"{macro}_SCALE ({grid['scale']:#.9g}f) /* real = scale * (value - zero point) */"
            yield f"{macro}_ZERO_POINT ({grid['zero_point']})"


def _objects(library: Library) -> Iterator[str]:
    upper, records = library.name.upper(), library.records
    if library.is_firmware:
        yield "\n/* All working memory is one static arena, so only one run can be under way. */"
        yield f"#define {upper}_ARENA_BYTES {records['arena'].bytes}"
    if library.stack_bytes is not None:
        yield "\n/* No call below takes more stack, if GCC or Clang optimises it. */"
        yield f"#define {upper}_STACK_BYTES {library.stack_bytes}"
    if "C reset" in library.roles:
        yield f"\n#define {upper}_STATE_BYTES {library.state_bytes}"
    if library.interface.parameters or "gradient" in library.ways:
        where = "a set of weights" if library.interface.parameters else "a gradient"
        yield f"\n#define {upper}_PARAMETERS {library.parameter_count} /* in {where} */"
    if not records.keys() & {"weights", "state"}:
        return
    weights, state = (object_type(library, each) for each in ("weights", "state"))
    if library.interface.parameters:
        yield f"#define {upper}_MESSAGE_BYTES {MESSAGE_BYTES}"
    if image := library.image:
        yield f"\n#define {upper}_IMAGE_BYTES {weights_image.size_of(image)}"
        yield f"#define {upper}_IMAGE_ALIGNMENT {image.alignment}"
    yield f"\ntypedef struct {weights} {weights};\ntypedef struct {state} {state};"
    if "state" in records:
        yield "\n/* What one run leaves for the next. A copy of its bytes saves it. */"
        yield structure(state, records["state"])


def _optimizer(library: Library) -> Iterator[str]:
    upper = library.name.upper()
    if library.has_optimizer:
        type = object_type(library, OPTIMIZER)
        yield f"\ntypedef struct {type} {type};"
    if library.has_optimizer or library.training_records:
        yield "\n/* An optimiser's settings, under PyTorch's names. A norm of 0 is no clipping. */"
        yield from (f"#define {upper}_{each.name} {each.value}" for each in Setting)
        yield f"#define {upper}_STEPS {STEPS} /* can only be read */"


def _training(library: Library) -> Iterator[str]:
    if library.training_records:
        yield "\n/* Static RAM beside the arena: the trained parameters, and their gradient. */"
        yield f"#define {library.name.upper()}_TRAINING_BYTES {library.training_bytes}"
    for name in library.training_records:
        record, type = library.records[name], object_type(library, name)
        yield from ("", *c_comment(purpose_of(record)), f"typedef struct {type} {type};")
        yield structure(type, record)


def structure(tag: str, record: lib.RecordOp) -> str:
    """Microkernels read arrays of bytes a word at a time."""
    fields = record.fields.items()
    lines = [f"    {c_type(field.type.dtype)} {name}[{field.count}];" for name, field in fields]
    if all(field.type.dtype.itemsize < 4 for _, field in fields):
        lines.append("}\n#ifdef __GNUC__\n__attribute__((aligned(4)))\n#endif\n;")
    else:
        lines.append("};")
    return "\n".join([f"{_keyword(record)} {tag} {{", *lines])
