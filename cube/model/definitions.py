"""The parts of a model. Each knows its `place` in the file, for messages."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cube.model.number_format import NumberFormat
from warehouse.reading.source import TableSource


class Join(NamedTuple):
    """A table looked up many to one, by columns that both sides name alike or by a condition."""

    table: str
    alias: str
    using: tuple[str, ...]
    on: str | None
    place: str


class FieldDefinition(NamedTuple):
    """A level or an attribute."""

    name: str
    sql: str
    caption: str | None
    order: str | None
    description: str
    place: str


class Dimension(NamedTuple):
    name: str
    table: str | None
    key: tuple[str, ...]
    joins: tuple[Join, ...]
    hierarchies: dict[str, tuple[FieldDefinition, ...]]
    attributes: tuple[FieldDefinition, ...]
    calendar: str | bool
    """The date's SQL; True where a cube's link gives the date; False for no calendar."""
    description: str
    place: str


class Link(NamedTuple):
    """A cube's use of a dimension, under the name of its role."""

    name: str
    dimension: Dimension
    key: tuple[str, ...]
    place: str


class Measure(NamedTuple):
    name: str
    sql: str
    format: NumberFormat | None = None
    description: str = ""
    place: str = ""


class CubeDefinition(NamedTuple):
    name: str
    table: str
    joins: tuple[Join, ...]
    links: dict[str, Link]
    measures: dict[str, Measure]
    description: str
    place: str


@dataclass(frozen=True)
class Model:
    tables: dict[str, TableSource]
    dimensions: dict[str, Dimension]
    cubes: dict[str, CubeDefinition]
    document: dict[str, Any]
    """The model as it was written, which is what the warehouse stores."""
