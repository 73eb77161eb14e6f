"""The list of a model's parameters in `NAME.json`, where some of them are trained."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from rosec.dialects.interface import Interface
from rosec.driver.provenance import add_extras
from rosec.passes.nn.derivatives.freezing import check_some_trained, why_untrained


def add_listing(module: ModuleOp, listed: ModuleOp, frozen: Sequence[str]) -> None:
    """`listed` is the same model with its parameters, and gets the same extras."""
    parameters = Interface.of(listed).parameters
    assert parameters is not None
    check_some_trained(parameters, frozen)
    entries = parameters.entries
    for number, alias in parameters.aliases:
        entries[number]["alias"] = alias
    for entry, why in zip(entries, why_untrained(parameters, frozen), strict=True):
        entry |= {"trained": False, "reason": why} if why else {"trained": True}
    add_extras(module, parameters=entries)
    replace(Interface.of(listed), extras=Interface.of(module).extras).attach(listed)
