"""The preprocessing steps of `ai.onnx.ml`, as scikit-learn's pipelines are exported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto

from rosec.building.builder import agree, check, check_choice, current, require
from rosec.building.tensor import Tensor, apply, concat, constant, full, grid, iota, scatter, where
from rosec.building.windows import crop_or_pad
from rosec.dialects.arrays import Array
from rosec.errors import RosecError
from rosec.frontend.formulas import is_nan, p_norm
from rosec.frontend.onnx.operators.indexing import take
from rosec.frontend.onnx.table import ML, operator
from rosec.frontend.onnx.tensors import element_type

Learned = Tensor | Sequence[float]
"""An attribute comes as a tensor where it may be one of the model's parameters."""


def real(x: Tensor) -> Tensor:
    """This domain gives float32 results, but computes in float64 where the input is that."""
    return x if x.dtype.kind == "f" else single(x)


def single(x: Tensor) -> Tensor:
    return x.cast(element_type(TensorProto.FLOAT))


def like(x: Tensor, numbers: Learned) -> Tensor:
    return numbers.cast(x.dtype) if isinstance(numbers, Tensor) else constant(numbers, x.dtype)


def _per_feature(numbers: Learned, x: Tensor) -> Tensor:
    values = like(x, numbers)
    return values.reshape(()) if values.size == 1 else values.conform(x.shape[-1:])


@operator("Scaler", domain=ML)
def scaler(x: Tensor, *, offset: Learned = (0,), scale: Learned = (1,)) -> Tensor:
    x = real(x)
    return single((x - _per_feature(offset, x)) * _per_feature(scale, x))


@operator("Normalizer", domain=ML)
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    check_choice("norm", norm, "MAX", "L1", "L2")
    x = real(x)
    if norm == "MAX":
        divisor = x.reduce("max", [-1], keep=True)
    else:
        divisor = p_norm(x, int(norm[1]), lambda powers: powers.reduce("add", [-1], keep=True))
    return single(x / where(divisor.equals(0), 1, divisor))


@operator("Binarizer", domain=ML)
def binarizer(x: Tensor, *, threshold: float) -> Tensor:
    if x.dtype.kind != "f":
        return (x.cast(np.float64) > threshold).cast(x.dtype)
    return where(is_nan(x), x, (x > threshold).cast(x.dtype))


@operator("Imputer", domain=ML)
def imputer(
    x: Tensor,
    *,
    replaced_value_float: float,
    replaced_value_int64: int,
    imputed_value_floats: Learned = (),
    imputed_value_int64s: Sequence[int] = (),
) -> Tensor:
    is_float = x.dtype.kind == "f"
    values = imputed_value_floats if is_float else imputed_value_int64s
    check(isinstance(values, Tensor) or values, f"it has no imputed values for {x.dtype}")
    marker = replaced_value_float if is_float else replaced_value_int64
    return where(is_nan(x) if np.isnan(marker) else x.equals(marker), _per_feature(values, x), x)


@operator("ArrayFeatureExtractor", domain=ML)
def extract_features(x: Tensor, indices: Tensor) -> Tensor:
    rows = x.unsqueeze(0) if x.rank == 1 else x
    return take(rows, indices.reshape([indices.size]), axis=-1)


