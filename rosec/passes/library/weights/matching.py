"""Finds each of the library's parameters in a file's directory, or says what differs.

Names play no part, since exporters number them. A parameter is known by the places where nodes
read it, so a file may have one tensor for several parameters.
"""

from itertools import accumulate

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from rosec.dialects import lib
from rosec.dialects.index import Dim
from rosec.dialects.parameters import Parameters
from rosec.dialects.status import Status
from rosec.dialects.types import BufferType, type_of
from rosec.passes.library.weights.messages import Messages, c_string
from rosec.passes.library.writer import INT64, Writer
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.text import shortened
from rosec.weights_file import LONGEST_NAME, MOST_AXES, Entry, Header

_NONE = -1


def table_types(parameters: Parameters) -> dict[str, BufferType]:
    """The file's tensor for each parameter, and the number of elements of each such tensor."""
    lengths = {"sources": len(parameters.names), "counts": len(parameters.uses)}
    return {hint: BufferType.of(INT64, [max(length, 1)]) for hint, length in lengths.items()}


def write_matcher(module: ModuleOp, parameters: Parameters, messages: Messages) -> lib.FuncOp:
    """`(room, header, directory, sources, counts, message)`, which fills the two tables."""
    write = Writer(module, "match_parameters", "Whether the directory is that of this model.")
    room, uses = write.size("room"), len(parameters.uses)
    header, directory = (
        write.buffer("header", INT64, len(Header)),
        write.buffer("directory", INT64, room),
    )
    sources, counts = (write.argument(hint, type) for hint, type in table_types(parameters).items())
    message, word = messages.take(write), {each: write.load(header, each.value) for each in Header}
    tensors, words = word[Header.TENSORS], word[Header.DIRECTORY_WORDS]

    def require(condition: Number) -> None:
        write.exit_if(~condition, Status.ERROR_DAMAGED)

    def refuse(*parts: str | Number) -> None:
        messages.say(write, message, *parts)
        write.leave(Status.ERROR_OTHER_MODEL)

    require((tensors >= 0) & (tensors <= word[Header.USES]) & (word[Header.USES] <= words))
    require(word[Header.USES] + tensors * len(Entry) <= words)
    with write.when(~word[Header.USES].equals(uses)):
        refuse(
            "the file is for a model that reads its parameters in ",
            word[Header.USES],
            f" places, and not {uses}",
        )
    for table, first in ((sources, _NONE), (counts, 0)):
        with write.loop(type_of(table).size) as at:
            write.store(first, table, at)
    if uses:
        _match_uses(write, parameters, messages, message, directory, word, sources, counts)
    with write.when(~word[Header.ARCHITECTURE].equals(parameters.architecture)):
        refuse("the file is for a model with other nodes, attributes or constants")

    def step(tensor: Dim, total: Number, found: Number) -> list[Number]:
        count = write.load(counts, tensor)
        return [total + count, found + select(count > 0, write.constant(1), 0)]

    total, found = write.fold(uses, [write.constant(0)] * 2, step)
    require(found.equals(tensors) & total.equals(word[Header.VALUES]))
    return write.finish()


def _match_uses(
    write: Writer,
    parameters: Parameters,
    messages: Messages,
    message: SSAValue,
    directory: SSAValue,
    word: dict[Header, Number],
    sources: SSAValue,
    counts: SSAValue,
) -> None:
    shapes = [each.array.shape for each in parameters.tensors]
    extents = [extent for shape in shapes for extent in shape]
    texts = [
        c_string(f"'{shortened(name, LONGEST_NAME)}' is {[*shape]} in the library, and ")
        for name, shape in zip(parameters.names, shapes, strict=True)
    ]
    columns = [
        [0, *accumulate(map(len, shapes))][:-1],
        [*map(len, shapes)],
        [each.array.size for each in parameters.tensors],
        [0, *accumulate(map(len, texts))][:-1],
    ]
    purpose = (
        "For each parameter: the place of its shape, its rank, its size, the place of its text."
    )
    facts = write.data("parameter_facts", np.array(columns, INT64).T, purpose)
    own_extents = write.data("parameter_extents", np.array(extents, INT64))
    all_texts = write.data("parameter_texts", np.concatenate(texts), "For messages.")
    readers = write.data("parameter_uses", np.array(parameters.uses, INT64))
    uses, room = len(parameters.uses), type_of(directory).size

    with write.loop(uses, "use") as use:
        number = write.as_index(write.load(readers, use), len(shapes), "number")
        own_place, own_rank, size, text = (write.load(facts, 4 * number + n) for n in range(4))
        tensor = write.load(directory, use)
        write.exit_if((tensor < 0) | (tensor >= word[Header.TENSORS]), Status.ERROR_DAMAGED)
        position = write.as_index(tensor, uses, "tensor")
        entry = uses + len(Entry) * position
        place, rank = (
            write.load(directory, entry + n.value) for n in (Entry.SHAPE_PLACE, Entry.RANK)
        )
        write.exit_if((rank < 1) | (rank > MOST_AXES) | (place < 0), Status.ERROR_DAMAGED)
        write.exit_if(place > word[Header.DIRECTORY_WORDS] - rank, Status.ERROR_DAMAGED)

        def extent(table: SSAValue, start: Number, count: Number, axis: Dim, bound: Dim) -> Number:
            """The last one again, for an axis beyond the rank."""
            at = write.as_index(start + write.of(axis).at_most(count - 1), bound)
            return write.load(table, at)

        def compare(axis: Dim, differs: Number) -> list[Number]:
            own = extent(own_extents, own_place, own_rank, axis, len(extents))
            return [differs | ~extent(directory, place, rank, axis, room).equals(own)]

        def name_it() -> None:
            start = write.as_index(text, type_of(all_texts).size)
            write.invoke(messages.append, message, lib.Actual(all_texts, start))

        (differs,) = write.fold(max(map(len, shapes)), [~rank.equals(own_rank)], compare)
        with write.when(differs):
            name_it()
            messages.say(write, message, "[")
            with write.loop(MOST_AXES, "axis") as axis, write.when(write.of(axis) < rank):
                with write.when(write.of(axis) > 0):
                    messages.say(write, message, ", ")
                messages.say(write, message, extent(directory, place, rank, axis, room).at_least(0))
            messages.say(write, message, "] in the file")
            write.leave(Status.ERROR_OTHER_MODEL)
        earlier = write.load(sources, number)
        with write.when(~earlier.equals(_NONE) & ~earlier.equals(tensor)):
            name_it()
            messages.say(
                write, message, "several layers share it, which in the file each have their own"
            )
            write.leave(Status.ERROR_OTHER_MODEL)
        write.store(tensor, sources, number)
        write.store(size, counts, position)
