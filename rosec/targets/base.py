"""A target owns its processors, its passes, its printer and its build files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from rosec.errors import UsageError
from rosec.machine import HOSTS, Machine, machine_for
from rosec.options import DERIVATIVES, LOSSES, Options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from rosec.backends.library import Library


class Target(ABC):
    """One target, with the options of one compilation."""

    name: ClassVar[str]
    suffix: ClassVar[str]
    """Of its main source file."""
    default_cpu: ClassVar[str]
    cpus: ClassVar[tuple[str, ...]] = HOSTS
    has_open_shapes: ClassVar[bool]
    most_embedded: ClassVar[int | None]
    """How many elements `--weights=auto` leaves in the source, if there is a limit."""
    has_images: ClassVar[bool] = False
    """Whether its weights file is compiled output, which the code uses where it lies."""
    chooses_processor: ClassVar[bool] = False
    """Whether its library can hold code for several, and choose as it runs."""
    own_options: ClassVar[tuple[str, ...]] = ()
    """Which it takes of those that are not for every target."""

    def __init__(self, options: Options) -> None:
        self.options = options
        cpu = self.default_cpu if options.cpu is None else options.cpu
        self.machine = machine_for(cpu, self.cpus)
        self.check()

    def check(self) -> None:
        if self.machine.members and not self.chooses_processor:
            raise UsageError(f"the {self.name} target takes one processor; llvm takes a list")
        for option, scope in _SCOPES.items():
            if (
                getattr(self.options, option) not in (None, False)
                and option not in self.own_options
            ):
                raise UsageError(f"--{option.replace('_', '-')} {scope}")

    @property
    def scheduled_machine(self) -> Machine:
        return self.machine

    @property
    def allocates(self) -> bool:
        """Whether a call can take as much memory as its values turn out to need."""
        return False

    @property
    def reads_columns(self) -> bool:
        """Whether its callers hold arrays in which the batch varies fastest."""
        return False

    @property
    def dot_products(self) -> tuple[str, ...]:
        """Those of the machine's that its printer can spell."""
        return ()

    def library(self, module: ModuleOp) -> Library:
        from rosec.backends.library import Library

        dots = (name for each in self.variants for name in each.dot_products)
        return Library(module, self.options, self.machine, (*dots,))

    @property
    def variants(self) -> list[Target]:
        """One for each processor that gets a schedule of its own."""
        others = (replace(self.options, cpu=each.cpu) for each in self.machine.members)
        return [*map(type(self), others)] or [self]

    def has_sample_form(self, module: ModuleOp) -> bool:
        """Whether a network is scheduled a second time, for one thread of a GPU."""
        return False

    def for_network(self, function: str) -> Target:
        """The target that schedules the network of this name."""
        return self

    @property
    def derivatives(self) -> tuple[str, ...]:
        """The networks beside `run`."""
        return tuple(each for each in DERIVATIVES if each in self.options.derivatives)

    def differentiation(self, function: str) -> ModulePass:
        """What comes before the passes of a derivative."""
        from rosec import passes

        of, by = self.options.derivatives_of, self.options.derivatives_by
        if function in LOSSES:
            return passes.DifferentiateLoss(function, of, self.options.freeze)
        return passes.Differentiate(
            function, of, by, self.scheduled_machine.cpu, self.options.freeze
        )

    def schedule(self) -> tuple[ModulePass, ...]:
        """From fused kernels to tiled ones."""
        from rosec import passes

        cpu, reproducible = self.scheduled_machine.cpu, self.options.reproducible
        tiling = passes.TileBatch(cpu), passes.SplitReductions(cpu)
        return (
            passes.FusePools(reproducible),
            passes.InsertCopies(),
            *([passes.TileBatchReproducibly(cpu)] if reproducible else tiling),
            passes.NarrowWeights(cpu),
            passes.ChooseLayouts(cpu),
            passes.TileRegisters(cpu, reproducible),
            passes.PackWeights(cpu),
        )

    @abstractmethod
    def network_passes(self) -> tuple[ModulePass, ...]:
        """From `nn` to loops, for the model and for each derivative."""

    @abstractmethod
    def library_passes(self) -> tuple[ModulePass, ...]:
        """For the module that those are linked into."""

    @abstractmethod
    def sources(self, library: Library) -> dict[str, str | bytes]:
        """The files that are its own."""

    def optional_files(self, library: Library) -> dict[str, str]:
        """Those that a folder goes without, if it has others of their names."""
        return {}

    def files(self, module: ModuleOp) -> dict[str, bytes]:
        """Everything that goes in the output folder, by file name."""
        from rosec import weights_file
        from rosec.backends.header import header
        from rosec.backends.manifest import manifest

        library = self.library(module)
        name, files = library.name, self.sources(library)
        if parameters := library.interface.parameters:
            files[f"{name}.weights"] = weights_file.encoded(parameters)
        files[f"{name}.h"] = header(library)
        files.update(optional := self.optional_files(library))
        files[f"{name}.json"] = manifest(library, [*files, f"{name}.json"], optional)
        return {
            key: each.encode() if isinstance(each, str) else each for key, each in files.items()
        }


_SCOPES = {
    "compat": "is for the fortran target",
    "offload": "is for the fortran and c targets",
    "max_ram": "is for the mcu target",
    "parallel": "needs OpenMP threads, which only a host has",
}
