"""Builds the ways into a host's networks: the checks of a call, its threads, and its exports."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from rosec.dialects import index, lib
from rosec.dialects.callers import REALS, C, Caller, is_real
from rosec.dialects.index import Dim
from rosec.dialects.interface import Argument
from rosec.dialects.training import ENTRIES
from rosec.errors import RosecError
from rosec.machine import KIB, STACK_SCRATCH_LIMIT
from rosec.passes.library.aliasing import byte_count, check_overlaps, may_be_same
from rosec.passes.library.exports import Run, export
from rosec.passes.library.guards import check_rooms, check_sizes
from rosec.passes.library.networks import Network, networks_of, retire
from rosec.passes.library.staging import Plan, Span, Staging, free_size
from rosec.passes.library.summing import Summing
from rosec.passes.library.training.means import Mean, Means
from rosec.passes.library.weights.exports import check_loaded
from rosec.passes.library.writer import Passed, Writer, actual
from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.nn.columns import COLUMNS
from rosec.passes.nn.states import HELD

_PURPOSE = """\
Arrays are contiguous and row-major. An output may be exactly an input, and overlaps no other \
array. {} may call this at once. Returns one of the statuses above."""


@dataclass(frozen=True)
class AddEntries(ModulePass):
    """Add the functions that check a call and run it, for C and for Fortran's kinds and layouts."""

    name = "add-entries"

    parallel: bool = False
    offload: bool = False
    layout: str | None = None
    """Of Fortran's arrays, if Fortran calls the library."""
    rosenna: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        networks = networks_of(op)
        entries = _Entries(op, networks, self.offload)
        callers = [Caller(real, self.layout) for real in REALS if self.layout]
        for network in (
            each
            for own in networks
            for each in entries.as_called(own)
            if not each.interface.empty and each.kind not in (HELD, COLUMNS)
        ):
            self._check(network, entries.for_threads(network))
            ways = [network.kind]
            if self.parallel and entries.for_threads(network).batch is not None:
                ways.append(f"{network.kind}_parallel")
            ways += ["run_device"] * (self.offload and network.kind == "run")
            for way in ways:
                has_state = "state" in network.records
                threads = "One thread for each state" if has_state else "Any number of threads"
                take = partial(entries.take, network, way, C)
                export(op, network, way, _PURPOSE.format(threads), take)
                has_reals = any(is_real(each.dtype) for each in network.interface.arguments)
                # Without a real argument, nothing would tell two kinds apart.
                for caller in callers[: 1 + has_reals]:
                    entries.serve(network, way, caller, f"{way} {caller.real}")
            for real in REALS if self.rosenna and network.kind == "run" else ():
                entries.on_own_objects(network, Caller(real, "onnx")).add_role(f"rosenna {real}")
        retire(networks)

    def _check(self, network: Network, for_threads: Network) -> None:
        interface = for_threads.interface
        if len(network.buffers) != len(interface.arguments):
            raise RosecError("on a host, a network takes a buffer for each input and output")
        if self.parallel and network.kind == "run" and for_threads.batch is None:
            raise RosecError(
                f"--parallel cannot divide '{interface.batch}', which the model restricts"
                if interface.batch
                else "--parallel needs a batch, which is a symbolic dimension along which samples "
                f"are independent; {'; '.join(interface.obstacles) or 'this model has none'}"
            )
        if self.offload and (interface.dims != (interface.batch,) or interface.requirements):
            raise RosecError(
                "--offload needs a batch of independent samples, and no other symbolic dimension; "
                "add one with --batch, or fix the others with --dim"
            )
        for op in network.function.walk() if self.offload else ():
            if isinstance(op, lib.AllocateOp) and op.on_heap:
                raise RosecError(
                    f"--offload gives a sample one thread, with at most "
                    f"{STACK_SCRATCH_LIMIT // KIB} KiB of scratch, and this model needs "
                    f"{index.total(map(byte_count, op.results))} bytes"
                )


