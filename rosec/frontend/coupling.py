"""The probabilities of classes, from those of each class against each other one.

This is the second method of Wu, Lin and Weng, stopped where LIBSVM stops it. The exact solution
differs from scikit-learn's and ONNX Runtime's in the third digit.
"""

from rosec.building.control import Tensors, scan
from rosec.building.tensor import Tensor, full, grid, iota, where
from rosec.dialects.index import Dim

_TOLERANCE = 0.005


def coupled(wins: Tensor, classes: int) -> Tensor:
    """`wins[sample, i, j]` is the probability of i against j, and 0 where they are the same."""
    losses, (rows, columns) = wins.transpose(0, 2, 1), grid((classes, classes))
    diagonal = (losses * losses).reduce("add", [2])
    q = where(rows.equals(columns), diagonal.unsqueeze(2), -losses * wins)

    def sweep(_: Dim, carried: Tensors) -> Tensors:
        """Each p in turn minimises p·Q·p, with their sum kept at 1."""
        (p,) = carried
        qp = (q * p.unsqueeze(1)).reduce("add", [2])
        pqp = (p * qp).reduce("add", [1], keep=True)
        is_settled = abs(qp - pqp).reduce("max", [1], keep=True) < _TOLERANCE / classes
        for t in range(classes):
            own, curvature = qp.slice(1, t, 1), diagonal.slice(1, t, 1)
            step = (pqp - own) / curvature
            shrink = 1 / (1 + step)
            pqp = (pqp + step * (step * curvature + 2 * own)) * shrink * shrink
            qp = (qp + step * q.at(1, t)) * shrink
            p = where(iota(classes).equals(t), p + step, p) * shrink
        return [where(is_settled, carried[0], p)]

    # A fixed count keeps samples independent. It is twice what the hardest cases found need.
    sweeps = 4 * (classes - 1).bit_length()
    return scan(sweeps, [full(diagonal.shape, 1 / classes, wins.dtype)], sweep)[0]
