import numpy as np
import pytest

from rosec.checking.verify import Report
from rosec.harness.compare import Comparison, Rule, compare

NAN, INF = np.nan, np.inf


def comparison(got, want, dtype=np.float32, **rule):
    return compare(["y"], [np.array(got, dtype)], [np.array(want, dtype)], Rule(**rule))


@pytest.mark.parametrize(
    ("dtype", "r"), [(np.float16, 4e-3), (np.float32, 1e-4), (np.float64, 1e-9)]
)
def test_the_tolerance_grows_with_the_value_and_the_largest_finite_one(dtype, r):
    want = [0, 8, INF]
    assert comparison([1.9 * r, 8 + 9 * r, INF], want, dtype).passed
    assert not comparison([2.1 * r, 8, INF], want, dtype).passed
    assert not comparison([0, 8 + 12 * r, INF], want, dtype).passed


@pytest.mark.parametrize("want", [NAN, INF, -INF, 1.0])
@pytest.mark.parametrize("got", [NAN, INF, -INF, 1.0])
def test_nan_and_infinities_match_only_themselves(got, want):
    assert comparison(got, want).passed == (got is want or got == want)


def test_exact_means_every_bit():
    assert comparison([-0.0], [0.0]).passed
    assert not comparison([-0.0], [0.0], exact=True).passed
    assert comparison([NAN, 1e-45], [NAN, 1e-45], exact=True).passed


def test_integers_are_equal_at_any_size():
    assert not comparison([2**62 + 1], [2**62], np.int64).passed
    assert comparison([-128], [127], np.int8, allowed_error=3).error == 255
    assert comparison([0, 255], [3, 252], np.uint8, allowed_error=3).passed
    assert not comparison([0], [4], np.uint8, allowed_error=3).passed


def test_a_boolean_that_was_never_written_is_not_true():
    unwritten = np.array([0x7B], np.uint8).view(bool)
    assert not compare(["y"], [unwritten], [np.array([True])], Rule()).passed


def test_types_shapes_and_counts_must_agree():
    single, double = np.ones(2, np.float32), np.ones(2) + 1e-6
    assert not compare(["y"], [single], [double], Rule()).comparable
    assert compare(["y"], [single], [double], Rule(floats_may_change_type=True)).passed
    assert not compare(["y"], [single], [single[None]], Rule()).comparable
    assert not compare(["y"], [single], [single, single], Rule()).comparable


def test_the_fault_names_the_worst_element():
    fault = comparison([[1, 2], [5, 4.5]], [[1, 2], [3, 4]]).fault
    assert fault == "'y'[1, 0] is 5.0, and should be 3.0 (2 of 4 values are off)"


def test_only_so_many_sets_may_miss():
    good, off, misshapen = Comparison(), Comparison(fault="off"), comparison([1], [1, 1])

    def passed(*comparisons):
        return Report("", "", dict(enumerate(comparisons)), sets_that_may_miss=1).passed

    assert passed(good, off)
    assert not passed(good, off, off)
    assert not passed(off)
    assert not passed(good, misshapen)
