"""What every front door lowers to."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cube.language.conditions import Condition
from cube.measures.formula import Formula
from cube.star.fields import Field
from cube.star.star import Star

MASK = "#mask"
"""The column that tells grouping sets apart: bit i is set where field i is summed away."""

GroupingSet = frozenset[str]


class Query(NamedTuple):
    """Formulas to work out for each member combination of each grouping set."""

    stars: tuple[Star, ...]
    """The cubes involved. Filters on fact columns belong to the first."""
    fields: tuple[Field, ...]
    """Each level comes after its ancestors."""
    sets: tuple[GroupingSet, ...]
    formulas: Mapping[str, Formula]
    filters: tuple[Condition, ...] = ()
    policy: tuple[str, ...] = ()
    """Predicates that hold for every scan. Unlike filters, no formula can shift or drop them."""

    @property
    def keys(self) -> list[str]:
        """The columns that tell its cells apart."""
        members = [column for field in self.fields for column in field.columns]
        return [*members, MASK] if len(self.sets) > 1 else members

    def mask(self, grouped: Iterable[str]) -> int:
        kept = set(grouped)
        return sum(1 << bit for bit, field in enumerate(self.fields) if field.name not in kept)

    def has(self, star: Star, name: str) -> bool:
        """Whether a cube has this field, from the dimension that the query takes it from."""
        if name not in star.fields:
            return False
        home = next(each for each in self.stars if name in each.fields)
        role = star.fields[name].dimension
        return star.definition.links[role].dimension is home.definition.links[role].dimension
