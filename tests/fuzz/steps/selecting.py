"""Operators whose extents depend on values, as exporters write them."""

import numpy as np
from onnx import helper, parser

from tests.fuzz.graph import require
from tests.fuzz.steps import arithmetic, control, layers
from tests.fuzz.steps.arithmetic import any_axis, as_float, cast_to

_REPEATING = """g () => () {
    _n = Shape(_times)  _ones = ConstantOfShape <value = int64[1] {1}> (_n)
    _counts = SplitToSequence(_times, _ones)  _pieces = SplitToSequence(_x, _ones)
    _none = SequenceEmpty()
    _all = Loop(_n, "", _none) <body = b (int64 _t, bool _c, seq(float) _s)
        => (bool _go, seq(float) _more) {
        _go = Identity(_c)  _count = SequenceAt(_counts, _t)  _piece = SequenceAt(_pieces, _t)
        _wide = Unsqueeze(_piece, _one)  _shape = Concat <axis = 0> (_one, _count, _rest)
        _e = Expand(_wide, _shape)  _r = Reshape(_e, _rows)  _more = SequenceInsert(_s, _r) }>
    _y = ConcatFromSequence <axis = 0> (_all)
}"""


def counted(y, axis):
    """Later steps would take an extent for fixed if it were the same for all inputs."""
    require(axis not in y.fixed_axes)
    return y


def along(g, x, axes):
    """One element of `x` for each position along these axes."""
    for axis in reversed(range(x.rank)):
        if axis not in axes:
            x = g.node("Gather", x, g.pick(0, -1), axis=axis)
    return x


def mask(g, x, axes):
    require(x.rank)
    x = along(g, x, axes)
    if x.dtype == bool:
        return x
    x = as_float(g, x)
    limit = np.float32(np.quantile(x.arrays[1], g.pick(0.3, 0.5, 0.7)))
    return g.node(g.pick("Greater", "Less"), x, limit + np.float32(x.largest / 317))


def places(g, x):
    """Of a mask over the first axes, as a row of coordinates for each element that it selects."""
    axes = range(g.pick(1, g.number(1, x.rank)))
    return counted(g.node("Transpose", g.node("NonZero", mask(g, x, axes))), 0)


def compression(g, x):
    if g.chance(0.2):
        flags = g.node("Reshape", mask(g, x, range(x.rank)), [-1])
        return counted(g.node("Compress", x, flags), 0)
    axis = g.pick(0, any_axis(g, x) % x.rank)
    return counted(g.node("Compress", x, mask(g, x, [axis]), axis=axis), axis)


def indexing(g, x):
    return g.node("GatherND", x, places(g, x))


def coordinates(g, x):
    found = counted(g.node("NonZero", g.pick(x, mask(g, x, range(x.rank)))), 1)
    return g.pick(found, g.node("Gather", found, g.number(0, x.rank - 1)))


def wide_layers(g, x):
    """For `skip-unselected`."""
    last = layers.fixed(x, -1)
    for width in (g.pick(48, 64, 67), g.pick(64, 70), last):
        depth = layers.fixed(x, -1)
        x = g.node("MatMul", x, g.weights(depth, width, fan_in=depth))
        x = arithmetic.activation(g, x) if g.chance(0.6) else x
    return x


def assignment(g, x):
    """`y[m] = f(x[m])`"""
    at = places(g, x := as_float(g, x))
    rows = g.node("GatherND", x, at)
    step = g.pick(
        *(wide_layers, wide_layers, control.keeping_shape, control.keeping_shape),
        *(arithmetic.of_positive, arithmetic.softmax, arithmetic.running_sum),
    )
    target = g.pick(x, *(v for v in g.values if (v.shape, v.dtype) == (x.shape, x.dtype)))
    require((changed := step(g, rows)).shape == rows.shape)
    return g.node("ScatterND", target, at, changed)


