"""One case, compiled and run in one way, against ONNX Runtime."""

import itertools
import re
import signal
import tempfile
import traceback
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rosec import api
from rosec.checking.evaluators import evaluate
from rosec.checking.expectations import in_rooms
from rosec.checking.reference import NoReferenceError
from rosec.checking.same_noise import SameNoise
from rosec.dialects import index
from rosec.dialects.interface import Interface
from rosec.dialects.interpreter import Interpreter, sizes_of
from rosec.dialects.lib import is_library
from rosec.driver import pipeline
from rosec.driver.compilation import import_module
from rosec.errors import RosecError
from rosec.harness.build import Place, built
from rosec.harness.compare import Rule, compare
from rosec.harness.program import Checks, ExecutionError
from rosec.harness.tools import MissingToolError
from rosec.onnx_runtime import OnnxRuntime
from tests.fuzz.cases import SEED
from tests.fuzz.libraries import Caller, build_library


@dataclass(frozen=True)
class Way:
    target: str
    description: str
    place: Place | None = None
    """Where the harness runs it. None is the JIT, or a library built at `-O0`."""
    checks: Checks = field(default_factory=Checks)
    options: dict = field(default_factory=dict)


STRICT = Checks(strict=True, sanitize=True)
WAYS = {
    "llvm": Way("llvm", "the object file as shipped"),
    "fortran-quick": Way("fortran", "gfortran -O0"),
    "fortran": Way("fortran", "gfortran, the Makefile's flags", Place.TARGET),
    "fortran-strict": Way("fortran", "those and -fcheck=all -Werror", Place.TARGET, STRICT),
    "flang": Way(
        "fortran",
        "flang, the Makefile's flags",
        Place.TARGET,
        options={"fortran_compiler": "flang"},
    ),
    "mcu-quick": Way("mcu", "cc -O0, on the host"),
    "mcu-strict": Way("mcu", "cc -O2 with ASan and UBSan, on the host", Place.HOST, STRICT),
    "mcu": Way("mcu", "arm-none-eabi-gcc -O2 -Werror, under QEMU", Place.TARGET, STRICT),
}
ONE_IN = {"fortran": 20, "mcu": 20, "fortran-strict": 100, "mcu-strict": 100, "flang": 100}
"""How often each slow way stands in for the quick way of its target."""

UNCHECKED = "unchecked"
"""ONNX Runtime refuses a few valid graphs, where its own inference of a shape is wrong."""

_MOST_CPU_SECONDS = 40


class WrongError(RosecError):
    """The outputs are not the reference's. As a `RosecError`, it leaves a compilation as it is."""


