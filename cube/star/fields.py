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

    @property
    def owner(self) -> str:
        return self.path[-1]

    @property
    def is_property(self) -> bool:
        return self.name != self.owner

    @property
    def short_name(self) -> str:
        return self.name[len(self.dimension) + 1 :]

    @property
    def columns(self) -> tuple[str, ...]:
        """The field and its properties."""
        return tuple(each for each in (self.name, self.caption, self.order) if each)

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
    )
    return {name: field} | {each: Field(each, dimension, path) for each in field.columns[1:]}
