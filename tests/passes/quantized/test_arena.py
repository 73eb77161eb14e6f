"""The arena's plan on emulated cores, where no sanitizer can watch the assembly."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from quantized_networks import Network, in_integers
from xdsl.rewriter import Rewriter

from rosec import api
from rosec.dialects import loop
from rosec.dialects.syntax import DTYPE_NAMES
from rosec.dialects.types import BufferType, dtype_of, type_of
from rosec.driver.pipeline import observing
from rosec.harness.build import built
from rosec.harness.program import StatusError
from rosec.passes import rewriting

GUARD = 16
"""In elements."""

GUARDED_RUN = """
int net_run({parameters}) {{
    static const struct {{ void *start; size_t bytes; }} guards[] = {{{guards}}};
    const size_t count = sizeof guards / sizeof *guards;
    for (size_t i = 0; i < count; i++)
        memset(guards[i].start, 0x5A, guards[i].bytes);
    int status = unguarded_run({arguments});
    for (size_t i = 0; i < count; i++)
        for (size_t at = 0; at < guards[i].bytes; at++)
            if (((const unsigned char *)guards[i].start)[at] != 0x5A)
                status = 99;
    return status;
}}
"""


def residual_network(seed):
    """Two blocks, after a layer that widens the image and before one that narrows it."""
    net = Network(seed)
    y = net.input(1, 2, net.number(40, 50), net.number(5, 9))
    for block in range(2):
        window, gap = [net.number(1, 4), net.number(1, 3)], net.number(1, 2)
        pads = [net.number(0, 3), 1, net.number(0, 3), 1]
        sliding = {"strides": [1 + block * net.number(0, 2), 1], "dilations": [gap, 1]}
        y = net.conv(y, width := net.number(9, 18), window, pads=pads, **sliding)
        above, groups = net.number(0, 2), width if block else 1
        y = net.binary("Add", y, net.conv(y, width, [3, 3], groups, pads=[above, 1, 2 - above, 1]))
    return net, net.model(net.conv(y, 2, [2, 1]))


def guarded(model, options, shortfall=0):
    """Each buffer apart from the others, with guards between them that `net_run` checks."""
    guards = []

    def spread(stage):
        if stage.remaining:
            return
        end = 0
        for pool in [op for op in stage.module.walk() if isinstance(op, loop.PoolOp)]:
            dtype = dtype_of(pool.result)
            starts = [-(-end // 32) * 32 // dtype.itemsize]
            for view in [use.operation for use in pool.result.uses]:
                size, start = type_of(view.result).size, starts[-1] + GUARD
                argument = None if view.argument is None else view.argument.data
                rewriting.replace(view, loop.ViewOp(pool.result, start, size, argument))
                guards.append((dtype, start + size - shortfall))
                starts.append(start + size + -size % 4 + GUARD)
            guards.extend((dtype, start) for start in starts[:-1])
            Rewriter.replace_value_with_new_type(pool.result, BufferType.of(dtype, [starts[-1]]))
            end = starts[-1] * dtype.itemsize

    with observing(spread):
        artifact = api.compile_model(model, options)
    source = artifact.files["net.c"].decode()
    parameters = re.search(r"int net_run\((.*?)\) {", source, re.S)[1]
    wrapper = GUARDED_RUN.format(
        parameters=parameters,
        arguments=", ".join(re.findall(r"\*(\w+)", parameters)),
        guards=", ".join(
            f"{{&scratch_arena.{DTYPE_NAMES[dtype]}[{at}], {GUARD * dtype.itemsize}}}"
            for dtype, at in guards
        ),
    )
    source = source.replace("int net_run(", "static int unguarded_run(") + wrapper
    return replace(artifact, files={**artifact.files, "net.c": source.encode()})


@pytest.mark.parametrize(("seed", "cpu"), [*enumerate(["cortex-m0", "cortex-m33", "cortex-m55"])])
def test_no_layer_writes_outside_its_buffers(seed, cpu):
    net, options = Network(seed), api.Options("mcu", "net", cpu)
    y = net.input(1, 3, 13, 11)
    for step in range(6):
        y = net.random_conv(y, depthwise=step % 2 == 1, most_stride=1)
    y = net.binary("Add", y, net.conv(y, y.shape[1], [1, 1]))
    y = net.unary("GlobalAveragePool", y, (1, y.shape[1], 1, 1))
    model = net.model(net.unary("Softmax", net.dense(net.flatten(y), 7), scale=1 / 256, zero=-128))
    with built(guarded(model, options), options) as program:
        inputs = net.sample()
        np.testing.assert_array_equal(program.run(inputs), in_integers(model, inputs))


def test_guards_notice_one_element_too_many():
    net, options = Network(0), api.Options("mcu", "net")
    model = net.model(net.conv(net.input(1, 3, 5, 5), 4, [3, 3]))
    artifact = guarded(model, options, shortfall=1)
    with built(artifact, options) as program, pytest.raises(StatusError, match="returned 99"):
        program.run(net.sample())


@pytest.mark.parametrize(
    ("seed", "cpu"), [*enumerate(["cortex-m0", "cortex-m33", "cortex-m55", "cortex-m4"])]
)
def test_running_by_rows_takes_less_memory_for_the_same_bits(seed, cpu):
    (net, model), options = residual_network(seed), api.Options("mcu", "net", cpu)
    by_rows = api.compile_model(model, options)
    whole = api.compile_model(model, replace(options, disabled_passes=("run-by-rows",)))
    less, more = (json.loads(each.files["net.json"])["arena_bytes"] for each in (by_rows, whole))
    assert less < 0.9 * more
    calls = [net.sample(), net.sample()]
    wanted = [in_integers(model, inputs) for inputs in calls]
    assert len(np.unique(wanted)) > 20, "the network has died out"
    for artifact in (by_rows, guarded(model, options)):
        with built(artifact, options) as program:
            np.testing.assert_array_equal(program.stream(calls), wanted)
