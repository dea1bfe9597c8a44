"""Segments of derived tables, as files in the cache."""

import pyarrow as pa

from cube.arrays.arrow import from_numbers, plain
from cube.arrays.table import Segment
from cube.sources.manifest import Stored
from warehouse.storage.cache import Cache


def write_segment(cache: Cache, label: str, segment: Segment) -> tuple[int, str, str]:
    columns = list(map(from_numbers, segment.columns.values()))
    bounds = [from_numbers(bound) for zone in segment.zones.values() for bound in zone]
    names = [name for name in segment.zones for _ in ("low", "high")]
    return (
        segment.rows,
        cache.add(label, pa.Table.from_arrays(columns, list(segment.columns))),
        cache.add("zones", pa.Table.from_arrays(bounds, names)),
    )


def read_segments(cache: Cache, stored: Stored) -> list[Segment]:
    segments = []
    for rows, columns_handle, zones_handle in stored.segments:
        table, zones = cache.open(columns_handle), cache.open(zones_handle)
        columns = dict(zip(table.column_names, map(plain, table.columns), strict=True))
        bounds = list(map(plain, zones.columns))
        pairs = zip(bounds[::2], bounds[1::2], strict=True)
        segments.append(
            Segment(rows, columns, dict(zip(zones.column_names[::2], pairs, strict=True)))
        )
    return segments
