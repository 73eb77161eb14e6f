"""Usage: samples.py SOUND.wav SOUND.pcm

Writes the bare samples, as the board's microphone would give them.
"""

import sys
import wave
from pathlib import Path

FORMAT = (1, 2, 16000)
"""Channels, bytes in a sample, and samples in a second."""


def main(source: str, result: Path) -> None:
    try:
        with wave.open(source) as sound:
            if sound.getparams()[:3] != FORMAT:
                sys.exit(f"{source} must have one channel of 16-bit samples at 16 kHz")
            result.write_bytes(sound.readframes(sound.getnframes()))
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"{source} cannot be read as a WAV file: {error}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
