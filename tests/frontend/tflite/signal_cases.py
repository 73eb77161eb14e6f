"""A small graph for each form of the signal operators.

A case takes a graph and dice, and gives the outputs.
"""

from functools import partial

import numpy as np
from lite_files import File

TYPE_NUMBERS = {"float32": 0, "int32": 2, "int16": 7}
CHANNELS = 200


def window(g, dice, shape=(3, 20), shift=12):
    x = g.input(shape, "int16")
    weights = g.constant(dice.integers(-(2**15), 2**15, shape[-1]), "int16")
    return [g.custom("SignalWindow", [x, weights], g.like(x), shift=shift)]


def auto_scale(g, dice, size):
    x = g.input((size,), "int16")
    return g.custom("SignalFftAutoScale", [x], [g.like(x), g.tensor((), "int32")])


def rfft(g, dice, dtype="int16", length=16, size=None, rows=(2,)):
    x, y = g.input((*rows, size or length), dtype), g.tensor((*rows, length + 2), dtype)
    return [g.custom("SignalRfft", [x], y, T=TYPE_NUMBERS[dtype], fft_length=length)]


def irfft(g, dice, dtype, length):
    x, y = g.input((2, length + 2), dtype), g.tensor((2, length), dtype)
    return [g.custom("SignalIrfft", [x], y, T=TYPE_NUMBERS[dtype], fft_length=length)]


def energy(g, dice, start=2, end=30):
    x, y = g.input((66,), "int16"), g.tensor((33,), "uint32")
    return [g.custom("SignalEnergy", [x], y, start_index=start, end_index=end)]


def filter_bank(g, dice, lowest=0, size=40):
    """Its bands overlap, and some are empty."""
    tables = [*dice.integers(lowest, 2**15, (2, 30)), np.arange(8) * 5 - np.arange(8) % 2]
    tables += [dice.integers(0, 22, 8), [3, 8, 0, 0, 5, 1, 7, 6]]
    inputs = [g.input((size,), "uint32"), *(g.constant(each, "int16") for each in tables)]
    return [g.custom("SignalFilterBank", inputs, g.tensor((7,), "uint64"), num_channels=7)]


def square_root(g, dice, places):
    places = g.input((), "int32") if places is None else g.constant(places)
    x, y = g.input((CHANNELS,), "uint64"), g.tensor((CHANNELS,), "uint32")
    return [g.custom("SignalFilterBankSquareRoot", [x, places], y)]


def subtraction_options(channels, clamping=False, bits=10):
    return {
        "num_channels": channels,
        "smoothing": 500,
        "one_minus_smoothing": 2**14 - 500,
        "alternate_smoothing": 3000,
        "alternate_one_minus_smoothing": 2**14 - 3000,
        "smoothing_bits": bits,
        "min_signal_remaining": 900,
        "spectral_subtraction_bits": 14,
        "clamping": clamping,
    }


def subtraction(g, dice, **settings):
    x, options = g.input((9,), "uint32"), subtraction_options(9, **settings)
    return g.custom("SignalFilterBankSpectralSubtraction", [x], [g.like(x), g.like(x)], **options)


def pcan(g, dice, shift=6, entries=125):
    x, noise = (g.input((CHANNELS,), "uint32") for _ in range(2))
    gains = g.constant(dice.integers(-(2**15), 2**15, entries), "int16")
    return [g.custom("SignalPCAN", [x, noise, gains], g.like(x), snr_shift=shift)]


def logarithm(g, dice, bits, scale):
    x, y = g.input((CHANNELS,), "uint32"), g.tensor((CHANNELS,), "int16")
    options = {"input_correction_bits": bits, "output_scale": scale}
    return [g.custom("SignalFilterBankLog", [x], y, **options)]


def delay(g, dice, length=3, shape=(2, 5), dtype="int16"):
    x = g.input(shape, dtype)
    return [g.custom("SignalDelay", [x], g.like(x), delay_length=length)]