class _Entries:
    def __init__(self, module: ModuleOp, networks: list[Network], is_for_device: bool) -> None:
        self._module, self._staging = module, Staging(module, is_for_device)
        self._summing = Summing(module, self._staging)
        self._means = Means(module)
        self._forms = {(each.kind, frozenset(each.interface.empty)): each for each in networks}
        columns = self._forms.get((COLUMNS, frozenset()))
        self._columns = columns and replace(columns, kind="run")
        self._checked, self._with_own_weights = cache(self._check), cache(self._load_check)

    def as_called(self, network: Network) -> list[Network]:
        return [self._means.of(network, kind) for kind in ENTRIES.get(network.kind, ())] or [
            network
        ]

    def for_threads(self, network: Network) -> Network:
        """What each thread runs on its samples. It advances no state."""
        return self._forms.get((HELD, frozenset()), network) if network.kind == "run" else network

    def serve(self, network: Network, way: str, caller: Caller, role: str) -> None:
        """Mark the function for this caller, and the one that needs no weights passed."""
        if network.kind == "run" and caller.layout == "onnx" and self._columns:
            network, caller = self._columns, Caller(caller.real)
        caller = _plainest(network, caller)
        self._checked(network, way, caller).add_role(role)
        if "weights" in network.records:
            self._with_own_weights(network, way, caller).add_role(f"{role} own")

    def on_own_objects(self, network: Network, caller: Caller) -> lib.FuncOp:
        write = Writer(self._module, f"run{caller.label}")
        return write.finish(self.take(network, "run", caller, write)({}))

    def take(self, network: Network, way: str, caller: Caller, write: Writer) -> Run:
        arrays, caller = (
            network.take(write, caller, exported=caller is C),
            _plainest(network, caller),
        )

        def run(given: dict[str, SSAValue]) -> Number:
            has_own_weights = "weights" in network.records and "weights" not in given
            callee = (self._with_own_weights if has_own_weights else self._checked)(
                network, way, caller
            )
            records = (each for each in network.records if each in given or each != "weights")
            objects = [given.get(record) or write.own(record) for record in records]
            return write.call(callee, *network.sizes, *arrays, *objects)

        return run

    def _load_check(self, network: Network, way: str, caller: Caller) -> lib.FuncOp:
        callee = self._checked(network, way, caller)
        write = Writer(self._module, f"{way}{caller.label}_on_own_weights")
        arrays = network.take(write, caller)
        objects = [
            write.own(r) if r == "weights" else write.object(r, True) for r in network.records
        ]
        check_loaded(write)
        return write.finish(write.call(callee, *network.sizes, *arrays, *objects))

    def _average(self, mean: Mean, way: str, caller: Caller) -> lib.FuncOp:
        callee = self._checked(mean.inner, way.replace(mean.kind, mean.inner.kind), caller)
        symbol = f"{mean.label.replace(mean.kind, way, 1)}{caller.label}_mean"
        write = Writer(self._module, symbol, "Finds what the mean divides by.")
        arrays, objects = mean.take(write, caller), mean.take_objects(write)

        def entry_of(form: Network) -> lib.FuncOp:
            return self._checked(self._means.of(form, mean.kind), mean.kind, caller)

        check_sizes(write, mean.inner, self._forms, entry_of, [*arrays, *objects])
        passed = self._means.arguments(write, mean, caller, arrays)
        return write.finish(write.call(callee, *mean.sizes, *passed, *objects))

    def _check(self, network: Network, way: str, caller: Caller) -> lib.FuncOp:
        if isinstance(network, Mean):
            return self._average(network, way, caller)
        label = network.label.replace(network.kind, way, 1)
        purpose = "Checks a call's sizes, and that its arrays are apart."
        write = Writer(self._module, f"{label}{caller.label}_checked", purpose)
        arrays, objects = network.take(write, caller), network.take_objects(write)

        def entry_of(form: Network) -> lib.FuncOp:
            return self._checked(form, form.kind, caller)

        check_sizes(write, network, self._forms, entry_of, [*arrays, *objects])

        def run(plan: Plan, may_divide: bool = True) -> Number:
            passed: list[Passed] = [*network.sizes, *arrays, *objects]
            if way == "run_device":
                return self._offload(write, network, caller, plan, passed, may_divide)
            if network.sums:
                callee = self._summed(network, caller, plan, may_divide, way != network.kind)
                return write.call(callee, *passed)
            if way != network.kind and may_divide:
                return self._launch(write, network, caller, plan, passed)
            status = write.call(self._staging.function(network, caller, plan), *passed)
            if network.interface.rooms:
                write.pass_on_failure(status)
                check_rooms(write, network.interface, arrays)
            return status

        plan, may_divide = _in_place(network, arrays)
        may_divide &= "state" not in network.records
        in_place = partial(run, plan, may_divide) if plan.copied else None
        check_overlaps(write, arrays, len(network.interface.inputs), in_place)
        return write.finish(run(Plan(frozenset())))

    def _summed(
        self, network: Network, caller: Caller, plan: Plan, may_divide: bool, in_threads: bool
    ) -> lib.FuncOp:
        """If no part of the batch can run by itself, all is copied first."""
        if may_divide:
            return self._summing.function(network, caller, plan.copied, in_threads)
        inner = replace(
            network, function=self._summing.function(network, C, frozenset(), in_threads)
        )
        return self._staging.function(inner, caller, replace(plan, in_chunks=False))

    def _offload(
        self,
        write: Writer,
        network: Network,
        caller: Caller,
        plan: Plan,
        passed: list[Passed],
        may_divide: bool,
    ) -> Number:
        """A thread takes one sample. Failing that, one takes all: the arrays may be only there."""
        batch = network.batch
        assert batch is not None
        first: list[Passed] = [batch] if may_divide else [1, batch]
        if may_divide:
            callee = self._staging.function(network, caller, Plan(plan.copied, Span.ONE))
        else:
            callee = self._share(network, caller, plan)
        launch = lib.LaunchOp(callee.symbol, [*map(actual, [*first, *passed])], lib.STATUS)
        launch.on_device, launch.in_place = UnitAttr(), UnitAttr() if plan.copied else None
        return write.number(write.value(launch))

    def _launch(
        self, write: Writer, network: Network, caller: Caller, plan: Plan, passed: list[Passed]
    ) -> Number:
        """Each of the host's threads takes an equal share."""
        divided = self.for_threads(network)
        batch = divided.batch
        assert batch is not None
        with write.when(write.of(batch).equals(1)):
            write.leave(write.call(self._staging.function(network, caller, plan), *passed))
        callee, threads = self._share(divided, caller, plan), write.value(lib.ThreadsOp())
        share = (write.of(batch) - 1).apply("unchecked_div", write.number(threads)) + 1
        first: list[Passed] = [(write.of(batch) - 1).apply("unchecked_div", share) + 1, share]
        launch = lib.LaunchOp(callee.symbol, [*map(actual, [*first, *passed])], lib.STATUS)
        status = write.number(write.value(launch))
        if divided is network:
            return status
        # The next state depends on no sample, so running any one of them again advances it.
        write.pass_on_failure(status)
        advancing = replace(network, interface=divided.interface)
        callee = self._staging.function(advancing, caller, Plan(plan.copied, Span.ONE))
        return write.call(callee, 0, *passed)

    def _share(self, network: Network, caller: Caller, plan: Plan) -> lib.FuncOp:
        callee = self._staging.function(network, caller, replace(plan, span=Span.SOME))
        name = f"{network.kind.replace(HELD, 'run')}{caller.label}_share"
        write = Writer(self._module, name, "One thread's samples.")
        batch = network.batch or 0
        thread, share = write.index("thread", batch), write.size(free_size(network, "share"))
        arrays, objects = network.take(write, caller), network.take_objects(write)
        start, count = thread * share, index.minimum(share, batch - thread * share)
        return write.finish(write.call(callee, start, count, *network.sizes, *arrays, *objects))


