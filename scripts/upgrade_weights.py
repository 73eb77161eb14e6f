"""Turn a weights file of format 1 into one of format 2.

    python scripts/upgrade_weights.py OLD.weights MODEL -o NEW.weights [OPTION ...]

MODEL has the file's architecture, and any weights. The options are those that the file was compiled
with, where NAME.json beside it does not have them. Format 1 holds constants as version 0.1.0 packed
them, so that version compiles MODEL with numbered weights, which shows where each lies. The result
is written only if that version makes exactly the old file of it.
"""

import argparse
import json
import math
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rosec import frontend, weights_file
from rosec.artifact.results import write_result
from rosec.cli.arguments import options_from
from rosec.cli.commands import compile
from rosec.cli.errors import exit_status
from rosec.dialects.arrays import Array
from rosec.dialects.interface import Interface
from rosec.dialects.parameters import Parameters
from rosec.dialects.status import Status
from rosec.driver.compilation import import_module
from rosec.errors import RosecError
from rosec.frontend.onnx import parameters as onnx_parameters
from rosec.frontend.onnx.separating import separated
from rosec.frontend.tflite import parameters as lite_parameters
from rosec.text import listed

RELEASED = "60afef1d585bcc26789d53c55295d9c9055adb95"
_HEADER = struct.Struct("<8s7q")
"""The magic, the version, a fingerprint of the code, the length, two sums, and two zeros."""
_CODE = slice(0, 32)
"""The header's bytes that are the same in all files for one library."""
_SMALLEST = 2
"""Of the numbers that stand for weights. The compiler may simplify a 0 or a 1 away."""
_ASK = "give the model that the file was made from as MODEL"


def check_format_1(content: bytes) -> None:
    if not weights_file.is_weights(content) or len(content) < _HEADER.size:
        raise RosecError("it is not a weights file")
    _, version, _, length, *sums, _, _ = _HEADER.unpack_from(content)
    if version != 1:
        raise RosecError(f"it has format {version}, and only format 1 is upgraded")
    payload = content[_HEADER.size :]
    if length != len(payload) or length % 8 or [*weights_file.checksum(payload)] != sums:
        raise RosecError(Status.ERROR_DAMAGED.meaning)