@operator("FeatureVectorizer", domain=ML)
def join_features(*parts: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    matrices = (single(x.unsqueeze(0) if x.rank == 1 else x) for x in parts)
    widths = zip(matrices, inputdimensions, strict=True)
    return concat([crop_or_pad(x, 1, 0, width) for x, width in widths], 1)


@operator("OneHotEncoder", domain=ML)
def encode_one_hot(x: Tensor, *, zeros: int, cats_int64s: Sequence[int]) -> Tensor:
    """Where `zeros` is off, an unknown category is an error. Its row is then NaN."""
    hot = x.cast(np.int64).unsqueeze(-1).equals(constant(cats_int64s, np.int64))
    if x.dtype.kind == "f" and 0 in cats_int64s:
        # The cast makes NaN 0.
        hot &= ~is_nan(x).unsqueeze(-1)
    return single(hot) if zeros else where(hot.reduce("or", [-1], True), single(hot), np.nan)


@operator("LabelEncoder", since=2, domain=ML)
def encode_labels(
    x: Tensor,
    *,
    default_float: float,
    default_int64: int,
    default_string: str,
    default_tensor: Array | None = None,
    **lists: Any,
) -> Tensor:
    def listed(prefix: str) -> Array:
        kinds: dict[str, DTypeLike | None] = {
            "int64s": np.int64,
            "floats": element_type(TensorProto.FLOAT),
            "tensor": None,
        }
        for kind, dtype in kinds.items():
            if f"{prefix}_{kind}" in lists:
                return np.asarray(lists[f"{prefix}_{kind}"], dtype).ravel()
        raise RosecError(f"its {prefix} are strings, which are not supported")

    keys, values = listed("keys"), listed("values")
    check(len(keys) == len(values), "the keys and values differ in number")
    with np.errstate(all="ignore"):
        fits = np.array_equal(keys.astype(x.dtype), keys, equal_nan=True)
    check(fits, f"its keys are not all values of the input's type, {x.dtype}")
    usual = default_float if values.dtype.kind == "f" else default_int64
    default = usual if default_tensor is None else default_tensor.item()
    if x.dtype.kind == "i" and len(keys) and _are_dense(keys := keys.astype(x.dtype)):
        # One lookup, with the default beyond each end.
        low, high = int(keys.min()) - 1, int(keys.max()) + 1
        dense = np.full(high - low + 1, default, values.dtype)
        for key, value in zip(keys.tolist(), values, strict=True):
            dense[key - low] = value
        return constant(dense).take(
            0, apply("min", apply("max", x.cast(np.int64), low), high) - low
        )
    given, table = x.unsqueeze(-1), constant(keys, x.dtype)
    found = given.equals(table)
    if np.isnan(keys).any():
        found |= is_nan(given) & is_nan(table)
    last = where(found, iota(len(keys)) + 1, 0).reduce("max", [-1])
    return constant([default, *values], values.dtype).take(0, last)


def _are_dense(keys: Array) -> bool:
    low, high = int(keys.min()), int(keys.max())
    return max(-low, high) < 2**62 and high - low < 8 * len(keys)


@operator("ZipMap", domain=ML)
def zip_map(
    x: Tensor, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> Tensor:
    """The scores stay a plain array, and the labels of its columns go into the manifest."""
    labels = classlabels_strings or classlabels_int64s
    agree(x.shape[-1], len(labels), f"it has {len(labels)} labels for {x.shape[-1]} scores")
    current().labels[x.value] = labels
    return x


@operator("TfIdfVectorizer")
def count_ngrams(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    check_choice("mode", mode, "TF", "IDF", "TFIDF")
    rows = (x.unsqueeze(0) if x.rank == 1 else x).cast(np.int64)
    batch, counts = rows.shape[0], []
    ends = [*ngram_counts[1:], len(pool_int64s)]
    for n, (first, end) in enumerate(zip(ngram_counts, ends, strict=True), 1):
        grams = np.reshape(pool_int64s[first:end], (-1, n))
        if len(grams) and min_gram_length <= n <= max_gram_length:
            counts.append(_occurrences(rows, grams, max_skip_count if n > 1 else 0))
        else:
            counts.append(full([batch, len(grams)], 0, np.int64))
    found = concat(counts, 1).conform([batch, len(ngram_indexes)])
    found = single(found > 0 if mode == "IDF" else found)
    found = found * _per_feature(weights, found) if weights and mode != "TF" else found
    require(min(ngram_indexes), "an n-gram's index is negative")
    places = [iota(batch).unsqueeze(1), constant(ngram_indexes, np.int64)]
    y = scatter("add", full([batch, max(ngram_indexes) + 1], 0, found.dtype), found, places)
    return y.squeeze(0) if x.rank == 1 else y


def _occurrences(rows: Tensor, grams: Array, most_skipped: int) -> Tensor:
    """`[batch, gram]`, by comparing `[batch, gram, gap, start, token]`."""
    length = rows.shape[1]
    gap, start, token = grid((most_skipped + 1, length, grams.shape[1]))
    positions = start + token * (gap + 1)
    wanted = constant(grams, np.int64).unsqueeze(1, 2)
    same = rows.take(1, positions).unsqueeze(1).equals(wanted) & (positions < length)
    return same.reduce("and", [4]).cast(np.int64).reduce("add", [2, 3])