def framer(g, dice, size, step, prefill, count=2):
    x, frames = g.input((2, count * step), "int16"), g.tensor((2, count, size), "int16")
    options = {"frame_size": size, "frame_step": step, "prefill": prefill}
    return g.custom("SignalFramer", [x], [frames, g.tensor((), "bool")], **options)


def overlap_add(g, dice, dtype, step, rows=(2,)):
    x, y = g.input((*rows, 3, 7), dtype), g.tensor((*rows, 3 * step), dtype)
    return [g.custom("SignalOverlapAdd", [x], y, T=TYPE_NUMBERS[dtype], frame_step=step)]


def stacker(g, dice, left, right, step):
    results = [g.tensor((3 * (left + right + 1),), "int16"), g.tensor((), "bool")]
    options = {"stacker_left_context": left, "stacker_right_context": right, "stacker_step": step}
    return g.custom("SignalStacker", [g.input((3,), "int16")], results, num_channels=3, **options)


def forms(build, names, *rows):
    return [partial(build, **dict(zip(names.split(), row, strict=True))) for row in rows]


# Between them the lengths have each radix, first and later, and halves that are odd.
FAMILIES = {
    "framing": [
        *forms(window, "shape shift", ((3, 20), 12), ((9,), 0)),
        *forms(delay, "length shape", (3, (2, 5)), (11, (4,)), (0, (3,))),
        *forms(framer, "size step prefill", (7, 3, True), (17, 3, False), (2, 3, False)),
        *forms(overlap_add, "dtype step rows", ("int16", 2, (2,)), ("float32", 7, ())),
        *forms(overlap_add, "dtype step", ("float32", 3)),
        *forms(stacker, "left right step", (2, 1, 3), (0, 2, 1), (1, 0, 2), (0, 0, 1)),
    ],
    "spectra": [
        *forms(auto_scale, "size", (3,), (40,)),
        *forms(rfft, "length size rows", (512, 480, ()), (4, 4, (2, 3)), (30, 30, (9,))),
        *forms(rfft, "dtype length", ("int16", 400), ("int32", 48), ("float32", 240)),
        *forms(irfft, "dtype length", ("int16", 240), ("int32", 50), ("float32", 64)),
        *forms(energy, "start end", (2, 30), (0, 33)),
    ],
    "features": [
        *forms(filter_bank, "lowest", (0,), (-(2**15),)),
        *forms(square_root, "places", (0,), (None,)),
        *forms(subtraction, "clamping bits", (False, 10), (True, 0)),
        *forms(pcan, "shift", (6,), (20,)),
        *forms(logarithm, "bits scale", (3, 64), (0, 1400), (0, 40000)),
    ],
}


def side_by_side(cases, dice):
    file = File()
    for number, build in enumerate(cases):
        file.main.prefix = f"{getattr(build, 'func', build).__name__}_{number}/"
        file.main.give(*build(file.main, dice))
    return file


def wide_inputs(model, dice):
    """Integers of every magnitude, with the ends of their ranges and the edges of roundings."""

    def draw(x):
        if x.dtype.kind == "f":
            return dice.standard_normal(x.shape).astype(x.dtype)
        limits = np.iinfo(x.dtype)
        bits = dice.integers(limits.min, limits.max, x.shape, x.dtype, endpoint=True)
        if x.dtype.kind == "i":
            loud = np.where(bits < 0, limits.min, limits.max).astype(x.dtype)
            quiet = bits >> int(dice.integers(limits.bits))
            mixed = np.where(dice.random(x.shape) < 0.1, loud, quiet)
            return (bits, loud, quiet, quiet, mixed, 0 * bits)[dice.integers(6)]
        values = bits >> dice.integers(0, limits.bits, x.shape, x.dtype)
        roots = values >> (limits.bits // 2)
        ties = roots * roots + roots + dice.integers(0, 2, x.shape, x.dtype)
        ends = np.array(limits.max, x.dtype) >> dice.integers(0, limits.bits, x.shape, x.dtype)
        return np.choose(dice.choice(3, x.shape, p=[0.6, 0.3, 0.1]), [values, ties, ends])

    return [np.asarray(draw(x)) for x in model.subgraphs[0].inputs]
