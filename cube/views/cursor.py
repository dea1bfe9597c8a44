"""Reading an answer page by page, in this process or a later one."""

from __future__ import annotations

import base64
import json
import os
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cube.session import State
from cube.views.arrange import ROW
from cube.views.result import Result
from cube.views.spec import ViewSpec
from cube.views.spool import spooled
from warehouse.errors import StarcubeError

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_TOKEN_BYTES = 4_000_000


class Bookmark(NamedTuple):
    """Where a cursor stands. It holds no policy: the resuming connection's applies."""

    spec: ViewSpec
    stamp: str
    ticket: str
    page_size: int
    position: int

    def token(self) -> str:
        data = json.dumps([self.spec.to_data(), *self[1:]], separators=(",", ":"))
        return base64.urlsafe_b64encode(zlib.compress(data.encode())).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> Bookmark:
        try:
            packed = base64.urlsafe_b64decode(token.strip() + "===")
            unpacker = zlib.decompressobj()
            spec, stamp, ticket, size, position = json.loads(
                unpacker.decompress(packed, _MOST_TOKEN_BYTES)
            )
            if not unpacker.eof or int(position) < 0:
                raise ValueError
            return cls(ViewSpec.from_data(spec), stamp, ticket, int(size), int(position))
        except (ValueError, TypeError, AttributeError, zlib.error):
            raise StarcubeError("that is not a cursor token; was it copied whole?") from None


class Cursor:
    """A view's answer, computed once on one snapshot. Later loads do not change it."""

    def __init__(self, state: State, policy: tuple[str, ...], bookmark: Bookmark) -> None:
        if bookmark.page_size < 1:
            raise StarcubeError("the page size must be at least 1")
        if bookmark.stamp != state.stamp:
            raise StarcubeError(
                "the warehouse has changed since this cursor began, so its pages would not fit "
                "together; run the query again"
            )
        self._bookmark = bookmark
        self._result = spooled(bookmark.spec, state, policy, ticket=bookmark.ticket)

    @classmethod
    def start(cls, state: State, policy: tuple[str, ...], spec: ViewSpec, page_size: int) -> Cursor:
        return cls(state, policy, Bookmark(spec, state.stamp, os.urandom(4).hex(), page_size, 0))

    def __len__(self) -> int:
        """The number of tidy rows in the whole answer."""
        return int(self._result.cells.num_rows)

    @property
    def token(self) -> str | None:
        """What resumes this cursor at its next page, in any process; None after the last."""
        return self._bookmark.token() if self._bookmark.position < len(self) else None

    def pages(self) -> Iterator[pa.Table]:
        """The remaining pages, as tidy tables."""
        while self._bookmark.position < len(self):
            yield self.fetch().tidy()

    def fetch(self, *, whole_rows: bool = False) -> Result:
        """The next page. With `whole_rows` it counts a grid's rows, each with all its columns."""
        cells, start = self._result.cells, self._bookmark.position
        end = start + self._bookmark.page_size
        if whole_rows and ROW in cells.schema.names and start < len(self):
            rows = cells[ROW]
            beyond = rows[start].as_py() + self._bookmark.page_size
            end = bisect_left(rows, beyond, start, key=lambda row: row.as_py())
        end = max(start, min(end, len(self)))
        self._bookmark = self._bookmark._replace(position=end)
        return self._result._replace(cells=cells.slice(start, end - start))
