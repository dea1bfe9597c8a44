"""A warehouse of each format version, as it was written, opens whole."""

import gzip
from decimal import Decimal

import pytest

import starcube
from tests.helpers import ROOT, rows
from warehouse.storage.catalog import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_warehouse_opens(version, tmp_path):
    packed = ROOT / "tests" / "formats" / f"version{version}.duckdb.gz"
    (tmp_path / "old.duckdb").write_bytes(gzip.decompress(packed.read_bytes()))
    with starcube.connect(tmp_path / "old.duckdb") as shop:
        assert rows(shop.cube("sales").view("revenue", "stock.on_hand")) == [(Decimal(245), 61)]
        assert rows(shop.view("best state")) == [("IL", 11), ("(others)", 7)]
