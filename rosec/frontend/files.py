"""Reading a model's file, or saying what the file is instead."""

import re
import shlex
import zipfile
from pathlib import Path

from rosec.building import limits
from rosec.errors import RosecError
from rosec.frontend.tflite.reader import is_lite

TORCHSCRIPT, TORCH_EXPORT = "TorchScript", "torch.export"
_TORCH_MEMBERS = {
    "archive_format": TORCH_EXPORT,
    "serialized_exported_program.json": TORCH_EXPORT,
    "constants.pkl": TORCHSCRIPT,
}

_EXPORT = "export the model to ONNX or TensorFlow Lite first"
_OTHER_FORMATS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model; fetch that with git lfs pull"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)", "an HTML page; download the raw file"),
    (
        rb"(?s)PK\x03\x04.*(data\.pkl|/data/0|/data/weights/|/archive_format)",
        "a checkpoint from torch.save, which has no graph, or a PyTorch file that is cut short; "
        "use torch.onnx.export, or give rosec convert a whole TorchScript or torch.export file",
    ),
    (rb"(?s)PK\x03\x04.*(metadata|config)\.json", f"a Keras archive; {_EXPORT}"),
    (rb"PK\x03\x04", "a zip archive; unpack it"),
    (rb"\x1f\x8b", "compressed with gzip; unpack it"),
    (rb"\x80[\x02-\x05]", f"a pickle, as torch.save and joblib write; {_EXPORT}"),
    (rb"\x89HDF", f"an HDF5 file, as Keras writes; {_EXPORT}"),
    (rb"(?is).*0x54,\s*0x46,\s*0x4c,\s*0x33", "C source; use the .tflite file it was made from"),
    (rb"(?s).{4}ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"),
    (rb'(?s).{4}\0{4}\{"', f"a safetensors file, with weights but no graph; {_EXPORT}"),
    (rb"GGUF", f"a GGUF file; {_EXPORT}"),
    (rb"\x93NUMPY", "a numpy array, not a model"),
)


def torch_kind(path: Path) -> str | None:
    """Which of PyTorch's files with a graph it is. Only the names in the archive are read."""
    if not path.is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    return next((kind for name, kind in _TORCH_MEMBERS.items() if name in names), None)


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > limits.WEIGHT_BYTES:
            raise RosecError(f"{path} exceeds the limit of {limits.WEIGHT_BYTES:,} bytes")
        with path.open("rb") as file:
            content = file.read(limits.WEIGHT_BYTES if not path.is_file() else None)
    except OSError as error:
        raise RosecError(f"cannot read {path}: {error.strerror}") from None
    if not content:
        raise RosecError(f"{path} is empty; save or download the model again")
    if content.startswith(b"PK") and (kind := torch_kind(path)):
        raise RosecError(
            f"{path} is a {kind} file, and loading one can run code; if you trust it, "
            f"run: rosec convert {shlex.quote(str(path))} -o NEW.onnx"
        )
    for pattern, description in () if is_lite(content) else _OTHER_FORMATS:
        if re.match(pattern, content[:4096]):
            raise RosecError(f"{path} is {description}")
    return content
