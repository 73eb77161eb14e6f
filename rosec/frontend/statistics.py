"""Statistics of the training data that only their names give away."""

import re

STATISTIC = "it is a statistic of the data"

_NAME = re.compile(
    r"(running_(mean|var)|moving_(mean|variance))(/ReadVariableOp(/resource)?)?(:0)?$"
    # Keras's Normalization, and not its BatchNormalization or LayerNormalization.
    r"|(^|/)normalization(_\d+)*/(Sub|Sqrt|Maximum|truediv)[\w/]*(:0)?$",
    re.IGNORECASE,
)


def is_named_as_statistic(name: str) -> bool:
    """TensorFlow Lite joins with `;` the names of all that it has folded into one tensor."""
    return all(_NAME.search(part) for part in name.split(";"))