@dataclass(eq=False)
class Trial:
    case: object
    way: str
    evaluation: str = "none"
    """After which passes the IR is evaluated: those on `tensors`, or `all`, which verifies too."""
    verdict: str = "passed"
    """Or `refused`, `wrong`, `crashed` or `unchecked`."""
    message: str = ""
    stage: str = "import"
    """What was under way when it failed."""

    def __str__(self):
        return f"{self.way}: {self.verdict} ({self.stage}): {self.message}"

    @property
    def kind(self):
        """What shrinking must not change."""
        return self.verdict, self.stage

    @contextmanager
    def judged(self):
        try:
            yield
        except MissingToolError:
            raise
        except NoReferenceError as error:
            self.verdict, self.message = UNCHECKED, str(error)
        except WrongError as error:
            self.verdict, self.message = "wrong", str(error)
        except Exception as error:
            is_refusal = isinstance(error, RosecError) and self.stage == "import"
            self.verdict = "refused" if is_refusal else "crashed"
            place = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: "
            self.message = (where * (not is_refusal) + str(error))[:2000]

    def compile(self, name):
        way, feeds = WAYS[self.way], self.case.feeds
        if way.target == "mcu":
            shapes = {name: array.shape for name, array in feeds[0].items() if name != SEED}
            options = {**self.case.mcu_options, "shapes": shapes}
            feeds = [f for f in feeds if all(f[name].shape == shapes[name] for name in shapes)]
        else:
            options = {**self.case.host_options, "weights": "embed"}
        self.options = api.Options(way.target, name, **options | way.options)
        self.calls = self._expected(feeds)
        if self.options.batch:
            self.calls = [tuple(map(_batched, zip(*self.calls, strict=True)))]
        if self.options.precision == "f64":
            self.calls = [([*map(_as_double, inputs)], outputs) for inputs, outputs in self.calls]
        self._evaluates, self._evaluated = self.evaluation != "none", None
        with pipeline.observing(self._observe), _time_limit():
            self.artifact = api.compile_model(self.case.model, self.options)

    def _expected(self, feeds):
        """The inputs and outputs of each call. What the model gains shows only in an import."""
        model = self.case.model
        if self.case.largest_extent is None:
            reference = OnnxRuntime(model)
            return [([*feed.values()], reference.run(feed)) for feed in feeds]
        module, calls = self._imported(), []
        interface, noise = Interface.of(module), SameNoise(model, module)
        reference = OnnxRuntime(noise.model)
        for feed in feeds:
            inputs = [feed[each.name] for each in interface.inputs]
            if inputs[-1].ndim != len(interface.inputs[-1].shape):
                continue
            given = {each.name: feed[each.name] for each in interface.inputs}
            typed = [x.astype(each.dtype) for x, each in zip(inputs, interface.inputs, strict=True)]
            outputs = in_rooms(interface, typed, reference.run(noise.feed(given, typed)))
            calls.append((inputs, outputs))
            sizes = Interpreter(sizes_of(interface, typed))
            for room, used in zip(interface.rooms, outputs[-1].flat, strict=False):
                # Without a bound, the harness gives only the room of a first try.
                if used > sizes.number(room.extent) and not isinstance(room.extent, int):
                    self._bound(index.render(room.extent))
                    return self._expected(feeds)
        assert calls, "no set of inputs has the seed that the model takes"
        if interface.rooms:
            self.options = replace(self.options, batch=False)
        return calls

    def _imported(self):
        """With the bounds that refusals ask for."""
        while True:
            try:
                return import_module(self.case.model, replace(self.options, batch=False))
            except RosecError as error:
                asked = re.search(r"--dim (\w+)=N", str(error))
                if not asked or asked[1] in self.options.dims:
                    raise
                self._bound(asked[1])

    def _bound(self, name):
        dims = {**self.options.dims, name: self.case.largest_extent}
        self.options = replace(self.options, dims=dims)

    def check(self, results):
        names = [*(output.name for output in self.case.model.graph.output), "used"]
        rule = Rule(floats_may_change_type=self.options.precision is not None)
        for got, (inputs, expected) in zip(results, self.calls, strict=False):
            if fault := compare(names[: len(expected)], got, expected, rule).fault:
                raise WrongError(f"{fault}, for inputs of {[array.shape for array in inputs]}")

    @property
    def inputs(self):
        return [inputs for inputs, _ in self.calls]

    def _observe(self, stage):
        if not is_library(stage.module) and Interface.of(stage.module).empty:
            # It is the form for empty calls, or ends with that.
            self.stage = f"{stage.function}, after {stage.name}"
            return
        if stage.name == "lower-to-loops" and self.evaluation != "all":
            self._evaluates = False
        if self._evaluates and (contents := _contents(stage.module)) != self._evaluated:
            self.stage, self._evaluated = f"after {stage.name}", contents
            if self.evaluation == "all":
                stage.module.verify()
            self.check([evaluate(stage.module, self.inputs[0])])
        self.stage = stage.remaining[0].name if stage.remaining else "back end"


@contextmanager
def _time_limit():
    def expire(*_):
        raise TimeoutError(f"compiling took {_MOST_CPU_SECONDS} s of processor time")

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _contents(module):
    """Equal after a pass that changed nothing, as most do on a small graph."""
    return [
        (op, *op.operands, *op.result_types, {**op.properties}, {**op.attributes})
        for op in module.walk()
    ]


def _batched(samples):
    """Arguments of several calls as those of one, with `--batch`."""
    return [
        np.concatenate(each) if each[0].shape[:1] == (1,) else np.stack(each)
        for each in zip(*samples, strict=True)
    ]


def _as_double(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


class Bench:
    """Runs trials, sharing what is slow to start."""

    def __enter__(self):
        self._caller, self._numbers = Caller(), itertools.count()
        return self

    def __exit__(self, *_):
        self._caller.close()

    def run(self, trials):
        quick = defaultdict(list)
        for trial in trials:
            way = WAYS[trial.way]
            with trial.judged():
                trial.compile(f"net{next(self._numbers)}")
                trial.stage = "run"
                if way.place:
                    with built(trial.artifact, trial.options, way.place, way.checks) as program:
                        trial.check(map(program.run, trial.inputs))
                elif way.target == "llvm":
                    trial.check(self._caller.call(trial.artifact, None, trial.inputs))
                else:
                    quick[way.target].append(trial)
        for target, together in quick.items():
            self._run_together(target, together)
        return trials

    def _run_together(self, target, trials):
        with tempfile.TemporaryDirectory(prefix="rosec-") as folder:
            try:
                library = build_library(target, [trial.artifact for trial in trials], Path(folder))
            except ExecutionError:
                if len(trials) == 1:
                    with trials[0].judged():
                        raise
                else:
                    for trial in trials:
                        self._run_together(target, [trial])
                return
            for trial in trials:
                with trial.judged():
                    trial.check(self._caller.call(trial.artifact, library, trial.inputs))


def trials_of(number, case):
    """One trial on each target. The slower ways of building take turns."""
    ways = ["llvm", "fortran-quick", "mcu-quick"]
    for turn, (way, period) in enumerate(ONE_IN.items()):
        if number % period == turn:
            ways = [way if WAYS[each].target == WAYS[way].target else each for each in ways]
    trials = [Trial(case, way) for way in ways]
    trials[number % 3].evaluation = "all" if number % 20 == 5 else "tensors"
    return trials
