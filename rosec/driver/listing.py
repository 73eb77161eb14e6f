"""The list of a model's parameters in `NAME.json`, where some of them are trained."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from rosec.dialects.interface import Interface
from rosec.dialects.parameters import Parameters
from rosec.driver.provenance import add_extras
from rosec.passes.nn.derivatives.freezing import check_trainable, trained_numbers, why_untrained
from rosec.text import printable

_log = logging.getLogger("rosec")


def add_listing(module: ModuleOp, listed: ModuleOp, frozen: Sequence[str]) -> None:
    """`listed` is the same model with its parameters, and gets the same extras."""
    parameters = Interface.of(listed).parameters
    assert parameters is not None
    check_trainable(parameters, frozen)
    _point_out_transposes(parameters, trained := trained_numbers(parameters, frozen))
    _point_out_guesses(parameters, trained)
    entries = parameters.entries
    for number, _ in parameters.aliases:
        entries[number]["alias"] = " and ".join(parameters.aliases_of(number))
    reasons = why_untrained(parameters, frozen)
    for entry, why in zip(entries, reasons, strict=True):
        entry |= {"trained": False, "reason": why} if why else {"trained": True}
    add_extras(module, parameters=entries)
    # So that the library's passes know what is frozen, also when they resume from a dump.
    marked = replace(parameters, unlearned=tuple(pair for pair in enumerate(reasons) if pair[1]))
    extras = Interface.of(module).extras
    replace(Interface.of(listed), extras=extras, parameters=marked).attach(listed)


def _point_out_guesses(parameters: Parameters, trained: Sequence[int]) -> None:
    guesses = [(parameters.names[n], why) for n, why in parameters.guesses if n in trained]
    for cause in dict.fromkeys(why for _, why in guesses):
        names = ", ".join(f"'{printable(name)}'" for name, why in guesses if why == cause)
        _log.warning("warning: %s; --freeze any buffer among %s", printable(cause), names)


def _point_out_transposes(parameters: Parameters, trained: Sequence[int]) -> None:
    """Folding a `Transpose` leaves a tied weight as two, and the file no longer says so."""
    seen = dict[Hashable, int]()
    for number in trained:
        array = parameters.tensors[number].array
        if array.ndim != 2 or np.array_equal(array, array.T) or array.min() == array.max():
            continue
        if (twin := seen.get((array.T.shape, hash(array.T.tobytes())))) is not None:
            _log.warning(
                "warning: '%s' is the transpose of '%s', and is trained apart from it. If they "
                "were one weight, export with optimize=False or do_constant_folding=False",
                *(printable(parameters.names[each]) for each in (number, twin)),
            )
        seen[array.shape, hash(array.tobytes())] = number
