"""The Hypothesis strategy: a graph, its inputs, and the options to compile it with.

Hypothesis draws a short recipe, and each step of it adapts to whatever value it meets. So a recipe
still makes sense when shrinking has dropped a step or cut an extent.
"""

import platform
import random
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from tests.fuzz.graph import MOST_ELEMENTS, Graph, UnsuitableError, names_read, require
from tests.fuzz.steps import arithmetic as a
from tests.fuzz.steps import control as c
from tests.fuzz.steps import fused as f
from tests.fuzz.steps import layers as n
from tests.fuzz.steps import motifs as m
from tests.fuzz.steps import quantized as q
from tests.fuzz.steps import selecting as s
from tests.fuzz.steps import stochastic as r
from tests.fuzz.steps import views as v

ELEMENTWISE = (a.activation, a.binary, a.binary, a.choice, a.of_positive, a.rounding)
REDUCTIONS = (a.reduction, a.reduction, a.centered, a.softmax, a.running_sum, a.ranking)
VIEWS = (v.transpose, v.reshape, v.reshape_like, v.change_rank, v.slicing, v.concatenation)
MOVES = (v.split, v.padding, v.repetition, v.gather, v.scatter, v.triangle, v.blocks, v.from_size)
INTEGERS = (a.cast, a.cast, a.integer_arithmetic, a.comparison, v.look_up, q.integer_product)
WINDOWS = (n.convolution, n.convolution, n.pooling, n.transposed_convolution, n.resize)
LAYERS = (n.dense, n.dense, n.product, n.normalization, n.recurrence)
QUANTIZED = (q.quantized_dense, q.quantized_convolution, q.quantized_join, q.quantized_step)
BLOCKS = (m.wide_convolution, m.residual_block, m.pooled_convolution)
FUSED = (f.dense, f.convolution, f.product, f.gelu, f.skip_normalization, f.distances)
ODDITIES = (m.through_empty, m.through_double)
CONTROL = (c.branch, c.loop, c.scan)
MASKS = (s.compression, s.indexing, s.assignment, s.assignment, s.coordinates, s.first_rows)
COUNTS = (s.distinct, s.suppression, s.pooling, s.repetition)
NOISE = (r.perturbation, r.perturbation, r.bernoulli, r.dropout, r.multinomial)

THEMES = {
    "views": (*VIEWS * 2, *MOVES, a.activation, a.binary, a.binary, a.reduction, n.dense),
    "anything": (
        *(*ELEMENTWISE, *REDUCTIONS, *VIEWS, *MOVES, *INTEGERS),
        *(*WINDOWS, *LAYERS, *CONTROL, *ODDITIES, q.quantize, q.quantized_step),
    ),
    "layers": (*LAYERS * 2, *ELEMENTWISE, *REDUCTIONS, *VIEWS, *FUSED, m.bottleneck, m.last_state),
    "images": (*WINDOWS, *BLOCKS, a.activation, a.binary, n.normalization, *VIEWS, v.padding),
    "integers": (*INTEGERS * 2, *ELEMENTWISE, a.reduction, a.ranking, n.dense, *VIEWS, *MOVES),
    "quantized": (*QUANTIZED * 2, m.pruned_layers, q.as_bytes, v.reshape, v.transpose),
    "control": (*CONTROL * 2, a.activation, a.binary, a.reduction, n.dense, *VIEWS),
    "extents": (*MASKS, *COUNTS, *ELEMENTWISE, *REDUCTIONS, *VIEWS, *MOVES, *LAYERS[:3], *FUSED),
    "noise": (*NOISE * 2, *MASKS[:3], *ELEMENTWISE, *REDUCTIONS, *VIEWS, *LAYERS[:2], *FUSED),
}
"""Steps of one family meet more often than they would by chance, as passes look for such pairs."""
OPENINGS = {"extents": (*MASKS, *COUNTS), "noise": NOISE}
"""One of these is among the first steps of its theme."""
SEED = "seed"

