"""A caller of a library's optimisers, which the driver runs as it does a network.

After the gradient's inputs it takes a method, its settings, and a gradient for each step. It gives
the gradient's outputs twice: as the steps leave the weights, and once those have been set afresh.
Then come the parameters before and after, and the status of each step.
"""

from dataclasses import replace

import numpy as np

from rosec.dialects.training import Method, Setting
from rosec.harness.manifest import Argument, Manifest

STEPPING, STEPS = "stepping", 5


def arguments_of(flat: Argument) -> tuple[tuple[Argument, ...], tuple[Argument, ...]]:
    """The inputs and outputs that are its own."""
    inputs = (
        Argument("method", np.dtype(np.int64), ()),
        Argument("settings", np.dtype(np.float64), (len(Setting),)),
        Argument("gradients", flat.dtype, (STEPS, *flat.shape)),
    )
    outputs = (
        *(replace(flat, name=name) for name in ("before", "after")),
        Argument("statuses", np.dtype(np.int32), (STEPS,)),
    )
    return inputs, outputs


def manifest_of(text: bytes) -> Manifest:
    gradient = Manifest.parse(text, "gradient")
    inputs, outputs = arguments_of(gradient.outputs[-1])
    return replace(
        gradient,
        function=STEPPING,
        symbol="rosec_take_steps",
        inputs=(*gradient.inputs, *inputs),
        outputs=(*gradient.outputs, *gradient.outputs, *outputs),
        caller=_source(gradient),
    )


def _source(gradient: Manifest) -> str:
    """A setting below 0 is left as it is."""
    name, upper = gradient.name, gradient.name.upper()
    real = "double" if gradient.outputs[-1].dtype == np.float64 else "float"
    sizes, given, stepped, fresh = (
        [f"{stem}{at}" for at in range(len(each))]
        for stem, each in zip(
            "nxyz", (gradient.dims, gradient.inputs, *[gradient.outputs] * 2), strict=True
        )
    )
    parameters = [*(f"int64_t {each}" for each in sizes), *(f"void *{each}" for each in given)]
    parameters += ["int64_t *method", "double *settings", f"{real} *gradients"]
    parameters += (f"void *{each}" for each in (*stepped, *fresh))
    parameters += [f"{real} *before", f"{real} *after", "int32_t *statuses"]
    starts = ", ".join(f"{name}_{each.name.lower()}" for each in Method)
    return f"""
static int rosec_take_steps({", ".join(parameters)}) {{
    int (*const start[])({name}_optimizer **) = {{{starts}}};
    {name}_optimizer *optimizer = 0;
    int status = start[*method](&optimizer);
    for (int at = 0; !status && at < {len(Setting)}; at++)
        if (settings[at] >= 0) status = {name}_optimizer_set(optimizer, at, settings[at]);
    if (!status) status = {name}_weights_get(0, before);
    for (int64_t at = 0; !status && at < {STEPS}; at++)
        statuses[at] = {name}_step(optimizer, 0, gradients + at * {upper}_PARAMETERS);
    {name}_optimizer_free(optimizer);
    if (!status) status = {gradient.symbol}({", ".join([*sizes, *given, *stepped])});
    if (!status) status = {name}_weights_get(0, after);
    if (!status) status = {name}_weights_set(0, after);
    return status ? status : {gradient.symbol}({", ".join([*sizes, *given, *fresh])});
}}
"""
