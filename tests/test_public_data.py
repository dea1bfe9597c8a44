"""The example models on public data, against published figures."""

from decimal import Decimal

import pytest

import starcube
from tests.helpers import ROOT, rows


@pytest.fixture(scope="module", params=[True, False], ids=["tuned", "star"])
def example(request, public_data, tmp_path_factory):
    opened = {}

    def connect(name):
        if name not in opened:
            path = tmp_path_factory.mktemp(name) / "w.duckdb"
            model = ROOT / "examples" / f"{name}.yml"
            report = starcube.load(path, model, data=public_data / name, tune=request.param)
            assert not report.notes
            opened[name] = starcube.connect(path)
        return opened[name]

    yield connect
    for each in opened.values():
        each.close()


def test_foodmart_gives_mondrian_s_figures(example):
    sales = example("foodmart").cube("sales")
    assert rows(sales.view("units", "revenue", "customers")) == [
        (266_773, Decimal("565238.13"), 5581)
    ]
    assert rows(sales.view("units").rows("product.family")) == [
        ("Drink", 24_597),
        ("Food", 191_940),
        ("Non-Consumable", 50_236),
    ]
    quarters = [row[-1] for row in rows(sales.view("units").rows("time.quarter"))]
    assert quarters == [66_291, 62_610, 65_848, 72_024]
    assert sales.view("units").rows("basket.id").to_arrow().num_rows == 20_530


def test_online_retail_has_one_total_by_any_level(example):
    shop = example("online_retail")
    for level in (each.name for each in shop.describe() if each.kind in ("level", "attribute")):
        revenue = shop.cube().view("revenue").rows(level).to_arrow()["revenue"].to_pylist()
        assert sum(revenue) == Decimal("9747747.934"), level
    assert rows(shop.cube().view("lines").rows("customer.id"))[-1] == (None, 135_080)
    assert rows(shop.cube().view("lines", "invoices", "customers")) == [(541_909, 25_900, 4372)]


def test_northwind_s_freight_does_not_fan_out(example):
    view = example("northwind").cube("sales").view("revenue", "orders.freight")
    totals = (Decimal("1265793.0395"), Decimal("64942.69"))
    assert rows(view) == [totals]
    by_customer = rows(view.rows("customer.id"))
    assert (sum(row[-2] for row in by_customer), sum(row[-1] for row in by_customer)) == totals