def first_rows(g, x):
    """`x[:mask.sum()]`"""
    count = g.node("ReduceSum", cast_to(g, mask(g, x, [0]), np.int64))
    return counted(g.node("Slice", x, [0], count), 0)


def distinct(g, x):
    require(x.rank and x.errors is None)
    x = g.node("Floor", as_float(g, x))
    # ONNX Runtime keeps either sign of zero.
    x = g.node("Add", x, np.float32(0))
    axis = g.pick({}, {"axis": any_axis(g, x)})
    results = g.node("Unique", x, outputs=4, sorted=g.pick(0, 1), **axis)
    counted(results[1], 0)
    g.values.append(g.pick(*results[1:]))
    return g.pick(results[0], *results)


def suppression(g, x):
    require(x.errors is None)
    count = g.number(2, min(40, *(array.size // 4 for array in x.arrays)))
    corners = g.node("Slice", g.node("Reshape", as_float(g, x), [-1]), [0], [4 * count])
    boxes = g.node("Reshape", corners, [1, -1, 4])
    is_centred = g.pick(0, 1)
    boxes = g.node("Abs", boxes) if is_centred else boxes
    scores = g.node("Slice", boxes, [0], [g.number(1, 3)], [2])
    scores = g.node("Transpose", scores, perm=[0, 2, 1])
    limits = [g.pick(5, 50, 50)], np.float32([g.pick(0.0137, 0.3137)]), np.float32([0.01])
    kept = g.node("NonMaxSuppression", boxes, scores, *limits, center_point_box=is_centred)
    counted(kept, 0)
    return g.pick(kept, g.node("Gather", boxes, g.node("Gather", kept, 2, axis=1), axis=1))


def small_integers(g, x, end):
    """One for each row."""
    require(x.rank)
    return g.node("Mod", cast_to(g, g.node("Mul", along(g, x, [0]), np.float32(16)), "i8"), end)


def pooling(g, x):
    """Sums into `index.max() + 1` rows."""
    x = as_float(g, x)
    groups = small_integers(g, x, g.pick(4, 9, 40))
    count = g.node("Add", g.node("ReduceMax", groups), [1])
    shape = g.node("Concat", count, g.node("Slice", g.node("Shape", x), [1], [9]), axis=0)
    zeros = counted(g.node("ConstantOfShape", shape), 0)
    sums = g.node("ScatterND", zeros, g.node("Unsqueeze", groups, [1]), x, reduction="add")
    return g.node("Gather", sums, groups) if g.chance(0.3) else sums


def repetition(g, x):
    """`repeat_interleave`, as either of PyTorch's exporters writes it."""
    x = as_float(g, x)
    times = small_integers(g, x, 3)
    if g.chance(0.5):
        ends = g.node("CumSum", times, 0)
        own = counted(g.node("Range", 0, g.node("Gather", ends, -1), 1), 0)
        passed = g.node("LessOrEqual", ends, g.node("Unsqueeze", own, [1]))
        return g.node("Gather", x, g.node("ReduceSum", cast_to(g, passed, "i8"), [1], keepdims=0))
    rest = [layers.fixed(x, axis) for axis in range(1, x.rank)]
    read = {"_x": x, "_times": times, "_one": g.constant([1]), "_rows": g.constant([-1, *rest])}
    read["_rest"] = g.constant(np.array(rest, np.int64))
    stem = g.fresh([]).name
    nodes = _renamed(parser.parse_graph(_REPEATING), {k: v.name for k, v in read.items()}, stem)
    return counted(*g.chain(nodes, [*read.values()]), 0)


def _renamed(graph, given, stem):
    def name_of(old):
        return old and given.get(old, stem + old)

    for value in (*graph.input, *graph.output):
        value.name = name_of(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(name_of, node.input)], [*map(name_of, node.output)]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _renamed(helper.get_attribute_value(attribute), given, stem)
    return [*graph.node]