@dataclass(frozen=True)
class Released:
    """Version 0.1.0, in a process of its own."""

    command: Sequence[str]
    environment: dict[str, str]
    scratch: Path

    @classmethod
    def find(cls, program: str | None, scratch: Path) -> "Released":
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        if program:
            return cls([program], environment, scratch)
        archive, source = scratch / "released.zip", scratch / "released"
        git = ["git", "-C", str(Path(__file__).parents[1]), "archive", "-o", str(archive), RELEASED]
        if not shutil.which("git") or subprocess.run(git, capture_output=True).returncode:
            raise RosecError(
                f"there is no git history with commit {RELEASED[:7]} here; install rosec 0.1.0 in "
                "an environment of its own, and name its command with --released"
            )
        shutil.unpack_archive(archive, source)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        command = [sys.executable, "-P", "-m", "rosec.cli.main"]
        return cls(command, environment | {"PYTHONPATH": str(source)}, scratch)

    def file_of(self, model: bytes, options: Sequence[str]) -> bytes:
        """Empty if the weights are embedded."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            (source := Path(name, "model")).write_bytes(model)
            words = [*self.command, str(source), *options, "--name=net", "-o", f"{name}/out"]
            result = subprocess.run(words, env=self.environment, capture_output=True, text=True)
            if result.returncode:
                raise RosecError(
                    f"version 0.1.0 did not compile the model:\n{result.stderr.strip()}"
                )
            written = Path(name, "out", "net.weights")
            content = written.read_bytes() if written.exists() else b""
        if content and _HEADER.unpack_from(content)[1] != 1:
            raise RosecError(f"{self.command[0]} is not version 0.1.0: it writes another format")
        return content


class Architecture:
    """A model, to be saved with other values."""

    def __init__(self, model: frontend.Model, fixed: set[str]) -> None:
        self._model = model
        self.parameters = (
            lite_parameters.parameters_of(model)[0]
            if isinstance(model, frontend.LiteModel)
            else onnx_parameters.parameters_of(model)
        )
        sizes = np.diff(self.parameters.offsets)
        self.is_free = np.repeat(
            np.array([x not in fixed for x in self.parameters.names], bool), sizes
        )
        """For each element: whether the code is the same whatever its value."""
        self.own = self.parameters.flat(self.parameters.dtype)

    def saved(self, flat: Array) -> bytes:
        parts = np.split(np.where(self.is_free, flat, self.own), self.parameters.offsets[1:])
        pairs = zip(parts, (each.array for each in self.parameters.tensors), strict=False)
        values = [part.astype(like.dtype).reshape(like.shape) for part, like in pairs]
        if not isinstance(self._model, frontend.LiteModel):
            return bytes(onnx_parameters.with_values(self._model, values).SerializeToString())
        content = bytearray(self._model.content)
        origin = np.frombuffer(self._model.content, np.uint8).ctypes.data
        for tensor, array in zip(
            lite_parameters.parameters_of(self._model)[1], values, strict=True
        ):
            start = tensor.data.ctypes.data - origin
            content[start : start + array.nbytes] = array.tobytes()
        return bytes(content)

    def names_with(self, flags: Array) -> str:
        parts = np.split(flags, self.parameters.offsets[1:])
        return listed(
            n for n, part in zip(self.parameters.names, parts, strict=False) if part.any()
        )


def recovered(
    old: bytes, architecture: Architecture, released: Released, options: Sequence[str]
) -> tuple[Array, Array] | None:
    """The model's parameters with the file's values where it has copies, and which it lacks.

    Each trial numbers the weights with one digit of their positions, small enough for every type.
    A last one with random values tells copies from results of arithmetic that look like digits.
    """
    flat, count = architecture.own.copy(), architecture.own.size
    has_halves = any(each.array.itemsize == 2 for each in architecture.parameters.tensors)
    types = [np.dtype(code) for code in ["<f2"] * has_halves + ["<f4", "<f8"]]
    base = 2 ** int(np.finfo(types[0]).nmant)
    units = [base**n for n in range(math.ceil(math.log(count + 2, base)))]
    marks = np.random.default_rng(0).integers(base, size=count)
    trials = []
    for digits in (*(np.arange(count) // unit % base for unit in units), marks):
        trials.append(released.file_of(architecture.saved(digits + _SMALLEST), options))
        if trials[-1][_CODE] != old[_CODE]:
            return None
    is_missing = architecture.is_free.copy()
    for dtype in types:
        with np.errstate(invalid="ignore"):
            read = [np.frombuffer(x, dtype, offset=_HEADER.size) - _SMALLEST for x in trials]
            are_digits = [(x >= 0) & (x < base) & (x == np.floor(x)) for x in read]
        places = np.flatnonzero(np.logical_and.reduce(are_digits))
        numbers = np.dot(units, [x[places].astype(np.int64) for x in read[:-1]])
        places, numbers = places[numbers < count], numbers[numbers < count]
        is_copy = read[-1][places] == marks[numbers]
        places, numbers = places[is_copy], numbers[is_copy]
        flat[numbers] = np.frombuffer(old, dtype, offset=_HEADER.size)[places]
        is_missing[numbers] = False
    return flat, is_missing


def architectures(model: frontend.Model, options: Sequence[str]) -> Iterator[Architecture]:
    """The model as it is, and as it would be after training if its exporter has merged tensors."""
    args = compile.make_parser().parse_args(["model", *options])
    module = import_module(model, replace(options_from(args, args.target), weights="file"))
    parameters = Interface.of(module).parameters
    assert parameters is not None
    fixed = {parameters.names[number] for number in parameters.fixed}
    yield (plain := Architecture(model, fixed))
    if not isinstance(model, frontend.LiteModel) and plain.parameters.uses != parameters.uses:
        yield Architecture(separated(model), fixed)


def upgraded(
    old: bytes, model: frontend.Model, released: Released, options: Sequence[str]
) -> Parameters:
    for architecture in architectures(model, options):
        # For a large model both write a file, but with different code.
        for words in ([*options, f"--weights={place}"] for place in ("file", "auto")):
            if (own := released.file_of(architecture.saved(architecture.own), words)) == old:
                return frontend.parameters_of(model)
            if not own or (found := recovered(old, architecture, released, words)) is None:
                continue
            content, missing = architecture.saved(found[0]), architecture.names_with(found[1])
            if released.file_of(content, words) != old:
                changed = f"; version 0.1.0 transformed {missing}" * bool(found[1].any())
                raise RosecError(
                    f"it differs from the model in constants that cannot be recovered exactly"
                    f"{changed}; {_ASK}"
                )
            if found[1].any():
                print(
                    f"taken from the model, as the file agrees with it: {missing}", file=sys.stderr
                )
            (path := released.scratch / "recovered").write_bytes(content)
            return frontend.parameters_of(frontend.load_model(path))
    raise RosecError(
        f"it is for other code than version 0.1.0 makes of this model with {' '.join(options)}; "
        f"give the options that it was compiled with, its processor too, or {_ASK}"
    )


def recorded_options(manifest: Path) -> list[str]:
    try:
        fields = json.loads(manifest.read_bytes())
        words = [f"--{key}={fields[key]}" for key in ("target", "cpu", "layout")]
        derivatives = ",".join(each for each in fields["functions"] if each != "run")
        words += [f"--derivatives={derivatives}"] * bool(derivatives)
        return words + ["--reproducible"] * bool(fields["reproducible"])
    except (OSError, ValueError, KeyError, TypeError):
        return []


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("old", type=Path, metavar="OLD.weights")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="NEW.weights")
    parser.add_argument(
        "--released", metavar="PROGRAM", help="an installed rosec 0.1.0 (default: from git)"
    )
    args, given = parser.parse_known_args(arguments)
    options = [*recorded_options(args.old.with_suffix(".json")), *given]
    if not any(word.startswith("--target") for word in options):
        parser.error("there is no NAME.json beside the file; give --target and --cpu")

    def upgrade() -> None:
        old, model = args.old.read_bytes(), frontend.load_model(args.model)
        with tempfile.TemporaryDirectory(prefix="rosec-") as scratch:
            try:
                check_format_1(old)
                parameters = upgraded(
                    old, model, Released.find(args.released, Path(scratch)), options
                )
            except RosecError as error:
                raise RosecError(f"{args.old}: {error}") from None
        write_result(args.output, weights_file.encoded(parameters), inputs=[args.old, args.model])
        print(f"wrote {args.output}", file=sys.stderr)

    return exit_status("upgrade_weights", upgrade)


if __name__ == "__main__":
    sys.exit(main())
