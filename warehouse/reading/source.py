"""A model's entry for one table."""

from typing import NamedTuple


class TableSource(NamedTuple):
    """Where a table's rows come from: files, or a query over other tables."""

    name: str
    paths: tuple[str, ...] = ()
    sql: str | None = None
    encoding: str | None = None
    place: str = ""
    """Where it was declared, for messages."""
