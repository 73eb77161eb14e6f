"""Callers of firmware's training, which the driver runs as it does a host's functions.

A loss or `backward` also gives the flat gradient of that one call. `stepping` takes the model's
inputs and those of a host's, and gives the model's outputs after the steps and then a host's.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rosec.dialects.training import ENTRIES, Method, Setting
from rosec.harness.manifest import Argument, Manifest
from rosec.harness.stepping import STEPPING, STEPS, arguments_of
from rosec.trained_parameters import MANIFEST_KEY

BACKWARD = "backward"
FUNCTIONS = (BACKWARD, *(entry for entries in ENTRIES.values() for entry in entries), STEPPING)
_SYMBOL = "rosec_learn"


def manifest_of(text: bytes, function: str) -> Manifest:
    fields = json.loads(text)
    inner = Manifest.parse(text, "run" if function == STEPPING else function)
    count = sum(math.prod(each["shape"]) for each in fields["parameters"])
    flat = Argument("gradient", np.dtype(fields[MANIFEST_KEY]["dtype"]), (count,))
    inputs, outputs = arguments_of(flat) if function == STEPPING else ((), (flat,))
    outer = replace(
        inner,
        function=function,
        symbol=_SYMBOL,
        inputs=(*inner.inputs, *inputs),
        outputs=(*inner.outputs, *outputs),
    )
    real = "double" if flat.dtype == np.float64 else "float"
    xs = [f"x{at}" for at in range(len(inner.inputs))]
    ys = [f"y{at}" for at in range(len(inner.outputs))]
    call = f"{inner.symbol}({', '.join([*xs, *ys])})"
    given, results = (", ".join(f"void *{each}" for each in names) for names in (xs, ys))
    source = _steps if function == STEPPING else _gradient
    body = source(inner.name, real, f"{given}, " * bool(given), results, call)
    return replace(outer, caller=_places(outer) + _copies(fields, real, count) + body)


def _places(manifest: Manifest) -> str:
    """In the place of those in the arena, which a board's driver asks for."""
    lines = []
    for kind, arguments in (("input", manifest.inputs), ("output", manifest.outputs)):
        for at, each in enumerate(arguments):
            words = math.prod(each.shape_for({})) * each.dtype.itemsize // 8 + 1
            lines += [f"int64_t rosec_{kind}_{at}[{words}];"]
            lines += [f"#define {_SYMBOL}_{kind}_{at}() rosec_{kind}_{at}"]
    return "\n".join(["", *lines, ""])


def _copies(fields: dict[str, Any], real: str, count: int) -> str:
    """From the trained values to the flat vector of all, which has zeros for the others."""
    offsets = {each["name"]: each["offset"] for each in fields["parameters"]}
    tensors: Sequence[dict[str, Any]] = fields[MANIFEST_KEY]["tensors"]
    rows = (f"{{{x['offset']}, {offsets[x['name']]}, {math.prod(x['shape'])}}}" for x in tensors)
    return f"""
enum {{ ROSEC_FLAT = {count} }};
static const int32_t rosec_runs[][3] = {{{", ".join(rows)}}};
#define ROSEC_EACH(assignment) \\
    for (int run = 0; run < {len(tensors)}; run++) \\
        for (int32_t own = rosec_runs[run][0], all = rosec_runs[run][1]; \\
             own < rosec_runs[run][0] + rosec_runs[run][2]; own++, all++) assignment

static void rosec_spread(const {real} *values, {real} divisor, {real} *flat) {{
    for (int32_t at = 0; at < ROSEC_FLAT; at++) flat[at] = 0;
    ROSEC_EACH(flat[all] = values[own] / divisor);
}}
"""


def _gradient(name: str, real: str, given: str, results: str, call: str) -> str:
    return f"""
static int {_SYMBOL}({given}{results}, {real} *gradient) {{
    const {name}_gradient_sum *sum = {name}_gradient_get();
    int status;
    {name}_gradient_reset();
    status = {call};
    rosec_spread(sum->values, sum->weight[0] > 0 ? sum->weight[0] : 1, gradient);
    return status;
}}
"""


def _steps(name: str, real: str, given: str, results: str, call: str) -> str:
    """Only settings above 0 are set. SGD without a momentum is the plain one."""
    return f"""
#define ROSEC_STEPS(family, start) {{ \\
    static {name}_##family##_optimizer optimizer; \\
    {name}_##start(&optimizer); \\
    for (int at = 0; !status && at < {len(Setting)}; at++) \\
        if (settings[at] > 0) \\
            status = {name}_##family##_set(&optimizer, at, ({real})settings[at]); \\
    for (int at = 0; !status && at < {STEPS}; at++) {{ \\
        ROSEC_EACH({name}_gradient_get()->values[own] = 2 * gradients[at * ROSEC_FLAT + all]); \\
        {name}_gradient_get()->weight[0] = 2; \\
        statuses[at] = {name}_##family##_step(&optimizer); \\
    }} \\
}}

static int {_SYMBOL}({given}int64_t *method, double *settings, {real} *gradients,
                     {results}, {real} *before, {real} *after, int32_t *statuses) {{
    int status = 0;
    {name}_parameters_reset();
    rosec_spread({name}_parameters_get()->values, 1, before);
    if (*method == {Method.ADAM.value}) ROSEC_STEPS(adam, adam)
    else if (*method == {Method.ADAMW.value}) ROSEC_STEPS(adam, adamw)
    else if (settings[{Setting.MOMENTUM.value}] > 0) ROSEC_STEPS(sgd, sgd)
    else ROSEC_STEPS(plain_sgd, plain_sgd)
    rosec_spread({name}_parameters_get()->values, 1, after);
    return status ? status : {call};
}}
"""
