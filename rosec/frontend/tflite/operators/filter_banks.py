"""TensorFlow Lite Micro's signal operators from the energies of a spectrum to its features."""

import numpy as np

from rosec.building import limits
from rosec.building.builder import check
from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, constant, iota, scalar, where
from rosec.dialects.arrays import Array
from rosec.dialects.index import Dim
from rosec.frontend import known
from rosec.frontend.formulas import maximum, minimum
from rosec.frontend.tflite.custom_options import check_range
from rosec.frontend.tflite.file import Declared
from rosec.frontend.tflite.integers import shift_right
from rosec.frontend.tflite.table import Layouts, custom_operator
from rosec.frontend.tflite.unsigned import logarithm, normalized, rounded_root, shift_left
from rosec.frontend.tflite.values import check_type

_LEVELS = ("uint32",)
_GAINS = 125
"""In PCAN's table: for the levels 0 and 1, and then a parabola for each octave, 4 entries apart."""


@custom_operator("SignalFilterBank", on=_LEVELS)
def filter_bank(x: Tensor, *tables: Tensor, num_channels: int) -> Tensor:
    check(x.rank == 1 and len(tables) == 5, "it needs one spectrum, of rank 1, and five tables")
    for table in tables:
        check_type(table, "int16", "tables")
    size = known.fixed(x.size, "length")
    check_range("num_channels", num_channels, 1, limits.EVALUATED_ELEMENTS // max(size, 1))
    filters = _filters(size, num_channels, *(known.array(t, "tables").ravel() for t in tables))
    # Each channel reads a band of one width, which holds all its weights that are not 0.
    is_used = filters != 0
    firsts, ends = is_used.argmax(1), size - is_used[:, ::-1].argmax(1)
    width = int((ends - firsts)[is_used.any(1)].max(initial=1))
    starts = np.minimum(firsts, size - width)
    weights = np.take_along_axis(filters, starts[:, None] + np.arange(width), 1)
    stored = weights.astype(np.uint16 if weights.min() >= 0 else np.int32)
    bands = x.take(0, iota(size - width + 1).unsqueeze(1) + iota(width))

    # In a loop the tables are widened as they are read, and not stored in 64 bits.
    def step(channel: Dim, _: Tensors) -> Tensors:
        band = bands.take(0, constant(starts, np.int32).at(0, channel)).cast(np.int64)
        total = (band * constant(stored).at(0, channel).cast(np.int64)).reduce("add", [0])
        return [total.bitcast(np.uint64)]

    return scan(num_channels, [], step)[0]


def _filters(size: int, count: int, rising: Array, falling: Array, *bands: Array) -> Array:
    """As a matrix. A channel has the second weights of one band, and the first of the next."""
    check(min(map(len, bands)) > count, f"its tables must describe {count + 1} bands")
    filters = np.zeros((count + 2, size), np.int32)
    described = zip(*(each[: count + 1].tolist() for each in bands), strict=True)
    for band, (frequency, first, width) in enumerate(described):
        if width > 0:
            is_inside = 0 <= frequency <= size - width
            is_inside &= 0 <= first <= min(len(rising), len(falling)) - width
            check(is_inside, f"its band {band} reaches outside the spectrum or the weights")
            for row, weights in enumerate((rising, falling), band):
                filters[row, frequency : frequency + width] += weights[first : first + width]
    return filters[1:-1]


@custom_operator("SignalFilterBankSquareRoot", on=("uint64",))
def square_root(x: Tensor, places: Tensor) -> Tensor:
    """It undoes the scaling of a frame. Only the low five bits of `places` count."""
    check_type(places, "int32", "scale")
    return shift_right(rounded_root(x), (places.reshape(()) & 31).cast(np.uint32))


def _noise(x: Declared, num_channels: int, **others: int) -> Layouts:
    check_range("num_channels", num_channels, 1)
    for name, value in others.items():
        check_range(name, value, 0, 31 if name.endswith("_bits") else 2**31 - 1)
    return [((num_channels,), np.uint32)]


@custom_operator("SignalFilterBankSpectralSubtraction", on=_LEVELS, remembers=_noise)
def spectral_subtraction(
    x: Tensor,
    *,
    memory: list[Tensor],
    num_channels: int,
    smoothing: int,
    one_minus_smoothing: int,
    alternate_smoothing: int,
    alternate_one_minus_smoothing: int,
    smoothing_bits: int,
    min_signal_remaining: int,
    spectral_subtraction_bits: int,
    clamping: int,
) -> list[Tensor]:
    """The levels less a running mean, which is taken for noise, and that mean."""
    x, is_even = x.conform([num_channels]), (iota(num_channels) & 1).equals(0)

    def weighted(levels: Tensor, even: int, odd: int) -> Tensor:
        return levels.cast(np.int64) * where(is_even, scalar(even), odd)

    def whole(products: Tensor) -> Tensor:
        return shift_right(products, spectral_subtraction_bits).cast(np.uint32)

    signal = shift_left(x, smoothing_bits)
    noise = whole(
        weighted(signal, smoothing, alternate_smoothing)
        + weighted(memory[0], one_minus_smoothing, alternate_one_minus_smoothing)
    )
    memory[0] = minimum(noise, signal) if clamping else noise
    rest = shift_right(signal - minimum(noise, signal), smoothing_bits)
    return [maximum(rest, whole(x.cast(np.int64) * min_signal_remaining)), memory[0]]


@custom_operator("SignalPCAN", on=_LEVELS)
def pcan(x: Tensor, noise: Tensor, gains: Tensor, *, snr_shift: int) -> Tensor:
    """Per-channel amplitude normalisation: a gain that follows the noise, then a soft threshold."""
    check_type(noise, "uint32", "noise")
    check_type(gains, "int16", "gains")
    check_range("snr_shift", snr_shift, 0, 63)
    has_all = gains.rank == 1 and known.fixed(gains.size, "number of gains") >= _GAINS
    check(has_all, f"its table of gains must have {_GAINS} entries")
    gain = _gain(noise.conform(x.shape), gains).cast(np.uint32)
    ratio = shift_right(x.cast(np.uint64) * gain.cast(np.uint64), snr_shift).cast(np.uint32)
    # From 12 bits after the point to 6: a quarter of the square up to 2, and then 1 less.
    return where(ratio < 2**13, shift_right(ratio * ratio, 20), shift_right(ratio, 6) - 2**6)


def _gain(noise: Tensor, gains: Tensor) -> Tensor:
    bits, places = normalized(noise)
    is_listed = noise <= 2
    first = where(is_listed, noise.bitcast(np.int32), _GAINS - 3 - 4 * places)
    fraction = where(is_listed, 0, shift_right(bits, 21) & (2**10 - 1))
    level, slope, bend = (gains.take(0, first + term).cast(np.int32) for term in range(3))
    rise = (shift_right(bend * fraction, 5) + slope * 2**5) * fraction
    return (level + shift_right(rise + 2**14, 15)).cast(np.int16)


@custom_operator("SignalFilterBankLog", on=_LEVELS)
def scaled_logarithm(x: Tensor, *, input_correction_bits: int, output_scale: int) -> Tensor:
    check_range("input_correction_bits", input_correction_bits, 0, 31)
    check_range("output_scale", output_scale)
    level = shift_left(x, input_correction_bits)
    scaled = shift_right(logarithm(level) * output_scale + 2**15, 16)
    return where(level > 1, minimum(scaled, 2**15 - 1), 0).cast(np.int16)