HOSTS = ["native", "x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else ["native"]
_ATTEMPTS = 6


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feeds: list
    """Sets of inputs, by name. `mcu` takes those that have the shapes of the first.

    Only the compiler knows whether a model takes a seed for each sample, so there are sets of both.
    """
    host_options: dict
    mcu_options: dict
    largest_extent: int | None = None
    """Where the model may gain a seed or a room: for `--dim`, if an extent needs a bound."""


def seldom(value, one_in, otherwise=None):
    return st.sampled_from([otherwise] * (one_in - 1) + [value])


@st.composite
def cases(draw, themes):
    theme = draw(st.sampled_from(themes))
    extents = st.sampled_from([1, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33])
    rank = draw(st.sampled_from([1, 2, 3, 3, 3] if theme == "images" else [0, 1, 1, 2, 2, 2, 3]))
    shape = [draw(extents) for _ in range(rank)]
    shape.insert(0, draw(st.sampled_from([1, 2, 5, "batch", "batch", "batch"])))
    if rank > 1 and draw(seldom(True, 6)) and theme != "noise":
        shape[draw(st.sampled_from([2, 1]))] = "length"
    batches = draw(st.sampled_from([1, 2, 3])), draw(st.sampled_from([5, 11, 19, 34, 61]))
    sizes = [{"batch": batches[0], "length": 7}, {"batch": batches[1], "length": 4}]
    sizes.append({"batch": 1, "length": 18})
    if theme in OPENINGS:
        # A mask has to select something in each set, and not as much as in the others.
        shape[0] = shape[0] if shape[0] == "batch" else 6 * shape[0]
        sizes[0]["batch"], sizes[2]["batch"] = 6 + batches[0], 4
        sizes[1]["batch"] = draw(seldom(301, 4, batches[1]))
    sizes = sizes[:2] * 2 if theme == "noise" else sizes
    is_fixed = all(isinstance(extent, int) for extent in shape)

    graph = Graph(draw(st.sampled_from([17, 13, 18, 21])), len(sizes))
    dtype = draw(seldom("i1", 3, "f4")) if theme == "quantized" else "f4"
    dtype = draw(st.sampled_from(["f4", "i4", "i8", "u1"])) if theme == "integers" else dtype
    while np.prod([sizes[1].get(n, n) for n in shape]) > MOST_ELEMENTS // 4:
        shape.pop()
    arrays = [graph.numbers([each.get(n, n) for n in shape], dtype) for each in sizes]
    graph.values.append(graph.input(arrays, shape))

    step = st.tuples(
        st.sampled_from(THEMES[theme]),
        st.sampled_from([0, 0, 0, 0, 0, 1, 2, 3]),
        st.integers(0, 255),
    )
    steps = st.lists(step, min_size=1, max_size=3), *[st.lists(step, max_size=2)] * 2
    recipe = [each for part in draw(st.tuples(*steps)) for each in part]
    if theme == "noise":
        lengths = [[each["batch"]] * (shape[0] == "batch") for each in sizes[:2]] + [[], []]
        graph.seeds = [graph.random.integers(-(2**63), 2**63, each) for each in lengths]
    if theme in OPENINGS:
        opening = draw(st.sampled_from(OPENINGS[theme])), 0, draw(st.integers(0, 255))
        recipe.insert(draw(st.sampled_from([0, 0, 1])), opening)
    for function, back, seed in recipe:
        _grow(graph, function, back, seed)

    read = set(names_read(graph.nodes))
    outputs = [value for value in graph.values if value.name not in read][::-1][:3]
    if draw(seldom(True, 4)):
        outputs.append(graph.values[len(graph.values) // 2])
    model, inputs = graph.finished([*dict.fromkeys(outputs or graph.values[-1:])])

    both = {"precision": draw(seldom("f64", 12))}
    host = {
        "cpu": draw(st.sampled_from(HOSTS)),
        "reproducible": draw(seldom(True, 8, False)),
        "fortran_compiler": draw(seldom("generic", 4, "gfortran")),
        "batch": is_fixed and draw(seldom(True, 4, False)),
    }
    mcu = {"cpu": draw(st.sampled_from(["cortex-m4", "cortex-m0", "cortex-m55"]))}
    feeds = [{x.name: x.arrays[k] for x in inputs} for k in range(graph.feeds)]
    for feed, seed in zip(feeds, graph.seeds, strict=False):
        feed[SEED] = seed
    largest = graph.largest_extent if theme in OPENINGS else None
    return Case(model, feeds, both | host, both | mcu, largest)


def _grow(graph, step, back, seed):
    """Add the step to the value that is `back` from the newest, if some attempt suits it."""
    x = graph.values[max(0, len(graph.values) - 1 - back)]
    for attempt in range(_ATTEMPTS):
        graph.random = np.random.default_rng([seed, attempt])
        nodes, values = len(graph.nodes), len(graph.values)
        with suppress(UnsuitableError):
            y = step(graph, x)
            require(y.rank <= 6 and 0 not in y.least_shape and y.largest < 2**20 and y is not x)
            require(any((array != y.arrays[0].flat[0]).any() for array in y.arrays))
            graph.values.append(y)
            require(all(value.is_stable for value in graph.values[values:]))
            return
        del graph.nodes[nodes:], graph.values[values:]


def _property(check, themes):
    return settings(
        database=InMemoryExampleDatabase(),
        phases=[Phase.reuse, Phase.shrink],
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )(given(cases([*themes]))(check))


def _choices(number):
    # Hypothesis's own seeds would not do: its draws also depend on the modules that are loaded.
    return random.Random(number).randbytes(1024)


def numbered(number, themes=THEMES):
    """The same case for a number, in every run."""
    found = []
    _property(lambda case: found.append(case), themes).hypothesis.fuzz_one_input(_choices(number))
    return found[0]


class _FailsError(Exception):
    pass


def shrunken(number, fails, themes=THEMES):
    """The simplest case that Hypothesis reaches from this one, for which `fails` is true."""
    failing = []

    def check(case):
        if fails(case):
            failing.append(case)
            raise _FailsError

    holds = _property(check, themes)
    with suppress(_FailsError):
        holds.hypothesis.fuzz_one_input(_choices(number))
    if failing:
        with suppress(_FailsError):
            holds()
    return failing[-1] if failing else None