def _plainest(network: Network, caller: Caller) -> Caller:
    return caller if any(map(caller.differs_in, network.interface.arguments)) else C


def _in_place(network: Network, arrays: list[SSAValue]) -> tuple[Plan, bool]:
    """For a call in which an output is an input, and whether threads may still divide it.

    A chunk of such an output may overwrite only the same chunk of the input, which has been copied
    by then. What all samples share is read before the first chunk, or written after the last, as
    is what they add up.
    """
    arguments, inputs = network.interface.arguments, len(network.interface.inputs)
    # One argument stands for all that are like it, so that the pairs are few.
    alike = defaultdict(list)
    for at, array in enumerate(arrays):
        alike[
            at < inputs, at in network.sums, array.type, _cut(arguments[at], network.batch)
        ].append(at)
    groups = {group[0]: group for group in alike.values()}
    pairs = [(a, b) for a in groups for b in groups if a < inputs <= b]
    pairs = [(a, b) for a, b in pairs if may_be_same(arrays[a], arrays[b])]
    copied = [groups[b] for _, b in pairs if b in network.sums]
    pairs = [(a, b) for a, b in pairs if b not in network.sums]
    cuts = {at: _cut(arguments[at], network.batch) for pair in pairs for at in pair}
    copied += (groups[at] for at, cut in cuts.items() if at < inputs or cut is None)
    is_even = all(None in (cuts[a], cuts[b]) or cuts[a] == cuts[b] for a, b in pairs)
    return Plan(
        frozenset().union(*copied), in_chunks=is_even
    ), is_even and None not in cuts.values()


def _cut(argument: Argument, batch: Dim | None) -> tuple[Dim, Dim] | None:
    """How many elements the axes before and after the batch have."""
    if batch not in argument.shape:
        return None
    axis = argument.shape.index(batch)
    return index.product(argument.shape[:axis]), index.product(argument.shape[axis + 1 :])
