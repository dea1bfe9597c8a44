"""The record of what the cache holds for one state of a warehouse."""

from __future__ import annotations

import json
import zlib
from typing import Any, NamedTuple

from warehouse.storage.cache import Cache

# Raise this when what a cache file means changes, so that older caches are ignored.
_CACHE_VERSION = 1

TABLE = "cells"
"""The one table in a stored source's file."""

ROW_GROUP = 16_384
"""Rows in the unit that DuckDB can skip by its least and greatest values."""


class Stored(NamedTuple):
    """A derived table, with a column of member codes for each of its fields.

    The coded facts have `inputs` and no `parts`; a cuboid has `parts` and no `inputs`.
    """

    file: str
    fields: list[str]
    order: list[str]
    inputs: list[str]
    parts: list[str] | None
    rows: int
    bytes: int


class Layout(NamedTuple):
    """What is stored for one cube."""

    members_file: str
    member_counts: dict[str, int]
    collated: bool
    stand_ins: dict[str, tuple[str, int | None]]
    """For a fact column, a field with a member for each of its values, and the code for null."""
    sources: list[Stored]


class Manifest(NamedTuple):
    """Its presence also attests that no key of the warehouse repeats."""

    complete: list[str]
    """The foreign keys for which every row finds a match."""
    layouts: dict[str, Layout]

    def files(self) -> list[str]:
        layouts = self.layouts.values()
        stored = [source.file for layout in layouts for source in layout.sources]
        return [layout.members_file for layout in layouts] + stored


def stamp(identity: str, document: Any) -> str:
    """What ties a cache to one state of the file and one model."""
    return f"{_CACHE_VERSION}/{identity}/{zlib.crc32(json.dumps(document).encode()):x}"


def read_manifest(cache: Cache, stamp: str) -> Manifest | None:
    try:
        complete, layouts = cache.read(stamp)
        return Manifest(complete, {name: _layout(*fields) for name, fields in layouts.items()})
    except (TypeError, ValueError, AttributeError):
        return None


def part_column(index: int) -> str:
    return f"#part{index}"


def _layout(*fields: Any) -> Layout:
    return Layout(*fields)._replace(sources=[Stored(*each) for each in fields[-1]])
