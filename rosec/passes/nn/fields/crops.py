"""Where the overlapping crops of a field lie along one axis, and what is kept of each.

All have one extent, as small as their number allows, and the last moves back to end with the
field. A field that fits one crop is that crop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from rosec.dialects import index
from rosec.dialects.index import Dim
from rosec.passes.nn.fields.locality import Locality


@dataclass(frozen=True)
class Crops:
    locality: Locality
    count: Dim
    extent: Dim
    step: Dim
    lead: Dim
    """Spoilt elements at the start of an output's crop."""

    @classmethod
    def of(
        cls,
        locality: Locality,
        outputs: Sequence[SSAValue],
        most: int,
        name: Callable[[str, Dim], Dim],
    ) -> "Crops":
        """They have about `most` elements or fewer. `name` turns an expression into a size."""
        starts, ends = zip(*(locality.along(y).spoilt for y in outputs), strict=True)
        lead, whole = max(starts), locality.extent
        overlap = lead + max(ends)
        if not locality.is_periodic:
            overlap = max(0, lead + max(lead, *ends) - min(map(locality.surplus, outputs)))
        count = index.maximum(1, index.ceil_divide(whole - overlap, most - overlap))
        count = name("tiles", count)
        are_several = index.minimum(1, count - 1)
        if locality.is_periodic:
            step = name("step", index.ceil_divide(whole, count))
            return cls(
                locality,
                count,
                name("tile", step + overlap * are_several),
                step,
                lead * are_several,
            )
        extent = name("tile", index.ceil_divide(whole - overlap, count) + overlap)
        return cls(locality, count, extent, extent - overlap, lead * are_several)

    @property
    def change(self) -> Dim:
        """From an extent in the field to that in a crop."""
        return self.extent - self.locality.extent

    @property
    def last_origin(self) -> Dim:
        return self.locality.extent - (self.step if self.locality.is_periodic else self.extent)

    def origin(self, number: Dim) -> Dim:
        return index.minimum(number * self.step, self.last_origin)

    def source(self, origin: Dim, position: Dim) -> Dim:
        """Where an element of an input's crop comes from."""
        if not self.locality.is_periodic:
            return origin + position
        at, whole = origin + position - self.lead, self.locality.extent
        return at + whole * (_is_positive(-at) - _is_positive(at + 1 - whole))

    def kept(self, output: SSAValue) -> Dim:
        """How many elements of a crop are stored. The next crop overwrites any that are spoilt."""
        if self.locality.is_periodic:
            return self.step
        return self.extent + self.locality.surplus(output) - self.lead

    def owned(self, output: SSAValue, number: Dim, first: Dim) -> Dim:
        """How many of those no later crop overwrites. For the last crop, it is all or more."""
        _, following = self.first_kept(number + 1, self.origin(number + 1))
        return following - first + self.kept(output) * _is_positive(number + 2 - self.count)

    def first_kept(self, number: Dim, origin: Dim) -> tuple[Dim, Dim]:
        """Its place in the crop, and in the output."""
        if self.locality.is_periodic:
            return self.lead, origin
        skipped = self.lead * index.minimum(1, number)
        return skipped, origin + skipped


def _is_positive(dim: Dim) -> Dim:
    return index.minimum(1, index.maximum(0, dim))
