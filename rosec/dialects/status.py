"""The statuses that generated code returns, the same on every target."""

from enum import IntEnum

MESSAGE_BYTES = 512
"""The room for a message that says more than a status, with the zero that ends it."""


class Status(IntEnum):
    OK = 0
    ERROR_SIZE = 1
    ERROR_SHAPE = 2
    ERROR_MEMORY = 3
    ERROR_NOT_LOADED = 4
    ERROR_FILE = 5
    ERROR_FORMAT = 6
    ERROR_OTHER_MODEL = 7
    ERROR_DAMAGED = 8
    ERROR_SELF_TEST = 9
    ERROR_OVERLAP = 10
    ERROR_INDEX = 11
    ERROR_RANGE = 12
    ERROR_CPU = 13
    ERROR_DEVICE = 14
    ERROR_ROOM = 15
    ERROR_NOT_FINITE = 16
    ERROR_SETTING = 17

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Status.OK: "success",
    Status.ERROR_SIZE: "a dimension is negative or too large",
    Status.ERROR_SHAPE: "the shapes do not suit the model",
    Status.ERROR_MEMORY: "there is not enough memory",
    Status.ERROR_NOT_LOADED: "the weights have not been loaded",
    Status.ERROR_FILE: "the weights file cannot be opened or written",
    Status.ERROR_FORMAT: "the file is not a weights file of format 2",
    Status.ERROR_OTHER_MODEL: "the weights file is for another model",
    Status.ERROR_DAMAGED: "the weights file is truncated or damaged",
    Status.ERROR_SELF_TEST: "the outputs for the built-in inputs are wrong",
    Status.ERROR_OVERLAP: "an output overlaps another array, and is not exactly an input",
    Status.ERROR_INDEX: "an index is out of range; indices start at 0",
    Status.ERROR_RANGE: "a 64-bit real is too large for 32 bits",
    Status.ERROR_CPU: "this processor suits none of those that the library was compiled for",
    Status.ERROR_DEVICE: "the GPU's runtime has reported a failure",
    Status.ERROR_ROOM: "an output has too little room, and `used` says how much it needs",
    Status.ERROR_NOT_FINITE: "the gradient is not finite, and nothing has changed",
    Status.ERROR_SETTING: "there is no optimiser, it has no such setting, or that is out of range",
}
