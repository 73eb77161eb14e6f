"""Builds the ways into a GPU's networks: launches for the host, and samples for other kernels."""

from dataclasses import dataclass, replace
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, lib
from rosec.dialects.callers import C
from rosec.dialects.status import Status
from rosec.passes.gpu import launched
from rosec.passes.gpu.choose_gpu_schedule import SAMPLE
from rosec.passes.gpu.summing import share_sums
from rosec.passes.levels import Level
from rosec.passes.library import libc
from rosec.passes.library.aliasing import byte_count, check_overlaps
from rosec.passes.library.exports import Run, export
from rosec.passes.library.guards import check_sizes
from rosec.passes.library.networks import Network, c_type_of, networks_of, retire
from rosec.passes.library.weights.exports import check_loaded
from rosec.passes.library.weights.layout import WEIGHTS
from rosec.passes.library.writer import Passed, Writer, actual
from rosec.passes.loop.arithmetic.builder import Number

_PURPOSE = """\
Queues the network on a stream, or on the default one for NULL, and returns at once. Arrays are in \
the GPU's memory, contiguous and row-major. An output overlaps no other array, not even exactly. \
Calls on any number of streams may overlap. Returns one of the statuses above."""
_STATUS = """\
Waits for a stream. Then tells whether the GPU has failed since this was last asked, or any call \
of this library has, as at an index out of range."""


@dataclass(frozen=True)
class AddGpuEntries(ModulePass):
    """Add the functions that check a call and launch it, and those for the caller's kernels."""

    name = "add-gpu-entries"
    takes = (Level.LIBRARY,)

    reproducible: bool = False
    """Blocks add to a sum in any order, so then one block takes all the tiles."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        samples = [each for each in networks if each.kind.endswith(SAMPLE)]
        for network in (each for each in samples if not each.records):
            _export_sample(op, network)
        entries = _Entries(op, networks, self.reproducible)
        for network in entries.whole:
            export(op, network, network.kind, _PURPOSE, partial(entries.take, network), "_device")
        write = Writer(op, f"{lib.name_of(op)}_device_status", _STATUS, is_public=True)
        stream = write.object("stream", is_written=True)
        write.finish(write.call(libc.routine(op, "rosec_collect"), stream))
        retire(networks)


def _export_sample(module: ModuleOp, network: Network) -> None:
    interface, symbol = network.interface, f"{lib.name_of(module)}_{network.kind}"
    purpose = "One sample, in the calling thread. No array may overlap an output."
    write = Writer(module, symbol, purpose).link_as(lib.Linkage.DEVICE)
    one, arrays = dict.fromkeys(map(index.Size, interface.dims), 1), []
    for at, dtype in enumerate(network.stored_types(C)):
        each, is_written = interface.arguments[at], not network.is_input(at)
        size = index.substitute(index.product(each.shape), one)
        arrays.append(write.buffer(each.name, dtype, size, is_written, c_type_of(each.dtype)))
    status = write.call(network.function, *one.values(), *arrays)
    write.finish(status if launched.can_fail(network) else None).add_role(network.kind)


class _Entries:
    def __init__(self, module: ModuleOp, networks: list[Network], reproducible: bool) -> None:
        self._module, self._checked, self._reproducible = module, cache(self._check), reproducible
        self._forms: dict[tuple[str, frozenset[str]], Network] = {}
        self._by_threads: set[Network] = set()
        # A schedule for blocks comes first, wherever it has been kept.
        for network in networks:
            kind = network.kind.removesuffix(SAMPLE)
            if (key := (kind, frozenset(network.interface.empty))) not in self._forms:
                self._forms[key] = replace(network, kind=kind)
                self._by_threads.update([self._forms[key]] * (kind != network.kind))
        self.whole = [each for each in self._forms.values() if not each.interface.empty]

    def take(self, network: Network, write: Writer) -> Run:
        arrays, stream = network.take(write, C, exported=True), write.object("stream", True)

        def run(given: dict[str, SSAValue]) -> Number:
            if network.records and not given:
                check_loaded(write)
            objects = [given.get(record) or write.own(record) for record in network.records]
            return write.call(self._checked(network), *network.sizes, *arrays, *objects, stream)

        return run

    def _check(self, network: Network) -> lib.FuncOp:
        module = self._module
        schedule = launched.by_threads if network in self._by_threads else launched.by_blocks
        function, blocks = schedule(module, network)
        sums = share_sums(module, network)
        blocks = 1 if sums and self._reproducible else blocks
        write = Writer(module, f"{network.label}_checked", "Checks a call, and launches it.")
        arrays, objects = network.take(write, C), network.take_objects(write)
        stream = write.object("stream", is_written=True)
        check_sizes(write, network, self._forms, self._checked, [*arrays, *objects, stream])
        if not index.at_most(blocks, launched.MOST_BLOCKS):
            write.exit_if(write.of(blocks) > launched.MOST_BLOCKS, Status.ERROR_SIZE)
        check_overlaps(write, arrays, len(network.interface.inputs), in_place=None)
        for total in (arrays[at] for at in sums):
            clear = libc.routine(module, "rosec_clear")
            write.pass_on_failure(write.call(clear, total, byte_count(total), stream))
        passed: list[Passed] = [blocks, stream, *network.sizes, *arrays]
        if WEIGHTS in network.records:
            passed.append(write.call(libc.routine(module, "rosec_uploaded"), *objects))
        launch = lib.GridOp(function.symbol, [*map(actual, passed)], lib.STATUS)
        return write.finish(write.value(launch))
