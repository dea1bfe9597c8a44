"""Levels and attributes under the names that queries use."""

from typing import NamedTuple


class Field(NamedTuple):
    """A level, an attribute, or a property (the caption or sort key) of one of those."""

    name: str
    dimension: str
    path: tuple[str, ...]
    """The levels that identify a member, coarse to fine. For a property, those of its owner."""
    hierarchy: str | None = None
    caption: str | None = None
    order: str | None = None
    description: str = ""
    ragged: bool = False
    """Whether a member with its parent's name only stands in for a level that is skipped."""

    @property
    def owner(self) -> str:
        return self.path[-1]

    @property
    def is_property(self) -> bool:
        return self.name != self.owner

    @property
    def is_listed(self) -> bool:
        """Whether users can put it on an edge."""
        return not self.is_property and not self.short_name.startswith("#")

    @property
    def short_name(self) -> str:
        return self.name[len(self.dimension) + 1 :]

    @property
    def columns(self) -> tuple[str, ...]:
        """The field and its properties."""
        return tuple(each for each in (self.name, self.caption, self.order) if each)

    @property
    def lineage_columns(self) -> tuple[str, str]:
        """In a result, the columns with each member's parent and depth in a parent-child level."""
        return f"{self.name}.parent", f"{self.name}.depth"

    def stands_in(self, member: object, parent: object) -> bool:
        return self.ragged and member is not None and member == str(parent)

    @property
    def sort_columns(self) -> tuple[str, ...]:
        """What orders members that have the same parent."""
        return (self.order, self.name) if self.order else (self.name,)


def declare(
    dimension: str,
    names: list[str],
    hierarchy: str | None,
    *,
    caption: bool = False,
    order: bool = False,
    description: str = "",
    ragged: bool = False,
) -> dict[str, Field]:
    """The field at the end of a path of short names, and its properties."""
    path = tuple(f"{dimension}.{each}" for each in names)
    name = path[-1]
    field = Field(
        name,
        dimension,
        path,
        hierarchy,
        f"{name}.caption" if caption else None,
        f"{name}.order" if order else None,
        description,
        ragged,
    )
    return {name: field} | {each: Field(each, dimension, path) for each in field.columns[1:]}
