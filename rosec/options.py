"""What can be asked of a compilation. It loads no library, so that `--help` stays quick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rosec.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import NDArray

TARGETS = ("fortran", "mcu", "llvm", "c", "gpu")
FORTRAN_COMPILERS = ("gfortran", "flang", "ifx", "generic")
PRECISIONS = ("f32", "f64", "bf16")
LAYOUTS = ("reversed", "onnx")
COMPATIBILITIES = ("rosenna",)
OFFLOADS = ("openmp", "openacc")
FIRST_DERIVATIVES = ("jvp", "vjp", "jacobian")
"""By the inputs."""
DERIVATIVES = (*FIRST_DERIVATIVES, "gradient", "hvp", "hessian")
LOSSES = ("mse", "cross_entropy")
WEIGHT_PLACES = ("auto", "embed", "file")


@dataclass(frozen=True)
class Options:
    """Each field means what the command-line option of the same name does.

    Whether the options suit each other is for their target to say.
    """

    target: str
    name: str | None = None
    cpu: str | None = None
    """Several are `"A,B"`, or a list."""
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    bind: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    precision: str | None = None
    batch: bool = False
    layout: str = "reversed"
    compat: str | None = None
    reproducible: bool = False
    offload: str | None = None
    self_test: bool = False
    weights: str = "auto"
    fortran_compiler: str = "gfortran"
    parallel: bool = False
    winograd: bool = True
    dump_ir: Path | None = None
    disabled_passes: Sequence[str] = ()
    max_ram: int | None = None
    derivatives: tuple[str, ...] = ()
    derivatives_of: tuple[str, ...] = ()
    derivatives_by: tuple[str, ...] = ()
    freeze: tuple[str, ...] = ()
    train: bool = False
    losses: Sequence[str] = ()
    """Of `LOSSES`, or `none`. By default, all."""
    state: Mapping[str, str] = field(default_factory=dict)
    stateless: bool = False
    output_only: Sequence[str] = ()
    self_test_inputs: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    quantize: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Samples, by the name of their input."""

    def __post_init__(self) -> None:
        self._check_types()
        self._apply_train()
        if self.self_test_inputs and not self.self_test:
            raise UsageError("--self-test-input needs --self-test")
        _check_choice("target", self.target, TARGETS)
        _check_choice("place for weights", self.weights, WEIGHT_PLACES)
        _check_choice("Fortran compiler", self.fortran_compiler, FORTRAN_COMPILERS)
        _check_choice("layout", self.layout, LAYOUTS)
        for derivative in self.derivatives:
            _check_choice("derivative", derivative, DERIVATIVES)
        if (
            self.derivatives_by or (self.derivatives_of and not self.train)
        ) and not self.derivatives:
            raise UsageError("--derivatives-of and --derivatives-by need --derivatives")
        if self.freeze and not self.needs_gradient:
            raise UsageError("--freeze needs --derivatives=gradient or --train")
        if self.quantize and self.derivatives:
            raise UsageError("--quantize rounds each layer, which leaves no --derivatives to take")
        if self.compat is not None:
            _check_choice("interface", self.compat, COMPATIBILITIES)
        if self.offload is not None:
            _check_choice("way to offload", self.offload, OFFLOADS)
        if self.precision is not None:
            _check_choice("precision", self.precision, PRECISIONS)

    @property
    def needs_gradient(self) -> bool:
        return self.train or "gradient" in self.derivatives

    @property
    def kept_outputs(self) -> tuple[str, ...]:
        """Those of `--output-only`, and those that carry a state. With none, all are kept."""
        return (*self.output_only, *self.state.values()) if self.output_only else ()

    @property
    def chosen_losses(self) -> tuple[str, ...]:
        return tuple(each for each in LOSSES if self.train and each in (self.losses or LOSSES))

    def _apply_train(self) -> None:
        for loss in self.losses:
            _check_choice("loss", loss, (*LOSSES, "none"))
        if self.losses and not self.train:
            raise UsageError("--losses needs --train")
        # Firmware keeps what it trains in RAM and the rest where it was, and sums its gradients.
        if not self.train or self.target == "mcu":
            return
        if "gradient" not in self.derivatives:
            object.__setattr__(self, "derivatives", (*self.derivatives, "gradient"))
        if self.weights == "auto":
            object.__setattr__(self, "weights", "file")

    def _check_types(self) -> None:
        """For the slips of callers in Python that would otherwise be misread."""
        if isinstance(self.cpu, list | tuple):
            object.__setattr__(self, "cpu", ",".join(self.cpu))
        if self.dump_ir is not None:
            object.__setattr__(self, "dump_ir", Path(self.dump_ir))
        lists = ("derivatives", "derivatives_of", "derivatives_by", "disabled_passes")
        for option in (*lists, "freeze", "losses", "output_only"):
            if isinstance(names := getattr(self, option), str):
                raise UsageError(f"{option} takes a sequence of names, such as [{names!r}]")
        if not isinstance(self.quantize, Mapping):
            raise UsageError('quantize takes samples by the name of their input, as {"x": array}')
        sizes = {name: (size,) for name, size in self.dims.items()}
        for name, extents in (*sizes.items(), *self.shapes.items()):
            if wrong := [each for each in extents if not isinstance(each, Integral) or each < 0]:
                raise UsageError(f"'{name}' was given the size {wrong[0]!r}, not a whole number")


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"unknown {what} '{value}'; choose from {', '.join(choices)}")
