"""Usage: record.py OLD.tflite NEW.tflite FOLDER

Writes what the microphones hear, with TensorFlow Lite Micro's results, and a damaged update.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tflite_micro import runtime

MICROPHONES, FRAMES = 2, 200
ARENA_BYTES = 1 << 22


def sound(generator: np.random.Generator, like: Any) -> NDArray[Any]:
    """Frames of features that swell and fade, each at its own pace."""
    limits, shape = np.iinfo(like["dtype"]), like["shape"]
    time = np.arange(FRAMES).reshape(-1, *[1] * len(shape))
    waves = np.sin(time * generator.uniform(0.05, 0.5, shape) + generator.uniform(0, 7, shape))
    levels = np.clip(0.5 + 0.5 * waves + generator.normal(0, 0.1, waves.shape), 0, 1)
    return np.asarray(limits.min + levels * (limits.max - limits.min), like["dtype"])


def record(generator: np.random.Generator, model: str, paths: list[Path]) -> None:
    """Each microphone has an interpreter, which keeps its state from one file to the next."""
    streams = [runtime.Interpreter.from_file(model, None, ARENA_BYTES) for _ in range(MICROPHONES)]
    for path in paths:
        sounds = [sound(generator, each.get_input_details(0)) for each in streams]
        with path.open("wb") as file:
            for frames in zip(*sounds, strict=True):
                for stream, frame in zip(streams, frames, strict=True):
                    stream.set_input(frame, 0)
                    stream.invoke()
                    file.write(frame.tobytes() + stream.get_output(0).tobytes())


def main(old: str, new: str, folder: Path) -> None:
    generator = np.random.default_rng(0)
    record(generator, old, [folder / "before.frames", folder / "meanwhile.frames"])
    record(generator, new, [folder / "after.frames"])
    image = bytearray((folder / "update.weights").read_bytes())
    image[len(image) // 2] ^= 1
    (folder / "damaged.weights").write_bytes(image)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
